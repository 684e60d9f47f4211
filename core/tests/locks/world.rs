//! Processes, their clocks and the network. Every step checks that holds never overlap and tokens only rise.

use std::collections::BTreeMap;

use leasekit_core::{
    Millis, Now,
    base::{EndReason, Id, Machine},
    lock::*,
    store::{StoreError, StoreErrorKind},
};

use crate::servers::{Caller, Kind, Replies, Server};

/// The lease duration.
pub const D: Millis = 10_000;

pub fn failure() -> Reply {
    Reply::Failed(StoreError::new(StoreErrorKind::Unavailable, "the connection broke"))
}

/// One contender, and all that it has said.
#[derive(Default)]
pub struct Turn {
    pub token: Option<u64>,
    pub key: String,
    pub period: String,
    pub window: Deadlines,
    pub ended: Option<EndReason>,
    pub states: Vec<(ConnectionState, Millis)>,
    pub published: Vec<(Id, bool)>,
    pub observed: Vec<Option<Leader>>,
    pub outcome: Option<Outcome>,
    pub requests: usize,
    pub is_done: bool,
}

#[derive(Default)]
pub struct Process {
    pub turn: Turn,
    contender: Option<Contender>,
    /// Tells this contender's requests from those of earlier ones.
    first_id: Id,
    memo: String,
    wake_at: Option<Millis>,
    /// Both clocks run this many thousandths fast, or slow.
    pub drift: i64,
    pub wall_offset: Millis,
    pub paused_until: Millis,
    /// Nothing gets through until then, and then the connection breaks.
    pub cut_until: Millis,
    /// How much longer its replies take.
    pub latency: Millis,
    pub is_dead: bool,
    last_request_at: Millis,
    last_reply_at: BTreeMap<Id, Millis>,
}

impl Process {
    fn clock(&self, now: Millis) -> Now {
        let monotonic = (now as i64 * (1000 + self.drift) / 1000) as Millis;
        Now { monotonic, wall: 1_800_000_000_000 + self.wall_offset + monotonic }
    }
}

enum Event {
    Request(Caller, Request),
    Cancel(Caller),
    Reply(Caller, Reply),
    Disconnect(usize),
}

pub struct World {
    pub kind: Kind,
    pub now: Millis,
    pub processes: Vec<Process>,
    pub server: Box<dyn Server>,
    /// The share of messages, in thousandths, that are lost, and as many again are late.
    pub trouble: u64,
    /// What becomes of each reply on its way.
    pub tamper: fn(Reply) -> Reply,
    pub wins: usize,
    /// Whether every candidate has a service from the start.
    pub has_services: bool,
    /// The periods whose success has been acknowledged. None may be won again.
    pub done: Vec<String>,
    /// Whether processes use different names, so that nothing orders their turns.
    pub has_many_names: bool,
    pub permits: u32,
    pub can_listen: bool,
    /// Those of all contenders, without what only listens.
    pub requests: usize,
    backend: Backend,
    seed: u64,
    chance: u64,
    events: BTreeMap<(Millis, u64), Event>,
    last_event: u64,
    last_token: u64,
}

