//! The one request that is awaited, the watches that stay open, and what follows a failure.

use super::{ContenderState, Phase};
use crate::{
    Millis, Now,
    base::{Id, text::Escaped, time::back_off},
    lease::lock::topic,
    lock::{Action, Outcome, Request},
    store::{StoreError, StoreErrorKind},
};

/// Below this, a healthy server on a busy machine would often seem to be down.
const LEAST_TIMEOUT_MS: Millis = 2_000;

#[derive(Clone, Copy)]
struct InFlight {
    id: Id,
    sent_at: Now,
    times_out_at: Millis,
}

#[derive(Default)]
pub(in crate::lock) struct Requests {
    /// How many addresses the back end has besides the first. Each gets its chance before this contender gives up.
    pub spare_endpoints: u32,
    pub has_reached: bool,
    /// Whether this contender was still being answered a lease duration after its start.
    has_worked: bool,
    last_id: Id,
    in_flight: Option<InFlight>,
    watches: Vec<Id>,
    cancelled: Vec<Id>,
    /// Failures since the last answer, and the latest of them.
    failures: u32,
    error: Option<StoreError>,
    failing_since: Millis,
    retry_at: Millis,
    warn_at: Millis,
}

impl Requests {
    pub(super) fn new(has_reached: bool) -> Requests {
        Requests { has_reached, ..Requests::default() }
    }
}

impl ContenderState {
    pub fn may_send(&self) -> bool {
        self.phase != Phase::Done && self.requests.in_flight.is_none() && self.requests.retry_at <= self.now.monotonic
    }

    /// Sends a request and awaits its first reply. Returns `None`, as a protocol does after sending.
    pub fn send(&mut self, request: Request, watches: bool) -> Option<Millis> {
        let (settings, timing) = (&self.settings, self.timing());
        let timeout = if self.phase == Phase::Holding {
            // The first try is short, so that a second can succeed before the hold is suspended.
            let default = if self.requests.failures == 0 { self.duration / 5 } else { timing.request_timeout() };
            settings.renew_timeout_ms.unwrap_or(default)
        } else {
            let special = settings.observe_timeout_ms.filter(|_| watches || self.is_observer());
            special.or(settings.request_timeout_ms).unwrap_or(timing.request_timeout().max(LEAST_TIMEOUT_MS))
        };
        self.requests.last_id += 1;
        let id = self.requests.last_id;
        self.requests.in_flight = Some(InFlight { id, sent_at: self.now, times_out_at: self.now.monotonic + timeout });
        if watches {
            self.requests.watches.push(id);
        }
        self.actions.push(Action::Send { id, request });
        None
    }

    pub fn send_and_forget(&mut self, request: Request) {
        self.send(request, false);
        self.requests.in_flight = None;
    }

    /// Asks to hear when a turn on the row with this `key` ends, if the host can tell.
    pub fn listen(&mut self, key: &str) {
        if self.settings.can_listen && !self.is_observer() {
            self.send(Request::Listen(topic(key)), true);
            self.requests.in_flight = None;
        }
    }

    /// When the request left, if it is the awaited one. It is awaited no longer.
    pub fn take_request(&mut self, id: Id) -> Option<Now> {
        self.requests.in_flight.take_if(|in_flight| in_flight.id == id).map(|in_flight| in_flight.sent_at)
    }

    pub fn take_overdue_request(&mut self) -> Option<Id> {
        self.requests
            .in_flight
            .take_if(|in_flight| in_flight.times_out_at <= self.now.monotonic)
            .map(|in_flight| in_flight.id)
    }

    pub fn is_watching(&self, id: Id) -> bool {
        self.requests.watches.contains(&id)
    }

    pub fn cancel(&mut self, id: Id) {
        self.requests.watches.retain(|watch| *watch != id);
        self.requests.in_flight.take_if(|in_flight| in_flight.id == id);
        self.requests.cancelled.push(id);
    }

    pub fn drop_watches(&mut self) {
        for id in std::mem::take(&mut self.requests.watches) {
            self.cancel(id);
        }
    }

    /// Stops waiting for the awaited request, which must be one whose outcome does not matter.
    pub fn drop_request(&mut self) {
        if let Some(in_flight) = self.requests.in_flight {
            self.cancel(in_flight.id);
        }
    }

