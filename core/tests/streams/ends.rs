//! A shard is finished only once the stream has said that no record follows.

use std::{cell::Cell, rc::Rc};

use leasekit_core::stream::{NoticeKind, Operation};
use serde_json::{Value, json};

use crate::world::{World, settings};

/// A closed shard with five records, whose children only a listing names.
fn closed_shard() -> World {
    let mut world = World::new(1, 1);
    world.checks_checkpoints = true;
    world.stream().names_children = false;
    world.produce(5);
    world.stream().split(0);
    world
}

fn is_finished(world: &World) -> bool {
    world.lease(0).unwrap().is_finished()
}

#[test]
fn an_end_that_is_behind_or_does_not_say_is_retried_and_counts_as_failing() {
    for end in [json!({ "Records": [] }), json!({ "Records": [], "MillisBehindLatest": 60_000 })] {
        for good_pages in [0, 1] {
            let (mut world, good, end) = (closed_shard(), Rc::new(Cell::new(good_pages)), end.clone());
            let left = good.clone();
            world.tamper = Box::new(move |call, body| match left.get() {
                _ if call.operation != Operation::GetRecords => Ok(body),
                0 => Ok(end.clone()),
                pages => {
                    left.set(pages - 1);
                    Ok(body)
                }
            });
            world.start(settings(|it| it.max_records = Some(2)));
            world.run(600);
            assert!(!is_finished(&world) && !world.snapshot(0).healthy);
            let reads = world.calls.iter().filter(|call| call.1 == Operation::GetRecords).count();
            assert!((30..150).contains(&reads), "{reads}");

            good.set(u32::MAX);
            world.run(60);
            assert_eq!((world.check_from(0), world.count(NoticeKind::RecordsExpired)), (0, 0));
            assert!(is_finished(&world) && world.snapshot(0).healthy);
        }
    }
}

#[test]
fn a_page_that_repeats_the_checkpoint_before_each_false_end_is_no_success() {
    let mut world = closed_shard();
    world.tamper = Box::new(|call, body| {
        let is_past_second = call.operation == Operation::GetRecords && !call.body.contains("/0/0/");
        let is_second = call.body.contains("/0/1/");
        Ok(match body {
            mut body if is_past_second && is_second => {
                body["Records"].as_array_mut().unwrap().truncate(1);
                body
            }
            _ if is_past_second => json!({ "Records": [], "MillisBehindLatest": 60_000 }),
            body => body,
        })
    });
    world.run(1);
    world.start(settings(|it| it.max_records = Some(2)));
    world.run(120);
    assert_eq!(world.numbers(), [0, 1]);
    assert!(!is_finished(&world) && !world.snapshot(0).healthy);
}

#[test]
fn an_open_shard_that_only_ever_ends_is_not_healthy() {
    let mut world = World::new(1, 2);
    world.tamper = Box::new(|call, body| {
        Ok(if call.operation == Operation::GetRecords { json!({ "Records": [] }) } else { body })
    });
    world.start(settings(|_| ()));
    world.run(60);
    assert!(!is_finished(&world) && !world.snapshot(0).healthy);
}

/// Makes the model end a shard as kinesalite does: no page is behind but the last, which is empty.
fn like_kinesalite(call: &leasekit_core::stream::Call, mut body: Value) -> Result<Value, &'static str> {
    if call.operation == Operation::GetRecords {
        let is_empty = body["Records"] == json!([]);
        let has_ended = body["NextShardIterator"].is_null();
        body["MillisBehindLatest"] = json!(if has_ended && is_empty { 60_000 } else { 0 });
        if has_ended && !is_empty {
            body["NextShardIterator"] = json!("clicks/0/5/0");
        }
    }
    Ok(body)
}

#[test]
fn an_end_that_is_behind_is_believed_after_a_page_that_was_not() {
    for most in [1, 2, 100] {
        let mut world = closed_shard();
        world.tamper = Box::new(like_kinesalite);
        world.start(settings(|it| it.max_records = Some(most)));
        world.run(10);
        assert!(is_finished(&world), "{most}");
        assert_eq!((world.check_from(0), world.count(NoticeKind::CallFailed)), (0, 0));
    }
}

#[test]
fn a_finished_shard_can_keep_its_row_until_it_is_past_retention() {
    let mut world = closed_shard();
    world.produce(32);
    world.start(settings(|it| it.keep_finished_shards = true));
    world.run(1000);
    assert_eq!(world.shards_with_rows(), [0, 1, 2]);
    world.stream().shards[0].is_expired = true;
    world.run(300);
    assert_eq!((world.check_from(0), world.shards_with_rows()), (0, vec![1, 2]));
}
