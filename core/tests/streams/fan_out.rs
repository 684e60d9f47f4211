//! Enhanced fan-out.

use leasekit_core::stream::{NoticeKind, Operation, Settings};

use crate::world::{World, settings};

fn fan_out() -> Settings {
    settings(|it| it.fan_out = Some("app".into()))
}

fn count(world: &World, operation: Operation) -> usize {
    world.calls.iter().filter(|call| call.1 == operation).count()
}

#[test]
fn workers_that_start_together_share_one_consumer_and_renew_their_subscriptions_quietly() {
    let mut world = World::new(4, 1);
    // Two more look for the consumer before the first has registered it.
    let mut early = 0..2;
    world.tamper = Box::new(move |call, body| match call.operation {
        Operation::DescribeStreamConsumer if early.next().is_some() => Err("ResourceNotFoundException"),
        _ => Ok(body),
    });
    (0..4).for_each(|_| _ = world.start(fan_out()));
    world.run(30);
    let subscribed = world.fan_out.subscribed;
    for _ in 0..7 {
        world.produce(50);
        world.run(100);
    }
    assert_eq!(world.check_from(0), 0);
    assert!(count(&world, Operation::RegisterStreamConsumer) > 1, "nobody lost the race");
    assert_eq!((world.fan_out.registrations, world.fan_out.subscribed - subscribed), (1, 8));
    assert_eq!((world.count(NoticeKind::CallFailed), count(&world, Operation::GetRecords)), (0, 0));
    assert_eq!(world.lags.iter().max(), Some(&0), "an idle shard is not behind");
}

#[test]
fn the_next_holder_waits_out_the_five_seconds_without_a_warning() {
    let mut world = World::new(1, 2);
    let first = world.start(fan_out());
    world.produce(10);
    world.run(2);
    world.start(fan_out());
    world.stop(first);
    world.run(3);
    world.produce(10);
    world.run(7);
    assert_eq!((world.check_from(0), world.count(NoticeKind::CallFailed), world.fan_out.count_open()), (0, 0, 1));
    assert!(world.fan_out.refusals > 0);
}

#[test]
fn a_slow_handler_holds_the_subscription_back() {
    let mut world = World::new(1, 3);
    let events = std::rc::Rc::new(std::cell::Cell::new(0));
    let counted = events.clone();
    world.tamper = Box::new(move |call, body| {
        counted.set(counted.get() + usize::from(call.operation == Operation::SubscribeToShard));
        Ok(body)
    });
    world.handler = Box::new(|_| Ok(200_000));
    world.produce(100);
    world.start(fan_out());
    world.run(100);
    assert_eq!(events.get(), 2, "one for the handler, and one ahead");
    world.run(800);
    assert_eq!(world.check_from(0), 0);
}

#[test]
fn idle_shards_do_not_wait_for_each_other_whatever_the_memory() {
    let mut world = World::new(16, 4);
    world.start(settings(|it| (it.fan_out, it.max_buffered_bytes) = (Some("app".into()), Some(1 << 20))));
    world.run(30);
    world.produce(64);
    world.run_ms(300);
    assert_eq!(world.check_from(0), 0);
}

#[test]
fn events_that_merely_end_never_finish_a_shard() {
    for fault in ["Closed", "ResourceNotFoundException", "no continuation"] {
        let mut world = World::new(1, 5);
        world.checks_checkpoints = true;
        let mut events = 0;
        world.tamper = Box::new(move |call, mut body| {
            events += usize::from(call.operation == Operation::SubscribeToShard);
            match fault {
                _ if call.operation != Operation::SubscribeToShard || events % 2 == 1 => return Ok(body),
                "no continuation" => body["ContinuationSequenceNumber"] = "".into(),
                _ => return Err(fault),
            }
            Ok(body)
        });
        world.produce(100);
        world.start(fan_out());
        world.run(90);
        assert_eq!((world.check_from(0), world.lease(0).unwrap().is_finished()), (0, false), "{fault}");
    }
}

#[test]
fn a_named_consumer_that_is_deregistered_is_registered_again_and_one_given_by_arn_is_an_error() {
    let mut world = World::new(2, 6);
    let named = world.start(fan_out());
    world.run(10);
    world.fan_out.deregister();
    world.produce(20);
    world.run(30);
    assert_eq!((world.check_from(0), world.fan_out.registrations), (0, 2));

    let arn = world.fan_out.arn();
    let by_arn = world.start(settings(|it| it.fan_out = Some(arn.clone())));
    let foreign = world.start(settings(|it| it.fan_out = Some(arn.replace("clicks", "views"))));
    world.stop(named);
    world.run(20);
    world.produce(20);
    world.run(10);
    assert_eq!(world.check_from(0), 0);
    assert!(world.hosts[foreign].failure.as_ref().unwrap().contains("is no consumer of"));
    world.fan_out.deregister();
    world.run(30);
    assert!(world.hosts[by_arn].failure.as_ref().unwrap().contains("still registered"));
}

#[test]
fn a_stream_with_too_many_consumers_is_an_error() {
    let mut world = World::new(1, 7);
    world.tamper = Box::new(|call, body| match call.operation {
        Operation::DescribeStreamConsumer => Err("ResourceNotFoundException"),
        Operation::RegisterStreamConsumer => Err("LimitExceededException"),
        _ => Ok(body),
    });
    let host = world.start(fan_out());
    for _ in 0..6000 {
        world.fan_out.deregister();
        world.run_ms(10);
    }
    assert!(
        world.hosts[host].failure.as_ref().unwrap().contains("no); if the stream has all the consumers that it may")
    );
}

#[test]
fn a_fleet_changes_to_fan_out_and_back_one_worker_at_a_time() {
    let mut world = World::new(4, 8);
    (0..2).for_each(|_| _ = world.start(settings(|_| ())));
    for (oldest, next) in [fan_out(), fan_out(), settings(|_| ()), settings(|_| ())].into_iter().enumerate() {
        world.produce(200);
        world.start(next);
        world.run(8);
        world.produce(200);
        world.stop(oldest);
        world.run(15);
    }
    assert_eq!((world.check_from(0), world.fan_out.count_open()), (0, 0));
    assert!(world.fan_out.subscribed >= 4);
}