    pub(super) fn cancel_everything(&mut self) {
        self.drop_watches();
        self.drop_request();
    }

    /// Clears the way for a release. A write in flight is still awaited, because it may leave something to remove.
    pub(super) fn hurry(&mut self) {
        self.requests.retry_at = 0;
        self.drop_watches();
        if self.is_observer() {
            self.finish();
        }
    }

    /// Cancellations come last, so that closing a stream never delays a handover.
    pub fn take_actions(&mut self) -> Vec<Action> {
        self.actions.extend(self.requests.cancelled.drain(..).map(|id| Action::Cancel { id }));
        std::mem::take(&mut self.actions)
    }

    pub fn answered(&mut self) {
        self.requests.failures = 0;
        self.requests.error = None;
        self.requests.has_reached = true;
        self.requests.has_worked |= self.started_at.is_some_and(|at| self.now.monotonic >= at + self.duration);
        if self.phase == Phase::Waiting {
            self.set_suspended(false);
        }
    }

    pub fn failed(&mut self, error: StoreError) {
        if self.requests.failures == 0 {
            self.requests.failing_since = self.now.monotonic;
        }
        self.requests.failures += 1;
        self.requests.has_reached |= error.kind == StoreErrorKind::Throttled;
        let has_tried_all = self.requests.failures > self.requests.spare_endpoints + 2;
        // A server that is away looks like a wrong address. Without a limit, only one that has answered is awaited for ever.
        let gives_up = self.settings.wait_ms.is_none()
            && (!self.requests.has_reached || self.is_try())
            && has_tried_all
            && self.now.monotonic >= self.requests.failing_since + self.patience();
        // Credentials that have served for a while have run out, and new ones may come.
        let may_pass = error.is_transient() || (error.kind == StoreErrorKind::Denied && self.requests.has_worked);
        let is_wrong = !self.requests.has_reached && self.requests.spare_endpoints == 0 && error.is_wrong_address();
        if self.phase == Phase::Waiting && (!may_pass || gives_up || is_wrong) {
            return self.leave(Outcome::Failed { error });
        }
        self.pause(if error.is_conflict() { 1 } else { self.requests.failures });
        // Whoever led a lease duration ago may be long gone.
        if self.has_lapsed() && matches!(self.observed, Some(Some(_))) {
            self.observe(None);
        }
        if self.requests.has_reached && self.phase == Phase::Waiting {
            self.set_suspended(true);
        }
        if (self.requests.has_reached || has_tried_all) && self.now.monotonic >= self.requests.warn_at {
            self.requests.warn_at = self.now.monotonic + self.duration;
            let message = format!("will try again for {:?}: {}", self.settings.name, Escaped(&error));
            self.actions.push(Action::Warn { message });
        }
        self.requests.error = Some(error);
    }

    /// How long a back end may be away where the caller has set no limit, and waiting for ever would be wrong.
    pub(super) fn patience(&self) -> Millis {
        3 * self.duration
    }

    /// Whether a waiter has had no answer for a lease duration. Its requests may still be arriving, so it must give
    /// up its place, or it would keep the whole line waiting for a turn that it cannot take.
    pub fn has_lapsed(&self) -> bool {
        let Requests { failures, failing_since, .. } = self.requests;
        self.phase == Phase::Waiting && failures > 0 && self.now.monotonic >= failing_since + self.duration
    }

    /// Sends nothing for a while, longer with each failure in a row.
    pub fn pause(&mut self, failures: u32) {
        let longest = self.timing().short_interval();
        let delay = back_off(longest / 10, failures, longest);
        let delay = self.settings.retry_delay_ms.unwrap_or_else(|| self.rng.between(delay.div_ceil(2), delay));
        self.requests.retry_at = self.now.monotonic + delay;
    }

    /// The latest error, once every endpoint has failed. A try gets one more chance, since it has no time to spend.
    pub(super) fn lasting_error(&self) -> Option<StoreError> {
        let chances = self.requests.spare_endpoints + u32::from(self.settings.wait_ms? == 0);
        self.requests.error.clone().filter(|_| self.requests.failures > chances)
    }

    pub(super) fn request_at(&self) -> Option<Millis> {
        let retry_at = Some(self.requests.retry_at).filter(|at| *at > self.now.monotonic);
        self.requests.in_flight.map(|in_flight| in_flight.times_out_at).or(retry_at)
    }
}
