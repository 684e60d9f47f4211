//! Stores from URLs, for [`open`], the command and the Python package. It may use every other layer.

mod address;
#[cfg(feature = "open-dynamodb")]
pub mod aws;
mod cluster;
pub mod postgres;
#[cfg(all(feature = "open-dynamodb", feature = "kinesis", feature = "dynamodb-streams"))]
pub mod streams;
#[cfg(feature = "_text")]
pub mod text;

use std::sync::Arc;

pub use address::{Address, KINDS};
pub use cluster::Access;
use leasekit_core::base::InvalidSetting;

use crate::store::Store;

/// The store that `url` names, as the `leasekit` command reads it. Nothing is sent to it before it is first used.
///
/// | URL | Feature |
/// |---|---|
/// | `memory:` | |
/// | `sqlite:PATH`, `sqlite:PATH?scope=JOB` | `sqlite` |
/// | `postgres://USER@HOST/DATABASE?scope=JOB`, with libpq's TLS, variables and password file | `open-postgres` |
/// | `dynamodb://TABLE`, with the usual AWS settings | `open-dynamodb` |
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasekit::BoxError> {
/// let store = leasekit::open("memory:").await?;
/// leasekit::lock(store, "migration").acquire().await?.release().await?;
/// # Ok(())
/// # }
/// ```
///
/// # Errors
///
/// If the URL is wrong, or needs a feature that is off. No error repeats a password.
pub async fn open(url: &str) -> Result<Arc<dyn Store>, InvalidSetting> {
    Address::parse_or_memory(url)?.store(true).await
}

#[allow(dead_code, reason = "a build with every feature lacks none")]
fn missing_feature(what: &str, feature: &str) -> InvalidSetting {
    InvalidSetting::new(format!("this build of leasekit has no {what}; turn on its feature {feature}"))
}
