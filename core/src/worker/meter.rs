//! What a worker counts as it goes.

use super::{
    Action, Event,
    snapshot::{Counts, Requests},
};
use crate::{
    Millis,
    base::time::Timing,
    hold::{
        acquisition::Move,
        key_state::{KeyState, Purpose, Role},
    },
    store::{Outcome, Reply, StoreErrorKind},
};

/// A step only adds to counters. Whatever takes a pass over the table waits until someone asks.
#[derive(Debug, Default)]
pub(super) struct Meter {
    pub counts: Counts,
    pub scanned_at: Option<Millis>,
    answered_at: Millis,
    pub failed_at: Millis,
    /// The first and the last of the writes that have failed since one was answered.
    writes_failing: Option<(Millis, Millis)>,
}

impl Meter {
    pub fn stepped(&mut self, actions: &[Action]) {
        for action in actions {
            match action {
                Action::Report { event: Event::Acquired { .. }, .. } => self.counts.acquired += 1,
                Action::Report { event: Event::Lost { .. }, .. } => self.counts.lost += 1,
                Action::Report { event: Event::Stalled { .. }, .. } => self.counts.stalls += 1,
                Action::Report { event: Event::HandlerFailed { .. }, .. } => self.counts.failures.handler += 1,
                Action::Report { event: Event::ListingFailed { .. }, .. } => self.counts.failures.listing += 1,
                _ => {}
            }
        }
    }

    /// Counts a request as the `kind` that it was.
    pub fn replied(&mut self, kind: impl FnOnce(&mut Requests) -> &mut u64, reply: &Reply, now: Millis) {
        *kind(&mut self.counts.requests) += 1;
        match reply {
            Reply::Failed(error) if error.kind == StoreErrorKind::Throttled => self.counts.throttled += 1,
            Reply::Failed(_) => self.counts.failed += 1,
            _ => return self.answered_at = now,
        }
        self.failed_at = now;
    }

    /// Call it before the key's state takes the reply in.
    pub fn key_replied(&mut self, state: &KeyState, reply: &Reply, now: Millis) {
        let Some(in_flight) = state.in_flight else { return };
        self.replied(|requests| kind_of(in_flight.purpose, requests), reply, now);
        let Counts { renewals, handoffs, .. } = &mut self.counts;
        match (reply, in_flight.purpose, &state.role) {
            (_, Purpose::Read, _) => return,
            (Reply::Failed(_), ..) => {
                self.writes_failing = Some((self.writes_failing.map_or(now, |(first, _)| first), now));
                return;
            }
            (Reply::Written(Outcome::Applied(_)), Purpose::Renew, _) => renewals.add(now - in_flight.sent_at.monotonic),
            (
                Reply::Written(Outcome::Applied(_)),
                Purpose::Acquire(Move::Claim | Move::Force),
                Role::Acquiring(acquisition),
            ) if acquisition.has_asked => {
                handoffs.add(now - acquisition.since);
            }
            _ => {}
        }
        self.writes_failing = None;
    }

    pub fn is_cut_off(&self, now: Millis, timing: Timing) -> bool {
        let is_lasting = |(first, last)| last >= first + timing.scan_interval() && now < last + 3 * timing.duration;
        now > self.answered_at + timing.duration || self.writes_failing.is_some_and(is_lasting)
    }
}

fn kind_of(purpose: Purpose, requests: &mut Requests) -> &mut u64 {
    match purpose {
        Purpose::Read => &mut requests.get,
        Purpose::Renew => &mut requests.renew,
        Purpose::Release | Purpose::Acquire(Move::Release) => &mut requests.release,
        Purpose::Acquire(Move::Claim | Move::Force | Move::Probe) => &mut requests.claim,
        Purpose::Acquire(Move::Create | Move::StoreParents | Move::Restore) => &mut requests.create,
        Purpose::Acquire(_) => &mut requests.handoff,
    }
}
