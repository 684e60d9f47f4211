//! The machine that shares keys with the rest of the fleet. It may use `stores` and the layers below that.
//!
//! [`Worker`] only passes things between its parts, each of which owns its state.
//!
//! ```
//! use leasekit_core::{Now, base::Machine, worker::{Action, Input, Settings, Worker}};
//!
//! let mut worker = Worker::new(Settings::default(), 7)?;
//! let step = worker.step(Now { monotonic: 0, wall: 1_800_000_000_000 }, Input::Tick);
//! assert!(matches!(step.actions[..], [Action::Send { .. }]), "it starts by scanning");
//! # Ok::<(), leasekit_core::base::InvalidSetting>(())
//! ```

mod balancing;
mod calls;
mod context;
mod event;
mod following;
mod health;
mod idling;
mod kcl_member;
mod leaving;
mod liveness;
mod message;
mod meter;
mod metrics;
mod outcomes;
mod own_rows;
mod prometheus;
mod punctuality;
mod questions;
mod replies;
mod review;
mod settings;
mod shards;
mod snapshot;
mod steering;
mod wanted;
mod warnings;
mod watchdog;
mod weighing;

use balancing::Balancing;
use context::Context;
pub use event::Event;
use following::Following;
pub(crate) use health::Health;
use idling::Idling;
use kcl_member::Membership;
pub use kcl_member::{KclMode, KclSettings};
use leaving::{Leave, Progress};
use liveness::{Heartbeats, Liveness};
pub use message::{Action, Input, Step};
use meter::Meter;
pub use metrics::Metric;
pub use prometheus::{PrometheusText, prometheus};
use punctuality::Punctuality;
pub(crate) use settings::require_heartbeats;
pub use settings::{Key, Keys, MONITOR_REUSED, Restart, Settings, check_load, check_max_leases, no_worker_rows};
pub(crate) use snapshot::is_wedged;
pub use snapshot::{Counts, Durations, FailureCounts, Histogram, Requests, RunCounts, Snapshot, WorkerState};
use steering::Steering;
use wanted::Wanted;
use warnings::Warnings;
use watchdog::Watchdog;
use weighing::Weighing;

use crate::{
    Millis, Now,
    base::{EndReason, Id, InvalidSetting, Machine, hash::Rng},
    fleet::{directory::Buckets, roster::row::Presence, view::TableView},
    hold::{self, HoldSet, set::Handlers},
    lease::marked,
    store::StoreError,
};

/// One member of a fleet.
#[derive(Debug)]
pub struct Worker {
    cx: Context,
    wanted: Wanted,
    holds: HoldSet,
    liveness: Liveness,
    following: Following,
    balancing: Balancing,
    idling: Idling,
    weighing: Weighing,
    steering: Steering,
    membership: Membership,
    warnings: Warnings,
    watchdog: Watchdog,
    meter: Meter,
    punctuality: Punctuality,
    stops_on_error: bool,
    leave_timeout: Millis,
    leave: Option<Leave>,
    /// Why it could not work at all.
    fatal: Option<StoreError>,
    stopped: bool,
}

pub(crate) fn new_id(name: &str, rng: &mut Rng) -> String {
    format!("{name}#{:012x}", rng.next() >> 16)
}

impl Worker {
    /// A worker with a new identity. `seed` must be random, and new at every start.
    pub fn new(settings: Settings, seed: u64) -> Result<Worker, InvalidSetting> {
        settings.check()?;
        let (timing, mut rng) = (settings.timing(), Rng(seed));
        let name = settings.worker.as_deref().unwrap_or("worker");
        let (mut id, mut liveness) = (new_id(name, &mut rng), Liveness::Renewals);
        if settings.heartbeats {
            let presence = Presence {
                capacity: settings.capacity.map(|capacity| capacity as u32),
                max_leases: settings.max_leases,
                has_list: matches!(settings.keys, Keys::Fixed(_) | Keys::Polled),
                address: settings.address,
                ..Presence::default()
            };
            id = marked::mark(&id, timing.duration);
            liveness = Liveness::Heartbeats(Box::new(Heartbeats::new(name, presence, timing)));
        }
        let mut table = TableView::new(&id, timing, settings.keys == Keys::Existing);
        if let Keys::Prefixed(prefixes) = &settings.keys {
            table.want_prefixes(prefixes.clone());
        }
        let mut cx = hold::Context::new(table, timing, settings.wind_up_timeout_ms.unwrap_or(timing.duration), rng);
        cx.incarnation_until = settings.heartbeats.then(Now::default);
        let steering = Steering::new(settings.max_leases);
        Ok(Worker {
            cx: Context::new(cx),
            wanted: Wanted::new(settings.keys),
            holds: HoldSet::new(
                steering.cap(),
                Handlers::new(settings.max_attempts, settings.retry, timing),
                settings.store_error_text,
            ),
            liveness,
            following: Following::default(),
            balancing: Balancing::default(),
            idling: Idling::default(),
            weighing: Weighing::default(),
            steering,
            membership: Membership::new(settings.kcl),
            warnings: Warnings::default(),
            watchdog: Watchdog::new(settings.progress_timeout_ms),
            meter: Meter::default(),
            punctuality: Punctuality::default(),
            stops_on_error: settings.stop_on_error,
            leave_timeout: settings.leave_timeout_ms.unwrap_or(timing.peer_move_timeout()),
            leave: None,
            fatal: None,
            stopped: false,
        })
    }

