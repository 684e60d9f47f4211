//! Drives the real core in virtual time. One seed reproduces a run.
//!
//! [`Fleet`] is a table, a network and any number of workers. Promises 1 to 3 are checked at every
//! step of every fleet, whether a test scripts it or [`random::run`] does.

pub mod bench;
pub mod checker;
pub mod kcl;
mod ledger;
pub mod network;
pub mod planned;
pub mod random;
pub mod table;
pub mod trace;

mod clock;
mod fleet;
mod released;
mod timeline;

pub use clock::Clock;
pub use fleet::{Behaviour, Fate, Fleet, Mishap, Operation, Pid, Router, Sickness, Spec, fair_level};

/// Whole seconds as milliseconds.
pub const fn seconds(count: u64) -> u64 {
    count * 1000
}
