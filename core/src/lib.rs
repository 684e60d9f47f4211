//! Every decision that leasekit makes, with no I/O, clock, threads or ambient randomness.
//!
//! **Use the `leasekit` crate.** This one is its implementation, and any version may change anything in it. A type
//! is stable only as `leasekit` re-exports it. The stable interface for other hosts is the WASM component's.
//!
//! A host is a pump that feeds [`Worker::step`](worker::Worker::step) the time and what happened, then carries out
//! the actions that come back. The same settings and inputs give the same actions on every platform.
//!
//! Bad input is an error value. A panic means a broken invariant, and no row can cause one.

#![forbid(unsafe_code)]

pub mod conformance;
pub mod dynamodb;
pub mod edge;
pub mod kcl;
pub mod kinesis;
pub mod lease;
pub mod limits;
pub mod operate;
pub mod recipes;
pub mod sqlite;
pub mod store;
pub mod worker;

mod hash;
mod observer;
mod plan;
mod tenure;
mod time;
mod writes;

pub use time::{Millis, Now};
