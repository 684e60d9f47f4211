//! Processes, their clocks, their handlers and the network between them and the store.

use std::collections::BTreeMap;

use leasekit_core::{
    Now,
    base::{Id, Machine, zone::ZoneOffsets},
    hold::{Grant, Progress},
    scheduler::{
        Answer, Call, Caller, StoreKind, Worker,
        caller::{self, Order, Outcome},
        worker::{Action, Input, Settings, Tally},
    },
    store::{Reply, StoreError, StoreErrorKind},
    worker,
};

use crate::{
    chance::Chance,
    checker::Checker,
    store::{EPOCH, Item, Store},
};

/// The lease duration.
pub const D: u64 = 2_000;
/// So many steps of one process within a second are a hot loop.
const MOST_STEPS: u32 = 20_000;

/// What a handler does.
#[derive(Clone, Debug, Default)]
pub struct Script {
    pub takes_ms: u64,
    pub checkpoints: bool,
    pub throws: bool,
    pub ignores_signal: bool,
    pub again_after_ms: Option<u64>,
    pub removes: bool,
    pub wakes_itself: bool,
    pub kills_its_worker: bool,
}

/// In percent of calls, or in milliseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    pub lost_requests: u64,
    pub lost_replies: u64,
    pub refusals: u64,
    pub delays: u64,
    pub longest_delay_ms: u64,
    pub index_lag_ms: u64,
}

#[derive(Debug)]
pub struct Run {
    pub key: String,
    pub token: u64,
    pub attempt: u64,
    pub began_at: u64,
    pub process: usize,
    hold: Id,
    script: Script,
    /// `None` once its hold has ended.
    until: Option<Now>,
    is_told: bool,
    has_returned: bool,
}

enum Role {
    Worker(Box<Worker>, usize),
    Caller(Box<Caller>),
    Gone,
}

pub struct Process {
    role: Role,
    /// In thousandths.
    pub rate: u64,
    pub wall_offset: i64,
    pub paused_until: u64,
    /// For how long its monotonic clock has stood still.
    pub slept_ms: u64,
    pub cut_off_until: u64,
    tick_at: Option<u64>,
    /// Its second, and its steps in that.
    steps: (u64, u32),
    pub requests: usize,
    pub tally: Option<Tally>,
}

enum Event {
    Tick,
    Arrive(Id, Call),
    Answer(Id, Answer),
    Input(Input),
    Order(Id, Order),
    Return(usize),
    Index(String, Item),
}

type Handler = Box<dyn FnMut(&str, &mut Chance) -> Script>;

pub struct World {
    /// The store's time.
    pub now: u64,
    pub chance: Chance,
    pub store: Store,
    pub checker: Checker,
    pub faults: Faults,
    pub handler: Handler,
    pub processes: Vec<Process>,
    pub runs: Vec<Run>,
    /// The runs whose handler has not returned, or whose hold has not ended.
    active: Vec<usize>,
    /// By call: the order, its process, its time, and whether its timer is new.
    orders: BTreeMap<Id, (Order, usize, u64, bool)>,
    pub outcomes: BTreeMap<Id, Outcome>,
    /// The row that each claim left, by key and token.
    claims: BTreeMap<(String, u64), Item>,
    /// When the index last hears of each key.
    indexed_at: BTreeMap<String, u64>,
    events: BTreeMap<(u64, u64), (usize, Event)>,
    last_id: u64,
}

impl World {
    /// Process 0 is a caller.
    pub fn new(seed: u64, kind: StoreKind) -> World {
        let mut world = World {
            now: EPOCH,
            chance: Chance(seed),
            store: Store::new(kind),
            checker: Checker::default(),
            faults: Faults::default(),
            handler: Box::new(|_, _| Script::default()),
            processes: Vec::new(),
            runs: Vec::new(),
            active: Vec::new(),
            orders: BTreeMap::new(),
            outcomes: BTreeMap::new(),
            claims: BTreeMap::new(),
            indexed_at: BTreeMap::new(),
            events: BTreeMap::new(),
            last_id: 0,
        };
        world.add_caller();
        world
    }

    fn add(&mut self, role: Role) -> usize {
        let (wall_offset, paused_until, slept_ms, cut_off_until, steps, requests) = Default::default();
        let (rate, tick_at, tally) = (1000, Some(self.now), None);
        let process =
            Process { role, rate, wall_offset, paused_until, slept_ms, cut_off_until, tick_at, steps, requests, tally };
        self.processes.push(process);
        self.after(0, self.processes.len() - 1, Event::Tick);
        self.processes.len() - 1
    }