    /// `name#nonce`, as it appears in the table. With heartbeats it ends in `~` and the lease duration, and a lapse changes it.
    pub fn id(&self) -> &str {
        self.cx.me()
    }

    fn advance(&mut self, now: Now, input: Input) -> Step {
        let Worker { holds, cx, .. } = self;
        cx.now = Now { monotonic: now.monotonic.max(cx.now.monotonic), ..now };
        if self.stopped {
            if let Input::Save { hold, call, progress } = input {
                holds.save(hold, call, progress, cx);
            }
            return Step { actions: cx.take_actions(), wake_at: None };
        }
        if let Some(event) = self.punctuality.step(cx.now.monotonic, cx.timing) {
            cx.report(event);
        }
        // Overdue holds end first, so that no input can revive one.
        if let Liveness::Heartbeats(heartbeats) = &mut self.liveness {
            heartbeats.lapse_if_overdue(holds, cx);
        }
        if self.punctuality.has_jumped(cx.now, cx.timing) {
            self.liveness.confirm_soon(cx.now.monotonic);
            own_rows::renew_short(holds, cx);
        }
        let timed_out = holds.pass_time(cx);
        if let Some(keys) = self.wanted.take_initial() {
            self.wanted.set(&keys, holds, &mut self.warnings, cx);
        }
        holds.wind_up_more(matches!(input, Input::Tick), cx);
        self.handle(input);
        self.watchdog.pass_time(self.balancing.peers > 0, &mut self.holds, &mut self.cx);
        self.time_out(timed_out);
        let wake_at = self.send();
        let actions = self.cx.take_actions();
        let started =
            actions.iter().filter_map(|it| if let Action::Start(grant) = it { Some(grant.hold) } else { None });
        let look_at = self.watchdog.watch(started, self.cx.now.monotonic);
        let wake_at = wake_at.map(|at| look_at.map_or(at, |look_at| look_at.min(at)));
        self.punctuality.expect(self.cx.now.monotonic, wake_at);
        self.meter.stepped(&actions);
        Step { actions, wake_at }
    }

    fn handle(&mut self, input: Input) {
        let Worker { holds, cx, .. } = self;
        match input {
            Input::Replied { id, reply } => self.replied(id, reply),
            Input::Listed { id, keys } if self.wanted.accept(id, cx) => {
                self.set_keys(&keys, self.wanted.is_refreshing(id))
            }
            Input::ListingFailed { id, message } if self.wanted.accept(id, cx) => {
                cx.report(Event::ListingFailed { error: message });
            }
            Input::Save { hold, call, progress } => holds.save(hold, call, progress, cx),
            Input::Lapsed { hold } => _ = holds.with_hold(hold, cx, |held, cx| held.lapse(cx)),
            Input::Transact { hold, cursor } => holds.transact(hold, cursor, cx),
            Input::Bare { hold, cursor } => _ = holds.with_hold(hold, cx, |held, _| held.note_bare(&cursor)),
            Input::Refused { hold, is_retry } => {
                let reason = if is_retry { EndReason::Repeated } else { EndReason::OutOfStep };
                holds.with_hold(hold, cx, |held, cx| held.restart(reason, cx));
            }
            Input::Disowned { hold } => _ = holds.with_hold(hold, cx, |held, _| held.renew_soon()),
            Input::Retract { hold, position } => _ = holds.with_hold(hold, cx, |held, _| held.retract(&position)),
            Input::Returned { hold, error } => {
                outcomes::returned(
                    hold,
                    error,
                    holds,
                    &mut self.balancing,
                    &mut self.warnings,
                    &mut self.meter.counts,
                    cx,
                );
            }
            Input::Alive { hold } => holds.alive(hold, cx),
            Input::Threw { hold, kind, retry_in_ms } => holds.threw(hold, &kind, retry_in_ms),
            Input::RefreshKeys {} => self.wanted.refresh(),
            Input::SetKeys { keys } if self.wanted.is_fixed => self.set_keys(&keys, true),
            Input::Stop { hurry } => self.stop(hurry),
            Input::ReportLoad { hold, load } => self.report_load(hold, load),
            Input::Drain { on } if self.steering.drain(on, cx) => self.cap_changed(),
            Input::SetMaxLeases { most } if self.steering.set_max_leases(most) => self.cap_changed(),
            Input::Tick
            | Input::Listed { .. }
            | Input::SetKeys { .. }
            | Input::ListingFailed { .. }
            | Input::Drain { .. }
            | Input::SetMaxLeases { .. } => {}
        }
    }

