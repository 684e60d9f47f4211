//! The machine that shares keys with the rest of the fleet. It may use `kinesis`, `hold`, `balance` and the layers
//! below those.
//!
//! ```
//! use leasekit_core::{Now, base::Machine, worker::{Action, Input, Settings, Worker}};
//!
//! let mut worker = Worker::new(Settings::default(), 7)?;
//! let step = worker.step(Now { monotonic: 0, wall: 1_800_000_000_000 }, Input::Tick);
//! assert!(matches!(step.actions[..], [Action::Send { .. }]), "it starts by scanning");
//! # Ok::<(), leasekit_core::base::InvalidSetting>(())
//! ```

mod backlog;
mod balancing;
mod bucket_count;
mod consuming;
mod context;
mod event;
mod handlers;
mod health;
mod heartbeats;
mod in_flight_limit;
mod kcl_member;
mod key_list;
mod key_states;
mod leaving;
mod listing;
mod lookup;
mod message;
mod meter;
mod outcomes;
mod prometheus;
mod punctuality;
mod queue;
mod replies;
mod restraint;
mod scanner;
mod setbacks;
mod settings;
mod snapshot;
mod steering;
mod streak;
mod warnings;
mod weighing;

use backlog::Backlog;
use balancing::Balancing;
use bucket_count::BucketCount;
use consuming::Consuming;
use context::Context;
pub use event::Event;
use handlers::Handler;
use health::Health;
use heartbeats::Heartbeats;
use kcl_member::Membership;
pub use kcl_member::{KclMode, KclSettings};
use key_list::KeyList;
use key_states::KeyStates;
use leaving::Leave;
use listing::Listing;
pub use message::{Action, Input, Step};
use meter::Meter;
pub use prometheus::{PrometheusText, prometheus};
use punctuality::Punctuality;
use scanner::Scanner;
pub use settings::{Key, Keys, MONITOR_REUSED, Restart, Settings, check_load, check_max_leases, no_worker_rows};
pub use snapshot::{Counts, Durations, FailureCounts, Metric, Requests, Snapshot, WorkerState};
use steering::Steering;
use warnings::Warnings;

use crate::{
    Millis, Now,
    base::{
        EndReason, Id, InvalidSetting, Machine, WindUpReason,
        hash::Rng,
        time::{DEFAULT_LEASE_DURATION_MS, Timing},
    },
    fleet::{roster::row::Presence, view::TableView},
    hold::{self, Output, Progress, held::HeldLease},
    lease::marked,
    store::StoreError,
};

/// One member of a fleet.
#[derive(Debug)]
pub struct Worker {
    cx: Context,
    steering: Steering,
    drift: weighing::Drift,
    leave_timeout: Millis,
    /// Until the first step, which brings the time.
    initial_keys: Vec<Key>,
    has_fixed_keys: bool,
    stops_on_error: bool,
    stores_error_text: bool,
    listing: Option<Listing>,
    scanner: Scanner,
    keys: KeyStates,
    balancing: Balancing,
    backlog: Backlog,
    bucket_count: BucketCount,
    warnings: Warnings,
    /// Whether it knows which keys to share.
    has_keys: bool,
    membership: Membership,
    heartbeats: Option<Box<Heartbeats>>,
    consuming: Option<Box<Consuming>>,
    leave: Option<Leave>,
    stopped: bool,
    /// The least that the wall clock has been ahead since holds were last checked against it.
    least_skew: Option<i128>,
    health: Health,
    meter: Meter,
    punctuality: Punctuality,
    fatal: Option<StoreError>,
}

fn new_id(name: &str, rng: &mut Rng) -> String {
    format!("{name}#{:012x}", rng.next() >> 16)
}