    pub fn add_caller(&mut self) -> usize {
        let caller = Caller::new(self.store.kind, self.chance.next());
        self.add(Role::Caller(Box::new(caller)))
    }

    pub fn add_worker(&mut self, concurrency: u32, change: impl FnOnce(&mut Settings)) -> usize {
        let mut settings = Settings::default();
        (settings.store, settings.concurrency, settings.is_quiet) = (self.store.kind, Some(concurrency), true);
        settings.worker.lease_duration_ms = Some(D);
        change(&mut settings);
        let worker = Worker::new(settings, self.chance.next()).unwrap();
        self.add(Role::Worker(Box::new(worker), concurrency as usize))
    }

    pub fn workers(&self) -> Vec<usize> {
        (0..self.processes.len()).filter(|at| matches!(self.processes[*at].role, Role::Worker(..))).collect()
    }

    pub fn kill(&mut self, process: usize) {
        self.processes[process].role = Role::Gone;
        self.active.retain(|run| self.runs[*run].process != process);
    }

    pub fn tell(&mut self, process: usize, input: worker::Input) {
        self.after(0, process, Event::Input(input.into()));
    }

    pub fn order_from(&mut self, process: usize, order: Order, is_new: bool) -> Id {
        self.last_id += 1;
        let call = self.last_id;
        self.checker.ordered(&order);
        self.orders.insert(call, (order.clone(), process, self.now, is_new));
        self.after(0, process, Event::Order(call, order));
        call
    }

    /// Gives an order, and waits for its outcome.
    pub fn order(&mut self, order: Order) -> Outcome {
        let call = self.order_from(0, order, true);
        let deadline = self.now + 600_000;
        while !self.outcomes.contains_key(&call) {
            assert!(self.now < deadline, "an order has no outcome");
            self.pass(1);
        }
        self.outcomes[&call].clone()
    }

    pub fn runs_of(&self, key: &str) -> Vec<&Run> {
        self.runs.iter().filter(|run| run.key == key).collect()
    }

    /// For how much longer the holder of `key` believes its hold to be valid.
    pub fn remaining(&self, key: &str) -> Option<u64> {
        self.holders(key).find_map(|run| Some(run.until?.monotonic - self.clock(run.process).monotonic))
    }

    fn after(&mut self, delay: u64, process: usize, event: Event) {
        self.last_id += 1;
        self.events.insert((self.now + delay, self.last_id), (process, event));
    }

    fn clock(&self, process: usize) -> Now {
        let Process { rate, wall_offset, slept_ms, paused_until, .. } = self.processes[process];
        let now = self.now.max(paused_until) - slept_ms;
        // While it sleeps, it is asked only whether a hold is valid, which the wall clock then decides.
        let monotonic = if slept_ms > 0 { now } else { self.now };
        Now { monotonic: (monotonic - EPOCH) * rate / 1000, wall: self.now.saturating_add_signed(wall_offset) }
    }

    pub fn pass(&mut self, ms: u64) {
        let end = self.now + ms;
        while let Some(entry) = self.events.first_entry().filter(|entry| entry.key().0 <= end) {
            let ((at, _), (process, event)) = entry.remove_entry();
            self.now = at;
            let paused_for = self.processes[process].paused_until.saturating_sub(at);
            match event {
                Event::Index(key, item) => self.store.index(&key, &item),
                Event::Arrive(id, call) => self.serve(process, id, call),
                event if paused_for > 0 => self.after(paused_for, process, event),
                Event::Tick if self.processes[process].tick_at.is_none_or(|due| due > at) => {}
                Event::Return(run) => self.finish(run),
                event => self.step(process, event),
            }
        }
        self.now = end;
    }

    fn delay(&mut self) -> u64 {
        let longest = if self.chance.percent(self.faults.delays) { self.faults.longest_delay_ms } else { 3 };
        self.chance.between(1, longest)
    }

    fn send(&mut self, process: usize, id: Id, call: Call) {
        let is_cut_off = self.processes[process].cut_off_until > self.now;
        match call {
            Call::Turn => return self.after(0, process, Event::Answer(id, Answer::Turn)),
            Call::Zone(query) => {
                let offsets = ZoneOffsets(vec![(query.from_ms, 3_600_000)]);
                return self.after(1, process, Event::Answer(id, Answer::Zone(Some(offsets))));
            }
            _ if is_cut_off || self.chance.percent(self.faults.lost_requests) => {}
            _ if self.chance.percent(self.faults.refusals) => {
                let failure = Reply::Failed(StoreError::new(StoreErrorKind::Throttled, "no"));
                self.after(1, process, Event::Answer(id, Answer::Store(failure)));
            }
            call => {
                let delay = self.delay();
                self.after(delay, process, Event::Arrive(id, call));
            }
        }
        self.processes[process].requests += 1;
    }

