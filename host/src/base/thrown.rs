//! A handler's failure: its words for the log, and its kind for the key's row.

use std::{error::Error, fmt, io, time::Duration};

use leasekit_core::{base::Id, worker::Input};

use super::{
    clock::millis,
    driver::Inbox,
    error::{BoxError, describe_chain},
};

/// An error with a code, which the row of the failing key gets in place of the error's type.
///
/// ```
/// let error: leasekit::BoxError = leasekit::CodedError::new("HTTP 503", "https://user:secret@api is down").into();
/// assert_eq!(error.to_string(), "https://user:secret@api is down");
/// ```
#[derive(Debug)]
pub struct CodedError {
    code: String,
    error: BoxError,
}

impl CodedError {
    /// A `code` has up to 100 ASCII letters, digits, spaces, dots, dashes and underscores. Any other is not stored.
    pub fn new(code: impl Into<String>, error: impl Into<BoxError>) -> CodedError {
        CodedError { code: code.into(), error: error.into() }
    }
}

impl fmt::Display for CodedError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(out)
    }
}

impl Error for CodedError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.error)
    }
}

/// An error that says when its key may run again, as for a 429. That time replaces the back-off, for the whole fleet.
///
/// ```
/// let error: leasekit::BoxError = leasekit::RetryAfter::new(std::time::Duration::from_secs(30), "too many requests").into();
/// ```
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct RetryAfter {
    delay: Duration,
    #[source]
    error: BoxError,
}

impl RetryAfter {
    /// The `delay` counts from the handler's return.
    pub fn new(delay: Duration, error: impl Into<BoxError>) -> RetryAfter {
        RetryAfter { delay, error: error.into() }
    }
}

#[derive(Debug)]
pub(crate) struct Thrown {
    /// It quotes no data.
    pub kind: String,
    pub text: String,
    pub retry_in: Option<Duration>,
}

impl Thrown {
    pub fn of(error: &(dyn Error + 'static)) -> Thrown {
        let code_of = |cause: &(dyn Error + 'static)| match cause.downcast_ref::<io::Error>() {
            Some(error) => Some(format!("{:?}", error.kind())),
            None => cause.downcast_ref::<CodedError>().map(|error| error.code.clone()),
        };
        let code = std::iter::successors(Some(error), |&cause| cause.source()).find_map(code_of);
        let text = describe_chain(error);
        let retry = std::iter::successors(Some(error), |&cause| cause.source()).find_map(|it| it.downcast_ref());
        let retry_in = retry.map(|it: &RetryAfter| it.delay);
        Thrown { kind: code.or_else(|| type_of(error, &text)).unwrap_or_default(), text, retry_in }
    }

    /// Tells the worker the kind, and returns the words for the input that follows.
    pub fn tell(self, hold: Id, inbox: &Inbox<Input>) -> String {
        inbox.send(Input::Threw { hold, kind: self.kind, retry_in_ms: self.retry_in.map(millis) });
        self.text
    }
}

/// A box hides its type, but a derived `Debug` begins with that or with a variant. Others begin with their words.
fn type_of(error: &dyn Error, text: &str) -> Option<String> {
    let debug = format!("{error:?}");
    let (name, rest) =
        debug.split_at(debug.find(|letter: char| !letter.is_ascii_alphanumeric()).unwrap_or(debug.len()));
    let is_derived = rest.is_empty() || rest.starts_with('(') || rest.starts_with(" {");
    let is_name = name.starts_with(|first: char| first.is_ascii_uppercase()) && !text.contains(name);
    (is_derived && is_name).then(|| name.to_owned())
}
