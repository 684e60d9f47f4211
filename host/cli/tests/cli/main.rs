//! The `leasekit` command, as real processes. One binary, because linking is slow.

mod bad_input;
mod fixture;
mod keys_file;
mod plan;
mod run;
mod supervision;
#[path = "../../../tests/support/mod.rs"]
mod support;
