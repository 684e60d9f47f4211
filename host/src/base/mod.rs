//! What every layer shares: time, errors, the log, and the driver of machines. It uses nothing else in the crate.

#[cfg(any(feature = "dynamodb", feature = "kinesis"))]
pub(crate) mod aws;
pub(crate) mod clock;
pub(crate) mod driver;
pub(crate) mod error;
pub(crate) mod name;
pub(crate) mod pace;
pub(crate) mod panics;
pub(crate) mod thrown;
pub(crate) mod zone;

use leasekit_core::base::Level;

pub(crate) fn log(level: Level, message: &str) {
    match level {
        Level::Info => tracing::info!(target: "leasekit", "{message}"),
        _ => tracing::warn!(target: "leasekit", "{message}"),
    }
}

pub(crate) fn logs_info() -> bool {
    tracing::enabled!(target: "leasekit", tracing::Level::INFO)
}