impl Worker {
    /// A worker with a new identity. `seed` must be random, and new at every start.
    pub fn new(settings: Settings, seed: u64) -> Result<Worker, InvalidSetting> {
        settings.check()?;
        let timing = Timing { duration: settings.lease_duration_ms.unwrap_or(DEFAULT_LEASE_DURATION_MS) };
        let mut rng = Rng(seed);
        let name = settings.worker.as_deref().unwrap_or("worker");
        let mut id = new_id(name, &mut rng);
        let presence = Presence {
            capacity: settings.capacity.map(|capacity| capacity as u32),
            max_leases: settings.max_leases,
            has_list: matches!(settings.keys, Keys::Fixed(_) | Keys::Polled),
            address: settings.address,
            ..Presence::default()
        };
        let heartbeats = settings.heartbeats.then(|| Box::new(Heartbeats::new(name, presence, timing)));
        if settings.heartbeats {
            id = marked::mark(&id, timing.duration);
        }
        let mut table = TableView::new(&id, timing, settings.keys == Keys::Existing);
        if let Keys::Prefixed(prefixes) = &settings.keys {
            table.want_prefixes(prefixes.clone());
        }
        let mut consuming = None;
        if let Some(mut streams) = settings.kinesis {
            streams.lease_duration_ms = settings.lease_duration_ms;
            consuming = Some(Box::new(Consuming::new(streams, rng.next())?));
        }
        let mut keys = KeyStates::default();
        keys.handlers.limit_attempts(settings.max_attempts);
        let wind_up_timeout = settings.wind_up_timeout_ms.unwrap_or(timing.duration);
        let mut cx = Context::new(hold::Context::new(table, timing, wind_up_timeout, rng));
        cx.incarnation_until = settings.heartbeats.then(Now::default);
        Ok(Worker {
            cx,
            steering: Steering::new(settings.max_leases),
            drift: None,
            leave_timeout: settings.leave_timeout_ms.unwrap_or(timing.peer_move_timeout()),
            has_keys: settings.keys != Keys::Polled,
            has_fixed_keys: matches!(settings.keys, Keys::Fixed(_)),
            stops_on_error: settings.stop_on_error,
            stores_error_text: settings.store_error_text,
            listing: (settings.keys == Keys::Polled).then(Listing::default),
            initial_keys: if let Keys::Fixed(keys) = settings.keys { keys } else { Vec::new() },
            scanner: Scanner::of_keys(),
            keys,
            backlog: Backlog::default(),
            bucket_count: BucketCount::default(),
            warnings: Warnings::default(),
            balancing: Balancing::default(),
            membership: Membership::new(settings.kcl),
            heartbeats,
            consuming,
            leave: None,
            stopped: false,
            least_skew: None,
            health: Health::default(),
            meter: Meter::default(),
            punctuality: Punctuality::default(),
            fatal: None,
        })
    }

    /// `name#nonce`, as it appears in the table. With heartbeats it ends in `~` and the lease duration, and a lapse changes it.
    pub fn id(&self) -> &str {
        self.cx.me()
    }

    /// A wall clock that jumps ahead may mean that the machine slept while the monotonic clock stood still.
    fn notice_clock_jump(&mut self) {
        let skew = self.cx.now.skew();
        let least = self.least_skew.map_or(skew, |least| least.min(skew));
        let jumped = skew - least > i128::from(self.cx.timing.short_interval());
        self.least_skew = Some(if jumped { skew } else { least });
        if jumped {
            self.beat_soon();
            self.keys.update_all(&mut self.cx, |_, state, _| {
                if let Some(held) = state.held().filter(|held| !held.is_long()) {
                    held.renew_soon();
                }
            });
        }
    }

