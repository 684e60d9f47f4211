//! The one thread that runs every call, and what a fork does to it.

use std::{
    os::fd::RawFd,
    sync::{Mutex, MutexGuard, PoisonError, mpsc},
    time::Duration,
};

use pyo3::prelude::*;
use tokio::runtime::{Builder, Handle};

use crate::{errors::ForkError, outbox};

/// How long a fork may hold the renewals up, and wait for that.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

static RUNTIME: Mutex<Option<Handle>> = Mutex::new(None);
/// Dropping it ends a pause.
static PAUSE: Mutex<Option<mpsc::Sender<()>>> = Mutex::new(None);

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns a descriptor that can be read whenever there are messages.
#[pyfunction]
pub fn start_runtime() -> PyResult<RawFd> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("leasekit".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    *locked(&RUNTIME) = Some(handle);
    Ok(outbox::open()?)
}

pub fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    locked(&RUNTIME).as_ref().expect("Python starts the runtime before any call").spawn(task);
}

/// Stops the thread between two tasks, where it has no lock that a forked child or the process's exit could need.
#[pyfunction]
pub fn pause_runtime(is_for_good: bool) {
    if locked(&RUNTIME).is_none() {
        return;
    }
    let ((pause, resumed), (tell, told)) = (mpsc::channel::<()>(), mpsc::channel());
    *locked(&PAUSE) = Some(pause);
    spawn(async move {
        _ = tell.send(());
        _ = resumed.recv_timeout(if is_for_good { Duration::MAX } else { LONGEST_PAUSE });
    });
    _ = told.recv_timeout(LONGEST_PAUSE);
}

#[pyfunction]
pub fn resume_runtime() {
    locked(&PAUSE).take();
}

/// For a forked child, which has no such thread. Nothing is dropped, since that could reach the parent's sockets.
#[pyfunction]
pub fn forget_runtime() {
    std::mem::forget((locked(&RUNTIME).take(), locked(&PAUSE).take()));
    outbox::forget();
}

/// A value that only the process which made it can use or drop.
pub struct Owned<T> {
    process: u32,
    value: Option<T>,
}

impl<T> Owned<T> {
    pub fn new(value: T) -> Owned<T> {
        Owned { process: std::process::id(), value: Some(value) }
    }

    pub fn get(&self) -> PyResult<&T> {
        self.value.as_ref().filter(|_| self.process == std::process::id()).ok_or_else(|| {
            ForkError::new_err("this belongs to the parent process; let the child take a hold or a lock of its own")
        })
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(self.value.take());
        }
    }
}
