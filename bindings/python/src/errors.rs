//! The library's errors as Python's exceptions.

use leasekit::{
    BoxError, CheckpointError, Error,
    postgres::TransactionError,
    recipes::{PublishError, WaitError},
};
use pyo3::{import_exception, prelude::*};
use serde::Serialize;

import_exception!(leasekit._errors, CheckpointRefused);
import_exception!(leasekit._errors, Closed);
import_exception!(leasekit._errors, ForkError);
import_exception!(leasekit._errors, GaveUp);
import_exception!(leasekit._errors, InvalidSetting);
import_exception!(leasekit._errors, JobFailed);
import_exception!(leasekit._errors, LeaseLost);
import_exception!(leasekit._errors, StoreError);
import_exception!(leasekit._errors, StreamError);
import_exception!(leasekit._errors, WaitTimedOut);

/// The word for a kind or a reason that every host uses.
pub fn word(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

pub fn json(value: impl Serialize) -> String {
    serde_json::json!(value).to_string()
}

pub trait Raise: Send + 'static {
    fn raise(self) -> PyErr;
}

impl Raise for PyErr {
    fn raise(self) -> PyErr {
        self
    }
}

impl Raise for leasekit::InvalidSetting {
    fn raise(self) -> PyErr {
        InvalidSetting::new_err(self.to_string())
    }
}

impl Raise for leasekit::StoreError {
    fn raise(self) -> PyErr {
        StoreError::new_err((self.to_string(), word(self.kind)))
    }
}

impl Raise for leasekit::LeaseLost {
    fn raise(self) -> PyErr {
        LeaseLost::new_err((self.to_string(), word(self.reason())))
    }
}

impl Raise for Error {
    fn raise(self) -> PyErr {
        match self {
            Error::Setting(error) => error.raise(),
            Error::Store(error) => error.raise(),
            Error::Kinesis(error) => StreamError::new_err((error.to_string(), word(error.kind))),
            Error::GaveUp { keys, message, .. } => GaveUp::new_err((message, keys)),
            error => JobFailed::new_err(error.to_string()),
        }
    }
}

impl Raise for leasekit::operate::Error {
    fn raise(self) -> PyErr {
        match self {
            leasekit::operate::Error::Store(error) => error.raise(),
            error => InvalidSetting::new_err(error.to_string()),
        }
    }
}

impl Raise for CheckpointError {
    fn raise(self) -> PyErr {
        TransactionError::from(self).raise()
    }
}

impl Raise for TransactionError {
    fn raise(self) -> PyErr {
        match self {
            TransactionError::Lost(lost) => lost.raise(),
            TransactionError::Refused(message) => CheckpointRefused::new_err(message),
            error => JobFailed::new_err(error.to_string()),
        }
    }
}

impl Raise for WaitError {
    fn raise(self) -> PyErr {
        match self {
            WaitError::Setting(error) => error.raise(),
            WaitError::Store(error) => error.raise(),
            WaitError::TimedOut { undecided, message, .. } => WaitTimedOut::new_err((message, undecided)),
            error => Closed::new_err(error.to_string()),
        }
    }
}

impl Raise for PublishError {
    fn raise(self) -> PyErr {
        match self {
            PublishError::Lost(lost) => lost.raise(),
            error => InvalidSetting::new_err(error.to_string()),
        }
    }
}

/// That of `once` and `lead`, which is a job's own unless it is one of these.
impl Raise for BoxError {
    fn raise(self) -> PyErr {
        let known = self.downcast::<WaitError>().map(|error| error.raise());
        let known = known.or_else(|error| error.downcast::<leasekit::LeaseLost>().map(|lost| lost.raise()));
        known.unwrap_or_else(|error| JobFailed::new_err(error.to_string()))
    }
}
