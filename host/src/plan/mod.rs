//! Take plans for code that keeps no state, such as an edge function.
//!
//! Rows carry no time, so one scan cannot show that a holder is dead. Each plan therefore returns a memo of what
//! it saw and when. Keep it, and pass it to the next plan. A plan grants nothing: only an applied write does.
//!
//! ```
//! use leasekit::plan::{Page, Settings, TakeReason, plan};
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
//! # Ok::<(), leasekit::plan::PlanError>(())
//! ```

mod claim;
mod scan;

pub use claim::{Claim, ClaimError, claim};
pub use leasekit_core::{
    plan::{
        DEFAULT_MAX_CLOCK_SKEW_MS, MAX_ROWS, MAX_SCAN_BYTES, MemoStatus, Page, Plan, PlanError, Planner, Settings,
        Take, TakeReason, Wait, WaitReason, plan,
    },
    store::Operation,
    stores::dynamodb::Call,
};
pub use scan::scan;
