//! A lock and a leader election, on any store, on etcd or on ZooKeeper.
//!
//! Start with [`lock`](crate::lock), [`once`](crate::once) or [`election`](crate::election).
// It may use `store` and `base`.

mod backend;
pub(crate) mod election;
mod error;
#[cfg(feature = "etcd")]
pub(crate) mod etcd;
mod handle;
mod host;
pub(crate) mod lock;
pub(crate) mod once;
mod state;
mod turn;
#[cfg(feature = "zookeeper")]
pub(crate) mod zookeeper;

pub use backend::Backend;
pub use election::{Election, Leadership, Observer};
pub use error::{PublishError, WaitError};
#[cfg(feature = "etcd")]
pub use etcd::Etcd;
pub use leasekit_core::lock::{ConnectionState, Leader};
pub use lock::Lock;
pub use once::{Once, OnceOutcome, Period, Run};
pub use turn::Turn;
#[cfg(feature = "zookeeper")]
pub use zookeeper::Zookeeper;

/// An address without the user and the password that someone may have put in it.
#[cfg(any(feature = "etcd", feature = "zookeeper"))]
fn without_user(address: &str) -> &str {
    address.rsplit('@').next().unwrap_or_default()
}