    fn serve(&mut self, process: usize, id: Id, call: Call) {
        let answer = match call {
            Call::Store(request) => Answer::Store(self.store.serve(request, self.now)),
            Call::Bulk(text) => Answer::Bulk(self.store.bulk(&text, self.now)),
            _ => unreachable!(),
        };
        self.take_changes();
        if !self.chance.percent(self.faults.lost_replies) {
            let delay = self.delay();
            self.after(delay, process, Event::Answer(id, answer));
        }
    }

    pub fn take_changes(&mut self) {
        for (key, old, new) in std::mem::take(&mut self.store.changes) {
            self.checker.written(&key, &old, &new, self.now);
            self.checker.check_debts(&key, &self.store);
            if old.text("leaseOwner").is_none() && new.text("leaseOwner").is_some() {
                self.claims.insert((key.clone(), new.number("leaseCounter").unwrap()), new.clone());
            }
            if self.store.kind == StoreKind::Dynamodb {
                let at = self.now + self.chance.between(0, self.faults.index_lag_ms);
                let at = *self.indexed_at.entry(key.clone()).and_modify(|last| *last = at.max(*last)).or_insert(at);
                self.after(at - self.now, 0, Event::Index(key, new));
            }
        }
    }

    fn step(&mut self, process: usize, event: Event) {
        let (now, own) = (self.clock(process), &mut self.processes[process]);
        own.steps = (self.now / 1000, if own.steps.0 == self.now / 1000 { own.steps.1 + 1 } else { 0 });
        assert!(own.steps.1 < MOST_STEPS, "promise 6 is broken: process {process} loops hot");
        let wake_at = match (&mut own.role, event) {
            (Role::Gone, _) => return,
            (Role::Worker(worker, _), event) => {
                let step = worker.step(
                    now,
                    match event {
                        Event::Answer(id, answer) => Input::Answered { id, answer },
                        Event::Input(input) => input,
                        _ => Input::Tick,
                    },
                );
                step.actions.into_iter().for_each(|action| self.act(process, action));
                step.wake_at
            }
            (Role::Caller(caller), event) => {
                let step = caller.step(
                    now,
                    match event {
                        Event::Answer(id, answer) => caller::Input::Answered { id, answer },
                        Event::Order(call, order) => caller::Input::Order { call, order },
                        _ => caller::Input::Tick,
                    },
                );
                step.actions.into_iter().for_each(|action| self.act_for_caller(process, action));
                step.wake_at
            }
        };
        let rate = self.processes[process].rate;
        let delay = wake_at.map(|at| (at.saturating_sub(now.monotonic) * 1000).div_ceil(rate));
        let tick_at = delay.map(|delay| self.now + delay);
        if std::mem::replace(&mut self.processes[process].tick_at, tick_at) != tick_at || delay == Some(0) {
            delay.into_iter().for_each(|delay| self.after(delay, process, Event::Tick));
        }
    }

    fn act_for_caller(&mut self, process: usize, action: caller::Action) {
        match action {
            caller::Action::Call { id, call } => self.send(process, id, call),
            // A host sends PostgreSQL nothing more until it has cancelled what it gave up.
            caller::Action::Cancel { id } => self.events.retain(
                |_, (sender, event)| !matches!(event, Event::Arrive(late, Call::Bulk(_)) if (*sender, *late) == (process, id)),
            ),
            caller::Action::Done { call, outcome } => {
                let (order, _, called_at, is_new) = self.orders.remove(&call).unwrap();
                let is_stored = matches!(outcome, Outcome::Found(_));
                if let (Order::Remove(keys), true) = (&order, is_stored) {
                    let lasts = self.holders(&keys[0]).any(|run| run.began_at < called_at);
                    assert!(!lasts, "promise 1 is broken: {keys:?} is removed, and still runs");
                }
                self.checker.answered(&order, is_new, is_stored, called_at, self.now);
                if let Order::Wake(keys) = &order {
                    keys.iter().for_each(|key| self.checker.check_debts(key, &self.store));
                }
                self.outcomes.insert(call, outcome);
            }
            caller::Action::Nudge => {}
        }
    }

    fn is_held(&self, run: &Run) -> bool {
        run.until.is_some_and(|until| self.clock(run.process).is_before(until))
    }

