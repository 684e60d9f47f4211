//! `leasekit._native`: the Rust library, as calls whose results Python fetches.
//!
//! No Rust thread ever enters Python. So renewals never wait for the GIL, and the interpreter can end at any time.

mod call;
mod errors;
mod hold;
mod log;
mod monitor;
mod options;
mod outbox;
mod recipes;
mod runtime;
mod scheduler;
mod store;
mod stream;
mod transaction;
mod turn;
mod worker;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::{ffi::OsString, process::ExitCode};

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        call::{Call, Job},
        hold::Hold,
        log::log_info,
        monitor::{Monitor, bucket_keys, bucket_of},
        outbox::take_messages,
        recipes::{Election, Lock, Observer, once},
        runtime::{forget_runtime, pause_runtime, resume_runtime, start_runtime},
        scheduler::{Scheduler, next_times},
        store::Store,
        stream::{Batch, Record, Shard, consume},
        transaction::{checkpoint_in, is_refusal},
        turn::Turn,
        worker::{Stop, share},
    };

    /// Runs the `leasekit` command, and returns its exit status. `itself` is how to start it again.
    #[pyfunction]
    fn command(py: Python<'_>, arguments: Vec<OsString>, itself: Vec<OsString>) -> Option<u8> {
        let code = py.detach(|| leasekit_cli::run(arguments, itself));
        // An `ExitCode` does not give its number away.
        (0..=u8::MAX).find(|number| code == ExitCode::from(*number))
    }
}