    fn set_keys(&mut self, keys: &[Key], is_urgent: bool) {
        let is_new = |key: &&Key| is_urgent && self.cx.table.get(&key.key).is_none_or(|entry| !entry.listed);
        let new = keys.iter().filter(is_new).map(|key| key.key.clone()).collect();
        self.wanted.set(keys, &mut self.holds, &mut self.warnings, &mut self.cx);
        // A plan first checks a number of buckets against the store's.
        if Buckets::among(keys.iter().map(|key| &*key.key)).is_none() {
            self.take_new_keys(new);
        }
    }

    fn report_load(&mut self, hold: Id, load: f64) {
        if check_load(load, self.cx.has_heartbeats()).is_ok() {
            self.holds.report_load(hold, load, &self.cx);
            self.idling.end();
        }
    }

    fn cap_changed(&mut self) {
        self.holds.cap = self.steering.cap();
        if self.leave.is_none() {
            self.steering.shed(self.leave_timeout, &mut self.holds, &mut self.cx);
            self.show_presence();
        }
    }

    fn stop(&mut self, hurry: bool) {
        let (has_peers, is_first) = (self.balancing.peers > 0, self.leave.is_none());
        let Worker { holds, cx, .. } = self;
        let leave = self.leave.get_or_insert_with(|| Leave::begin(self.leave_timeout, has_peers, holds, cx));
        if hurry {
            leave.wind_up(holds, cx);
        } else if is_first && has_peers {
            own_rows::invite_peers(true, holds, cx);
        }
        if is_first {
            self.show_presence();
        }
    }

    fn take_wishes(&mut self) {
        for at in self.cx.plan_at.into_iter().chain(self.cx.scan_at) {
            self.idling.plan_by(at);
        }
        if let (Some(at), Liveness::Heartbeats(it)) = (self.following.take_wishes(&mut self.cx), &mut self.liveness) {
            it.scanner.scan_by(at);
        }
    }

    /// Sends whatever is due, and returns when to wake.
    fn send(&mut self) -> Option<Millis> {
        loop {
            if self.holds.has_vacated() {
                self.balancing.backlog.is_due = true;
                self.idling.end();
                self.holds.adopt_vacated(&mut self.cx);
            }
            if let Liveness::Heartbeats(heartbeats) = &mut self.liveness
                && let Some(sight) = self.following.hear(std::mem::take(heartbeats.news()), &mut self.cx)
            {
                self.review(sight);
            }
            let Worker { holds, cx, .. } = self;
            self.balancing.refill(holds, cx);
            cx.report_findings();
            let member_at = self.membership.send(cx.defers_to_kcl && holds.room(1) == 0, self.leave.is_some(), cx);
            let shed_at = self.steering.shed_if_due(holds, cx);
            let leave_at = self.advance_leave();
            if self.stopped {
                return None;
            }

            self.take_wishes();
            let Worker { holds, cx, .. } = self;
            // These go ahead of the keys' requests.
            let beat_at = if let Liveness::Heartbeats(it) = &mut self.liveness { it.send(cx) } else { None };
            let gets_at = self.following.send_gets(cx);
            holds.send(cx);
            if holds.has_vacated() || (self.leave.is_some() && leave_at.is_none() && holds.is_empty()) {
                continue;
            }
            let scan_at = self.following.send_scan(cx);
            let listing_at = if self.leave.is_none() { self.wanted.send(cx) } else { None };
            let times = [holds.wake_at(), leave_at, shed_at, listing_at, member_at, beat_at, gets_at, scan_at];
            return times.into_iter().flatten().min();
        }
    }

    /// Moves a stop along. Returns when it next needs the time.
    fn advance_leave(&mut self) -> Option<Millis> {
        let cx = &mut self.cx;
        if let Progress::Waiting(until) = self.leave.as_mut()?.advance(&mut self.holds, cx) {
            return until;
        }
        if let Some(until) = self.membership.busy_until(cx) {
            return Some(until);
        }
        if !self.liveness.quit(cx) {
            return Some(cx.now.monotonic + cx.timing.request_timeout());
        }
        self.following.cancel(cx);
        self.wanted.bucket_count.cancel(cx);
        cx.push(Action::Stopped { error: self.fatal.take() });
        self.stopped = true;
        None
    }
}

impl Machine for Worker {
    type Input = Input;
    type Action = Action;

    fn step(&mut self, now: Now, input: Input) -> Step {
        let mut step = self.advance(now, input);
        if self.stops_on_error && step.insert_before_first(Action::failure) {
            self.stops_on_error = false;
            step.append(self.advance(now, Input::Stop { hurry: true }));
        }
        step
    }
}