    fn holders(&self, key: &str) -> impl Iterator<Item = &Run> {
        self.active.iter().map(|run| &self.runs[*run]).filter(move |run| run.key == key && self.is_held(run))
    }

    fn find(&self, process: usize, hold: Id) -> Option<usize> {
        self.active.iter().copied().find(|run| (self.runs[*run].process, self.runs[*run].hold) == (process, hold))
    }

    fn act(&mut self, process: usize, action: Action) {
        use worker::Action::*;
        match action {
            Action::Call { id, call } => self.send(process, id, call),
            Action::Run { grant, attempt, scheduled_for_ms } => self.start(process, grant, attempt, scheduled_for_ms),
            Action::Tally { tally } => self.processes[process].tally = Some(tally),
            Action::Worker(Extend { hold, until }) => {
                let run = self.find(process, hold).filter(|run| self.is_held(&self.runs[*run]));
                run.into_iter().for_each(|run| self.runs[run].until = Some(until));
            }
            Action::Worker(action @ (WindUp { hold, .. } | End { hold, .. })) => {
                let Some(index) = self.find(process, hold) else { return };
                let run = &mut self.runs[index];
                run.until.take_if(|_| matches!(action, End { .. }));
                if !std::mem::replace(&mut run.is_told, true) && !run.script.ignores_signal {
                    self.after(2, process, Event::Return(index));
                }
                self.forget_over();
            }
            Action::Worker(Saved { call, error: None }) => {
                let Run { key, token, .. } = &self.runs[call as usize];
                self.checker.saved(key, if key.starts_with("steered") { 0 } else { *token });
            }
            Action::Worker(Stopped { .. }) => self.kill(process),
            _ => {}
        }
    }

    fn forget_over(&mut self) {
        self.active.retain(|run| self.runs[*run].until.is_some() || !self.runs[*run].has_returned);
    }

    fn start(&mut self, process: usize, grant: Grant, attempt: u64, scheduled_for: u64) {
        let Grant { hold, key, token, cursor, until, .. } = grant;
        assert!(self.holders(&key).next().is_none(), "promise 1 is broken: {key} runs twice at once");
        let own: Vec<&Run> = self
            .active
            .iter()
            .map(|run| &self.runs[*run])
            .filter(|run| run.process == process && !run.has_returned)
            .collect();
        assert!(own.iter().all(|run| run.key != key), "promise 1 is broken: {key} has two handlers in one process");
        assert!(
            matches!(self.processes[process].role, Role::Worker(_, most) if own.len() < most),
            "the concurrency is exceeded"
        );
        let row = self.claims.remove(&(key.clone(), token)).expect("a run has a claim of its own");
        self.checker.started(&key, token, cursor.as_deref(), scheduled_for, &row, self.now);

        let (script, index) = ((self.handler)(&key, &mut self.chance), self.runs.len());
        if script.checkpoints {
            let save =
                worker::Input::Save { hold, call: index as Id, progress: Progress::Checkpoint(token.to_string()) };
            let delay = self.chance.between(0, script.takes_ms);
            self.after(delay, process, Event::Input(save.into()));
        }
        if let Some(delay) = script.again_after_ms {
            self.after(0, process, Event::Input(Input::RunAgainAt { hold, time_ms: self.now + delay }));
        }
        if script.removes {
            self.checker.will_remove(&key, self.now + script.takes_ms);
            self.after(0, process, Event::Input(Input::Remove { hold }));
        }
        if script.wakes_itself {
            self.order_from(0, Order::Wake(vec![key.clone()]), true);
        }
        self.after(script.takes_ms, process, Event::Return(index));
        let (kills, began_at, until) = (script.kills_its_worker, self.now, Some(until));
        self.runs.push(Run {
            key,
            token,
            attempt,
            began_at,
            process,
            hold,
            script,
            until,
            is_told: false,
            has_returned: false,
        });
        self.active.push(index);
        if kills {
            self.kill(process);
        }
    }

    fn finish(&mut self, index: usize) {
        let (is_held, run) = (self.is_held(&self.runs[index]), &mut self.runs[index]);
        if std::mem::replace(&mut run.has_returned, true) || !self.active.contains(&index) {
            return;
        }
        if is_held && !run.is_told && !run.script.throws {
            self.checker.completed(&run.key, run.began_at);
        }
        let (process, returned) =
            (run.process, worker::Input::Returned { hold: run.hold, error: run.script.throws.then(|| "no".into()) });
        self.forget_over();
        self.step(process, Event::Input(returned.into()));
    }
}
