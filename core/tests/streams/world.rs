//! Hosts, a table and the model, joined by a queue of events.

use std::collections::{BTreeMap, BTreeSet};

use leasekit_core::{
    Now,
    base::Machine,
    hold::Progress,
    lease::{Lease, Position, decode},
    store::{Outcome, Page, Reply, Request, Row, StoreError, StoreErrorKind, apply},
    stream::{self as k, Delivery, Notice, NoticeKind, Operation::*, Response, Settings, StreamWorker},
    worker::{self as w, Snapshot},
};
use serde_json::{Value, json};

use crate::{
    changes_model,
    fan_out_model::FanOut,
    model::{EPOCH_MS, Stream, index_of, serve},
};

type Event = Box<dyn FnOnce(&mut World)>;
/// How long the handler takes, or the position that it saves before it fails.
pub type Verdict = Result<u64, Option<String>>;

/// The call for a checkpoint that a handler asks for just before it fails.
const UNAWAITED: u64 = 1;
/// Changes the body of a response, or makes it an error.
type Tamper = Box<dyn FnMut(&k::Call, Value) -> Result<Value, &'static str>>;

pub struct Host {
    worker: StreamWorker,
    holds: BTreeSet<u64>,
    wake_at: Option<u64>,
    has_held: bool,
    /// The holds whose own handler runs.
    pub open: BTreeSet<u64>,
    is_dynamodb: bool,
    pub is_running: bool,
    pub failure: Option<String>,
}

pub struct World {
    pub now: u64,
    pub streams: Vec<Stream>,
    pub fan_out: FanOut,
    /// How long a hold's own handler takes to return once it has been told to.
    pub return_ms: u64,
    pub table: BTreeMap<String, Row>,
    workers: BTreeMap<String, Row>,
    pub hosts: Vec<Host>,
    /// The share of calls that fail, in percent.
    pub fault_rate: u64,
    /// How far the hosts' wall clocks are ahead of Kinesis's.
    pub skew: u64,
    pub handler: Box<dyn FnMut(&Delivery) -> Verdict>,
    pub tamper: Tamper,
    /// Whether to check that no checkpoint passes a record that was not handled.
    pub checks_checkpoints: bool,
    /// The sequence and sub-sequence number of each handled record.
    handled_at: BTreeSet<(String, u64)>,
    /// The data of each handled record.
    pub handled: Vec<String>,
    pub deliveries: Vec<Delivery>,
    pub notices: Vec<Notice>,
    pub events: Vec<w::Event>,
    pub lags: Vec<u64>,
    pub calls: Vec<(u64, k::Operation)>,
    pub writes: usize,
    pub produced: usize,
    queue: BTreeMap<(u64, u64), Event>,
    scheduled: u64,
    random: u64,
}

pub fn settings(change: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::default();
    settings.streams = vec!["clicks".into()];
    change(&mut settings);
    settings
}

pub fn key_of(number: usize) -> String {
    format!("key-{}", number % 16)
}

fn carry_out(table: &mut BTreeMap<String, Row>, request: Request) -> Reply {
    match request {
        Request::Scan { after } => {
            let page: Vec<_> = table.iter().filter(|(key, _)| Some(*key) > after.as_ref()).take(4).collect();
            let next = page.get(3).map(|(key, _)| key.to_string());
            Reply::Page(Page::Rows { rows: page.into_iter().map(|(_, row)| row.clone()).collect(), next })
        }
        Request::Get { key } => table.get(&key).cloned().map_or(Reply::Missing, Reply::Found),
        Request::Write(write) => {
            let outcome = apply(table.get(&write.key), &write).unwrap();
            match &outcome {
                Outcome::Applied(Some(row)) => _ = table.insert(write.key, row.clone()),
                Outcome::Applied(None) => _ = table.remove(&write.key),
                Outcome::Rejected(_) => {}
            }
            Reply::Written(outcome)
        }
        Request::Direct(_) | Request::Workers(_) | Request::List(_) => Reply::Missing,
    }
}

