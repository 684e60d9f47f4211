//! A worker that renews one row of its own, and not each of its keys.
//!
//! Its key rows state a day, and are free once it is gone. It watches the worker rows, and reads keys when they change.
//! This file moves requests and replies, and `review` draws the conclusions.

mod calls;
mod fencing;
mod incarnation;
mod reach;
mod refresh;
mod review;
mod survey;

use calls::{Calls, Purpose};
use fencing::Fencing;
use incarnation::{Effect, Incarnation, Phase};
use reach::{Reach, Record};
use refresh::Refresh;
use survey::Survey;

use super::{Action, Context, Event, Worker, health::Health, scanner::Scanner, steering::Steering};
use crate::{
    Millis,
    base::{
        Id,
        text::count,
        time::{Exchange, Timing},
    },
    fleet::{
        directory::Holder,
        roster::{Roster, Standing, row::Presence},
        view::{ME, State},
    },
    hold::key_state::Role,
    store::{Reply, StoreError, StoreErrorKind},
};

#[derive(Debug)]
pub(super) struct Heartbeats {
    calls: Calls,
    incarnation: Incarnation,
    roster: Roster,
    fencing: Fencing,
    refresh: Refresh,
    reach: Reach,
    survey: Survey,
    /// Scans the worker rows.
    watch: Scanner,
    /// That of the table of worker rows.
    health: Health,
    /// When the last complete watch began.
    watched_at: Option<Millis>,
    review: Option<review::Stage>,
    /// The last turn to audit that it has considered.
    audit_turn: u64,
}

impl Heartbeats {
    pub fn new(name: &str, presence: Presence, timing: Timing) -> Heartbeats {
        Heartbeats {
            calls: Calls::default(),
            incarnation: Incarnation::new(name, presence),
            roster: Roster::new(timing.duration),
            fencing: Fencing::default(),
            refresh: Refresh::default(),
            reach: Reach::default(),
            survey: Survey::default(),
            watch: Scanner::of_workers(),
            health: Health::default(),
            watched_at: None,
            review: None,
            audit_turn: 0,
        }
    }

    pub fn awaits(&self, id: Id) -> bool {
        self.watch.awaits(id) || self.calls.awaits(id)
    }

    pub fn timed_out(&self, cx: &Context) -> impl Iterator<Item = Id> {
        self.calls.timed_out(cx).into_iter().chain(self.watch.timed_out(cx))
    }

    /// Only a scan of the keys that begins later is sure to show what earlier announcements were about.
    pub fn has_watched(&self) -> bool {
        self.watched_at.is_some()
    }

    pub fn has_joined(&self) -> bool {
        self.incarnation.joined_at.is_some()
    }

    /// `None` if the worker with this id is gone.
    pub fn describe(&self, id: &str, cx: &Context) -> Option<Holder> {
        match self.roster.get(id) {
            _ if id == cx.me() => Some(Holder::new(id, Some(&self.incarnation.presence))),
            member if self.incarnation.was(id) || member.is_some_and(|it| it.standing == Standing::Gone) => None,
            member => Some(Holder::new(id, member.map(|member| &member.presence))),
        }
    }

    pub fn is_cut_off(&self, now: Millis, timing: Timing) -> bool {
        now < self.reach.cut_off_until(timing)
    }
}

impl Worker {
    /// Tells the peers that a key's owners or state may have changed.
    pub(super) fn announce(&mut self, key: &str) {
        if let Some(heartbeats) = &mut self.heartbeats {
            heartbeats.incarnation.announce(key, self.cx.now.monotonic);
        }
    }

    /// The same for a row that something beside this worker has written, which the worker has to read too.
    pub(super) fn row_changed(&mut self, key: &str) {
        self.announce(key);
        if let Some(heartbeats) = &mut self.heartbeats {
            heartbeats.roster.news.keys.push(key.to_owned());
            heartbeats.watch.scan_by(self.cx.now.monotonic);
        }
    }

    pub(super) fn show_presence(&mut self) {
        if self.heartbeats.is_none() {
            return;
        }
        let is_leaving = self.leave.is_some();
        let Steering { is_draining, max_leases, .. } = self.steering;
        let is_available = self.has_keys && !is_leaving && !is_draining && self.may_take_freely();
        if let Some(Heartbeats { incarnation, .. }) = self.heartbeats.as_deref_mut() {
            let former = incarnation.presence.clone();
            incarnation
                .show(Presence { is_available, is_leaving, is_draining, max_leases, ..former }, self.cx.now.monotonic);
        }
    }