    fn handle(&mut self, input: Input) {
        match input {
            Input::Tick | Input::Responded { .. } | Input::Handled { .. } => {}
            Input::Replied { id, reply } => self.replied(id, reply),
            Input::Listed { id, keys } => {
                if self.listing.as_mut().is_some_and(|listing| listing.accept(id, &self.cx)) {
                    self.set_keys(&keys);
                }
            }
            Input::ListingFailed { id, message } => {
                if self.listing.as_mut().is_some_and(|listing| listing.accept(id, &self.cx)) {
                    self.cx.report(Event::ListingFailed { error: message });
                }
            }
            Input::Save { hold, call, progress } => self.save(hold, call, progress),
            Input::Lapsed { hold } => {
                self.with_hold(hold, |held, cx| held.lapse(cx));
            }
            Input::Transact { hold, cursor } => self.transact(hold, cursor),
            Input::Bare { hold, cursor } => _ = self.with_hold(hold, |held, _| held.note_bare(&cursor)),
            Input::Refused { hold, is_retry } => {
                let reason = if is_retry { EndReason::Repeated } else { EndReason::OutOfStep };
                self.with_hold(hold, |held, cx| held.restart(reason, cx));
            }
            Input::Retract { hold, position } => _ = self.with_hold(hold, |held, _| held.retract(&position)),
            Input::Returned { hold, error } => self.returned(hold, error),
            Input::Threw { hold, kind } => self.threw(hold, &kind),
            Input::Stop { hurry } => self.stop(hurry),
            Input::ReportLoad { hold, load } => self.report_load(hold, load),
            Input::Drain { on } => self.drain(on),
            Input::SetMaxLeases { most } => self.set_max_leases(most),
        }
    }

    /// Changes the held lease behind a hold, unless that hold has ended.
    fn with_hold(&mut self, hold: Id, change: impl FnOnce(&mut HeldLease, &mut Context)) -> bool {
        let Some(handler) = self.keys.handlers.get(hold).filter(|handler| handler.ended.is_none()) else {
            return false;
        };
        let key = handler.key.clone();
        self.keys.update(&key, &mut self.cx, |state, cx| state.held().map(|held| change(held, cx))).is_some()
    }

    fn save(&mut self, hold: Id, call: Id, progress: Progress) {
        let cursor = if let Progress::Checkpoint(cursor) = &progress { Some(cursor.clone()) } else { None };
        let mut has_moved = false;
        let is_held = self.with_hold(hold, |held, cx| {
            held.save(call, progress, cx);
            let is_refused =
                matches!(cx.outputs.last(), Some(Output::Saved { call: it, error: Some(_) }) if *it == call);
            has_moved = cursor.is_some_and(|cursor| !is_refused && held.failures.moves_to(&cursor));
        });
        if has_moved {
            self.work_progressed(hold);
        } else if !is_held {
            let handler = self.keys.handlers.get(hold);
            let reason = handler.and_then(|handler| handler.ended).unwrap_or(EndReason::Released);
            self.cx.outputs.push(Output::lost_save(call, handler.map_or("", |handler| &handler.key), reason));
        }
    }

    fn transact(&mut self, hold: Id, cursor: String) {
        let mut has_moved = false;
        self.with_hold(hold, |held, cx| {
            has_moved = held.failures.moves_to(&cursor);
            held.transact(cursor, cx);
        });
        if has_moved && self.keys.handlers.get_mut(hold).is_some_and(Handler::link) {
            self.work_progressed(hold);
        }
    }

    fn set_keys(&mut self, keys: &[Key]) {
        // A list with nothing but bad keys is more likely a broken listing than the end of all work.
        let list = KeyList::read(keys, self.cx.has_heartbeats());
        let KeyList { keys: listed, faults } =
            match list.and_then(|it| if it.keys.is_empty() { it.require_sound() } else { Ok(it) }) {
                Ok(list) => list,
                Err(error) => return self.cx.report(Event::ListingFailed { error: error.to_string() }),
            };
        self.has_keys = true;
        self.bucket_count.list(crate::fleet::directory::Buckets::among(listed.keys().copied()));
        self.warnings.bad_keys(&faults, &mut self.cx);
        self.warnings.listed(listed.keys().copied(), &mut self.cx);
        let now = self.cx.now.monotonic;
        if self.cx.table.list(listed.into_iter(), now) {
            self.warnings.is_list_new = true;
            self.look_by(now);
        }
        self.keys.update_all(&mut self.cx, |key, state, cx| {
            if !cx.table.get(key).is_some_and(|entry| entry.listed) {
                state.give_up(WindUpReason::Removed, cx);
            }
        });
    }

