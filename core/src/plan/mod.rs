//! Take plans for code that keeps no state, such as an edge function. It may use `stores` and the layers below that.
//!
//! Rows carry no time, so one scan cannot show that a holder is dead. Each plan therefore returns a memo of what
//! it saw and when. Keep it, and pass it to the next plan. A plan grants nothing: only an applied write does.
//!
//! ```
//! use leasekit_core::plan::{Page, Settings, TakeReason, plan};
//!
//! let response = r#"{"Items": [{
//!     "leaseKey": {"S": "a"}, "leaseOwner": {"S": "web-1"}, "leaseCounter": {"N": "7"},
//!     "checkpoint": {"S": "TRIM_HORIZON"}, "ownerSwitchesSinceCheckpoint": {"N": "0"}
//! }]}"#;
//! let scan = [Page::Dynamodb(response.into())];
//! let settings = Settings::new("billing", "web-2");
//!
//! let first = plan(&settings, &scan, 1_800_000_000_000, None)?;
//! assert!(first.takes.is_empty(), "web-1 may be alive");
//! let later = plan(&settings, &scan, 1_800_000_012_000, Some(&first.memo))?;
//! assert_eq!((later.takes[0].reason, later.takes[0].token), (TakeReason::Expired, Some(1_800_000_012_000)));
//! # Ok::<(), leasekit_core::plan::PlanError>(())
//! ```

mod answer;
mod choose;
mod claim;
mod claim_machine;
mod memo;
mod paged;
mod scan;
mod settings;
mod view;
mod workers;

pub use answer::{MemoStatus, Plan, Take, TakeReason, Wait, WaitReason};
pub use claim::{Claim, Next, Order, Terms};
pub use claim_machine::{ClaimAction, ClaimInput, ClaimMachine, ClaimSettings};
pub(crate) use paged::{PackedPlan, PagedPlanner};
pub use scan::{MAX_ROWS, MAX_SCAN_BYTES, check_size, next_page};
pub use settings::{DEFAULT_MAX_CLOCK_SKEW_MS, PlanError, Planner, Settings};
use view::{Reading, View};

pub use crate::store::Page;
use crate::{
    Millis,
    fleet::{
        directory::{Buckets, FIRST_BUCKET},
        view::TableView,
    },
};

/// What `settings.worker` should try to get, given every page of one scan.
///
/// Beside workers with heartbeats, the pages of a scan of the worker rows may follow the lease table's.
///
/// `now` is the wall clock in milliseconds, **read after the last page arrived**. An earlier reading would date
/// a renewal before it was made, and a later plan could then take a live lease. `memo` is from any earlier plan
/// on this table, for any worker. With one that cannot be used, nothing is expired.
///
/// # Errors
///
/// If a setting cannot work, the keys are another number of buckets than the table has, or
/// the scan is unreadable, incomplete or too large. A bad row or memo is no error.
pub fn plan(settings: &Settings, scan: &[Page], now: Millis, memo: Option<&str>) -> Result<Plan, PlanError> {
    let mut reading = Reading::new(settings, now, memo)?;
    check_size(scan.iter().map(scan::size).sum())?;
    scan.iter().try_for_each(|page| reading.read(page))?;
    finish(settings, reading)
}

fn finish(settings: &Settings, reading: Reading) -> Result<Plan, PlanError> {
    let mut view = View::new(reading, settings.planner)?;
    check_buckets(&view.table)?;
    let picks = choose::choose(settings, &mut view);
    Ok(answer::compose(settings, view, picks))
}

fn check_buckets(table: &TableView) -> Result<(), PlanError> {
    let Some(stated @ 1..) = table.get(FIRST_BUCKET).map(|first| first.placement.buckets) else { return Ok(()) };
    let listed = table.iter().filter(|(_, entry)| entry.listed).map(|(key, _)| key);
    Buckets::among(listed).map_or(Ok(()), |buckets| buckets.check(stated)).map_err(|error| PlanError(error.message))
}
