//! Which rows exist, and when.

use leasekit_core::stream::{NoticeKind, Operation, Start};
use serde_json::{Value, json};

use crate::{
    model::{EPOCH_MS, Stream, id},
    world::{World, settings},
};

/// 0 and 1, then 0 split into 2 and 3, then 3 and 1 merged into 4. Each generation has 20 records.
fn resharded() -> World {
    let mut world = World::new(2, 1);
    for reshard in [|it: &mut Stream| it.split(0), |it: &mut Stream| it.merge(3, 1), |_: &mut Stream| ()] {
        world.produce(20);
        world.run(10);
        reshard(world.stream());
    }
    world
}

#[test]
fn it_starts_from_the_oldest_the_latest_or_a_time() {
    let at = |seconds: u64| Start::Time(EPOCH_MS + seconds * 1000);
    for (from, first) in [(Start::Oldest, 0), (at(10), 20), (at(15), 40), (Start::Latest, 60)] {
        let mut world = resharded();
        world.start(settings(|it| it.from = from));
        while world.table.len() < 2 {
            world.run_ms(1);
        }
        assert_eq!(world.shards_with_rows(), if from == Start::Latest { [2, 4] } else { [0, 1] });
        world.produce(20);
        world.run(30);
        assert_eq!(world.check_from(first), 0, "{from:?}");
    }
}

#[test]
fn a_time_reaches_a_shard_whose_row_is_made_before_its_parent_has_ended() {
    // As when two shards become three: both are split, and the middle halves are merged.
    let mut world = World::new(2, 7);
    world.stream().split(0);
    world.stream().split(1);
    world.produce(40);
    world.stream().merge(3, 4);
    world.run(10);
    world.produce(40);
    let from = Start::Time(EPOCH_MS + 5000);
    let slow = json!({ "leaseOwner": { "S": "dead" }, "leasekitStartMs": { "N": (EPOCH_MS + 5000).to_string() } });
    world.plant(&id(1), "AT_TIMESTAMP", slow);
    world.start(settings(|it| it.from = from));
    world.run(60);
    assert_eq!(world.check_from(40), 0);
}

#[test]
fn a_time_on_one_parent_skips_nothing_of_the_other_s_keys() {
    let mut world = World::new(2, 8);
    world.stream().merge(0, 1);
    world.produce(40);
    world.run(10);
    world.plant(&id(0), "AT_TIMESTAMP", json!({ "leasekitStartMs": { "N": (EPOCH_MS + 5000).to_string() } }));
    world.plant(&id(1), "TRIM_HORIZON", json!({ "leaseOwner": { "S": "dead" } }));
    world.start(settings(|_| ()));
    world.run(60);
    assert_eq!(world.check_from(0), 0);
}

#[test]
fn children_come_from_the_last_page_or_else_from_a_listing() {
    for names_children in [true, false] {
        let mut world = World::new(1, 2);
        world.stream().names_children = names_children;
        world.start(settings(|_| ()));
        world.run(5);
        world.calls.clear();
        world.stream().split(0);
        world.stream().unlisted = 2;
        world.run(20);
        assert_eq!(world.calls.iter().any(|call| call.1 == Operation::ListShards), !names_children);
        assert_eq!(world.lease(0).unwrap().is_finished(), names_children, "it never ends before its children exist");
        world.stream().unlisted = 0;
        world.run(20);
        assert_eq!(world.lease(0).unwrap().children, [id(1), id(2)]);
        assert_eq!(world.lease(2).unwrap().parents, [id(0)]);
        assert!(world.lease(0).unwrap().is_finished());
    }
}

#[test]
fn a_child_that_is_too_new_for_the_listing_is_not_taken_for_expired() {
    let mut world = World::new(1, 3);
    world.stream().split(0);
    world.produce(20);
    world.stream().unlisted = 2;
    world.stream().shards[1].is_expired = true;
    world.start(settings(|_| ()));
    world.run(30);
    (world.stream().unlisted, world.stream().shards[1].is_expired) = (0, false);
    world.run(30);
    assert_eq!(world.check_from(0), 0);
}

