//! A rush of requests must not cost a worker its heartbeats, and with them the keys that it has.

use std::collections::VecDeque;

use leasekit_sim::network::CallFaults;

use super::*;
use crate::support::queue;

const MANY: usize = 1000;

#[test]
fn claims_do_not_fill_the_queue_that_heartbeats_wait_in() {
    for per_second in [10, 25, 50] {
        for is_takeover in [false, true] {
            let mut fleet = shards(per_second, MANY);
            fleet.settings.heartbeats = true;
            let a = if is_takeover { settle(&mut fleet, 2)[0] } else { fleet.start("a") };
            fleet.intercept(queue(per_second));
            if is_takeover {
                fleet.crash(1);
            }
            fleet.run_for(seconds(180));
            assert_eq!((fleet.count(a), lapses(&fleet, a)), (MANY, vec![]), "at {per_second} a second, {is_takeover}");
        }
    }
}

#[test]
fn checkpoints_that_leave_together_do_not_fill_that_queue() {
    for per_second in [10, 25, 50] {
        let mut fleet = shards(per_second, MANY);
        fleet.settings.heartbeats = true;
        let a = settle(&mut fleet, 1)[0];
        fleet.intercept(queue(per_second));
        let before = fleet.table.leases().next().unwrap().checkpoint();
        for key in keys_of(&fleet, a) {
            fleet.process(&key, 1, true);
        }
        fleet.run_for(seconds(180));
        let saved = fleet.table.leases().filter(|lease| lease.checkpoint() != before).count();
        assert_eq!((saved, lapses(&fleet, a)), (MANY, vec![]), "at {per_second} a second");
    }
}

#[test]
fn claims_pause_for_a_late_heartbeat() {
    let mut fleet = shards(1, 4 * MANY);
    fleet.settings.heartbeats = true;
    // As in a pool whose new connections hang: a heartbeat gets through only if the claims leave an old one free.
    let (latency, mut claims) = (400, VecDeque::new());
    fleet.intercept(move |call| {
        claims.retain(|sent_at| sent_at + latency > call.time);
        claims.extend(matches!(call.request, Request::Write(_)).then_some(call.time));
        let lose_request = is_heartbeat(call.request) && claims.len() >= 16;
        Some(CallFaults { lose_request, reply_delay: latency, ..CallFaults::default() })
    });
    let a = fleet.start("a");
    fleet.run_for(seconds(120));
    assert_eq!((fleet.count(a), lapses(&fleet, a)), (4 * MANY, vec![]));
}
