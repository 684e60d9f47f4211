//! A checkpoint passes a record only if the handler had it, or the user asked to skip it.

use leasekit_core::stream::{NoticeKind, Operation, Start};
use serde_json::{Value, json};

use crate::{
    model::{EPOCH_MS, aggregate},
    world::{World, settings},
};

#[test]
fn every_part_of_an_aggregate_arrives_whatever_its_key() {
    let mut world = World::new(4, 1);
    let keys: Vec<String> = (0..40).map(|number| format!("k{number}")).collect();
    let parts: Vec<_> = (0..40).map(|number| (number, number.to_string())).collect();
    world.stream().put("k0", aggregate(&keys.iter().map(String::as_str).collect::<Vec<_>>(), &parts), 0);
    world.start(settings(|_| ()));
    world.run(10);
    assert_eq!(world.numbers(), (0..40).collect::<Vec<_>>());
}

#[test]
fn a_stream_that_ignores_keys_has_no_foreign_parts_and_says_that_it_has_no_order() {
    let mut world = World::new(4, 2);
    world.tamper = Box::new(|call, mut body| {
        if call.operation == Operation::DescribeStreamSummary {
            body["StreamDescriptionSummary"]["RecordDistributionStrategy"] = json!("AUTO");
        }
        Ok(body)
    });
    for number in 0..100 {
        let parts: Vec<_> = (0..10).map(|part| (0, (10 * number + part).to_string())).collect();
        world.stream().put_in(number % 4, "a", aggregate(&["a"], &parts), 0);
    }
    world.start(settings(|it| it.skip_foreign_parts = true));
    world.run(300);
    assert_eq!((world.handled.len(), world.count(NoticeKind::Unordered)), (1000, 1));
}

#[test]
fn a_page_without_an_iterator_does_not_end_an_open_shard() {
    for spoiled in [1, 20] {
        let mut world = World::new(1, 3);
        world.checks_checkpoints = true;
        let mut left = spoiled;
        world.tamper = Box::new(move |call, mut body| {
            if call.operation == Operation::GetRecords && left > 0 {
                left -= 1;
                body["NextShardIterator"] = Value::Null;
            }
            Ok(body)
        });
        world.produce(2);
        world.start(settings(|_| ()));
        world.run(5);
        world.produce(50);
        world.run(60);
        assert_eq!(world.check_from(0), 0);
        world.stream().split(0);
        world.produce(10);
        world.run(30);
        assert_eq!(world.check_from(0), 0);
    }
}

#[test]
fn a_shard_that_gets_no_iterator_is_finished_only_if_it_has_closed() {
    for is_closed in [false, true] {
        let mut world = World::new(1, 4);
        world.tamper = Box::new(|call, body| {
            let is_for_parent = call.operation == Operation::GetShardIterator && call.body.contains("000000000000");
            Ok(if is_for_parent { json!({}) } else { body })
        });
        if is_closed {
            world.stream().split(0);
        }
        world.produce(10);
        world.start(settings(|_| ()));
        world.run(20);
        assert!(!world.lease(0).unwrap().is_finished());
        world.run(70);
        assert_eq!(world.handled.len(), if is_closed { 10 } else { 0 });
        assert_eq!(world.lease(0).unwrap().is_finished(), is_closed);
        assert_eq!(world.count(NoticeKind::RecordsExpired), usize::from(is_closed));
        world.run(10);
        assert_eq!(world.snapshot(0).healthy, is_closed);
    }
}

#[test]
fn a_run_of_responses_without_an_iterator_does_not_cut_a_closed_shard_short() {
    for (spoiled, most) in (0..32).flat_map(|spoiled| [1, 2, 10].map(|most| (spoiled, most))) {
        let mut world = World::new(1, 8);
        world.checks_checkpoints = true;
        let mut pattern: u32 = spoiled << 1;
        world.tamper = Box::new(move |call, mut body| {
            if matches!(call.operation, Operation::GetRecords | Operation::GetShardIterator) {
                if pattern & 1 == 1 {
                    body["NextShardIterator"] = Value::Null;
                    body["ShardIterator"] = Value::Null;
                }
                pattern >>= 1;
            }
            Ok(body)
        });
        world.stream().names_children = false;
        world.produce(40);
        world.stream().split(0);
        world.start(settings(|it| it.max_records = Some(most)));
        world.run(60);
        assert_eq!(world.check_from(0), 0);
        assert!(world.lease(0).unwrap().is_finished());
    }
}

#[test]
fn a_retry_begins_after_a_manual_checkpoint_in_an_earlier_batch() {
    let mut world = World::new(1, 5);
    world.produce(30);
    let mut saved = Some(world.stream().sequence(0, 4));
    world.handler = Box::new(move |batch| match saved.take_if(|_| batch.records[0].data == b"10") {
        Some(saved) => Err(Some(saved)),
        None => Ok(5),
    });
    world.start(settings(|it| (it.manual_checkpoints, it.max_records) = (true, Some(10))));
    world.run(10);
    assert_eq!(world.numbers(), (0..10).chain(5..30).collect::<Vec<_>>());
}

#[test]
fn progress_resets_the_attempts() {
    let mut world = World::new(1, 6);
    world.produce(6);
    world.handler = Box::new(|batch| Err((batch.attempt == 3).then(|| batch.records[0].position().to_string())));
    world.start(settings(|_| ()));
    world.run(60);
    let attempts: Vec<_> = world.deliveries.iter().map(|it| (it.records.len(), it.attempt)).take(6).collect();
    assert_eq!(attempts, [(6, 1), (6, 2), (6, 3), (5, 2), (5, 3), (4, 2)]);
}

#[test]
fn a_start_in_the_future_is_refused_before_any_write() {
    let mut world = World::new(1, 7);
    world.start(settings(|it| it.from = Start::Time(EPOCH_MS + 60_000)));
    world.run(5);
    assert!(world.hosts[0].failure.as_ref().is_some_and(|it| it.contains("future")), "{:?}", world.hosts[0].failure);
    assert_eq!(world.writes, 0);
}
