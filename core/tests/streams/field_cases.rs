//! Failures that users of other libraries have reported.

use leasekit_core::{stream::Start, worker::Event};
use serde_json::{Value, json};

use crate::{
    model::{Stream, id},
    world::{World, settings},
};

#[test]
fn a_late_child_does_not_revive_its_cleaned_up_parent() {
    for from in [Start::Oldest, Start::Latest] {
        let mut world = World::new(1, 1);
        world.produce(20);
        world.stream().split(0);
        world.produce(32);
        let checkpoint = world.stream().sequence(1, 0);
        world.plant(&id(1), &checkpoint, json!({ "parentShardId": { "SS": [id(0)] } }));
        world.start(settings(|it| it.from = from));
        world.run(400);
        assert_eq!(world.shards_with_rows(), [1, 2]);
        assert_eq!(world.handled.len(), 31, "all of the children but the checkpointed record");
        assert!(world.numbers().iter().all(|number| *number >= 20));
    }
}

#[test]
fn children_start_at_their_beginning_although_the_application_started_at_latest() {
    let mut world = World::new(1, 2);
    world.produce(5);
    world.run(1);
    world.start(settings(|it| it.from = Start::Latest));
    world.run(5);
    world.stream().split(0);
    world.produce(10);
    assert_eq!(world.shards_with_rows(), [0]);
    world.run(10);
    assert_eq!(world.check_from(5), 0);
    assert!(world.notices.iter().any(|it| it.key == id(1) && it.message.ends_with("from TRIM_HORIZON")));
}

fn merged_with_one_parent_stuck() -> World {
    let mut world = World::new(2, 3);
    world.produce(100);
    world.stream().merge(0, 1);
    world.produce(20);
    let stuck = world.stream().sequence(1, 40);
    world.handler = Box::new(move |batch| if batch.records[0].sequence_number == stuck { Err(None) } else { Ok(5) });
    world.start(settings(|it| it.max_records = Some(1)));
    world.run(60);
    world
}

#[test]
fn a_merged_shard_waits_for_both_parents_and_names_the_slow_one() {
    let mut world = merged_with_one_parent_stuck();
    assert!(world.lease(0).unwrap().is_finished());
    assert!(
        world
            .events
            .iter()
            .any(|it| matches!(it, Event::Blocked { key, parents } if *key == id(2) && parents.contains(&id(1))))
    );
    assert!(world.numbers().iter().all(|number| *number < 100));
    world.handler = Box::new(|_| Ok(5));
    world.run(60);
    assert_eq!(world.check_from(0), 0);
}

#[test]
fn a_parent_past_retention_does_not_block_but_one_missing_from_a_scan_does() {
    let mut world = merged_with_one_parent_stuck();
    world.stop(0);
    world.run(20);
    let parent = world.table.remove(&id(1)).unwrap();
    world.start(settings(|_| ()));
    world.run(1);
    world.table.insert(id(1), parent);
    world.run(60);
    assert!(world.numbers().iter().all(|number| *number < 100));

    world.kill(1);
    world.stream().shards[1].is_expired = true;
    world.start(settings(|_| ()));
    world.run(60);
    assert_eq!(world.numbers().iter().filter(|number| **number >= 100).count(), 20);
    assert_eq!(world.count(leasekit_core::stream::NoticeKind::RecordsExpired), 1);
}

fn refusal(world: &mut World, streams: &[&str], multi_stream: bool) -> String {
    let writes = world.writes;
    let streams = streams.iter().map(ToString::to_string).collect();
    let host = world.start(settings(|it| (it.streams, it.multi_stream) = (streams, multi_stream)));
    world.run(10);
    assert_eq!(world.writes, writes, "it is refused before any write");
    world.hosts[host].failure.clone().expect("a refusal")
}

#[test]
fn a_table_of_another_stream_is_refused_with_both_named() {
    for is_multi in [false, true] {
        let mut world = World::new(2, 4);
        world.streams.push(Stream::new("views", 2));
        world.start(settings(|it| it.multi_stream = is_multi));
        world.run(5);
        world.kill(0);
        world.run(1);
        for multi_stream in [false, true] {
            let message = refusal(&mut world, &["views"], multi_stream);
            assert!(message.contains("stream/clicks") && message.contains("stream/views"), "{message}");
        }
        assert!(refusal(&mut world, &["clicks"], !is_multi).contains("-stream keys"));
        world.stream().created_at = 1_750_000_000;
        let message = refusal(&mut world, &["clicks"], is_multi);
        assert!(message.contains("1700000000") && message.contains("1750000000"), "{message}");
    }
}

#[test]
fn a_table_that_only_kcl_wrote_is_judged_by_its_checkpoints_and_ranges() {
    let mut world = World::new(1, 5);
    let checkpoint = world.stream().sequence(0, 7);
    world.plant(&id(0), &checkpoint, Value::Null);
    world.stream().created_at += 1;
    assert!(refusal(&mut world, &["clicks"], false).contains(&checkpoint));
    world.plant(&id(0), "LATEST", json!({ "startingHashKey": { "S": "0" }, "endingHashKey": { "S": "9" } }));
    assert!(refusal(&mut world, &["clicks"], false).contains(&id(0)));
    world.table.clear();
    world.plant("tenant-a", "TRIM_HORIZON", Value::Null);
    assert!(refusal(&mut world, &["clicks"], false).contains("tenant-a"));
    assert!(refusal(&mut world, &["nowhere"], false).contains("never creates a stream"));
}

#[test]
fn a_stream_that_is_recreated_under_a_running_worker_stops_it() {
    let mut world = World::new(1, 6);
    world.start(settings(|_| ()));
    world.run(5);
    world.stream().created_at = 1_750_000_000;
    world.run(150);
    assert!(world.hosts[0].failure.as_ref().is_some_and(|it| it.contains("1700000000") && it.contains("1750000000")));
}
