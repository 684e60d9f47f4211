//! Automatic checkpoints beside a handler's transactions, prepared checkpoints and failures.

use leasekit_core::{hold::Progress, stream, worker::Input};

use crate::world::{World, settings};

#[test]
fn no_deferred_checkpoint_lands_while_the_handler_has_a_batch() {
    for interval in (1900..2100).step_by(10) {
        let mut world = World::new(1, interval);
        world.handler = Box::new(|_| Ok(300));
        world.start(settings(|it| it.checkpoint_interval_ms = Some(interval - 300)));
        let stored = |world: &World| world.lease(0).map(|lease| lease.position);
        for _ in 0..12 {
            world.produce(1);
            let count = world.deliveries.len();
            while world.deliveries.len() == count {
                world.run_ms(1);
            }
            let before = stored(&world);
            world.run_ms(290);
            assert_eq!(stored(&world), before, "with {interval}");
        }
        world.run(5);
        assert_eq!(stored(&world), Some(world.deliveries.last().unwrap().records[0].position()));
    }
}

#[test]
fn a_deferred_checkpoint_does_not_erase_a_later_prepare() {
    let mut world = World::new(1, 1);
    let host = world.start(settings(|it| it.checkpoint_interval_ms = Some(60_000)));
    for takes_ms in [5, 5, 600_000] {
        world.handler = Box::new(move |_| Ok(takes_ms));
        world.produce(1);
        world.run(3);
    }
    let cursor = world.deliveries[2].position.clone().unwrap();
    world.tell(|hold| Input::Save { hold, call: 1, progress: Progress::Prepare { cursor, state: None } });
    world.stop(host);
    world.tell(|hold| stream::Input::Handled { hold, error: Some("interrupted".into()) });
    world.run(5);
    let row = world.table.values().next().unwrap();
    assert!(!world.hosts[host].is_running && row.as_str().contains("pendingCheckpoint"));
    assert_eq!(world.lease(0).unwrap().position, world.deliveries[1].records[0].position());
}

#[test]
fn attempts_count_on_when_failed_transactions_end_the_holds() {
    let mut world = World::new(1, 2);
    world.handler = Box::new(|_| Err(None));
    world.produce(3);
    world.start(settings(|_| ()));
    for count in 1..=4 {
        while world.deliveries.len() < count {
            world.run_ms(1);
        }
        let cursor = world.deliveries[count - 1].position.clone().unwrap();
        world.tell(|hold| Input::Transact { hold, cursor: cursor.clone() });
    }
    assert_eq!(world.deliveries.iter().map(|batch| batch.attempt).collect::<Vec<_>>(), [1, 2, 3, 4]);
}

#[test]
fn no_idle_batch_comes_between_a_failure_and_its_records() {
    let mut world = World::new(1, 3);
    let first = world.stream().sequence(0, 0);
    // It drops what it had buffered, which is then fetched again.
    world.handler = Box::new(move |batch| match batch.records.first() {
        Some(record) if record.data == b"2" => Err(Some(first.clone())),
        _ => Ok(5),
    });
    world.produce(3);
    world.start(settings(|it| {
        (it.manual_checkpoints, it.max_records, it.idle_interval_ms) = (true, Some(1), Some(100))
    }));
    world.run(60);
    let is_poison = |at: usize| world.deliveries[at].records.first().is_some_and(|record| record.data == b"2");
    let after_failures: Vec<_> = (1..world.deliveries.len()).filter(|at| is_poison(at - 1)).collect();
    assert!(after_failures.len() > 3 && after_failures.iter().all(|at| !world.deliveries[*at].records.is_empty()));
}
