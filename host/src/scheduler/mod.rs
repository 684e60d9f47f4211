//! Keys that sleep until they are woken or due. A key never runs twice at once, its wakes merge, and none is lost.
//!
//! ```
//! use std::time::Duration;
//! use leasekit::scheduler::{Run, When};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), leasekit::Error> {
//! let syncs = leasekit::scheduler(leasekit::memory(), "sync");
//! syncs.schedule("acct-7", When::every(Duration::from_secs(900))).await?;
//! syncs.wake(["acct-7", "acct-8"]).await?;
//!
//! // A service calls `run`, which goes on until it is cancelled.
//! let worker = syncs.worker().concurrency(20);
//! let tally = worker.run_due(Duration::from_secs(60), |run: Run| async move {
//!     println!("syncing {} after {:?}", run.key(), run.cursor());
//!     Ok(run.checkpoint("page-1").await?)
//! });
//! assert_eq!(tally.await?.completed, 2);
//! # Ok(())
//! # }
//! ```
// It may use `worker` and the layers below that.

mod caller;
mod calls;
pub(crate) mod handle;
mod keys;
mod run;
mod times;
mod worker;

pub use handle::Scheduler;
pub use keys::Keys;
pub use leasekit_core::scheduler::{
    RunOutcome, When,
    caller::{Entry, Finding, Group, KeyInfo, KeyState, LastRun, Status},
    worker::Tally,
};
pub use run::Run;
pub use times::next_times;
pub use worker::Worker;
