//! A worker that renews one row of its own, and not each of its keys. Its key rows state a day, and are free once it is gone.

use super::{
    Calls, Purpose,
    fencing::{self, Fencing},
    incarnation::{Effect, Incarnation, Phase},
    reach::Reach,
};
use crate::{
    Millis,
    base::{Id, text::count, time::Timing},
    fleet::{
        roster::{News, Roster, row::Presence},
        view::{ME, State},
    },
    hold::{HoldSet, key_state::Role},
    store::{Reply, StoreError},
    worker::{
        Action, Context, Event,
        following::Scanner,
        health::{Health, Verdict},
        meter::Meter,
    },
};

#[derive(Debug)]
pub(in crate::worker) struct Heartbeats {
    pub(super) calls: Calls,
    pub(super) incarnation: Incarnation,
    pub(super) roster: Roster,
    pub(super) fencing: Fencing,
    pub(super) reach: Reach,
    /// Scans the worker rows.
    pub scanner: Scanner,
    /// When its last complete scan began.
    pub(super) scanned_at: Option<Millis>,
    /// That of the table of worker rows.
    health: Health,
}

/// What a reply means for the rest of the worker.
#[derive(Debug)]
pub(in crate::worker) enum Finding {
    /// It has joined under a new id, after a lapse.
    Rejoined,
    /// A scan of the worker rows, which began then, is complete.
    Scanned(Millis),
    Failed(Verdict, StoreError),
}

impl Heartbeats {
    pub fn new(name: &str, presence: Presence, timing: Timing) -> Heartbeats {
        Heartbeats {
            calls: Calls::default(),
            incarnation: Incarnation::new(name, presence),
            roster: Roster::new(timing.duration),
            fencing: Fencing::default(),
            reach: Reach::default(),
            scanner: Scanner::of_workers(),
            scanned_at: None,
            health: Health::default(),
        }
    }

    pub fn awaits(&self, id: Id) -> bool {
        self.scanner.awaits(id) || self.calls.awaits(id)
    }

    pub fn has_joined(&self) -> bool {
        self.incarnation.joined_at.is_some()
    }

    pub fn is_cut_off(&self, now: Millis, timing: Timing) -> bool {
        now < self.reach.cut_off_until(timing)
    }

    /// Whether the lease table has gone unread for a lease duration, and whether its last write has failed.
    pub fn doubts(&self, cx: &Context) -> (bool, bool) {
        let Reach { key_reads, key_writes, .. } = &self.reach;
        (cx.now.monotonic >= key_reads.answered_at + cx.timing.duration, key_writes.has_failed())
    }

    /// Changes what its row says of it.
    pub fn show(&mut self, change: impl FnOnce(Presence) -> Presence, now: Millis) {
        self.incarnation.show(change(self.incarnation.presence.clone()), now);
    }

    /// Whether to drain, if an operator has just ordered that or its end. A stale page can show an old order.
    pub fn take_order(&mut self, now: Millis) -> Option<bool> {
        let order = self.roster.own_order.take().filter(|order| order.number > self.incarnation.presence.obeyed)?;
        self.show(|former| Presence { obeyed: order.number, ..former }, now);
        Some(order.drains)
    }

    pub fn news(&mut self) -> &mut News {
        &mut self.roster.news
    }

    pub fn lapse_if_overdue(&mut self, holds: &mut HoldSet, cx: &mut Context) {
        if self.incarnation.phase == Phase::Joined && !cx.is_valid() {
            let cause = match cx.now.monotonic < self.reach.lacks_keys_until(cx.timing) {
                true => "the lease table does not answer",
                false => "the table of worker rows confirmed no heartbeat in time (an outage, a pause or a clock jump)",
            };
            self.lapse(cause, holds, cx);
        }
    }

    fn lapse(&mut self, cause: &str, holds: &mut HoldSet, cx: &mut Context) {
        self.incarnation.lapse(&mut self.calls, cx);
        cx.report(Event::Lapsed { cause: cause.into() });
        holds.update_where(cx, |_| true, |_| ());
        holds.abandon_acquisitions(cx);
        self.incarnation.take_new_id(cx);
    }

    pub fn receive(
        &mut self,
        id: Id,
        reply: &Reply,
        holds: &mut HoldSet,
        meter: &mut Meter,
        cx: &mut Context,
    ) -> Option<Finding> {
        let Some(call) = self.calls.take(id) else {
            meter.replied(|requests| &mut requests.watch, reply, cx.now.monotonic);
            return self.receive_page(reply, cx);
        };
        meter.replied(|requests| &mut requests.heartbeat, reply, cx.now.monotonic);
        if let Reply::Written(_) = reply {
            self.health.write_answered();
        }
        match &call.purpose {
            Purpose::Inquire(peer) => {
                self.fencing.roster_changed();
                if !self.roster.receive(peer, reply, call.exchange(cx)) {
                    self.fencing.pause(cx);
                }
            }
            Purpose::Collect => {}
            _ => match self.incarnation.receive(&call, reply, &mut self.calls, cx) {
                Some(Effect::Joined) => {
                    self.scanner.scan_by(cx.now.monotonic);
                    return (!self.incarnation.former_ids.is_empty()).then_some(Finding::Rejoined);
                }
                Some(Effect::Extended) => extend(holds, cx),
                Some(Effect::Rejected) => {
                    self.lapse("its row in the table of worker rows was fenced or deleted", holds, cx);
                }
                None => {}
            },
        }
        let Reply::Failed(error) = reply else { return None };
        Some(self.failed(error, false, cx))
    }

