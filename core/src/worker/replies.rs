//! Passing each of the store's replies to the part that awaits it, and what follows from a failure.

use super::{Action, Event, Worker, health::Verdict};
use crate::{
    base::Id,
    fleet::view::Source,
    hold::key_state::Purpose,
    lease::page::read_page,
    store::{Outcome, Reply, StoreError, StoreErrorKind},
};

impl Worker {
    pub(super) fn replied(&mut self, id: Id, reply: Reply) {
        if self.scanner.awaits(id) {
            self.meter.replied(|requests| &mut requests.scan, &reply, self.cx.now.monotonic);
            self.note_reach(&reply, false);
            let received = self.scanner.receive(&reply, &mut self.cx, |page, exchange, cx| {
                read_page(page, &mut |row| cx.table.observe(row.seen(), exchange, Source::Scan))
            });
            match received {
                Ok(scan) => {
                    self.health.scan_answered();
                    self.meter.scanned_at = scan.map(|_| self.cx.now.monotonic).or(self.meter.scanned_at);
                    if let Some(scan) = scan {
                        self.scanned(scan);
                    }
                }
                Err(error) => self.store_failed(&error, true),
            }
        } else if self.bucket_count.awaits(id) {
            self.bucket_count_replied(&reply);
        } else if self.membership.awaits(id) {
            if self.membership.receive(&reply, &mut self.cx) {
                self.scanner.scan_by(self.cx.now.monotonic);
            }
        } else if self.heartbeats.as_ref().is_some_and(|heartbeats| heartbeats.awaits(id)) {
            self.heartbeats_replied(id, &reply);
        } else if let Some(key) = self.keys.take_reply(id, &reply, &self.cx) {
            let Some(state) = self.keys.get(&key) else { return };
            let is_write = state.in_flight.is_some_and(|in_flight| in_flight.purpose != Purpose::Read);
            let reply = &state.check_reply(&key, reply, &self.cx);
            if state.may_bring_news() && !matches!(reply, Reply::Failed(_)) {
                self.announce(&key);
            }
            self.note_reach(reply, is_write);
            let is_turned_down = self.keys.update(&key, &mut self.cx, |state, cx| {
                self.meter.key_replied(state, reply, cx.now.monotonic);
                state.receive(&key, reply, cx)
            });
            if is_turned_down == Some(true) {
                self.backlog.is_due = true;
                self.replan_soon();
            }
            self.abandon_if_failing(&key);
            match reply {
                Reply::Written(outcome) => {
                    if self.health.are_writes_failing() || (self.cx.has_heartbeats() && !self.health.has_written()) {
                        self.replan_soon();
                    }
                    if let Outcome::Applied(_) = outcome {
                        self.prolong_leave();
                    }
                    self.health.write_answered();
                }
                Reply::Failed(error) => {
                    if is_write {
                        self.health.write_failed();
                    }
                    self.store_failed(error, false);
                }
                _ => {}
            }
        }
    }

    /// Gives up on requests, unless the input of this very step has answered them.
    pub(super) fn time_out(&mut self, mut requests: Vec<Id>) {
        requests.retain(|id| self.keys.awaits(*id));
        requests.extend(self.membership.timed_out(&self.cx));
        if let Some(heartbeats) = &self.heartbeats {
            requests.extend(heartbeats.timed_out(&self.cx));
        }
        for id in requests.into_iter().chain(self.scanner.timed_out(&self.cx)) {
            let cause = self.punctuality.explain_timeout(self.cx.now.monotonic, self.cx.timing);
            let error = StoreError::new(StoreErrorKind::Unavailable, cause);
            self.cx.push(Action::Cancel { id });
            self.replied(id, Reply::Failed(error));
        }
    }

    pub(super) fn store_failed(&mut self, error: &StoreError, is_scan: bool) {
        let verdict = self.health.judge(error, is_scan, self.cx.now.monotonic, self.cx.timing);
        if self.health.wants_scan() && !is_scan {
            self.scanner.scan_by(self.cx.now.monotonic);
        }
        self.act_on(verdict, error);
    }

    pub(super) fn act_on(&mut self, verdict: Verdict, error: &StoreError) {
        if verdict.is_fatal && self.leave.is_none() {
            self.fatal = Some(error.clone());
            self.stop(true);
            self.abandon_acquisitions();
        } else if verdict.is_news {
            self.cx.report(match error.kind {
                StoreErrorKind::Throttled => Event::Throttled { error: error.clone() },
                _ => Event::StoreFailed { error: error.clone() },
            });
        }
    }
}