impl World {
    pub fn new(shards: u128, seed: u64) -> World {
        World {
            now: 0,
            streams: vec![Stream::new("clicks", shards)],
            fan_out: FanOut::default(),
            return_ms: 5,
            table: BTreeMap::new(),
            workers: BTreeMap::new(),
            hosts: Vec::new(),
            fault_rate: 0,
            skew: 0,
            handler: Box::new(|_| Ok(5)),
            tamper: Box::new(|_, body| Ok(body)),
            checks_checkpoints: false,
            handled_at: BTreeSet::new(),
            handled: Vec::new(),
            deliveries: Vec::new(),
            notices: Vec::new(),
            events: Vec::new(),
            lags: Vec::new(),
            calls: Vec::new(),
            writes: 0,
            produced: 0,
            queue: BTreeMap::new(),
            scheduled: 0,
            random: seed,
        }
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.random >> 33) % limit
    }

    pub fn stream(&mut self) -> &mut Stream {
        &mut self.streams[0]
    }

    /// Writes the next numbers, each under [`key_of`].
    pub fn produce(&mut self, count: usize) {
        for number in self.produced..self.produced + count {
            self.streams[0].put(&key_of(number), number.to_string().into(), self.now);
        }
        self.produced += count;
    }

    /// The numbers that were handled, repeats included.
    pub fn numbers(&self) -> Vec<usize> {
        self.handled.iter().map(|data| data.parse().unwrap()).collect()
    }

    /// Asserts that every number from `first` on arrived, and each key's in order. Returns how many were repeats.
    pub fn check_from(&self, first: usize) -> usize {
        let (mut seen, mut newest) = (BTreeSet::new(), BTreeMap::new());
        for number in self.numbers().into_iter().filter(|number| seen.insert(*number)) {
            assert!(newest.insert(key_of(number), number) < Some(number), "{number} came late");
        }
        assert!(seen.iter().copied().eq(first..self.produced), "{} of {first}..{} came", seen.len(), self.produced);
        self.handled.len() - seen.len()
    }

    pub fn lease(&self, shard: usize) -> Option<Lease> {
        self.table.iter().find(|(key, _)| index_of(key) == shard).map(|(_, row)| decode(row).unwrap().unwrap())
    }

    pub fn shards_with_rows(&self) -> Vec<usize> {
        (0..self.streams[0].shards.len()).filter(|shard| self.lease(*shard).is_some()).collect()
    }

    pub fn count(&self, kind: NoticeKind) -> usize {
        self.notices.iter().filter(|notice| notice.kind == kind).count()
    }

    /// Stores a row as KCL would, with any further attributes.
    pub fn plant(&mut self, key: &str, checkpoint: &str, more: Value) {
        let mut row = json!({
            "leaseKey": { "S": key },
            "leaseCounter": { "N": "0" },
            "ownerSwitchesSinceCheckpoint": { "N": "0" },
            "checkpoint": { "S": checkpoint },
        });
        row.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        self.table.insert(key.into(), row.to_string().into());
    }

    pub fn start(&mut self, settings: Settings) -> usize {
        let is_dynamodb = settings.dynamodb_streams;
        let worker = StreamWorker::new(settings, self.below(u64::MAX)).unwrap();
        let (holds, wake_at) = (BTreeSet::new(), Some(self.now));
        self.hosts.push(Host {
            worker,
            holds,
            wake_at,
            has_held: false,
            open: BTreeSet::new(),
            is_dynamodb,
            is_running: true,
            failure: None,
        });
        self.hosts.len() - 1
    }

    pub fn snapshot(&mut self, host: usize) -> Snapshot {
        let now = self.clocks();
        self.hosts[host].worker.snapshot(now)
    }

    pub fn stop(&mut self, host: usize) {
        self.work(host, w::Input::Stop { hurry: false });
    }

    /// Gives the first host the input that `input` makes of its one hold.
    pub fn tell<I: Into<k::Input>>(&mut self, input: impl FnOnce(u64) -> I) {
        self.work(0, input(*self.hosts[0].holds.first().unwrap()));
    }

    pub fn kill(&mut self, host: usize) {
        self.hosts[host].is_running = false;
    }

    pub fn run(&mut self, seconds: u64) {
        self.run_ms(seconds * 1000);
    }

    pub fn run_ms(&mut self, duration: u64) {
        let end = self.now + duration;
        for _ in 0..1_000_000 {
            let running = self.hosts.iter().enumerate().filter(|(_, host)| host.is_running);
            let tick = running.filter_map(|(at, host)| Some((host.wake_at?, at))).min().unwrap_or((u64::MAX, 0));
            let event_at = self.queue.first_key_value().map_or(u64::MAX, |(key, _)| key.0);
            self.now = self.now.max(event_at.min(tick.0).min(end));
            match tick {
                _ if event_at.min(tick.0) > end => return,
                _ if event_at <= tick.0 => self.queue.pop_first().unwrap().1(self),
                (_, host) => self.work(host, k::Input::Tick),
            }
        }
        panic!("a machine spins");
    }

    fn after(&mut self, delay: u64, event: impl FnOnce(&mut World) + 'static) {
        self.scheduled += 1;
        self.queue.insert((self.now + delay, self.scheduled), Box::new(event));
    }

    fn soon(&mut self, event: impl FnOnce(&mut World) + 'static) {
        let delay = 1 + self.below(20);
        self.after(delay, event);
    }

    fn is_unlucky(&mut self) -> bool {
        self.below(100) < self.fault_rate
    }

    fn clocks(&self) -> Now {
        Now { monotonic: self.now, wall: EPOCH_MS + self.now + self.skew }
    }

    fn store(&mut self, request: Request, then: impl FnOnce(&mut World, Reply) + 'static) {
        self.soon(move |world| {
            let reply = match request {
                Request::Workers(request) => carry_out(&mut world.workers, *request),
                Request::Write(write) => {
                    let (key, former) = (write.key.clone(), world.table.get(&write.key).cloned());
                    let reply = carry_out(&mut world.table, Request::Write(write));
                    world.writes += 1;
                    world.table.get(&key).inspect(|row| world.check_checkpoint(former.as_ref(), row));
                    reply
                }
                request => carry_out(&mut world.table, request),
            };
            let lost = Reply::Failed(StoreError::new(StoreErrorKind::Throttled, "the reply was lost"));
            let reply = if world.is_unlucky() { lost } else { reply };
            world.soon(move |world| then(world, reply));
        });
    }

    fn check_checkpoint(&self, former: Option<&Row>, row: &Row) {
        let lease = |row| decode(row).unwrap().unwrap();
        let Some((former, lease)) = former.filter(|_| self.checks_checkpoints).map(|it| (lease(it), lease(row))) else {
            return;
        };
        if former.position == lease.position {
            return;
        }
        for place in self.streams[0].places(&lease.key) {
            let position = Position::new(&place.0, place.1).unwrap();
            let is_passed = lease.is_finished() || position <= lease.position;
            assert!(!is_passed || self.handled_at.contains(&place), "{} passes {position}", lease.position);
        }
    }

    /// What goes wrong with a call, by chance. Until a host has worked, most errors would rightly end it.
    fn spoil(&mut self, host: usize, mut body: Value) -> Result<Value, &'static str> {
        match self.below(if self.hosts[host].has_held { 8 } else { 1 }) {
            0 => return Err("LimitExceededException"),
            1 => return Err("InternalFailure"),
            2 => return Err("ExpiredIteratorException"),
            3 => return Err("silence"),
            4 => body = json!("<html>"),
            5 if body.get("Records").is_some() => body["Records"] = json!([{ "Data": 7 }]),
            // On DynamoDB Streams nothing but a missing iterator ends a shard.
            _ if self.hosts[host].is_dynamodb => return Err("ThrottlingException"),
            _ => {
                for name in ["NextShardIterator", "ContinuationSequenceNumber", "ChildShards", "ShardIterator"] {
                    body.as_object_mut().unwrap().remove(name);
                }
            }
        }
        Ok(body)
    }

    fn call(&mut self, host: usize, id: u64, call: k::Call) {
        self.calls.push((self.now, call.operation));
        self.soon(move |world| {
            let served = match call.operation {
                _ if world.hosts[host].is_dynamodb => changes_model::serve(&world.streams, &call),
                DescribeStreamConsumer | RegisterStreamConsumer => world.fan_out.register(&call, world.now),
                SubscribeToShard => match world.fan_out.subscribe((host, id), &world.streams[0], &call, world.now) {
                    Ok(()) => return world.pull(host, id),
                    Err(code) => Err(code),
                },
                _ => serve(&mut world.streams, &call, world.now),
            };
            let served = served.and_then(|body| (world.tamper)(&call, body));
            world.respond(host, id, served);
        });
    }

    fn pull(&mut self, host: usize, id: u64) {
        match self.fan_out.event((host, id), &self.streams[0], self.now).transpose() {
            None => self.after(100, move |world| world.pull(host, id)),
            Some(event) => {
                let call = k::Call { operation: SubscribeToShard, body: String::new(), arn: None };
                let event = event.and_then(|body| (self.tamper)(&call, body));
                self.respond(host, id, event);
            }
        }
    }

    fn respond(&mut self, host: usize, id: u64, mut served: Result<Value, &'static str>) {
        if self.is_unlucky() {
            served = served.and_then(|body| self.spoil(host, body));
        }
        let (status, body) = match served {
            Ok(body) => (200, body),
            Err("silence") => return,
            Err(code) => (400, json!({ "__type": code, "message": "no." })),
        };
        let date = Some(EPOCH_MS + self.now / 1000 * 1000);
        let response = Response::Http { status, body: body.to_string().into(), date };
        self.soon(move |world| world.work(host, k::Input::Responded { id, response }));
    }

    fn end_handler(&mut self, host: usize, hold: u64, error: Option<String>) {
        if self.hosts[host].open.remove(&hold) {
            self.work(host, w::Input::Returned { hold, error });
        }
    }

    fn deliver(&mut self, host: usize, hold: u64, delivery: Delivery) {
        if !self.hosts[host].is_running || !self.hosts[host].holds.contains(&hold) {
            self.end_handler(host, hold, None);
            return self.work(host, k::Input::Handled { hold, error: Some("the hold is over".into()) });
        }
        let verdict = (self.handler)(&delivery);
        let done = delivery.records.iter().filter(|record| match &verdict {
            Ok(_) => true,
            Err(saved) => saved.as_ref().is_some_and(|saved| record.position() <= saved.parse().unwrap()),
        });
        for record in done {
            let change: Value = serde_json::from_slice(&record.data).unwrap_or_default();
            let text = change["dynamodb"]["Keys"]["text"]["S"].as_str().map(str::as_bytes);
            self.handled.push(String::from_utf8_lossy(text.unwrap_or(&record.data)).into_owned());
            self.handled_at.insert((record.sequence_number.clone(), record.sub_sequence_number.into()));
        }
        let is_last = delivery.last.is_some();
        self.deliveries.push(delivery);
        self.after(*verdict.as_ref().unwrap_or(&5), move |world| {
            // The furthest counts, in whatever order they were asked for.
            for position in verdict.clone().err().flatten().into_iter().flat_map(|furthest| [furthest, "9".into()]) {
                world.work(host, w::Input::Save { hold, call: UNAWAITED, progress: Progress::Checkpoint(position) });
            }
            let error = verdict.err().map(|_| "\x1b[2J".to_owned());
            if error.is_none() || !world.hosts[host].open.contains(&hold) {
                world.work(host, k::Input::Handled { hold, error: error.clone() });
            }
            if is_last || error.is_some() {
                world.end_handler(host, hold, error);
            }
        });
    }

    fn work(&mut self, host: usize, input: impl Into<k::Input>) {
        let now = self.clocks();
        let Host { worker, is_running: true, wake_at, .. } = &mut self.hosts[host] else { return };
        let step = worker.step(now, input.into());
        *wake_at = step.wake_at;
        for action in step.actions {
            let it = &mut self.hosts[host];
            match action {
                k::Action::Call { id, call } => self.call(host, id, call),
                k::Action::Pull { id } => self.pull(host, id),
                k::Action::Open { hold, .. } => _ = it.open.insert(hold),
                k::Action::Close { hold } => self.after(self.return_ms, move |it| it.end_handler(host, hold, None)),
                k::Action::Deliver { hold, delivery } => self.after(0, move |it| it.deliver(host, hold, delivery)),
                k::Action::Lag { lag_ms, .. } => self.lags.push(lag_ms),
                k::Action::Notice { notice } => self.notices.push(notice),
                k::Action::StreamFailed { error } => it.failure = Some(error.to_string()),
                k::Action::Worker(action) => self.act(host, action),
            }
        }
    }

    fn act(&mut self, host: usize, action: w::Action) {
        let it = &mut self.hosts[host];
        match action {
            w::Action::Send { id, request } => {
                self.store(request, move |world, reply| world.work(host, w::Input::Replied { id, reply }));
            }
            w::Action::Cancel { id } => self.after(21, move |world| world.fan_out.close((host, id))),
            w::Action::Start(grant) => it.has_held |= it.holds.insert(grant.hold),
            w::Action::End { hold, .. } => _ = it.holds.remove(&hold),
            w::Action::Report { event, .. } => self.events.push(event),
            w::Action::Stopped { error } => {
                it.failure = it.failure.take().or(error.map(|error| error.to_string()));
                it.is_running = false;
            }
            _ => {}
        }
    }
}
