//! DynamoDB Streams.

use leasekit_core::stream::{NoticeKind, Operation, Settings, Start};
use serde_json::json;

use crate::{
    changes_model::{TABLE, arn, id},
    model::Stream,
    world::{World, settings},
};

const DAY_MS: u64 = 86_400_000;

fn changes(stream: &str) -> Settings {
    settings(|it| (it.streams, it.dynamodb_streams) = (vec![stream.into()], true))
}

fn failure(world: &World, host: usize) -> &str {
    world.hosts[host].failure.as_deref().unwrap_or("none")
}

#[test]
fn a_closed_shard_waits_for_its_child_and_a_second_child_that_is_listed_late_is_still_read() {
    let mut world = World::new(1, 1);
    world.checks_checkpoints = true;
    world.start(changes(TABLE));
    world.produce(32);
    world.run(3);
    world.stream().split(0);
    world.stream().unlisted = 2;
    world.produce(32);
    world.run(60);
    assert!(!world.lease(0).unwrap().is_finished());
    world.stream().unlisted = 1;
    world.run(600);
    assert_eq!(world.shards_with_rows(), [1]);
    world.stream().unlisted = 0;
    world.run(300);
    assert_eq!((world.check_from(0), world.shards_with_rows()), (0, vec![1, 2]));
}

#[test]
fn empty_pages_end_nothing_and_are_hurried_through() {
    let mut world = World::new(1, 2);
    world.stream().empty_pages = 40;
    world.produce(5);
    world.start(changes("clicks"));
    world.run(12);
    assert_eq!((world.check_from(0), world.lease(0).unwrap().is_finished()), (0, false));
}

#[test]
fn latest_means_the_start_of_the_first_worker_whoever_reads_the_first_record() {
    let mut world = World::new(2, 3);
    world.produce(20);
    world.stream().roll_over(0);
    world.produce(20);
    world.run(5);
    let mut latest = changes(TABLE);
    latest.from = Start::Latest;
    let first = world.start(latest.clone());
    world.run(5);
    world.kill(first);
    world.produce(40);
    world.start(latest);
    world.run(30);
    assert_eq!((world.check_from(40), world.shards_with_rows()), (0, vec![1, 2]));
}

#[test]
fn what_retention_took_is_reported_and_the_rest_is_read() {
    let mut world = World::new(1, 4);
    world.stream().age_ms = 2 * DAY_MS;
    let first = world.start(changes(TABLE));
    world.produce(10);
    world.run(3);
    world.kill(first);
    world.produce(20);
    world.stream().shards[0].trimmed = 20;
    let second = world.start(changes(TABLE));
    world.run(20);
    assert_eq!(world.numbers(), (0..10).chain(20..30).collect::<Vec<_>>());
    assert_eq!(world.count(NoticeKind::RecordsExpired), 1);

    world.kill(second);
    for parent in 0..2 {
        world.stream().roll_over(parent);
        world.stream().shards[parent].is_expired = true;
    }
    world.produce(5);
    world.start(changes(TABLE));
    world.run(60);
    assert_eq!((&world.numbers()[20..], world.count(NoticeKind::RecordsExpired)), (&[30, 31, 32, 33, 34][..], 2));
}

#[test]
fn a_child_that_has_waited_for_over_a_day_is_reported() {
    let mut world = World::new(1, 5);
    world.stream().age_ms = 2 * DAY_MS;
    world.stream().roll_over(0);
    let (parent, child) = (id(&world.streams[0], 0), id(&world.streams[0], 1));
    world.plant(&parent, "SHARD_END", json!({}));
    world.plant(&child, "TRIM_HORIZON", json!({ "parentShardId": { "SS": [parent] } }));
    world.start(changes(TABLE));
    world.run(10);
    assert_eq!(world.count(NoticeKind::RecordsExpired), 1);
}

#[test]
fn a_disabled_stream_is_read_to_its_end_once_and_its_replacement_is_not_mistaken_for_it() {
    let mut world = World::new(2, 6);
    let hosts = [world.start(changes(TABLE)), world.start(changes(TABLE))];
    world.run(5);
    world.stream().roll_over(1);
    world.produce(50);
    world.stream().is_disabled = true;
    let mut replacement = Stream::new("clicks", 1);
    replacement.created_at += 1;
    world.streams.push(replacement);
    world.run(60);
    assert_eq!(world.check_from(0), 0);
    for host in hosts {
        assert!(failure(&world, host).contains("is disabled, and has been read to its end"));
    }

    let (old, new) = (arn(&world.streams[0]), arn(&world.streams[1]));
    let hosts = [world.start(changes(&old)), world.start(changes(TABLE))];
    world.run(10);
    assert!(failure(&world, hosts[0]).contains("is disabled"));
    assert!(failure(&world, hosts[1]).contains(&format!("belongs to {old:?}, not to the stream {new:?}")));
    assert_eq!(world.check_from(0), 0);
}

