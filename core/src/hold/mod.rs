//! One key's protocol: how to get its row, keep it and give it back. It may use `view` and the layers below that.
//!
//! The worker and the lock each drive a [`KeyState`](key_state::KeyState). The take plan and the operator, which never
//! hold a key, ask [`access`] what they may do to a row.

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

pub(crate) use context::Context;
pub(crate) use failure_note::failure_note;
pub(crate) use message::Output;
pub use message::{Grant, Link, Prepared, Progress};
pub(crate) use progress::checkpoint_write;
