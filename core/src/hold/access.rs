//! The rule for taking a row.

use crate::{
    Millis,
    base::time::Timing,
    fleet::view::{Entry, ME},
};

/// What the rule needs to know of a row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowState {
    /// Whether someone else holds it, and its lease has not expired.
    pub has_live_holder: bool,
    /// Whether its holder has been asked to yield.
    pub in_handoff: bool,
    pub written_by_leasekit: bool,
}

/// How to get a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// No hold on it can be valid, so one conditional write takes it.
    Take,
    /// Ask its holder to yield.
    Ask,
    /// Wait for its holder to yield, or to expire.
    Await,
    /// Its holder is KCL 2, which never yields. Take the row, and wait out the holder's lease before using it.
    Force,
}

impl From<&Entry> for RowState {
    fn from(entry: &Entry) -> RowState {
        RowState {
            has_live_holder: !entry.is_free() && entry.holder() != ME && !entry.is_expired(),
            in_handoff: entry.in_handoff(),
            written_by_leasekit: entry.written_by_leasekit,
        }
    }
}

impl RowState {
    /// `waited` is how long the caller has been waiting for the holder.
    pub fn access(self, waited: Millis, timing: Timing) -> Access {
        if !self.has_live_holder {
            Access::Take
        } else if !self.in_handoff {
            Access::Ask
        } else if !self.written_by_leasekit && waited >= timing.foreign_handoff_timeout() {
            Access::Force
        } else {
            Access::Await
        }
    }
}
