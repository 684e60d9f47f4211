//! The library as its users see it, on memory and SQLite. One binary, because linking is slow.
//!
//! With the feature `component`, the worker's tests run on both engines.

mod away;
mod busy;
mod conformance;
mod fixture;
mod formats;
mod heartbeats;
mod kcl;
mod monitor;
mod once;
mod open;
mod plan;
mod recipes;
mod retry;
mod scheduler;
mod share;
mod sqlite;
mod steering;
#[allow(dead_code, reason = "other test binaries use the rest")]
#[path = "../support/mod.rs"]
mod support;
#[cfg(feature = "testing")]
mod testing;
mod trouble;
