//! A key's failures, as its holder keeps them on the row for operators and for the back-off. Any progress clears them.

use crate::{
    Millis,
    base::{hash::rank, retry::RetryPolicy, time::Timing},
    lease::{Failures, Lease, attribute::*},
    store::{Edit, Value, Write},
};

#[derive(Debug)]
pub(crate) struct FailureRecord {
    failures: Failures,
    /// A hash of the last checkpoint that was stored or asked for.
    checkpoint: Option<u32>,
    held_since: Millis,
    /// From then on, work that has not failed again counts as sound.
    lapses_at: Millis,
    timing: Timing,
    /// When the first change came that no write has carried yet.
    changed_at: Option<Millis>,
    is_unconfirmed: bool,
    /// Whether a transaction may have cleared the row's count.
    may_be_cleared: bool,
    /// Whether the failure before this hold was another worker's, and how long the key then backed off.
    has_failed_elsewhere: bool,
    former_back_off: Millis,
    /// How long the key backs off after this hold.
    pub back_off: Option<Millis>,
}

/// Adds to a write of a checkpoint that the key's work no longer fails.
pub(super) fn clearing(write: Write) -> Write {
    write.remove(FAILURES).remove(LAST_ERROR).remove(FAILED_AFTER).remove(RETRY)
}

impl FailureRecord {
    pub fn new(lease: &Lease, me: &str, now: Millis, timing: Timing) -> FailureRecord {
        FailureRecord {
            failures: lease.failures.clone(),
            checkpoint: lease.checkpoint().as_deref().map(rank),
            held_since: now,
            lapses_at: now + 2 * lease.failures.after_ms + timing.duration,
            timing,
            changed_at: None,
            is_unconfirmed: false,
            may_be_cleared: false,
            has_failed_elsewhere: !lease.failures.error.ends_with(me),
            former_back_off: lease.back_off.map_or(0, |back_off| back_off.length),
            back_off: None,
        }
    }

    /// `note` goes on the row, so it must hold nothing that the user has not agreed to store.
    pub fn failed(&mut self, note: String, now: Millis) {
        self.failures = Failures { count: self.failures.count + 1, error: note, after_ms: now - self.held_since };
        self.lapses_at = now + 2 * self.failures.after_ms + self.timing.duration;
        self.changed_at.get_or_insert(now);
    }

    /// The fleet's back-off after the failure that it has just taken in.
    ///
    /// It grows only once the key has failed on two workers. Until then the fault may be one worker's, whose own
    /// cooldown leaves the key to its peers.
    pub fn next_back_off(&self, policy: RetryPolicy) -> Millis {
        let is_keys_fault = self.has_failed_elsewhere || self.former_back_off > policy.least;
        policy.after(if is_keys_fault { self.failures.count } else { 1 })
    }

    pub fn succeeded(&mut self, now: Millis) {
        if std::mem::take(&mut self.failures).count > 0 {
            self.changed_at.get_or_insert(now);
        }
    }

    /// Takes in a checkpoint, and returns whether it differs from the one before.
    pub fn moves_to(&mut self, cursor: &str) -> bool {
        let hash = rank(cursor);
        self.checkpoint.replace(hash) != Some(hash)
    }

    /// Takes in that a transaction, which may or may not commit, carries a checkpoint.
    pub fn transacting(&mut self) {
        self.may_be_cleared = true;
    }

    /// When the row needs a write for this alone. A long row has no renewals to ride on.
    pub fn write_at(&self) -> Millis {
        match self.changed_at {
            Some(at) => at + self.timing.renewal(),
            None if self.failures.count > 0 => self.lapses_at,
            None => Millis::MAX,
        }
    }

    pub fn add_to(&mut self, write: Write, now: Millis) -> Write {
        if now >= self.lapses_at {
            self.succeeded(now);
        }
        self.is_unconfirmed |= self.changed_at.take().is_some();
        let Failures { count, error, after_ms } = &self.failures;
        if !self.is_unconfirmed {
            write
        } else if *count == 0 {
            clearing(write)
        } else {
            let edit =
                if self.may_be_cleared && *count > 1 { Edit::Increment } else { Edit::Set(Value::number(*count)) };
            write.edit(FAILURES, edit).set(LAST_ERROR, Value::text(error)).set(FAILED_AFTER, Value::number(*after_ms))
        }
    }

    pub fn confirm(&mut self) {
        self.is_unconfirmed = false;
    }
}
