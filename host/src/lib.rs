//! Splits work across a fleet so that each key has one holder, survives crashes, and resumes from a checkpoint.
//!
//! Start the same program on every machine. [`share`] runs your handler once for each key that this worker holds.
//!
//! ```
//! use leasekit::Hold;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), leasekit::Error> {
//! let store = leasekit::memory(); // or sqlite("leases.db"), or dynamodb(client, "billing")
//! leasekit::share(store)
//!     .keys(["tenant-a", "tenant-b"])
//!     .run(|hold: Hold| async move {
//!         let done: u32 = hold.cursor().unwrap_or("0").parse()?;
//!         for page in done + 1..=3 {
//!             if hold.signal().is_cancelled() {
//!                 return Ok(());
//!             }
//!             println!("page {page} of {}, fenced by {}", hold.key(), hold.token());
//!             hold.checkpoint(page.to_string()).await?;
//!         }
//!         hold.finish().await?;
//!         Ok(())
//!     })
//!     .await
//! # }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `sqlite` (default) | `sqlite`, a store for the processes of one machine |
//! | `dynamodb` | `dynamodb`, a store that uses your AWS SDK client |
//! | `postgres` | `postgres`, a store on tokio-postgres, with checkpoints inside your own transactions |
//! | `sqlx` | Checkpoints inside the transactions of sqlx |
//! | `open-postgres`, `open-dynamodb` | Those stores for [`open`], which takes a URL |
//! | `kinesis` | `kinesis::consume`, which reads streams with your AWS SDK client |
//! | `dynamodb-streams` | `dynamodb_streams::consume`, which reads a table's changes |
//! | `testing` | `testing`, with holds, batches and a stream for your own tests |
//! | `component` | `Component`, which runs the core in wasmtime |
//! | `etcd`, `zookeeper` | `etcd` and `zookeeper`, back ends for a [`lock`] or an [`election`] |
//!
//! | Module | For |
//! |---|---|
//! | [`scheduler`](mod@scheduler) | Keys that sleep until they are woken or due |
//! | [`recipes`] | The types of locks, elections and [`once`] |
//! | [`operate`] | Inspecting, repairing and steering a fleet |
//! | [`plan`] | Take plans, for code that keeps no state |
//! | [`kcl`] | The lease API of the Kinesis Client Library |
//! | [`store`] | Writing a store of your own |

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "dynamodb-streams")]
pub mod dynamodb_streams;
pub mod kcl;
#[cfg(feature = "kinesis")]
pub mod kinesis;
pub mod operate;
pub mod plan;
#[cfg(feature = "postgres")]
pub mod postgres;
pub mod recipes;
pub mod scheduler;
pub mod store;
#[cfg(feature = "testing")]
pub mod testing;
#[doc(hidden)]
#[allow(missing_docs, reason = "only `open` is for users")]
pub mod url;

mod base;
mod directory;
mod engine;
mod hold;
mod monitor;
#[cfg(feature = "_streams")]
mod stream;
mod worker;

pub use base::{
    error::{BoxError, CheckpointError, Error, LeaseLost, is_lease_lost},
    thrown::{CodedError, RetryAfter},
};
pub use directory::{Directory, directory};
#[cfg(feature = "component")]
pub use engine::component::Component;
pub use hold::Hold;
pub use kcl::{Lease, LeaseManager, LeaseTaker, LeasingError};
pub use leasekit_core::{
    base::{EndReason, InvalidSetting, Level, WindUpReason, limits},
    fleet::directory::{Buckets, Holder, buckets},
    hold::Prepared,
    lease::{
        InvalidPosition, Position, Problem,
        why::{Reason, Why},
    },
    worker::{
        Counts, Durations, Event, FailureCounts, Histogram, Key, Metric, Requests, RunCounts, Snapshot, WorkerState,
        prometheus,
    },
};
pub use monitor::Monitor;
#[cfg(feature = "postgres")]
pub use postgres::store::postgres;
#[cfg(feature = "etcd")]
pub use recipes::etcd::etcd;
#[cfg(feature = "zookeeper")]
pub use recipes::zookeeper::zookeeper;
pub use recipes::{election::election, lock::lock, once::once};
pub use scheduler::handle::scheduler;
#[cfg(feature = "dynamodb")]
pub use store::dynamodb::dynamodb;
#[cfg(feature = "sqlite")]
pub use store::sqlite::sqlite;
pub use store::{Store, StoreError, StoreErrorKind, memory::memory};
pub use tokio_util::sync::CancellationToken;
#[doc(inline)]
pub use url::open;
pub use worker::share::{Share, share};
