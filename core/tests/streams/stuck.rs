//! A consumer that is stuck says so, and one shard's or stream's trouble stays with it.

use leasekit_core::{
    stream::{NoticeKind, Operation},
    worker::{Event, WorkerState},
};

use crate::{
    model::{Stream, aggregate, id},
    world::{World, settings},
};

fn refuse_reads(world: &mut World, code: &'static str) {
    world.tamper =
        Box::new(move |call, body| if call.operation == Operation::GetRecords { Err(code) } else { Ok(body) });
}

fn reads(world: &World) -> usize {
    world.calls.iter().filter(|call| call.1 == Operation::GetRecords).count()
}

#[test]
fn reads_that_are_denied_from_the_start_end_the_worker() {
    let mut world = World::new(2, 1);
    refuse_reads(&mut world, "KMSAccessDeniedException");
    world.start(settings(|_| ()));
    world.run(10);
    assert!(!world.hosts[0].is_running && world.hosts[0].failure.as_ref().unwrap().contains("kms:Decrypt"));
}

#[test]
fn reads_that_fail_later_show_in_lag_and_health_and_are_waited_out() {
    for code in ["KMSAccessDeniedException", "InternalFailure", "silence", "ProvisionedThroughputExceededException"] {
        let mut world = World::new(1, 2);
        world.start(settings(|_| ()));
        world.run(5);
        refuse_reads(&mut world, code);
        world.produce(5);
        world.run(29);
        let snapshot = world.snapshot(0);
        assert!(snapshot.lag_ms >= Some(15_000), "{code}: {snapshot:?}");
        world.run(4);
        let snapshot = world.snapshot(0);
        assert!(snapshot.counts.failures.read > 0, "{code}: {snapshot:?}");
        assert_eq!((snapshot.healthy, snapshot.state), (false, WorkerState::Failing), "{code}");
        world.run(7);
        let was_given_up = world.events.iter().any(|event| matches!(event, Event::Released { .. }));
        assert_eq!(was_given_up, code == "KMSAccessDeniedException", "{code}");

        world.tamper = Box::new(|_, body| Ok(body));
        world.run(90);
        assert_eq!((world.check_from(0), world.snapshot(0).healthy, world.snapshot(0).lag_ms), (0, true, Some(0)));
    }
}

#[test]
fn a_batch_that_keeps_failing_is_counted_and_kept_on_the_row() {
    let mut world = World::new(1, 3);
    world.produce(5);
    world.handler = Box::new(|_| Err(None));
    world.start(settings(|_| ()));
    world.run(29);
    assert_eq!(world.snapshot(0).counts.failures.batch as usize, world.deliveries.len());
    assert!(!world.snapshot(0).healthy && world.lease(0).unwrap().failures.count >= 3);
    world.handler = Box::new(|_| Ok(5));
    world.run(40);
    assert!(world.snapshot(0).healthy && world.lease(0).unwrap().failures.count == 0);
}

#[test]
fn a_slow_shard_that_fills_the_memory_does_not_hold_up_an_idle_one() {
    let mut world = World::new(2, 4);
    world.handler = Box::new(|batch| Ok(if batch.shard == id(0) { 600_000 } else { 5 }));
    world.start(settings(|it| it.max_buffered_bytes = Some(1 << 20)));
    world.run(5);
    let parts = vec![(0, String::new()); 20_000];
    world.streams[0].put_in(0, "a", aggregate(&["a"], &parts), world.now);
    world.run(10);
    world.streams[0].put_in(1, "b", b"urgent".into(), world.now);
    world.run(2);
    assert!(world.handled.last().is_some_and(|data| data == "urgent"));
}

#[test]
fn a_deleted_stream_is_reported_and_the_other_is_read_on() {
    let mut world = World::new(1, 5);
    world.streams.push(Stream::new("views", 2));
    world.start(settings(|it| (it.streams, it.multi_stream) = (vec!["clicks".into(), "views".into()], true)));
    world.run(20);
    world.streams.pop();
    world.run(200);
    world.produce(5);
    world.run(5);
    assert_eq!((world.check_from(0), world.count(NoticeKind::StreamGone)), (0, 1));
    assert_eq!((world.snapshot(0).held, world.snapshot(0).healthy), (1, true));
}

#[test]
fn a_shard_that_is_behind_can_be_read_slowly() {
    let mut world = World::new(1, 6);
    world.produce(200);
    world.start(settings(|it| (it.max_records, it.min_read_interval_ms) = (Some(2), Some(5000))));
    world.run(12);
    assert_eq!(reads(&world), 3);
}

#[test]
fn sixty_quiet_shards_that_are_behind_catch_up_together() {
    let mut world = World::new(60, 7);
    world.tamper = Box::new(|call, mut body| {
        if call.operation == Operation::GetRecords {
            body["MillisBehindLatest"] = 3_600_000.into();
        }
        Ok(body)
    });
    world.start(settings(|_| ()));
    world.run(20);
    world.calls.clear();
    world.run(10);
    assert!(reads(&world) > 60 * 40, "{} reads of the 3,000 that the shards allow", reads(&world));
}

#[test]
fn checkpoints_keep_their_interval_and_the_last_is_stored_at_a_stop() {
    let writes = [None, Some(10_000)].map(|interval| {
        let mut world = World::new(4, 8);
        world.start(settings(|it| it.checkpoint_interval_ms = interval));
        world.run(10);
        world.writes = 0;
        for _ in 0..20 {
            world.produce(32);
            world.run(1);
        }
        let writes = world.writes;
        world.run(1);
        world.stop(0);
        world.run(2);
        world.start(settings(|_| ()));
        world.run(20);
        assert_eq!(world.check_from(0), 0);
        writes
    });
    assert!(writes[0] >= 76 && writes[1] <= 32, "{writes:?}");
}

#[test]
fn quiet_shards_do_not_hide_that_every_batch_fails() {
    let mut world = World::new(4, 3);
    world.start(settings(|_| ()));
    world.run(20);
    world.handler = Box::new(|_| Err(None));
    world.produce(1);
    for _ in 0..10 {
        world.run(15);
        assert_eq!(world.snapshot(0).state, WorkerState::Failing);
    }
}