impl World {
    pub fn new(kind: Kind, processes: usize, seed: u64) -> World {
        let (server, backend) = kind.start();
        let processes = (0..processes).map(|_| Process::default()).collect();
        let events = BTreeMap::new();
        World {
            kind,
            now: 0,
            processes,
            server,
            trouble: 0,
            tamper: |reply| reply,
            wins: 0,
            has_services: false,
            done: Vec::new(),
            has_many_names: false,
            permits: 1,
            can_listen: false,
            requests: 0,
            backend,
            seed,
            chance: seed,
            events,
            last_event: 0,
            last_token: 0,
        }
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        self.chance = self.chance.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.chance >> 24) % limit
    }

    pub fn turn(&self, process: usize) -> &Turn {
        &self.processes[process].turn
    }

    pub fn start(&mut self, process: usize, role: Role, adjust: impl FnOnce(&mut Settings)) {
        let mut settings = Settings::new("jobs/report", role);
        (settings.backend, settings.memo) = (self.backend.clone(), self.processes[process].memo.clone());
        settings.services.extend(self.has_services.then(|| ("web".into(), process.to_string())));
        (settings.permits, settings.can_listen) = (Some(self.permits).filter(|it| *it > 1), self.can_listen);
        adjust(&mut settings);
        let contender = Contender::new(settings, self.below(1 << 39)).unwrap();
        let it = &mut self.processes[process];
        (it.contender, it.turn, it.first_id) = (Some(contender), Turn::default(), it.first_id + 1_000_000);
        self.input(process, Input::Tick);
    }

    /// Starts a contender, and runs until it holds.
    pub fn hold(&mut self, process: usize, role: Role) {
        self.start(process, role, |_| ());
        self.run_until(D, |world| world.holds(process));
    }

    /// Starts a contender, and runs until it holds or has given up.
    pub fn attempt(&mut self, process: usize, adjust: impl FnOnce(&mut Settings)) -> bool {
        self.start(process, Role::Lock, adjust);
        self.run_until(3 * D, |world| world.holds(process) || world.turn(process).is_done);
        self.holds(process)
    }

    /// Whether the process may work now.
    pub fn holds(&self, process: usize) -> bool {
        let it = &self.processes[process];
        let is_suspended = it.turn.states.last().is_some_and(|(state, _)| *state == ConnectionState::Suspended);
        self.has_claim(process) && !is_suspended && it.clock(self.now).is_before(it.turn.window.until)
    }

    /// Whether the process may still be stopping its work.
    fn has_claim(&self, process: usize) -> bool {
        let it = &self.processes[process];
        !it.is_dead
            && it.turn.token.is_some()
            && it.turn.ended.is_none()
            && it.clock(self.now).is_before(it.turn.window.ends_at)
    }

    pub fn cut(&mut self, process: usize, duration: Millis) {
        self.processes[process].cut_until = self.now + duration;
        self.schedule(self.now + duration, Event::Disconnect(process));
    }

    pub fn disconnect(&mut self, process: usize) {
        let replies = self.server.disconnect(process);
        self.reply(replies);
    }

    /// Makes a call as some other program would.
    pub fn call(&mut self, request: Request) -> Reply {
        let stranger = (usize::MAX, 0);
        let replies = self.server.handle(stranger, &request, self.now);
        let (mut own, others): (Replies, _) = replies.into_iter().partition(|(caller, _)| *caller == stranger);
        self.reply(others);
        own.remove(0).1
    }

    pub fn evict(&mut self, process: usize) {
        let replies = self.server.evict(&self.processes[process].turn.key);
        self.reply(replies);
    }

    fn schedule(&mut self, at: Millis, event: Event) {
        self.last_event += 1;
        self.events.insert((at, self.last_event), event);
    }

    fn arrival(&mut self) -> Millis {
        let most = if self.below(1000) < self.trouble { D * 3 / 2 } else { 5 };
        self.now + 1 + self.below(most)
    }

    fn reply(&mut self, replies: Replies) {
        for ((process, id), reply) in replies {
            let is_lost = self.below(1000) < self.trouble;
            let arrival = self.arrival();
            let it = &mut self.processes[process];
            // The replies to one request keep their order, and a lost one ends them.
            let last = it.last_reply_at.entry(id).or_default();
            *last = (arrival + it.latency).max(*last).max(it.cut_until);
            let (at, is_cut) = (*last, it.cut_until > self.now);
            self.schedule(at, Event::Reply((process, id), if is_lost || is_cut { failure() } else { reply }));
        }
    }

    fn send(&mut self, caller: Caller, request: Request) {
        if let Request::Zone(query) = &request {
            return self.schedule(self.now, Event::Reply(caller, crate::zones::look_up(query)));
        }
        // A host subscribes by itself, at once.
        if let Request::Listen(_) = request {
            return self.happen(Event::Request(caller, request));
        }
        self.requests += 1;
        let mut at = self.arrival();
        let is_close = matches!(&request, Request::Zookeeper(call) if call.operation == ZookeeperOperation::Close);
        let is_lost = self.below(1000) < self.trouble;
        let it = &mut self.processes[caller.0];
        it.turn.requests += 1;
        if self.kind == Kind::Zookeeper {
            at = at.max(it.last_request_at);
            it.last_request_at = at;
        }
        // A closed session is pinged no more, so it ends even if the server is not told.
        if is_close || (!is_lost && it.cut_until <= self.now) {
            self.schedule(at, Event::Request(caller, request));
        }
    }

    pub fn input(&mut self, process: usize, input: Input) {
        let (now, context) = (self.now, format!("{:?}, seed {}, process {process}", self.kind, self.seed));
        let it = &mut self.processes[process];
        let (clock, first_id) = (it.clock(now), it.first_id);
        let step = it.contender.as_mut().unwrap().step(clock, input);
        assert!(step.wake_at.is_none_or(|at| at > clock.monotonic), "{context}: it would spin");
        it.wake_at = step.wake_at.map(|at| (at * 1000).div_ceil((1000 + it.drift) as u64));
        for action in step.actions {
            let it = &mut self.processes[process];
            assert!(
                !it.turn.is_done || matches!(action, Action::Published { .. }),
                "{context}: {action:?} after the end"
            );
            match action {
                Action::Send { id, request } => self.send((process, first_id + id), request),
                Action::Cancel { id } => self.schedule(now + 1, Event::Cancel((process, first_id + id))),
                Action::Won { token, key, window, .. } => {
                    assert!(it.turn.token.replace(token).is_none(), "{context}: it won twice");
                    assert!(!self.done.contains(&it.turn.period), "{context}: {} runs again", it.turn.period);
                    (it.turn.key, it.turn.window) = (key, window);
                    assert!(
                        self.has_many_names || self.permits > 1 || token > self.last_token,
                        "{context}: token {token} follows {}",
                        self.last_token
                    );
                    (self.last_token, self.wins) = (token, self.wins + 1);
                }
                Action::Extend { window } => {
                    assert!(it.turn.ended.is_none(), "{context}: an ended hold was extended");
                    it.turn.window = window;
                }
                Action::Connection { state } => it.turn.states.push((state, now)),
                Action::End { reason, .. } => assert!(it.turn.ended.replace(reason).is_none(), "{context}: two ends"),
                Action::Period { name } => it.turn.period = name,
                Action::Published { call, error } => {
                    it.turn.published.push((call, error.is_none()));
                    self.done.extend(Some(it.turn.period.clone()).filter(|it| !it.is_empty() && error.is_none()));
                }
                Action::Observed { leader } => it.turn.observed.push(leader),
                Action::Warn { .. } => {}
                Action::Settled { outcome, memo } => {
                    assert!(it.turn.outcome.replace(outcome).is_none(), "{context}: it settled twice");
                    it.memo = memo;
                }
            }
        }
        let turn = &mut self.processes[process].turn;
        turn.is_done = step.wake_at.is_none();
        assert!(!turn.is_done || turn.outcome.is_some(), "{context}: it went quiet without an answer");
        let claims = (0..self.processes.len()).filter(|process| self.has_claim(*process)).count();
        assert!(self.has_many_names || claims <= self.permits as usize, "{context}: too many holds overlap at {now}");
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Request(caller, request) => {
                let replies = self.server.handle(caller, &request, self.now);
                self.reply(replies);
            }
            Event::Cancel(caller) => self.server.cancel(caller),
            Event::Disconnect(process) => self.disconnect(process),
            Event::Reply((process, id), reply) => match &self.processes[process] {
                it if it.is_dead || id < it.first_id => {}
                it if it.paused_until > self.now => self.schedule(it.paused_until, Event::Reply((process, id), reply)),
                it => self.input(process, Input::Replied { id: id - it.first_id, reply: (self.tamper)(reply) }),
            },
        }
    }

    /// Moves to the next thing that happens, or to `limit`.
    fn advance(&mut self, limit: Millis) {
        let wake_at = |it: &Process| it.wake_at.filter(|_| !it.is_dead).map(|at| at.max(it.paused_until));
        let next_event = self.events.first_key_value().map(|((at, _), _)| *at);
        let next =
            self.processes.iter().filter_map(wake_at).chain(next_event).fold(limit.min(self.now + 100), Millis::min);
        self.now = self.now.max(next);
        let replies = self.server.pass_time(self.now);
        self.reply(replies);
        for (process, it) in self.processes.iter().enumerate() {
            if !it.is_dead && it.paused_until.max(it.cut_until) <= self.now {
                self.server.ping(process, self.now);
            }
        }
        if let Some(event) = self.events.first_entry().filter(|event| event.key().0 <= self.now) {
            let event = event.remove();
            self.happen(event);
        } else if let Some(process) = self.processes.iter().position(|it| wake_at(it).is_some_and(|at| at <= self.now))
        {
            self.input(process, Input::Tick);
        }
    }

    pub fn run(&mut self, duration: Millis) {
        let end = self.now + duration;
        while self.now < end {
            self.advance(end);
        }
    }

    /// Returns how long it took.
    #[track_caller]
    pub fn run_until(&mut self, limit: Millis, is_met: impl Fn(&World) -> bool) -> Millis {
        let start = self.now;
        while !is_met(self) {
            assert!(self.now < start + limit, "{:?}, seed {}: not within {limit} ms", self.kind, self.seed);
            self.advance(start + limit);
        }
        self.now - start
    }
}
