//! The simulated world, and the things that a test can do to it.

mod balance;
mod handler;
mod host;
mod inspect;
mod operator;
mod router;
mod sickness;
mod transactions;

use std::collections::BTreeMap;

pub use balance::fair_level;
use fastrand::Rng;
pub use handler::Behaviour;
use handler::{Handler, HandlerStep};
use leasekit_core::{
    Millis,
    base::Id,
    store::{Request, Row, StoreError},
    worker::{Event, Input, Key, Keys, Settings, Worker},
};
pub use operator::{Mishap, Operation};
pub use router::Router;
use sickness::Setbacks;
pub use sickness::Sickness;
pub use transactions::Fate;
use transactions::Transaction;

use crate::{
    Clock,
    checker::Checker,
    kcl::Peer,
    network::{Call, CallFaults, FaultRates, Side},
    released,
    table::Table,
    timeline::Timeline,
    trace::Trace,
};

/// Names one run of one worker.
pub type Pid = usize;

/// How to start a worker.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    /// Its settings.
    pub settings: Settings,
    /// Its clocks.
    pub clock: Clock,
    /// Whether it runs the last release's core.
    pub is_released: bool,
    /// What is wrong with it.
    pub sickness: Option<Sickness>,
}

#[derive(Debug)]
enum Core {
    Current(Box<Worker>),
    Released(released::Worker),
}

#[derive(Debug)]
pub(crate) struct Process {
    name: String,
    id: String,
    /// `None` once it has stopped or crashed.
    worker: Option<Core>,
    cap: usize,
    capacity: u64,
    is_draining: bool,
    duration: Millis,
    has_heartbeats: bool,
    sickness: Option<Sickness>,
    setbacks: Option<Setbacks>,
    clock: Clock,
    wake_at: Option<Millis>,
    /// The true time of the earliest wake-up in the agenda.
    alarm: Millis,
    frozen_until: Millis,
    /// By [`Side`].
    cut_off_until: [Millis; 2],
    stopping: bool,
    failure: Option<StoreError>,
    handlers: BTreeMap<Id, Handler>,
    /// The hold and record of each save that waits for its answer.
    saves: BTreeMap<Id, (usize, u64)>,
    events: Vec<Event>,
    gave_up: Vec<String>,
    trace: Option<Trace>,
}

#[derive(Debug)]
pub(crate) enum Scheduled {
    Wake(Pid),
    Deliver(Pid, Input),
    HandlerStep(Pid, Id, HandlerStep),
    /// A request reaches the store. Without an id, nobody hears the answer.
    Arrive(Pid, Option<Id>, Request, CallFaults),
    Kcl(usize),
    Commit(Box<Transaction>),
}

