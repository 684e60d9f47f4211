//! One key in PostgreSQL, as the application's transactions meet it: a model of `fence.sql`, and of their effects.

use leasekit_core::{hold::Link, store::Row};

/// What the fence says when a checkpoint is put into a transaction.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Admission {
    /// It may commit if the row then has this checkpoint.
    Follows(Option<String>),
    /// The same for a cursor that has committed before.
    Polls,
    Stale,
    Refused,
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// The hold whose transactions can commit.
    pub token: u64,
    /// How many records have had their effect.
    pub effects: u64,
    pub has_polled: bool,
    /// How many records the last hold had processed when it asked to finish.
    pub finishes_after: Option<u64>,
    /// The row, the effects and `has_polled` before each commit that a replica may still lack.
    pub unreplicated: Vec<(Row, u64, bool)>,
}

impl Ledger {
    pub fn admit(&self, token: u64, link: &Link, head: Option<String>, writes: bool) -> Admission {
        let is_at_cursor = head.as_ref() == Some(&link.cursor);
        if token != self.token {
            Admission::Stale
        } else if head == link.follows && (writes || link.repeats == 0 || !link.has_written || is_at_cursor) {
            Admission::Follows(head)
        } else if is_at_cursor && (link.repeats > 0 && self.has_polled || link.repeats == 1 && !writes) {
            Admission::Polls
        } else {
            Admission::Refused
        }
    }
}
