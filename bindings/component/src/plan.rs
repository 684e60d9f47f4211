//! The `plan` interface.

use leasekit_core::{
    lease::Problem,
    plan::{MemoStatus, Page, Plan, Planner, Settings, Take, TakeReason, Wait, WaitReason, plan},
};

use crate::{
    Exports,
    mirror::Convert,
    wit::{plan as p, store},
};

/// A struct that only leaves the component.
macro_rules! output {
    ($name:ident => $wit:ident { $($field:ident),* }) => {
        mirror!(@from $name, p::$wit; [$name { $($field,)* .. }] [p::$wit { $($field),* }] $($field)*);
    };
}

variant!(p::Planner { Balanced, Kcl });
variant!(p::TakeReason { Unowned, Expired, Assigned, Handoff, Steal });
// Only a plan with a list of keys, which this interface lacks, finds one unlisted.
variant!(p::WaitReason { Held, Unproven, Own, Handoff, Blocked, Surplus, NeedsWorkerRows, Stranded, Paused });
variant!(p::MemoStatus { Used, Missing, Damaged, Future, OtherTable, OtherVersion });
output!(Take => Take { key, reason, holder, token, valid_ms, work_after_ms, runnable, write, call });
output!(Wait => Wait { key, reason, holder, parents });
output!(Problem => Problem { key, attribute, message });
output!(Plan => TakePlan { takes, waiting, problems, memo, memo_status, ask_again_ms });

impl p::Guest for Exports {
    fn plan(given: p::Settings, scan: Vec<store::Page>, now: u64, memo: Option<String>) -> Result<p::TakePlan, String> {
        let mut settings = Settings::new(given.table, given.worker);
        settings.fleet = given.fleet;
        settings.held = given.held;
        settings.planner = given.planner.convert();
        settings.lease_duration_ms = given.lease_duration_ms;
        settings.max_clock_skew_ms = given.max_clock_skew_ms;
        settings.max_leases = given.max_leases;
        let scan: Vec<Page> = scan.convert();
        plan(&settings, &scan, now, memo.as_deref()).map(Convert::convert).map_err(|error| error.to_string())
    }
}
