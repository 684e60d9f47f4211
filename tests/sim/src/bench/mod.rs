//! How fast the fleet balances and what it costs, in virtual time, with a 10 s lease.

mod cases;
mod scale;

use std::fmt::Write;

pub use cases::*;
pub use scale::scale;

/// The seeds behind each figure.
pub const SEEDS: u64 = 11;

/// Named figures from one seed.
pub type Figures = Vec<(&'static str, f64)>;

/// Every case, as a Markdown table of medians and worst values.
pub fn report() -> String {
    let cases: [(&str, &dyn Fn(u64) -> Figures); 10] = [
        ("10 to 20 workers, 1,000 leases, joining over 20 s", &|seed| join(seed, 1000, 10, 10, 20_000)),
        ("The same, joining together", &|seed| join(seed, 1000, 10, 10, 0)),
        ("Cold start over 20 s, 1,000 leases, 10 workers", &|seed| join(seed, 1000, 0, 10, 20_000)),
        ("1 to 2 workers, 100 leases", &|seed| join(seed, 100, 1, 1, 20_000)),
        ("8 to 12 workers, 64 leases", &|seed| join(seed, 64, 8, 4, 20_000)),
        ("1 of 10 crashes, 1,000 leases", &crash),
        ("Rolling restart, 10 workers, 1,000 leases", &rolling_restart),
        ("An hour at rest, 100 leases on 7 workers", &hour_at_rest),
        ("Cost at rest, 1,000 leases on 20 workers", &|seed| cost(seed, None)),
        ("The same, checkpointing every 3 s", &|seed| cost(seed, Some(3000))),
    ];
    let mut table = String::from("| Case | Figure | Median | Worst |\n|---|---|---|---|\n");
    for (case, run) in cases {
        let runs: Vec<Figures> = (0..SEEDS).map(run).collect();
        for (column, (figure, _)) in runs[0].iter().enumerate() {
            let mut values: Vec<f64> = runs.iter().map(|figures| figures[column].1).collect();
            values.sort_by(f64::total_cmp);
            let [median, worst] =
                [values[values.len() / 2], values[values.len() - 1]].map(|value| (value * 1000.0).round() / 1000.0);
            _ = writeln!(table, "| {} | {figure} | {median} | {worst} |", if column == 0 { case } else { "" });
        }
    }
    table
}
