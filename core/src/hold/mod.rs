//! One key's protocol: how to get its row, keep it and give it back. It may use `fleet` and the layers below that.
//!
//! A lock drives one [`KeyState`](key_state::KeyState), and a worker a [`HoldSet`] of many. The take plan and the operator
//! ask [`access`] what they may do to a row. A scheduler's run and a take's claim share [`progress`].

pub(crate) mod access;
pub(crate) mod acquisition;
mod chain;
mod context;
mod failure_note;
mod failures;
pub(crate) mod held;
pub(crate) mod key_state;
mod message;
pub(crate) mod progress;
pub(crate) mod set;

pub(crate) use context::Context;
pub(crate) use failure_note::{failure_note, plain_kind};
pub(crate) use message::Output;
pub use message::{Grant, Link, Prepared, Progress};
pub(crate) use progress::checkpoint_write;
pub(crate) use set::HoldSet;