#[test]
fn missing_children_and_holes_are_mended() {
    let mut world = resharded();
    world.plant(&id(0), "SHARD_END", Value::Null);
    world.start(settings(|_| ()));
    world.run(30);
    assert_eq!(world.shards_with_rows(), [0, 1, 2, 3, 4]);
    assert!((20..60).all(|number| world.numbers().contains(&number)));

    world.run(600);
    assert_eq!(world.shards_with_rows(), [2, 4]);
    world.table.remove(&id(2));
    world.run(150);
    assert_eq!(world.shards_with_rows(), [2, 4], "the audit finds the hole, and revives no parent");
}

#[test]
fn a_first_sync_that_crashed_is_completed_from_the_same_moment() {
    let mut world = World::new(4, 4);
    world.start(settings(|it| it.from = Start::Latest));
    while world.table.is_empty() {
        world.run_ms(1);
    }
    world.kill(0);
    world.run(1);
    world.table.retain(|key, _| *key == id(0));
    world.produce(40);
    world.run(60);
    world.start(settings(|it| it.from = Start::Latest));
    world.run(10);
    assert_eq!(world.check_from(0), 0);
}

#[test]
fn a_finished_row_stays_until_its_children_have_started() {
    let mut world = World::new(1, 5);
    world.stream().split(0);
    world.start(settings(|_| ()));
    world.run(900);
    assert_eq!(world.shards_with_rows(), [0, 1, 2]);
    world.produce(20);
    world.run(150);
    assert_eq!(world.shards_with_rows(), [1, 2]);
    assert_eq!(world.count(NoticeKind::ShardRemoved), 1);
}

#[test]
fn the_children_of_a_closed_shard_that_was_rewound_to_latest_start_at_that_moment() {
    let mut world = World::new(1, 8);
    world.produce(10);
    world.stream().split(0);
    world.produce(10);
    world.run(10);
    let now = (EPOCH_MS + world.now).to_string();
    world.plant(&id(0), "LATEST", json!({ "leasekitStartMs": { "N": now }, "leasekitRewind": { "S": "1" } }));
    world.run(10);
    world.produce(10);
    world.start(settings(|_| ()));
    world.run(30);
    assert_eq!(world.check_from(20), 0);
}

#[test]
fn several_streams_use_kcl_s_keys_and_leave_other_streams_alone() {
    let mut world = World::new(1, 6);
    world.streams.push(Stream::new("views", 1));
    for stream in ["123456789012:clicks:1", "123456789012:dropped:1"] {
        let more = json!({ "streamName": { "S": stream }, "shardId": { "S": id(0) } });
        world.plant(&format!("{stream}:{}", id(0)), "TRIM_HORIZON", more);
    }
    let dropped = world.table.last_key_value().map(|(key, row)| (key.clone(), row.clone())).unwrap();
    world.produce(20);
    world.stream().split(0);
    world.produce(19);
    world.streams[1].put("other", b"view".into(), 0);
    let streams = vec!["clicks".into(), "arn:aws:kinesis:us-east-1:123456789012:stream/views".into()];
    world.start(settings(|it| (it.streams, it.multi_stream) = (streams, true)));
    world.run(20);

    assert_eq!(world.handled.extract_if(.., |data| data == "view").count(), 1);
    assert_eq!(world.check_from(0), 0);
    assert_eq!(world.table[&dropped.0], dropped.1);
    assert!(world.table.contains_key(&format!("123456789012:views:1700000000:{}", id(0))));
    let child: Value = serde_json::from_str(world.table[&format!("123456789012:clicks:1:{}", id(2))].as_str()).unwrap();
    assert_eq!(child["parentShardId"], json!({ "SS": [id(0)] }));
    assert_eq!((&child["shardId"]["S"], &child["leasekitCursor"]), (&json!(id(2)), &Value::Null));
}
