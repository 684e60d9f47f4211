//! One shard at a time: retries, limits, memory, retention and aggregates.

use leasekit_core::{
    lease::Position,
    stream::{LagProbe, LastBatch, NoticeKind, Operation, Response, Start, StreamWorker},
    worker::Event,
};
use md5::{Digest, Md5};
use proptest::prelude::*;
use serde_json::Value;

use crate::{
    model::{EPOCH_MS, aggregate, id, serve},
    world::{World, key_of, settings},
};

fn reads(world: &World) -> usize {
    world.calls.iter().filter(|call| call.1 == Operation::GetRecords).count()
}

#[test]
fn a_lease_that_moves_while_at_latest_loses_nothing() {
    for (is_kcl_s, skew) in [(false, 0), (true, 0), (false, 240_000)] {
        let mut world = World::new(1, 1);
        world.skew = skew;
        if is_kcl_s {
            world.plant(&id(0), "LATEST", Value::Null);
        }
        world.produce(5);
        world.run(5);
        world.start(settings(|it| it.from = Start::Latest));
        world.run(5);
        world.kill(0);
        world.produce(10);
        world.run(5);
        assert_eq!(world.lease(0).unwrap().position.to_string(), "LATEST");
        world.start(settings(|it| it.from = Start::Latest));
        world.run(30);
        assert_eq!(world.check_from(5), 0);
    }
}

#[test]
fn kcl_s_timestamp_row_needs_a_time() {
    let mut world = World::new(1, 2);
    world.plant(&id(0), "AT_TIMESTAMP", Value::Null);
    world.produce(5);
    world.start(settings(|_| ()));
    world.run(5);
    assert!(
        world.events.iter().any(|it| matches!(it, Event::HandlerFailed { error, .. } if error.contains("give a time")))
    );
    world.produce(5);
    world.stop(0);
    world.start(settings(|it| it.from = Start::Time(EPOCH_MS + 1)));
    world.run(20);
    assert_eq!(world.check_from(5), 0);
}

#[test]
fn a_failing_batch_is_retried_ever_more_slowly_and_never_skipped() {
    let mut world = World::new(1, 3);
    world.produce(30);
    let saved = world.stream().sequence(0, 3);
    world.handler = Box::new(move |_| Err(Some(saved.clone())));
    world.start(settings(|it| it.max_records = Some(10)));
    world.run(400);
    let last = world.deliveries.last().unwrap();
    assert!((15..40).contains(&last.attempt) && world.count(NoticeKind::BatchFailed) == last.attempt as usize);
    assert_eq!(last.records.len(), 6, "it resumes after what the handler saved");
    assert!(world.notices.iter().all(|notice| !notice.message.contains('\x1b')));
    assert!(world.lags.last().is_some_and(|lag| *lag > 380_000), "the lag grows while the shard is stuck");

    world.handler = Box::new(|_| Ok(5));
    world.run(60);
    assert_eq!(world.check_from(0), 0);
    assert_eq!((world.stream().expired_iterators, world.count(NoticeKind::CallFailed)), (1, 0));
    assert_eq!(world.lags.last(), Some(&0));
}

#[test]
fn polling_keeps_within_a_shard_s_limits() {
    let mut world = World::new(1, 4);
    world.produce(200);
    world.start(settings(|it| it.max_records = Some(4)));
    world.run(15);
    assert_eq!(world.check_from(0), 0, "a backlog is read about five times a second");
    world.calls.clear();
    world.run(60);
    assert!((59..=61).contains(&reads(&world)), "and an idle shard once");

    (0..12).for_each(|_| world.streams[0].put("big", vec![b'x'; 500_000], 0));
    world.run(6);
    assert_eq!((world.handled.len(), world.stream().excess_reads), (212, 0));
}

#[test]
fn a_slow_handler_holds_back_the_reads() {
    for (budget, expected) in [(None, 2 * 3), (Some(1), 3)] {
        let mut world = World::new(3, 5);
        world.produce(320);
        world.handler = Box::new(|_| Ok(100_000));
        world.start(settings(|it| (it.max_records, it.max_buffered_bytes) = (Some(10), budget)));
        world.run(60);
        assert_eq!(reads(&world), expected);
    }
}

#[test]
fn a_failing_shard_does_not_starve_the_others_of_memory() {
    let mut world = World::new(3, 6);
    world.produce(160);
    world.handler = Box::new(|batch| if batch.shard == id(0) { Err(None) } else { Ok(5) });
    world.start(settings(|it| (it.max_records, it.max_buffered_bytes) = (Some(10), Some(1))));
    world.run(30);
    assert_eq!(world.handled.len(), (0..160).filter(|it| world.streams[0].shard_of(&key_of(*it)) != 0).count());
    world.handler = Box::new(|_| Ok(5));
    world.run(60);
    assert_eq!(world.check_from(0), 0);
}

#[test]
fn a_checkpoint_past_retention_is_reported_and_reading_goes_on() {
    let mut world = World::new(1, 7);
    world.produce(20);
    let checkpoint = world.stream().sequence(0, 2);
    world.plant(&id(0), &checkpoint, Value::Null);
    world.stream().shards[0].trimmed = 8;
    world.start(settings(|_| ()));
    world.run(5);
    assert_eq!((world.check_from(8), world.count(NoticeKind::RecordsExpired)), (0, 1));
}

