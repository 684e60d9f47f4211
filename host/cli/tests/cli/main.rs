//! The `leasekit` command, as real processes. One binary, because linking is slow.

#[cfg(feature = "aws")]
mod aws;
mod bad_input;
mod features;
mod fixture;
mod keys_file;
#[cfg(target_os = "linux")]
mod leftovers;
mod mistakes;
mod once;
mod plan;
mod run;
mod scheduler;
mod signals;
mod steering;
mod store;
mod supervision;
#[allow(dead_code, reason = "the library's tests use the rest")]
#[path = "../../../tests/support/mod.rs"]
mod support;
