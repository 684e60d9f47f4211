//! The messages that wait for Python.

use std::{
    io::{self, Write},
    os::{
        fd::{IntoRawFd, RawFd},
        unix::net::UnixStream,
    },
    sync::Mutex,
};

use pyo3::{IntoPyObjectExt, prelude::*};

use crate::runtime::locked;

/// It becomes a Python object only when Python fetches it.
pub type Value = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

pub fn value<T: for<'py> IntoPyObject<'py> + Send + 'static>(it: T) -> Value {
    Box::new(|py| it.into_py_any(py))
}

struct Outbox {
    messages: Vec<(u64, &'static str, Value)>,
    bell: Option<UnixStream>,
}

static OUTBOX: Mutex<Outbox> = Mutex::new(Outbox { messages: Vec::new(), bell: None });

pub fn open() -> io::Result<RawFd> {
    let (mut bell, listener) = UnixStream::pair()?;
    bell.set_nonblocking(true)?;
    // Something may have been logged already.
    bell.write_all(&[0])?;
    locked(&OUTBOX).bell = Some(bell);
    Ok(listener.into_raw_fd())
}

pub fn forget() {
    std::mem::forget(std::mem::replace(&mut *locked(&OUTBOX), Outbox { messages: Vec::new(), bell: None }));
}

pub fn post(call: u64, kind: &'static str, value: Value) {
    let outbox = &mut *locked(&OUTBOX);
    outbox.messages.push((call, kind, value));
    if let (1, Some(bell)) = (outbox.messages.len(), &mut outbox.bell) {
        _ = bell.write(&[0]);
    }
}

/// Whether Python has fallen so far behind that a message which only informs is dropped.
pub fn is_crowded() -> bool {
    locked(&OUTBOX).messages.len() > 250_000
}

/// Each has its call's number, its kind and its value.
#[pyfunction]
pub fn take_messages(py: Python<'_>) -> Vec<(u64, &'static str, Py<PyAny>)> {
    let messages = std::mem::take(&mut locked(&OUTBOX).messages);
    let convert = |(call, kind, value): (_, _, Value)| match value(py) {
        Ok(value) => (call, kind, value),
        Err(error) => (call, "error", error.into_value(py).into_any()),
    };
    messages.into_iter().map(convert).collect()
}
