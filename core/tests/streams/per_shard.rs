//! Handlers that run for a whole hold, and calls on an idle shard.

use leasekit_core::{
    stream::{LastBatch, check_delivered},
    worker::Event,
};

use crate::world::{World, settings};

#[test]
fn a_shard_is_finished_only_once_its_handler_has_succeeded_with_the_last_batch() {
    let mut world = World::new(1, 1);
    world.handler = Box::new(|batch| if batch.last.is_some() { Err(None) } else { Ok(5) });
    world.stream().split(0);
    world.produce(10);
    world.start(settings(|it| it.per_shard = true));
    world.run(30);
    assert_eq!((world.shards_with_rows(), world.handled.len()), (vec![0], 0));
    assert!(world.events.iter().filter(|event| matches!(event, Event::HandlerFailed { .. })).count() > 1);
    world.handler = Box::new(|_| Ok(5));
    world.run(90);
    assert_eq!(world.check_from(0), 0);
}

#[test]
fn a_failing_shard_rests_ever_longer_only_while_its_checkpoint_stands_still() {
    let failures_in_five_minutes = |manual_checkpoints| {
        let (mut world, mut calls) = (World::new(1, 1), 0);
        world.handler = Box::new(move |_| {
            calls += 1;
            if calls % 2 == 0 { Err(None) } else { Ok(5) }
        });
        world.produce(41);
        world.start(settings(|it| {
            (it.per_shard, it.manual_checkpoints, it.max_records) = (true, manual_checkpoints, Some(1))
        }));
        world.run(300);
        world.events.iter().filter(|event| matches!(event, Event::HandlerFailed { .. })).count()
    };
    assert_eq!(failures_in_five_minutes(false), 40);
    assert!((5..=12).contains(&failures_in_five_minutes(true)));
}

#[test]
fn a_handler_is_told_of_a_stop_even_if_it_never_had_a_record() {
    let mut world = World::new(2, 2);
    let host = world.start(settings(|it| it.per_shard = true));
    world.run(5);
    assert_eq!(world.hosts[host].open.len(), 2);
    world.stop(host);
    world.run(10);
    assert_eq!(world.deliveries.iter().map(|batch| batch.last).collect::<Vec<_>>(), [Some(LastBatch::WindUp); 2]);
    assert!(!world.hosts[host].is_running && world.lease(0).unwrap().owner.is_none());
}

#[test]
fn a_lost_shard_does_not_start_again_beside_its_old_handler() {
    let mut world = World::new(1, 3);
    world.return_ms = 60_000;
    let host = world.start(settings(|it| it.per_shard = true));
    world.run(5);
    let first = world.hosts[host].open.clone();
    world.fault_rate = 100;
    world.run(15);
    world.fault_rate = 0;
    world.run(40);
    assert_eq!(world.hosts[host].open, first);
    world.run(60);
    assert!(world.hosts[host].open.len() == 1 && world.hosts[host].open != first);
}

#[test]
fn an_idle_shard_gets_empty_batches_that_store_nothing_and_drop_no_record() {
    let mut world = World::new(1, 4);
    // Records arrive while the handler has an empty batch.
    world.handler = Box::new(|batch| Ok(if batch.records.is_empty() { 3000 } else { 5 }));
    world.start(settings(|it| it.idle_interval_ms = Some(2000)));
    world.run(14);
    assert_eq!(world.deliveries.len(), 3);
    assert!(
        world.deliveries.iter().all(|batch| batch.records.is_empty() && !batch.checkpoints && batch.last.is_none())
    );
    for _ in 0..10 {
        world.produce(5);
        world.run_ms(3700);
    }
    world.run(10);
    assert_eq!(world.check_from(0), 0);
}

#[test]
fn a_checkpoint_by_sequence_number_cannot_pass_what_was_delivered() {
    let is_allowed = |position| check_delivered(position, Some("20:3")).is_ok();
    assert_eq!(
        ["7", "020:3", "20:4", "100", "TRIM_HORIZON", "SHARD_END", "x"].map(is_allowed),
        [true, true, false, false, false, false, false]
    );
    assert!(check_delivered("1", None).is_err());
}