type Rule = Box<dyn FnMut(Call<'_>) -> Option<CallFaults>>;

/// A table, a network and workers, in virtual time.
pub struct Fleet {
    /// The lease table.
    pub table: Table,
    /// The table of worker rows.
    pub workers: Table,
    /// Whether heartbeats lose what they announce.
    pub drops_announcements: bool,
    /// What every hold did, and the first broken promise.
    pub checker: Checker,
    /// How handlers behave.
    pub behaviour: Behaviour,
    /// The faults that strike at random.
    pub fault_rates: FaultRates,
    /// What [`Fleet::start`] gives a worker.
    pub settings: Settings,
    /// What a worker that polls for keys is told. `None` makes the listing fail.
    pub listing: Option<Vec<Key>>,
    /// What a handler reports of its key when it starts, and at [`Fleet::report_loads`].
    pub loads: BTreeMap<String, f64>,
    /// The source of all chance.
    pub rng: Rng,
    /// In a random run: how many lease durations after the last fault the fleet came to rest.
    pub settled_after: u64,
    pub(crate) timeline: Timeline,
    pub(crate) peers: Vec<Peer>,
    processes: Vec<Process>,
    agenda: BTreeMap<(Millis, u64), Scheduled>,
    /// By [`Side`].
    throttled_until: [Millis; 2],
    sequence: u64,
    time: Millis,
    rule: Option<Rule>,
    records_traces: bool,
}

impl Fleet {
    /// An empty table. Workers share the rows that exist, with the default settings.
    pub fn new(seed: u64) -> Fleet {
        Fleet {
            table: Table::default(),
            workers: Table::default(),
            drops_announcements: false,
            throttled_until: [0; 2],
            checker: Checker::default(),
            behaviour: Behaviour::default(),
            fault_rates: FaultRates::default(),
            settings: Settings::default(),
            listing: None,
            loads: BTreeMap::new(),
            rng: Rng::with_seed(seed),
            settled_after: 0,
            timeline: Timeline::default(),
            peers: Vec::new(),
            processes: Vec::new(),
            agenda: BTreeMap::new(),
            sequence: 0,
            time: 0,
            rule: None,
            records_traces: false,
        }
    }

    /// Workers list the keys `k0`, `k1` and so on.
    pub fn with_keys(mut self, count: usize) -> Fleet {
        self.settings.keys = Keys::Fixed((0..count).map(|n| Key::new(format!("k{n}"))).collect());
        self
    }

    /// Keeps a timeline, to be shown if a promise is broken.
    pub fn with_timeline(mut self) -> Fleet {
        self.timeline.enabled = true;
        self
    }

    /// Records every step of every worker.
    pub fn with_traces(mut self) -> Fleet {
        self.records_traces = true;
        self
    }

    /// The true time.
    pub fn now(&self) -> Millis {
        self.time
    }

    /// Decides the faults of calls from now on. Where it returns `None`, the fault rates do.
    pub fn intercept(&mut self, rule: impl FnMut(Call<'_>) -> Option<CallFaults> + 'static) {
        self.rule = Some(Box::new(rule));
    }

    /// Stores a row behind the workers' backs.
    pub fn put(&mut self, key: &str, row: Row) {
        self.table.put(key, Some(row), self.time);
    }

    /// Sets one attribute of a row to any JSON, as a careless tool might.
    pub fn edit(&mut self, key: &str, attribute: &str, value: serde_json::Value) {
        let Some(row) = self.table.row(key) else { return };
        self.timeline.note(self.time, "operator", Some(key), || format!("SETS {attribute} of {key} to {value}"));
        let mut item: serde_json::Value = serde_json::from_str(row.as_str()).expect("a row is JSON");
        item[attribute] = value;
        self.put(key, item.to_string().into());
    }

    /// Deletes a row, as an operator might.
    pub fn delete(&mut self, key: &str) {
        self.timeline.note(self.time, "operator", Some(key), || format!("DELETES {key}"));
        self.table.put(key, None, self.time);
        self.checker.deleted(key);
    }

    /// Starts a worker with the fleet's settings and true clocks.
    pub fn start(&mut self, name: &str) -> Pid {
        self.start_with(name, |_| ())
    }

    /// Starts a worker that differs from the rest.
    pub fn start_with(&mut self, name: &str, adjust: impl FnOnce(&mut Spec)) -> Pid {
        let mut spec = Spec { settings: self.settings.clone(), ..Spec::default() };
        spec.settings.worker = Some(name.to_owned());
        adjust(&mut spec);
        // JavaScript's numbers hold 53 bits.
        let seed = self.rng.u64(..1 << 53);
        let worker = Worker::new(spec.settings.clone(), seed).expect("the settings are possible");
        let (id, core) = if spec.is_released {
            let (id, worker) = released::Worker::start(&spec.settings, seed);
            (id, Core::Released(worker))
        } else {
            (worker.id().to_owned(), Core::Current(Box::new(worker)))
        };
        let pid = self.processes.len();
        self.processes.push(Process {
            name: name.to_owned(),
            id,
            worker: Some(core),
            cap: spec.settings.max_leases.map_or(usize::MAX, |cap| cap as usize),
            capacity: spec.settings.capacity.unwrap_or(1),
            is_draining: false,
            duration: spec.settings.lease_duration_ms.unwrap_or(10_000),
            has_heartbeats: spec.settings.heartbeats,
            sickness: spec.sickness,
            setbacks: None,
            clock: spec.clock,
            wake_at: None,
            alarm: Millis::MAX,
            frozen_until: 0,
            cut_off_until: [0; 2],
            stopping: false,
            failure: None,
            handlers: BTreeMap::new(),
            saves: BTreeMap::new(),
            events: Vec::new(),
            gave_up: Vec::new(),
            trace: self.records_traces.then(|| Trace::new(spec.settings.clone(), seed)),
        });
        let (id, duration, cap) = (self.id(pid).to_owned(), spec.settings.lease_duration_ms, spec.settings.max_leases);
        self.note(pid, None, || format!("STARTS as {id}, duration {duration:?}, cap {cap:?}, {:?}", spec.clock));
        self.schedule(0, Scheduled::Deliver(pid, Input::Tick));
        pid
    }

    /// Asks a worker to leave cleanly.
    pub fn stop(&mut self, pid: Pid, hurry: bool) {
        self.note(pid, None, || format!("IS ASKED TO STOP{}", if hurry { " in a hurry" } else { "" }));
        self.processes[pid].stopping = true;
        self.schedule(0, Scheduled::Deliver(pid, Input::Stop { hurry }));
    }

    /// Makes a worker's program drain it, or undrain it.
    pub fn drain(&mut self, pid: Pid, on: bool) {
        self.note(pid, None, || format!("DRAINS ITSELF: {on}"));
        self.deliver_in_order(pid, Input::Drain { on });
    }

    /// Makes a worker's program change its cap.
    pub fn set_max_leases(&mut self, pid: Pid, most: Option<u32>) {
        self.note(pid, None, || format!("CHANGES ITS CAP to {most:?}"));
        if self.deliver_in_order(pid, Input::SetMaxLeases { most }) {
            self.processes[pid].cap = most.map_or(usize::MAX, |most| most as usize);
        }
    }

    /// A program that is frozen does nothing.
    fn deliver_in_order(&mut self, pid: Pid, input: Input) -> bool {
        let process = &self.processes[pid];
        let is_able = process.frozen_until <= self.time && process.worker.is_some();
        if is_able {
            self.step(pid, input);
        }
        is_able
    }

    /// Kills a worker. Its requests that are under way still arrive.
    pub fn crash(&mut self, pid: Pid) {
        self.note(pid, None, || "CRASHES".into());
        self.exit(pid);
    }

    /// Freezes a worker while its clocks run on.
    pub fn pause(&mut self, pid: Pid, duration: Millis) {
        self.note(pid, None, || format!("PAUSES for {duration} ms"));
        let process = &mut self.processes[pid];
        process.frozen_until = process.frozen_until.max(self.time) + duration;
    }

    /// Freezes a worker and its monotonic clock.
    pub fn suspend(&mut self, pid: Pid, duration: Millis) {
        self.note(pid, None, || "has its monotonic clock stopped, and".into());
        self.processes[pid].clock.suspend(self.time, duration);
        self.pause(pid, duration);
    }

    /// Steps a worker's wall clock.
    pub fn jump_wall_clock(&mut self, pid: Pid, by: i64) {
        self.note(pid, None, || format!("WALL CLOCK JUMPS by {by} ms"));
        self.processes[pid].clock.jump(by);
    }

    /// Loses everything between a worker and the store.
    pub fn cut_off(&mut self, pid: Pid, duration: Millis) {
        self.cut_off_from(pid, Side::Keys, duration);
        self.cut_off_from(pid, Side::Workers, duration);
    }

    /// Loses everything between a worker and one table.
    pub fn cut_off_from(&mut self, pid: Pid, side: Side, duration: Millis) {
        self.note(pid, None, || format!("IS CUT OFF from the {side:?} for {duration} ms"));
        let until = &mut self.processes[pid].cut_off_until[side as usize];
        *until = (self.time + duration).max(*until);
    }

    /// Makes one table refuse every worker for lack of capacity.
    pub fn throttle(&mut self, side: Side, duration: Millis) {
        self.timeline.note(self.time, "table", None, || format!("THROTTLES the {side:?} for {duration} ms"));
        self.throttled_until[side as usize] = self.time + duration;
    }

    /// Deletes a worker's own row, as an operator might.
    pub fn delete_worker_row(&mut self, pid: Pid) {
        self.note(pid, None, || "HAS ITS ROW DELETED".into());
        self.workers.put(&self.processes[pid].id, None, self.time);
    }

    /// Lets time pass. Panics with the timeline if a promise is broken.
    pub fn run_for(&mut self, duration: Millis) {
        self.advance(duration);
        if let Some(story) = self.story() {
            panic!("{story}");
        }
    }

    /// Lets time pass until `condition` holds, and returns how long that took. Panics after `limit`.
    pub fn run_until(&mut self, limit: Millis, mut condition: impl FnMut(&Fleet) -> bool) -> Millis {
        let began = self.time;
        while !condition(self) {
            assert!(self.time - began < limit, "still waiting after {limit} ms\n{}", self.timeline.tell(None, 80));
            self.run_for(10);
        }
        self.time - began
    }

    /// Lets time pass, up to the first broken promise.
    pub(crate) fn advance(&mut self, duration: Millis) {
        let end = self.time + duration;
        while self.checker.violation.is_none() {
            let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= end) else { break };
            self.time = next.key().0;
            let scheduled = next.remove();
            self.run_scheduled(scheduled);
        }
        self.time = end;
    }

    pub(crate) fn schedule(&mut self, delay: Millis, scheduled: Scheduled) {
        self.sequence += 1;
        self.agenda.insert((self.time + delay, self.sequence), scheduled);
    }

    fn note(&mut self, pid: Pid, key: Option<&str>, what: impl FnOnce() -> String) {
        if self.timeline.enabled {
            self.timeline.note(self.time, &format!("{}/{pid}", self.processes[pid].name), key, what);
        }
    }
}
