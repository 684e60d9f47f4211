//! How fast the fleet balances and what it costs, in virtual time, with a 10 s lease.

mod cases;
mod scale;
pub mod weights;

pub use cases::*;
pub use scale::scale;
use serde_json::{Value, json};

use crate::{Fleet, Sickness, table::Pages};

/// The seeds behind each figure.
pub const SEEDS: u64 = 11;

/// Named figures from one seed.
pub type Figures = Vec<(&'static str, f64)>;

/// One run of a case.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// The source of all chance.
    pub seed: u64,
    /// Whether the workers send heartbeats.
    pub heartbeats: bool,
}

impl Run {
    fn fleet(self) -> Fleet {
        let mut fleet = Fleet::new(self.seed);
        fleet.settings.heartbeats = self.heartbeats;
        fleet.workers.pages = Pages::Shared(0);
        fleet
    }
}

/// Every case's figures for every seed, by the names that tests/bench/parts/balancing.js explains.
pub fn report(heartbeats: bool) -> Value {
    let runs = |case: &dyn Fn(Run) -> Figures| {
        (0..SEEDS).map(|seed| Value::from_iter(case(Run { seed, heartbeats }))).collect::<Value>()
    };
    let mut report = json!({
        "one": runs(&|run| join(run, 1000, 10, 1, 0)),
        "double": runs(&|run| join(run, 1000, 10, 10, 20_000)),
        "together": runs(&|run| join(run, 1000, 10, 10, 0)),
        "cold": runs(&|run| join(run, 1000, 0, 10, 20_000)),
        "pair": runs(&|run| join(run, 100, 1, 1, 20_000)),
        "dozen": runs(&|run| join(run, 64, 8, 4, 20_000)),
        "crash": runs(&|run| crash(run, 1000, 10)),
        "smallCrash": runs(&|run| crash(run, 24, 4)),
        "restart": runs(&rolling_restart),
        "sickHandlers": runs(&|run| beside_sick(run, Sickness::Handlers(100))),
        "sickWrites": runs(&|run| beside_sick(run, Sickness::Writes)),
        "jobs": runs(&short_jobs),
        "rest": runs(&hour_at_rest),
        "cost": runs(&|run| cost(run, 1000, 20, None)),
        "smallCost": runs(&|run| cost(run, 24, 4, None)),
        "checkpointing": runs(&|run| cost(run, 1000, 20, Some(3000))),
    });
    if heartbeats {
        report["hundred"] = runs(&|run| cost(run, 100, 10, None));
        report["thousand"] = runs(&|run| cost(run, 1000, 10, None));
        report["crowd"] = runs(&|run| cost(run, 2000, 200, None));
        report["huge"] = json!([Value::from_iter(cost(Run { seed: 0, heartbeats }, 100_000, 100, None))]);
        report["trickle"] = runs(&|run| churn(run.seed, 1));
        report["churn"] = runs(&|run| churn(run.seed, 100));
    }
    report
}
