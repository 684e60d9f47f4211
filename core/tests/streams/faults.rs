//! Random reshards, joins, stops, failures and malformed pages. `LEASEKIT_SEEDS` sets how many runs of each kind there are.

use std::collections::BTreeSet;

use leasekit_core::stream::Start;

use crate::{
    model::{EPOCH_MS, aggregate},
    world::{World, key_of, settings},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Polling,
    FanOut,
    Dynamodb,
}

fn churn(seed: u64, source: Source, is_rough: bool) -> usize {
    println!("seed {seed} of {source:?}");
    // Rows are long only if there are several for each worker.
    let has_heartbeats = seed % 11 % 2 == 1;
    let mut world = World::new(1 + u128::from(seed % 3) + if has_heartbeats { 8 } else { 0 }, seed);
    world.checks_checkpoints = true;
    world.stream().names_children = seed.is_multiple_of(2);
    let from = [Start::Latest, Start::Latest, Start::Oldest, Start::Oldest, Start::Time(EPOCH_MS)][seed as usize % 5];
    let most = 3 + world.below(40) as u32;
    let budget = 1 << (18 + world.below(9));
    let mut setup = settings(|it| (it.from, it.max_records, it.max_buffered_bytes) = (from, Some(most), Some(budget)));
    setup.fan_out = (source == Source::FanOut).then(|| "app".into());
    setup.dynamodb_streams = source == Source::Dynamodb;
    setup.worker.heartbeats = has_heartbeats;
    setup.per_shard = seed % 4 >= 2;
    setup.idle_interval_ms = (seed % 7 == 1).then_some(1500);
    world.stream().empty_pages = seed as usize % 3;
    let mut calls = seed;
    world.handler = Box::new(move |batch| {
        calls += 1;
        match calls % 23 {
            0 if is_rough => Err(None),
            1 if is_rough => Err(batch.records.first().map(|first| first.position().to_string())),
            pause => Ok(pause * 10),
        }
    });
    world.start(setup.clone());
    world.start(setup.clone());
    world.run(2);
    world.fault_rate = if is_rough { 5 } else { 0 };

    for _ in 0..40 {
        world.produce(12);
        let (key, now) = (key_of(world.produced), world.now);
        let parts: Vec<_> = (0..4).map(|part| (0, (world.produced + 16 * part).to_string())).collect();
        let aggregates = source != Source::Dynamodb;
        if aggregates {
            world.stream().put(&key, aggregate(&[&key], &parts), now);
        }
        for number in (world.produced..world.produced + 64).filter(|number| key_of(*number) != key || !aggregates) {
            world.stream().put(&key_of(number), number.to_string().into(), now);
        }
        world.produced += 64;

        let open = world.stream().open();
        let at = world.below(open.len() as u64) as usize;
        let host = world.below(world.hosts.len() as u64) as usize;
        match world.below(10) {
            0 | 1 => world.stream().split(open[at]),
            2 | 3 if source == Source::Dynamodb => world.stream().roll_over(open[at]),
            2 | 3 if at > 0 => world.stream().merge(open[at - 1], open[at]),
            4 => _ = world.start(setup.clone()),
            5 => world.stop(host),
            6 if is_rough => world.kill(host),
            _ => {}
        }
        // A listing of DynamoDB's can lack a shard that exists.
        world.stream().unlisted =
            usize::from(source == Source::Dynamodb && world.streams[0].shards.len() > 3 && at == 1);
        let pause = if world.below(20) == 0 { 200_000 } else { world.below(3000) };
        world.run_ms(pause);
    }

    (world.fault_rate, world.stream().unlisted) = (0, 0);
    world.start(setup);
    for _ in 0..60 {
        if world.handled.iter().collect::<BTreeSet<_>>().len() < world.produced {
            world.run(10);
        }
    }
    let repeats = world.check_from(0);

    let mut open = world.stream().open();
    open.sort_unstable();
    open.iter().for_each(|shard| world.streams[0].put_in(*shard, "any", Vec::new(), world.now));
    world.run(650);
    assert_eq!(world.shards_with_rows(), open, "every finished row is cleaned up");
    assert_eq!(world.hosts.iter().find_map(|host| host.failure.as_ref()), None);
    repeats
}

#[test]
fn with_clean_stops_every_record_arrives_once_and_in_order() {
    for source in [Source::Polling, Source::FanOut, Source::Dynamodb] {
        crate::seeds::seeds(5).for_each(|seed| assert_eq!(churn(seed, source, false), 0));
    }
}

#[test]
fn with_crashes_and_failures_every_record_arrives_in_order() {
    for source in [Source::Polling, Source::FanOut, Source::Dynamodb] {
        crate::seeds::seeds(5).for_each(|seed| _ = churn(seed, source, true));
    }
}
