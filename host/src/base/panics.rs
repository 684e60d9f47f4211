//! Carrying on after the application's code has panicked.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Mutex, MutexGuard, PoisonError},
};

use futures_util::{FutureExt, future::BoxFuture};

use super::{error::BoxError, thrown::Thrown};

pub(crate) fn describe_panic(payload: Box<dyn Any + Send>) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    format!("it panicked: {}", text.unwrap_or("no message"))
}

fn panicked(payload: Box<dyn Any + Send>) -> Thrown {
    Thrown { kind: "a panic".into(), text: describe_panic(payload), retry_in: None }
}

/// Runs the application's callback. Renewals must go on even if it panics.
pub(crate) fn catch_listener_panic(name: &str, callback: impl FnOnce()) {
    if let Err(panic) = catch_unwind(AssertUnwindSafe(callback)) {
        tracing::error!(target: "leasekit", "{name} failed: {}", describe_panic(panic));
    }
}

/// No lock is held across the application's code, and a machine's panics are caught inside its lock. So a poisoned
/// one still guards sound data.
pub(crate) fn locked<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls the application now. Its error, or its panic in either the call or the future, comes back as a [`Thrown`].
pub(crate) fn catch_handler_panic<T, F>(call: impl FnOnce() -> F) -> BoxFuture<'static, Result<T, Thrown>>
where
    F: Future<Output = Result<T, BoxError>> + Send + 'static,
{
    let called = catch_unwind(AssertUnwindSafe(call)).map_err(panicked);
    Box::pin(async move {
        let result = AssertUnwindSafe(called?).catch_unwind().await.map_err(panicked)?;
        result.map_err(|error| Thrown::of(&*error))
    })
}