    /// Sends whatever is due, and returns when to wake.
    fn send(&mut self) -> Option<Millis> {
        loop {
            for key in std::mem::take(&mut self.keys.vacated) {
                self.backlog.is_due = true;
                self.adopt(key);
            }
            self.review_if_due();
            self.take_from_backlog();
            self.cx.report_findings();
            let is_full = self.cx.defers_to_kcl && self.keys.room(self.steering.cap(), 1) == 0;
            let member_at = self.membership.send(is_full, self.leave.is_some(), &mut self.cx);
            let shed_at = self.shed_if_due();
            let leave_at = self.advance_leave();
            if self.stopped {
                return None;
            }
            let heartbeats_at = self.send_heartbeats();
            self.keys.send(&mut self.cx);
            if !self.keys.vacated.is_empty() || (self.leave.is_some() && leave_at.is_none() && self.keys.is_empty()) {
                continue;
            }
            let may_scan = self.heartbeats.as_deref().is_none_or(Heartbeats::has_watched);
            let scan_at = may_scan.then(|| {
                self.scanner.send(&mut self.cx);
                self.scanner.wake_at(&self.cx)
            });
            let listing_at = self.listing.as_mut().filter(|_| self.leave.is_none()).map(|listing| {
                listing.send(&mut self.cx);
                listing.next_at
            });
            let times = [self.keys.wake_at(), leave_at, shed_at, listing_at, member_at, heartbeats_at, scan_at];
            return times.into_iter().flatten().min();
        }
    }

    fn step_leases(&mut self, now: Now, input: Input) -> Step {
        self.cx.now = Now { monotonic: now.monotonic.max(self.cx.now.monotonic), ..now };
        if self.stopped {
            if let Input::Save { hold, call, progress } = input {
                self.save(hold, call, progress);
            }
            return Step { actions: self.cx.take_actions(), wake_at: None };
        }
        if let Some(event) = self.punctuality.step(self.cx.now.monotonic, self.cx.timing) {
            self.cx.report(event);
        }
        // Overdue holds end first, so that no input can revive one.
        self.lapse_if_overdue();
        self.notice_clock_jump();
        let timed_out = self.keys.pass_time(&mut self.cx);
        if !self.initial_keys.is_empty() {
            let keys = std::mem::take(&mut self.initial_keys);
            self.set_keys(&keys);
        }
        self.handle(input);
        self.time_out(timed_out);
        let wake_at = self.send();
        let actions = self.cx.take_actions();
        self.punctuality.expect(self.cx.now.monotonic, wake_at);
        self.meter.stepped(&actions);
        Step { actions, wake_at }
    }
}

impl Machine for Worker {
    type Input = Input;
    type Action = Action;

    fn step(&mut self, now: Now, input: Input) -> Step {
        let mut step = self.step_all(now, input);
        if self.stops_on_error
            && let Some((at, failure)) = step.actions.iter().enumerate().find_map(|(at, it)| Some((at, it.failure()?)))
        {
            self.stops_on_error = false;
            step.actions.insert(at, failure);
            let Step { actions, wake_at } = self.step_all(now, Input::Stop { hurry: true });
            step.actions.extend(actions);
            step.wake_at = wake_at;
        }
        step
    }
}

impl Worker {
    fn step_all(&mut self, now: Now, input: Input) -> Step {
        let Some(mut consuming) = self.consuming.take() else { return self.step_leases(now, input) };
        let step = consuming.step(self, now, input);
        self.consuming = Some(consuming);
        step
    }
}
