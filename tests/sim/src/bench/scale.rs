//! A very large fleet from a cold start.

use super::{
    Run,
    cases::{shards, start_over},
};
use crate::{
    seconds,
    table::{Pages, Usage},
};

/// Two rounds of scans, at the largest size.
const REST_SECONDS: u64 = 22;

/// Starts `workers` within a second on `leases`, and says how they settle and what they then cost at rest.
pub fn scale(leases: usize, workers: usize) -> String {
    let mut fleet = shards(Run { seed: 0, heartbeats: false }, leases);
    // About a megabyte a page, and up to half a second stale.
    (fleet.table.page_rows, fleet.table.pages) = (3000, Pages::Shared(500));
    start_over(&mut fleet, workers, seconds(1));
    let mut still_for = 0;
    while still_for < REST_SECONDS {
        let starts = fleet.starts();
        fleet.run_for(seconds(1));
        still_for += 1;
        if fleet.starts() != starts || !fleet.is_balanced_over(leases) {
            (still_for, fleet.table.usage) = (0, Usage::default());
        }
        let counts = fleet.counts();
        eprintln!("{} s: {} to {} each", fleet.now() / 1000, counts[0], counts[workers - 1]);
        assert!(fleet.now() < seconds(900), "the fleet never settles");
    }
    let Usage { writes, scan_units, .. } = fleet.table.usage;
    format!(
        "{leases} leases on {workers} workers: balanced after {:.1} s, with {:.3} holds a lease.\n\
         At rest, each second: {} write units, and {:.0} read units for scans ({:.0}% of the cost).",
        fleet.checker.holds.last().map_or(0, |hold| hold.started_at) as f64 / 1000.0,
        fleet.starts() as f64 / leases as f64,
        writes / REST_SECONDS,
        scan_units / REST_SECONDS as f64,
        100.0 * scan_units / fleet.table.usage.cost(),
    )
}
