//! A very large fleet from a cold start.

use super::cases::{settle, shards, start_over};
use crate::{
    seconds,
    table::{Pages, Usage},
};

/// Starts `workers` together on `leases`, and says how they settle and what they then cost at rest.
pub fn scale(leases: usize, workers: usize) -> String {
    let mut fleet = shards(0, leases);
    // About a megabyte a page, and up to half a second stale.
    (fleet.table.page_rows, fleet.table.pages) = (3000, Pages::Shared(500));
    start_over(&mut fleet, workers, seconds(1));
    let balanced_at = settle(&mut fleet, leases);
    let (counts, moves) = (fleet.counts(), fleet.starts());
    fleet.table.usage = Usage::default();
    fleet.run_for(seconds(20));
    let Usage { writes, scan_units, .. } = fleet.table.usage;
    format!(
        "{leases} leases on {workers} workers: balanced after {:.1} s, {} to {} each, {:.2} holds a lease.\n\
         At rest, each second: {} write units, and {:.0} read units for scans ({:.0}% of the cost).",
        balanced_at as f64 / 1000.0,
        counts[0],
        counts[counts.len() - 1],
        moves as f64 / leases as f64,
        writes / 20,
        scan_units / 20.0,
        100.0 * scan_units / fleet.table.usage.cost(),
    )
}
