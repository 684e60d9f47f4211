//! Passing each of the store's replies to the part that awaits it, and what follows from a failure.

use std::sync::Arc;

use super::{
    Action, Event, Worker,
    health::Verdict,
    leaving,
    liveness::{Finding, Liveness},
};
use crate::{
    base::Id,
    fleet::directory::FIRST_BUCKET,
    hold::key_state::Purpose,
    store::{Outcome, Reply, StoreError, StoreErrorKind},
};

impl Worker {
    pub(super) fn replied(&mut self, id: Id, reply: Reply) {
        let (now, is_leaving, cx) = (self.cx.now.monotonic, self.leave.is_some(), &mut self.cx);
        if let Some(key) = self.holds.take_reply(id, &reply, cx) {
            self.key_replied(&key, reply);
        } else if self.following.awaits_page(id) {
            self.page_replied(&reply);
        } else if self.following.receive_row(id, &reply, cx) {
            self.meter.replied(|requests| &mut requests.get, &reply, now);
            self.liveness.note_reach(&reply, false, is_leaving, cx);
            if let Reply::Failed(error) = &reply {
                self.store_failed(error, false);
            }
        } else if self.wanted.bucket_count.awaits(id) {
            if let Reply::Written(Outcome::Applied(Some(_))) = reply {
                self.liveness.announce(FIRST_BUCKET, now);
            }
            match (self.wanted.bucket_count.receive(&reply, is_leaving, cx), &reply) {
                (Err(error), _) => self.act_on(Verdict { is_fatal: true, is_news: false }, &error),
                (_, Reply::Failed(error)) => self.store_failed(error, false),
                _ => {}
            }
        } else if self.membership.awaits(id) {
            if self.membership.receive(&reply, cx) {
                cx.scan_by(now);
            }
        } else if let Liveness::Heartbeats(heartbeats) = &mut self.liveness
            && heartbeats.awaits(id)
        {
            let finding = heartbeats.receive(id, &reply, &mut self.holds, &mut self.meter, cx);
            let drains = heartbeats.take_order(now);
            match finding {
                Some(Finding::Rejoined) => {
                    self.following.distrust(cx);
                    self.balancing.rejoined(cx);
                    cx.report(Event::Rejoined { worker: cx.me().to_owned() });
                }
                Some(Finding::Scanned(started_at)) => self.workers_scanned(started_at),
                Some(Finding::Failed(verdict, error)) => self.act_on(verdict, &error),
                None => {}
            }
            if drains.is_some_and(|on| self.steering.drain(on, &mut self.cx)) {
                self.cap_changed();
            }
        }
    }

    fn page_replied(&mut self, reply: &Reply) {
        let now = self.cx.now.monotonic;
        self.meter.replied(|requests| &mut requests.scan, reply, now);
        self.liveness.note_reach(reply, false, self.leave.is_some(), &self.cx);
        let sight = match self.following.receive_page(reply, &mut self.cx) {
            Ok(sight) => sight,
            Err(error) => return self.store_failed(&error, true),
        };
        self.cx.health.scan_answered();
        let Some(sight) = sight else { return };
        self.meter.scanned_at = Some(now);
        // What an audit has found.
        for key in self.cx.table.changed.take().unwrap_or_default() {
            self.liveness.announce(&key, now);
        }
        self.review(sight);
    }

    fn key_replied(&mut self, key: &Arc<str>, reply: Reply) {
        let Worker { holds, balancing, cx, .. } = self;
        let Some(state) = holds.get(key) else { return };
        let is_write = state.in_flight.is_some_and(|in_flight| in_flight.purpose != Purpose::Read);
        let reply = &state.check_reply(key, reply, cx);
        if state.may_bring_news() && !matches!(reply, Reply::Failed(_)) {
            self.liveness.announce(key, cx.now.monotonic);
        }
        self.liveness.note_reach(reply, is_write, self.leave.is_some(), cx);
        let is_turned_down = holds.update(key, cx, |state, cx| {
            self.meter.key_replied(state, reply, cx.now.monotonic);
            state.receive(key, reply, cx)
        });
        if is_turned_down == Some(true) {
            balancing.backlog.is_due = true;
            balancing.replan_soon(holds, cx);
        }
        balancing.restraint.abandon_if_failing(key, holds, cx);
        match reply {
            Reply::Written(outcome) => {
                if cx.health.are_writes_failing() || (cx.has_heartbeats() && !cx.health.has_written()) {
                    balancing.replan_soon(holds, cx);
                }
                if let (Outcome::Applied(_), Some(leave)) = (outcome, &mut self.leave) {
                    leave.prolong(cx);
                }
                cx.health.write_answered();
            }
            Reply::Failed(error) => {
                if is_write {
                    cx.health.write_failed();
                }
                self.store_failed(error, false);
            }
            _ => {}
        }
    }

    /// Gives up on requests, unless the input of this very step has answered them.
    pub(super) fn time_out(&mut self, mut requests: Vec<Id>) {
        let cx = &self.cx;
        requests.retain(|id| self.holds.awaits(*id));
        requests.extend(self.membership.timed_out(cx));
        requests.extend(self.liveness.timed_out(cx));
        requests.extend(self.following.timed_out(cx));
        for id in requests {
            let cause = self.punctuality.explain_timeout(self.cx.now.monotonic, self.cx.timing);
            self.cx.push(Action::Cancel { id });
            self.replied(id, Reply::Failed(StoreError::new(StoreErrorKind::Unavailable, cause)));
        }
    }

    fn store_failed(&mut self, error: &StoreError, is_scan: bool) {
        let (now, timing) = (self.cx.now.monotonic, self.cx.timing);
        let verdict = self.cx.health.judge(error, is_scan, now, timing);
        if self.cx.health.wants_scan() && !is_scan {
            self.cx.scan_by(now);
        }
        self.act_on(verdict, error);
    }

    fn act_on(&mut self, verdict: Verdict, error: &StoreError) {
        if verdict.is_fatal && self.leave.is_none() {
            self.fatal = Some(error.clone());
            self.stop(true);
            leaving::abandon(&mut self.holds, &mut self.cx);
        } else if verdict.is_news {
            self.cx.report(match error.kind {
                StoreErrorKind::Throttled => Event::Throttled { error: error.clone() },
                _ => Event::StoreFailed { error: error.clone() },
            });
        }
    }
}