#[test]
fn the_last_shards_of_a_disabled_stream_keep_their_rows_while_others_are_read() {
    let mut world = World::new(2, 7);
    world.handler = Box::new(|batch| if batch.shard.ends_with('1') { Err(None) } else { Ok(5) });
    world.produce(50);
    world.stream().is_disabled = true;
    world.start(changes(TABLE));
    world.run(900);
    world.handler = Box::new(|_| Ok(5));
    world.run(100);
    assert_eq!(world.check_from(0), 0);
}

#[test]
fn rows_have_the_adapters_keys_and_range() {
    let mut world = World::new(1, 8);
    let mut setup = changes(TABLE);
    setup.multi_stream = true;
    world.start(setup);
    world.run(2);
    let (lease, shard) = (world.lease(0).unwrap(), id(&world.streams[0], 0));
    let stream = "123456789012:us-east-1$123456789012$clicks$2026-03-01T09_00_1700000000:1";
    assert_eq!((lease.key, lease.stream), (format!("{stream}:{shard}"), Some(stream.into())));
    assert_eq!(lease.hash_range.map(|range| (range.start, range.end)), Some((0, 1)));
}

#[test]
fn a_table_of_another_stream_or_service_is_refused_and_so_is_a_table_without_a_stream() {
    let foreign = "shardId-00000001799999999999-00000007";
    let parents = json!({ "parentShardId": { "SS": ["shardId-00000001799999990000-00000006"] } });
    for (key, setup) in
        [("shardId-000000000001", changes(TABLE)), (foreign, changes(TABLE)), (foreign, settings(|_| ()))]
    {
        let mut world = World::new(1, 9);
        world.plant(key, "123", parents.clone());
        let host = world.start(setup);
        world.run(5);
        assert!(failure(&world, host).contains("the lease table belongs to"), "{key}");
        assert_eq!(world.writes, 0);
    }
    let mut world = World::new(1, 9);
    let host = world.start(changes(&TABLE.replace("123456789012", "210987654321")));
    world.run(5);
    assert!(failure(&world, host).contains("has no stream"));
}

#[test]
fn a_listing_goes_on_from_a_throttled_page() {
    let (mut world, mut calls) = (World::new(12, 10), 0);
    world.tamper = Box::new(move |call, body| {
        calls += u32::from(call.operation == Operation::DescribeStream);
        if call.operation == Operation::DescribeStream && calls % 3 == 0 {
            Err("LimitExceededException")
        } else {
            Ok(body)
        }
    });
    world.produce(50);
    world.start(changes(TABLE));
    world.run(30);
    assert_eq!((world.check_from(0), world.count(NoticeKind::CallFailed)), (0, 0));
}

#[test]
fn a_time_is_sought_where_the_service_can_and_else_read_up_to() {
    for refusal in [None, Some("ValidationException"), Some("InternalFailure")] {
        let mut world = World::new(1, 11);
        world.produce(3000);
        world.run(5);
        world.tamper = Box::new(move |call, body| match refusal {
            Some(code) if call.body.contains("AT_TIMESTAMP") => Err(code),
            _ => Ok(body),
        });
        let mut latest = changes(TABLE);
        (latest.from, latest.max_records) = (Start::Latest, Some(100));
        world.start(latest);
        world.run(1);
        world.produce(10);
        world.run(2);
        assert_eq!(world.handled.len(), if refusal.is_none() { 10 } else { 0 });
        world.run(20);
        assert_eq!(world.check_from(3000), 0);
    }
}

/// The most `DescribeStream` calls a second in any half minute from `since` on.
fn peak_listing_rate(world: &World, since: u64) -> usize {
    let calls = world.calls.iter().filter(|(at, operation)| *at >= since && *operation == Operation::DescribeStream);
    let times: Vec<u64> = calls.map(|(at, _)| *at).collect();
    assert!(!times.is_empty());
    times.iter().enumerate().map(|(first, at)| times[first..].partition_point(|it| *it < at + 30_000)).max().unwrap()
        / 30
}

#[test]
fn twenty_workers_on_seventy_pages_of_shards_stay_within_the_limit_on_listing() {
    let mut world = World::new(21, 12);
    for parent in 0..189 {
        world.stream().roll_over(parent);
    }
    let mut setup = changes(TABLE);
    (setup.from, setup.poll_interval_ms) = (Start::Latest, Some(60_000));
    for _ in 0..20 {
        world.start(setup.clone());
    }
    world.run(600);
    assert!(peak_listing_rate(&world, 30_000) < 10);
}

#[test]
fn workers_that_all_wait_for_children_stay_within_the_limit_on_listing() {
    let mut world = World::new(12, 13);
    for _ in 0..12 {
        world.start(changes(TABLE));
    }
    world.run(40);
    (0..12).for_each(|shard| world.stream().split(shard));
    world.stream().unlisted = 24;
    world.produce(32);
    world.run(100);
    assert!(peak_listing_rate(&world, 50_000) < 7);
    world.stream().unlisted = 0;
    world.run(60);
    assert_eq!(world.check_from(0), 0);
}