    /// Takes in an order that a page of the worker rows has shown, unless the page was stale.
    fn obey_order(&mut self) {
        let Some(Heartbeats { incarnation, roster, .. }) = self.heartbeats.as_deref_mut() else { return };
        if let Some(order) = roster.own_order.take().filter(|order| order.number > incarnation.presence.obeyed) {
            incarnation.show(Presence { obeyed: order.number, ..incarnation.presence.clone() }, self.cx.now.monotonic);
            self.drain(order.drains);
        }
    }

    /// Takes in how a request to the lease table ended.
    pub(super) fn note_reach(&mut self, reply: &Reply, is_write: bool) {
        if let Some(Heartbeats { reach, .. }) = self.heartbeats.as_deref_mut() {
            let record = if is_write { &mut reach.key_writes } else { &mut reach.key_reads };
            note(record, reply, self.leave.is_some(), &self.cx);
        }
    }

    pub(super) fn beat_soon(&mut self) {
        if let Some(heartbeats) = &mut self.heartbeats {
            heartbeats.incarnation.beat_soon(self.cx.now.monotonic);
        }
    }

    pub(super) fn lapse_if_overdue(&mut self) {
        let Some(heartbeats) = &self.heartbeats else { return };
        if heartbeats.incarnation.phase == Phase::Joined && !self.cx.is_valid() {
            self.lapse(match self.cx.now.monotonic < heartbeats.reach.lacks_keys_until(self.cx.timing) {
                true => "the lease table does not answer",
                false => "the table of worker rows confirmed no heartbeat in time (an outage, a pause or a clock jump)",
            });
        }
    }

    fn lapse(&mut self, cause: &str) {
        let Some(heartbeats) = &mut self.heartbeats else { return };
        heartbeats.incarnation.lapse(&mut heartbeats.calls, &mut self.cx);
        self.cx.report(Event::Lapsed { cause: cause.into() });
        self.keys.update_all(&mut self.cx, |_, _, _| ());
        self.keys.abandon_acquisitions(&mut self.cx);
        heartbeats.incarnation.take_new_id(&mut self.cx);
    }

    pub(super) fn heartbeats_replied(&mut self, id: Id, reply: &Reply) {
        let Some(heartbeats) = self.heartbeats.as_deref_mut() else { return };
        let Some(call) = heartbeats.calls.take(id) else { return self.watch_replied(reply) };
        let now = self.cx.now.monotonic;
        let exchange = Exchange { sent_at: call.sent_at.monotonic, received_at: now };
        if let Purpose::Refresh(key) = &call.purpose {
            heartbeats.refresh.receive(key, reply, exchange, &mut self.cx);
            self.meter.replied(|requests| &mut requests.get, reply, now);
            self.note_reach(reply, false);
            if let Reply::Failed(error) = reply {
                self.store_failed(error, false);
            }
            return;
        }

        self.meter.replied(|requests| &mut requests.heartbeat, reply, now);
        if let Reply::Written(_) = reply {
            heartbeats.health.write_answered();
        }
        match &call.purpose {
            Purpose::Inquire(peer) => {
                heartbeats.fencing.roster_changed();
                if !heartbeats.roster.receive(peer, reply, exchange) {
                    heartbeats.fencing.pause(&mut self.cx);
                }
            }
            Purpose::Collect => {}
            _ => match heartbeats.incarnation.receive(&call, reply, &mut heartbeats.calls, &mut self.cx) {
                Some(Effect::Joined) => self.joined(),
                Some(Effect::Extended) => self.extend_holds(),
                Some(Effect::Rejected) => self.lapse("its row in the table of worker rows was fenced or deleted"),
                None => {}
            },
        }
        if let Reply::Failed(error) = reply {
            self.workers_failed(error, false);
        }
    }

    fn watch_replied(&mut self, reply: &Reply) {
        let Some(Heartbeats { watch, roster, reach, health, fencing, .. }) = self.heartbeats.as_deref_mut() else {
            return;
        };
        self.meter.replied(|requests| &mut requests.watch, reply, self.cx.now.monotonic);
        note(&mut reach.watches, reply, false, &self.cx);
        fencing.roster_changed();
        match watch.receive(reply, &mut self.cx, |page, exchange, cx| roster.read_page(page, cx.me(), exchange)) {
            Ok(scan) => {
                health.scan_answered();
                if let Some(scan) = scan {
                    self.watched(scan.started_at);
                }
            }
            Err(error) => self.workers_failed(&error, true),
        }
        self.obey_order();
    }

