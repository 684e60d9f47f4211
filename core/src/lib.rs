//! Every decision that leasekit makes, with no I/O, clock, threads or ambient randomness.
//!
//! **Use the `leasekit` crate.** This one is its implementation, and any version may change anything in it. A type
//! is stable only as `leasekit` re-exports it. The stable interface for other hosts is the WASM component's.
//!
//! A host feeds a [`Machine`](base::Machine) the time and what happened, then carries out
//! the actions that come back. The same settings and inputs give the same actions on every platform.
//!
//! Bad input is an error value. A panic means a broken invariant, and no row can cause one.

#![forbid(unsafe_code)]

pub mod balance;
pub mod base;
pub mod boundary;
pub mod fleet;
pub mod hold;
pub mod kcl;
pub mod lease;
pub mod lock;
pub mod operate;
pub mod plan;
pub mod scheduler;
pub mod store;
pub mod stores;
pub mod stream;
pub mod testing;
pub mod worker;

pub use base::time::{Millis, Now};
