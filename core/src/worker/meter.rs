//! What a worker counts as it goes, and its [`Snapshot`].

use super::{
    Action, Event, Worker,
    snapshot::{Counts, Requests, Snapshot, WorkerState},
    steering::cap_of,
};
use crate::{
    Millis, Now,
    base::time::Timing,
    fleet::view::State,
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
            _ => self.answered_at = now,
        }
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

    fn is_cut_off(&self, now: Millis, timing: Timing) -> bool {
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

impl Worker {
    /// How the worker is at `now`. It changes nothing, and takes one pass over what the worker knows of the table.
    pub fn snapshot(&self, now: Now) -> Snapshot {
        let now = Now { monotonic: now.monotonic.max(self.cx.now.monotonic), ..now };
        let (meter, timing, table) = (&self.meter, self.cx.timing, &self.cx.table);
        let is_failing = self.keys.handlers.keep_failing(now.monotonic, timing, self.consuming.is_some());
        let is_starved = self.consuming.as_ref().is_some_and(|consuming| consuming.is_starved(now.monotonic));
        let is_valid = self.cx.incarnation_until.is_none_or(|until| now.is_before(until));
        let state = match meter.scanned_at {
            _ if self.stopped => WorkerState::Stopped,
            _ if self.punctuality.stall(now.monotonic, timing).is_some() => WorkerState::Stalled,
            None => WorkerState::Starting,
            _ if meter.is_cut_off(now.monotonic, timing) => WorkerState::CutOff,
            _ if self.heartbeats.as_ref().is_some_and(|it| !it.has_joined()) => WorkerState::Starting,
            _ if !is_valid || self.heartbeats.as_ref().is_some_and(|it| it.is_cut_off(now.monotonic, timing)) => {
                if self.leave.is_some() { WorkerState::Leaving } else { WorkerState::CutOff }
            }
            _ if !self.has_keys => WorkerState::Starting,
            _ if self.leave.is_some() => WorkerState::Leaving,
            _ if self.steering.is_draining => WorkerState::Draining,
            _ if is_failing || is_starved => WorkerState::Failing,
            _ => WorkerState::Working,
        };
        let healthy = matches!(state, WorkerState::Working | WorkerState::Leaving | WorkerState::Draining);
        let mut snapshot = Snapshot {
            worker: Some(self.id().to_owned()),
            state,
            healthy,
            ready: healthy || state == WorkerState::Failing,
            scan_age_ms: meter.scanned_at.map(|at| now.monotonic - at),
            lag_ms: self.consuming.as_ref().and_then(|consuming| consuming.lag_ms),
            counts: meter.counts,
            ..Snapshot::default()
        };
        for (key, _) in self.keys.iter().filter(|(_, state)| self.holds(state, now)) {
            snapshot.held += 1;
            snapshot.load += table.get(key).map_or(1, |entry| u64::from(entry.weight()));
        }
        let mut runnable: usize = 0;
        for entry in table.entries().filter(|entry| table.wants(entry)) {
            let can_run = table.is_runnable(entry);
            runnable += usize::from(can_run);
            snapshot.unowned += u32::from(can_run && entry.is_free());
            snapshot.expired += u32::from(can_run && entry.is_expired());
            snapshot.blocked += u32::from(entry.blocked && entry.state != State::Finished);
        }
        snapshot.workers = self.balancing.peers as u32 + 1;
        snapshot.spillover =
            runnable.div_ceil(self.balancing.peers + 1).saturating_sub(cap_of(self.steering.max_leases)) as u32;
        snapshot
    }
}