    fn workers_failed(&mut self, error: &StoreError, is_scan: bool) {
        let Some(heartbeats) = &mut self.heartbeats else { return };
        let verdict = heartbeats.health.judge(error, is_scan, self.cx.now.monotonic, self.cx.timing);
        self.act_on(verdict, &StoreError::new(error.kind, format!("the table of worker rows: {error}")));
    }

    fn joined(&mut self) {
        let Some(heartbeats) = &mut self.heartbeats else { return };
        let now = self.cx.now.monotonic;
        heartbeats.watch.scan_by(now);
        if !heartbeats.incarnation.former_ids.is_empty() {
            heartbeats.refresh.want_scan(&self.cx);
            // The whole fleet may have lapsed, and each should get its own keys back.
            self.balancing.outage_grace_until = Some(now + self.cx.timing.scan_interval());
            self.cx.report(Event::Rejoined { worker: self.cx.me().to_owned() });
        }
    }

    fn extend_holds(&mut self) {
        let Some(until) = self.cx.incarnation_until.filter(|_| !self.keys.is_empty()) else { return };
        let own_deadline = |role: &Role| if let Role::Held(held) = role { held.own_deadline(&self.cx) } else { None };
        let others: Vec<_> = self.keys.iter().filter_map(|(_, state)| own_deadline(&state.role)).collect();
        self.cx.push(Action::ExtendAll { until, except: others.iter().map(|(hold, _)| *hold).collect() });
        for (hold, until) in others {
            self.cx.push(Action::Extend { hold, until });
        }
    }

    /// Sends what is due, ahead of the keys' requests. Returns when to wake.
    pub(super) fn send_heartbeats(&mut self) -> Option<Millis> {
        let (heartbeats, cx) = (self.heartbeats.as_deref_mut()?, &mut self.cx);
        let Heartbeats { calls, incarnation, roster, fencing, refresh, reach, watch, watched_at, .. } = heartbeats;
        let beat_at = |incarnation: &Incarnation, cx: &Context| {
            incarnation.send_at(cx).map(|at| at.max(reach.cut_off_until(cx.timing)))
        };
        if beat_at(incarnation, cx).is_some_and(|at| at <= cx.now.monotonic) {
            incarnation.send(calls, cx);
        }
        watch.send(cx);
        fencing.send(roster, watched_at.unwrap_or(0), calls, cx);
        let review_at = roster.news.has_death.then_some(cx.now.monotonic);
        refresh.send(calls, cx);
        if let Some(at) = refresh.scan_at(cx).filter(|_| self.scanner.is_idle()) {
            self.scanner.scan_by(at);
        }
        let lapse_at = cx.incarnation_until.filter(|_| cx.is_valid()).map(|until| cx.now.reaches(until));
        let times = [beat_at(incarnation, cx), lapse_at, review_at, calls.wake_at(cx), Some(fencing.wake_at())];
        times.into_iter().flatten().chain([watch.wake_at(cx)]).min()
    }

    /// The last step of a stop, once no key is left. Returns whether it is done.
    pub(super) fn quit(&mut self) -> bool {
        let Some(Heartbeats { incarnation, calls, watch, .. }) = self.heartbeats.as_deref_mut() else { return true };
        if incarnation.phase == Phase::Joined {
            incarnation.quit(calls, &mut self.cx);
        }
        if incarnation.phase == Phase::Quitting {
            return false;
        }
        calls.cancel(|_| true, &mut self.cx);
        watch.cancel(&mut self.cx);
        let table = &self.cx.table;
        let is_mine = |holder| holder == ME || table.names.id(holder).is_some_and(|id| incarnation.was(id));
        let kept = table.entries().filter(|it| it.is_long && it.state == State::Open && is_mine(it.holder())).count();
        if kept > 0 {
            let text = format!(
                "{} could not be released; a worker with heartbeats takes them over, and if there is none, run \
                 `leasekit rescue`",
                count(kept, "lease")
            );
            self.cx.report(Event::Warning { key: String::new(), text });
        }
        true
    }
}

/// Throttling counts only for a worker that is stopping. Otherwise each death's scans would cause more deaths.
fn note(record: &mut Record, reply: &Reply, is_leaving: bool, cx: &Context) {
    match reply {
        Reply::Failed(error) if error.kind != StoreErrorKind::Throttled || is_leaving => {
            record.failed(cx.now.monotonic, cx.timing);
        }
        _ => record.answered(cx.now.monotonic),
    }
}