    fn receive_page(&mut self, reply: &Reply, cx: &mut Context) -> Option<Finding> {
        self.reach.worker_scans.note(reply, false, cx.now.monotonic, cx.timing);
        self.fencing.roster_changed();
        let received =
            self.scanner.receive(reply, cx, |page, exchange, cx| self.roster.read_page(page, cx.me(), exchange));
        let scan = match received {
            Ok(scan) => scan,
            Err(error) => return Some(self.failed(&error, true, cx)),
        };
        self.health.scan_answered();
        let started_at = *self.scanned_at.insert(scan?.started_at);
        if let Some(at) = self.newcomers_seen_at(cx).filter(|at| *at > started_at) {
            self.scanner.scan_by(at);
        }
        fencing::collect(&mut self.roster, started_at, &mut self.calls, cx);
        Some(Finding::Scanned(started_at))
    }

    fn failed(&mut self, error: &StoreError, is_scan: bool, cx: &Context) -> Finding {
        let verdict = self.health.judge(error, is_scan, cx.now.monotonic, cx.timing);
        Finding::Failed(verdict, StoreError::new(error.kind, format!("the table of worker rows: {error}")))
    }

    /// A scan from then on shows those who joined together with this worker.
    pub(super) fn newcomers_seen_at(&self, cx: &Context) -> Option<Millis> {
        self.incarnation.joined_at.map(|at| at + cx.timing.handoff_poll_interval())
    }

    /// Sends what is due. Returns when to wake.
    pub fn send(&mut self, cx: &mut Context) -> Option<Millis> {
        if self.beat_at(cx).is_some_and(|at| at <= cx.now.monotonic) {
            self.incarnation.send(&mut self.calls, cx);
        }
        self.scanner.send(cx);
        self.fencing.send(&mut self.roster, self.scanned_at.unwrap_or(0), &mut self.calls, cx);
        let plan_at = self.roster.news.has_death.then_some(cx.now.monotonic);
        let lapse_at = cx.incarnation_until.filter(|_| cx.is_valid()).map(|until| cx.now.reaches(until));
        let times = [self.beat_at(cx), lapse_at, plan_at, self.calls.wake_at(cx)];
        times.into_iter().flatten().chain([self.fencing.wake_at(), self.scanner.wake_at(cx)]).min()
    }

    fn beat_at(&self, cx: &Context) -> Option<Millis> {
        self.incarnation.send_at(cx).map(|at| at.max(self.reach.cut_off_until(cx.timing)))
    }

    pub(super) fn quit(&mut self, cx: &mut Context) -> bool {
        if self.incarnation.phase == Phase::Joined {
            self.incarnation.quit(&mut self.calls, cx);
        }
        if self.incarnation.phase == Phase::Quitting {
            return false;
        }
        self.calls.cancel(|_| true, cx);
        self.scanner.cancel(cx);
        let table = &cx.table;
        let is_mine = |holder| holder == ME || table.names.id(holder).is_some_and(|id| self.incarnation.was(id));
        let kept = table.entries().filter(|it| it.is_long && it.state == State::Open && is_mine(it.holder())).count();
        if kept > 0 {
            let text = format!(
                "{} could not be released; a worker with heartbeats takes them over, and if there is none, run \
                 `leasekit rescue`",
                count(kept, "lease")
            );
            cx.report(Event::Warning { key: String::new(), text });
        }
        true
    }
}

/// Passes a confirmed heartbeat on to the handlers.
fn extend(holds: &HoldSet, cx: &mut Context) {
    let Some(until) = cx.incarnation_until.filter(|_| !holds.is_empty()) else { return };
    let own_deadline = |role: &Role| if let Role::Held(held) = role { held.own_deadline(cx) } else { None };
    // The margin covers the drift of the wall clock since a timer was set. A larger jump sets them all anew.
    let due = holds.due_by(until.monotonic + cx.timing.duration);
    let others: Vec<_> = due.filter_map(|state| own_deadline(&state.role)).collect();
    cx.push(Action::ExtendAll { until, except: others.iter().map(|(hold, _)| *hold).collect() });
    for (hold, until) in others {
        cx.push(Action::Extend { hold, until });
    }
}
