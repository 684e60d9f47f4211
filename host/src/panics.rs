//! Carrying on after the application's code has panicked.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Mutex, MutexGuard, PoisonError},
};

pub(crate) fn describe_panic(payload: Box<dyn Any + Send>) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    format!("it panicked: {}", text.unwrap_or("no message"))
}

/// Runs the application's callback. Renewals must go on even if it panics.
pub(crate) fn shield(name: &str, callback: impl FnOnce()) {
    if let Err(panic) = catch_unwind(AssertUnwindSafe(callback)) {
        tracing::error!(target: "leasekit", "{name} failed: {}", describe_panic(panic));
    }
}

/// No lock is held across the application's code, and a machine's panics are caught inside its lock. So a poisoned
/// one still guards sound data.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
