//! A clean stop: work on until peers have asked for the leases, wind up, release.

use super::{Action, Worker};
use crate::{Millis, base::WindUpReason, hold::key_state::Role};

#[derive(Debug)]
pub(super) struct Leave {
    asked_at: Millis,
    /// When to stop waiting for peers. `None` once every handler has been told to return.
    wind_up_at: Option<Millis>,
    /// When to stop trying to get its name off rows that it does not hold. They expire by themselves.
    abandon_at: Option<Millis>,
    pub has_abandoned: bool,
}

impl Worker {
    pub(super) fn stop(&mut self, hurry: bool) {
        let now = self.cx.now.monotonic;
        if self.leave.is_none() {
            // A worker that seems alone still looks once more: its replacement may just have started.
            let wait = if self.balancing.peers > 0 {
                self.leave_timeout
            } else {
                self.leave_timeout.min(self.cx.timing.short_interval())
            };
            self.leave =
                Some(Leave { asked_at: now, wind_up_at: Some(now + wait), abandon_at: None, has_abandoned: false });
            self.keys.update_all(&mut self.cx, |_, state, cx| {
                if !state.held().is_some_and(|held| held.is_working()) {
                    state.give_up(WindUpReason::Stopping, cx);
                }
            });
            self.keys.recall_paused(&mut self.cx);
            self.show_presence();
            self.look_by(now);
            if self.balancing.peers > 0 && !hurry {
                self.invite_peers(true);
            }
        }
        if hurry {
            self.wind_up_everything();
        }
    }

    /// Takes in what a scan has shown of the peers.
    pub(super) fn keep_leaving(&mut self) {
        if self.balancing.peers == 0 {
            self.wind_up_everything();
        } else if let Some(Leave { asked_at, wind_up_at: Some(at), .. }) = &mut self.leave {
            *at = *asked_at + self.leave_timeout;
            self.invite_peers(true);
            self.look_by(self.cx.now.monotonic + self.cx.timing.short_interval());
        }
    }

    /// Makes its rows ask peers to come for them, or no longer.
    pub(super) fn invite_peers(&mut self, on: bool) {
        // Its worker row says it for all of its long rows, to those who read that.
        let is_known = self.heartbeats.as_ref().is_some_and(|heartbeats| heartbeats.has_no_strangers(&self.cx));
        self.keys.update_all(&mut self.cx, |_, state, _| {
            if let Some(held) = state.held().filter(|held| !(on && is_known && held.is_long())) {
                held.mark_leaving(on);
            }
        });
    }

    fn wind_up_everything(&mut self) {
        if let Some(leave) = self.leave.as_mut().filter(|leave| leave.wind_up_at.is_some()) {
            leave.wind_up_at = None;
            leave.abandon_at = Some(self.cx.now.monotonic + self.cx.timing.request_timeout());
            self.keys.update_all(&mut self.cx, |_, state, cx| state.give_up(WindUpReason::Stopping, cx));
            self.tend_abandoned_rows();
            self.prolong_leave();
        }
    }

    /// A long row does not expire, so a worker with heartbeats goes on for as long as its writes get through.
    pub(super) fn prolong_leave(&mut self) {
        if let (Some(Leave { abandon_at: Some(at), .. }), true) = (&mut self.leave, self.cx.has_heartbeats()) {
            *at = self.cx.now.monotonic + self.cx.timing.duration;
        }
    }

    pub(super) fn abandon_acquisitions(&mut self) {
        if self.leave.as_mut().is_some_and(|leave| !std::mem::replace(&mut leave.has_abandoned, true)) {
            self.keys.abandon_acquisitions(&mut self.cx);
        }
    }

    /// Moves the stop along. Returns when it next needs the time.
    pub(super) fn advance_leave(&mut self) -> Option<Millis> {
        let now = self.cx.now.monotonic;
        let holds_any = |worker: &Worker| worker.keys.iter().any(|(_, state)| matches!(state.role, Role::Held(_)));
        if self.leave.as_ref()?.wind_up_at.is_some_and(|at| at <= now || !holds_any(self)) {
            self.wind_up_everything();
        }
        let leave = self.leave.as_ref()?;
        let Some(abandon_at) = leave.abandon_at else { return leave.wind_up_at };
        if abandon_at <= now {
            self.abandon_acquisitions();
        }
        if !self.keys.is_empty() {
            return Some(abandon_at).filter(|at| *at > now);
        }
        let handlers_until = self.keys.handlers.waited_for_until(self.cx.wind_up_timeout);
        if handlers_until > now {
            return Some(handlers_until);
        }
        if let Some(until) = self.membership.busy_until(&self.cx) {
            return Some(until);
        }
        if !self.quit() {
            return Some(now + self.cx.timing.request_timeout());
        }
        self.scanner.cancel(&mut self.cx);
        self.bucket_count.cancel(&mut self.cx);
        self.cx.push(Action::Stopped { error: self.fatal.take() });
        self.stopped = true;
        None
    }
}