#[test]
fn an_aggregate_is_resumed_in_the_middle() {
    let mut world = World::new(1, 8);
    let parts: Vec<_> = (0..10).map(|number| (0, number.to_string())).collect();
    world.stream().put("a", aggregate(&["a"], &parts), 0);
    world.handler = Box::new(|batch| if batch.records[0].sub_sequence_number < 4 { Ok(5) } else { Err(None) });
    world.start(settings(|it| it.max_records = Some(4)));
    world.run(5);
    world.kill(0);
    assert_eq!(world.lease(0).unwrap().position.sub_sequence(), 3);
    world.handler = Box::new(|_| Ok(5));
    world.start(settings(|_| ()));
    world.run(30);
    assert_eq!(world.numbers(), (0..10).collect::<Vec<_>>());
}

#[test]
fn a_damaged_aggregate_arrives_whole() {
    let mut world = World::new(1, 9);
    let bad_index = aggregate(&["a"], &[(0, "a".to_owned()), (1, "b".to_owned())]);
    world.stream().put("a", bad_index.clone(), 0);
    world.start(settings(|_| ()));
    world.run(5);
    assert!(world.handled.len() == 1 && world.deliveries[0].records[0].data == bad_index);
    assert_eq!(world.count(NoticeKind::AggregateDamaged), 1);
}

#[test]
fn the_parts_of_other_shards_can_be_skipped() {
    let mut world = World::new(2, 9);
    let key_on = |shard| (0..).map(key_of).find(|key| world.streams[0].shard_of(key) == shard).unwrap();
    let (here, there) = (key_on(0), key_on(1));
    let parts: Vec<_> = (0..6).map(|number| (number % 2, number.to_string())).collect();
    world.stream().put(&here, aggregate(&[&here, &there], &parts), 0);
    world.handler = Box::new(|batch| if batch.records[0].sub_sequence_number < 4 { Ok(5) } else { Err(None) });
    world.start(settings(|it| (it.max_records, it.skip_foreign_parts) = (Some(2), true)));
    world.run(5);
    world.kill(0);
    assert_eq!(world.lease(0).unwrap().position.sub_sequence(), 2, "a part keeps its index");
    world.handler = Box::new(|_| Ok(5));
    world.start(settings(|it| it.skip_foreign_parts = true));
    world.run(30);
    assert_eq!((world.numbers(), world.count(NoticeKind::AggregateSkipped)), (vec![0, 2, 4], 1));
}

#[test]
fn a_handler_with_manual_checkpoints_is_told_before_the_lease_moves_or_ends() {
    let mut world = World::new(1, 10);
    world.produce(5);
    world.start(settings(|it| it.manual_checkpoints = true));
    world.run(5);
    world.stop(0);
    world.run(5);
    assert_eq!(world.lease(0).unwrap().position, Position::trim_horizon());

    world.stream().split(0);
    world.handler = Box::new(|batch| if batch.last.is_some() && batch.attempt == 1 { Err(None) } else { Ok(5) });
    world.start(settings(|it| it.manual_checkpoints = true));
    world.run(10);
    let (end, wind_up) = (Some(LastBatch::ShardEnd), Some(LastBatch::WindUp));
    let seen: Vec<_> = world.deliveries.iter().map(|it| (it.records.len(), it.last)).collect();
    assert_eq!(seen, [(5, None), (0, wind_up), (5, None), (0, end), (0, end)]);
    assert!(world.deliveries.iter().all(|it| it.position == Some(world.streams[0].sequence(0, 4))));
    assert!(world.lease(0).unwrap().is_finished());
}

#[test]
fn the_slowest_lag_is_that_of_a_shard_that_is_still_held() {
    let mut world = World::new(2, 3);
    world.produce(30);
    world.handler = Box::new(|delivery| if delivery.shard == id(1) { Err(None) } else { Ok(5) });
    let host = world.start(settings(|_| ()));
    world.run(100);
    assert!(world.lags.contains(&0) && world.snapshot(host).lag_ms > Some(80_000));
    assert_eq!(world.snapshot(host).lag_ms, world.lags.iter().copied().max());

    world.stop(host);
    world.run(5);
    assert_eq!(world.snapshot(host).lag_ms, None);
}

#[test]
fn lag_can_be_measured_without_a_consumer() {
    let mut world = World::new(1, 11);
    world.produce(5);
    let mut probe = LagProbe::new("clicks", &id(0), &Position::trim_horizon());
    let lags = [(); 2].map(|()| {
        let body = serve(&mut world.streams, &probe.call(), 7000).unwrap().to_string().into();
        probe.receive(&Response::Http { status: 200, body, date: None }, 0).unwrap()
    });
    assert_eq!(lags, [None, Some(7000)]);
}

#[test]
fn impossible_settings_are_refused() {
    for (setup, words) in [
        (settings(|it| it.streams.clear()), "give one stream"),
        (settings(|it| it.streams = vec!["a b".into()]), "\"a b\" is no stream"),
        (settings(|it| it.max_records = Some(0)), "max records is 0"),
        (settings(|it| it.poll_interval_ms = Some(10)), "choose 200 to"),
    ] {
        assert!(StreamWorker::new(setup, 0).unwrap_err().to_string().contains(words), "{words}");
    }
}

proptest! {
    #[test]
    fn no_aggregate_stops_a_shard(message in prop::collection::vec(prop_oneof![0..32_u8, any::<u8>()], 0..40)) {
        let mut world = World::new(1, 12);
        world.stream().put("a", [&[0xf3, 0x89, 0x9a, 0xc2], &message[..], &Md5::digest(&message)].concat(), 0);
        world.stream().put("a", b"next".into(), 0);
        world.start(settings(|_| ()));
        world.run(1);
        prop_assert_eq!(world.handled.last().map(String::as_str), Some("next"));
    }
}
