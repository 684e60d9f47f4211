//! Take plans alone, so that an edge function loads little.

use super::Refusal;
use crate::plan::{self, ClaimMachine, ClaimSettings, Page, Settings};

module! {
    /// Take plans, and the holds that they begin.
    Plan;

    kinds {
        planner(settings: Settings, _) -> Settings = settings;
        claim(settings: ClaimSettings, _) -> ClaimMachine = ClaimMachine::new(settings);
    }

    functions {
        checkScanSize(bytes: f64) -> () = plan::check_size(bytes as usize).map_err(Refusal::words)?;
    }
}

exported!(Settings as "PlannerMachine", |settings, now| {
    plan(scan: Vec<Page>, memo: Option<String>) -> plan::Plan as "unknown", large =
        plan::plan(settings, &scan, now.wall, memo.as_deref()).map_err(Refusal::words)?;
});

exported!(ClaimMachine as "ClaimMachine", steps, |claim, now| {
    held() -> bool = claim.is_held(now);
    wanted() -> bool = claim.is_wanted();
});
