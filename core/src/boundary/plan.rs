//! Take plans alone, so that an edge function loads little.

use super::Refusal;
use crate::{
    Millis,
    plan::{self, ClaimMachine, ClaimSettings, PackedPlan, Page, PagedPlanner, Settings},
};

module! {
    /// Take plans, and the holds that they begin.
    Plan;

    kinds {
        pagedPlanner((settings, now, memo): (Settings, Millis, Option<String>), _) -> PagedPlanner =
            PagedPlanner::new(settings, now, memo.as_deref()).map_err(Refusal::words)?;
        claim(settings: ClaimSettings, _) -> ClaimMachine = ClaimMachine::new(settings);
    }

    functions {
        checkScanSize(bytes: f64) -> () = plan::check_size(bytes as usize).map_err(Refusal::words)?;
        nextPage(page: Page) -> Option<String> = plan::next_page(&page)?;
    }
}

module! {
    /// A plan in one call. JavaScript needs only the paged one.
    WholePlan;

    kinds {
        planner(settings: Settings, _) -> Settings = settings;
    }

    functions {}
}

exported!(Settings as "PlannerMachine", |settings, now| {
    plan(scan: Vec<Page>, memo: Option<String>) -> plan::Plan as "unknown", large =
        plan::plan(settings, &scan, now.wall, memo.as_deref()).map_err(Refusal::words)?;
});

exported!(PagedPlanner as "PagedPlannerMachine", |planner, _| {
    read(page: Page) -> () = planner.read(&page).map_err(Refusal::words)?;
    finish() -> PackedPlan as "unknown", large = planner.finish().map_err(Refusal::words)?;
});

exported!(ClaimMachine as "ClaimMachine", steps, |claim, now| {
    held() -> bool = claim.is_held(now);
    wanted() -> bool = claim.is_wanted();
});
