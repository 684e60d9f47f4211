//! The rules for taking a row, and for keeping one.

use crate::{
    Millis,
    base::time::Timing,
    fleet::view::{Entry, ME},
    lease::Lease,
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

/// Whether the row that rejected a write of `holder`, which expected `counter`, is still that holder's.
///
/// It is if nobody moved the counter, or after this:
/// 1. A renewal lands, and its reply is lost.
/// 2. The retry expects the old counter, and is rejected with a row whose counter is one higher.
///
/// No other writer stamps a row and leaves its holder, unless the holder `may_have_claimed` it again since.
pub(crate) fn is_still_held(row: &Lease, holder: Option<&str>, counter: u64, may_have_claimed: bool) -> bool {
    let is_own_step = !may_have_claimed && row.counter == counter + 1 && row.written_by_leasekit;
    row.holder() == holder && (row.counter == counter || is_own_step)
}
