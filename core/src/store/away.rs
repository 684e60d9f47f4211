//! Waiting for a store that is away when it is opened.

use serde::Serialize;

use super::StoreError;
use crate::{
    Millis,
    base::{text::Escaped, time::back_off},
};

/// A wait that is shorter than this still gives an opening so long, since a healthy store can need that.
pub const LEAST_OPENING_MS: Millis = 3_000;
/// How long a contender without a limit waits for a store that has never answered it, which may be a wrong port.
pub const FIRST_OPENING_MS: Millis = 60_000;
const FIRST_PAUSE_MS: Millis = 100;
const LONGEST_PAUSE_MS: Millis = 1_000;
const FAILURES_PER_WARNING: u32 = 10;

/// How resolvers and TLS libraries, in Node and in Rust, say that an address is wrong.
const WRONG_ADDRESS: [&str; 9] = [
    "ENOTFOUND",
    "Name or service not known",
    "Name does not resolve",
    "nodename nor servname",
    "_CERT",
    "invalid peer certificate",
    // Something answers that is not DynamoDB. A gateway whose server is away answers with a 5.
    "UnexpectedResponse: HTTP 2",
    "UnexpectedResponse: HTTP 3",
    "UnexpectedResponse: HTTP 4",
];

/// When to open a store again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Reopening {
    /// How long to pause first.
    pub pause_ms: Millis,
    /// What to tell the user now.
    pub warning: Option<String>,
}

impl StoreError {
    /// Whether the host has no such name, or is not what it should be. Before any answer, that is a wrong setup.
    #[doc(hidden)]
    pub fn is_wrong_address(&self) -> bool {
        WRONG_ADDRESS.iter().any(|sign| self.message.contains(sign))
    }

    /// Takes this as the `failures`th failure in a row to open a store, for a caller that can wait `left_ms` more.
    /// `None` means that the caller fails with it.
    #[doc(hidden)]
    pub fn reopening(&self, failures: u32, left_ms: Option<Millis>) -> Option<Reopening> {
        let pause_ms = back_off(FIRST_PAUSE_MS, failures, LONGEST_PAUSE_MS).min(left_ms.unwrap_or(Millis::MAX));
        let warning =
            (failures % FAILURES_PER_WARNING == 1).then(|| format!("waiting for the store: {}", Escaped(self)));
        (self.is_transient() && !self.is_wrong_address() && pause_ms > 0).then_some(Reopening { pause_ms, warning })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::StoreErrorKind::*;

    #[test]
    fn a_store_that_is_away_is_waited_for_as_long_as_the_caller_waits() {
        let pause = |failures, left| Some(StoreError::new(Unavailable, "refused").reopening(failures, left)?.pause_ms);
        assert_eq!([pause(1, None), pause(100_000, None)], [Some(100), Some(1_000)]);
        assert_eq!([pause(9, Some(30)), pause(1, Some(0))], [Some(30), None]);
    }

    #[test]
    fn a_wrong_setup_is_not() {
        for (kind, message) in
            [(Denied, ""), (Invalid, ""), (MissingTable, ""), (Unavailable, "getaddrinfo ENOTFOUND db")]
        {
            assert_eq!(StoreError::new(kind, message).reopening(1, None), None);
        }
    }
}
