//! The calls that a scheduler's machine makes through its host: sending them, gathering them and timing them out.

mod bulk;
mod clock;

use std::{collections::BTreeMap, sync::Arc};

use bulk::{Bulk, Replies};
pub(super) use bulk::{Letter, Take};
use clock::StoreClock;
use serde::{Deserialize, Serialize};

use super::timer::{Timer, Zone};
use crate::{
    Millis, Now,
    base::{
        Id, InvalidSetting,
        hash::{Map, Rng},
        zone::{ZoneOffsets, ZoneQuery, unknown_zone},
    },
    store::{Listing, Reply, Request, StoreError, Write},
};

/// A partition of DynamoDB's index takes about 1,000 writes a second. Rows name their shard, so this can only rise.
const DYNAMODB_SHARDS: u32 = 4;
const MOST_ZONES: usize = 1000;

/// What a store can do beyond getting, writing and listing rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum StoreKind {
    /// Nothing.
    #[default]
    Plain,
    /// Its busy lanes are split, and it tells the time in whole seconds.
    Dynamodb,
    /// It takes [`Call::Bulk`].
    Postgres,
}

/// Something for a host to do, and to answer once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "SchedulerCall"),
    schemars(rename = "SchedulerCall")
)]
#[serde(rename_all = "camelCase")]
pub enum Call {
    /// Get, write or list the scheduler's rows.
    Store(Request),
    /// Run PostgreSQL's bulk statement with this parameter.
    Bulk(String),
    /// Look a zone's offsets up.
    Zone(ZoneQuery),
    /// Let whatever else is ready happen, so that it shares the next bulk call.
    Turn,
}

/// What a host answers to a [`Call`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "SchedulerAnswer"),
    schemars(rename = "SchedulerAnswer")
)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    /// The store's reply, or the failure of a bulk call.
    Store(Reply),
    /// What the bulk statement returned.
    Bulk(String),
    /// `None` if the host knows no such zone.
    Zone(Option<ZoneOffsets>),
    /// It has.
    Turn,
}

/// Who awaits a reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Edit(Arc<str>),
    /// An order of a caller's, and one of its questions.
    Order(Id, usize),
    Sync,
    Line,
    Claim(Arc<str>),
    Take(Id),
    Run(Id),
    Overdue(usize),
    Retries,
    Census(usize),
}

#[derive(Debug)]
pub(super) struct Receipt {
    pub purpose: Purpose,
    pub sent_at: Now,
    pub reply: Reply,
}

#[derive(Debug)]
enum Awaited {
    One(Purpose),
    Bulk(Bulk),
}

/// How far the next bulk call is. It fills up while others are under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pipe {
    Idle,
    Gathering(Id),
    Ready,
}

#[derive(Debug)]
pub(super) struct Port {
    pub kind: StoreKind,
    pub now: Now,
    pub rng: Rng,
    /// For the machine to take, in order. One without a call is cancelled.
    pub outgoing: Vec<(Id, Option<Call>)>,
    timeout: Millis,
    clock: StoreClock,
    last_id: Id,
    /// The first is the oldest.
    awaited: BTreeMap<Id, (Now, Awaited)>,
    pipe: Pipe,
    /// How many more bulk calls may be under way.
    free_bulks: usize,
    next: Bulk,
    /// `None` for one that the host does not know.
    zones: Map<String, Option<Zone>>,
    asked_zones: Map<Id, ZoneQuery>,
}

impl Port {
    pub fn new(kind: StoreKind, timeout: Millis, bulks: usize, rng: Rng) -> Port {
        Port {
            kind,
            now: Now::default(),
            rng,
            outgoing: Vec::new(),
            timeout,
            clock: StoreClock::default(),
            last_id: 0,
            awaited: BTreeMap::new(),
            pipe: Pipe::Idle,
            free_bulks: bulks,
            next: Bulk::default(),
            zones: Map::default(),
            asked_zones: Map::default(),
        }
    }

    pub fn has_bulk(&self) -> bool {
        self.kind == StoreKind::Postgres
    }

    pub fn shards(&self) -> u32 {
        if self.kind == StoreKind::Dynamodb { DYNAMODB_SHARDS } else { 1 }
    }

    /// A time that the store's clock has surely reached.
    pub fn time(&self) -> Millis {
        self.time_bounds().0
    }

    pub fn time_bounds(&self) -> (Millis, Millis) {
        self.clock.bounds(self.now)
    }

    pub fn has_read_time_within(&self, age: Millis) -> bool {
        self.clock.is_fresh(age, self.now)
    }

    pub fn new_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    pub fn new_revision(&mut self) -> String {
        format!("{:x}", self.rng.next())
    }

    fn call(&mut self, call: Call) -> Id {
        let id = self.new_id();
        self.outgoing.push((id, Some(call)));
        id
    }

    pub fn send(&mut self, purpose: Purpose, request: Request) {
        let id = self.call(Call::Store(request));
        self.awaited.insert(id, (self.now, Awaited::One(purpose)));
    }

    pub fn list(&mut self, purpose: Purpose, lane: String, (from, until): (Millis, Millis), limit: Option<u32>) {
        self.send(purpose, Request::List(Listing::new(lane, from, until, limit)));
    }

    /// Sends a write to a row that exists, in bulk if the store can. It must change no checkpoint.
    pub fn put(&mut self, purpose: Purpose, write: Write) {
        match self.has_bulk() {
            true => self.next.puts.push((purpose, write)),
            false => self.send(purpose, Request::Write(write)),
        }
    }

    pub fn post(&mut self, purpose: Purpose, letter: Letter, drains: bool) {
        self.next.letters.push((purpose, letter));
        self.next.drains |= drains;
    }

    /// Reads the store's time, and has PostgreSQL deliver what transactions have committed.
    pub fn sync(&mut self) {
        if !self.has_bulk() {
            return self.list(Purpose::Sync, "none".into(), (0, 0), Some(1));
        }
        self.next.syncs = true;
        self.next.drains = true;
    }

    /// Whether a take would leave with the next [`Port::flush`]. If not, it sees to it that one soon will.
    pub fn can_take(&mut self) -> bool {
        if self.pipe == Pipe::Idle && self.free_bulks > 0 {
            self.pipe = Pipe::Gathering(self.call(Call::Turn));
        }
        self.pipe == Pipe::Ready
    }

    pub fn take(&mut self, take: Take, drains: bool) {
        self.next.take = Some(take);
        self.next.drains |= drains;
    }

    /// Ends a step.
    pub fn flush(&mut self) {
        if self.next.is_empty() {
            self.pipe = if self.pipe == Pipe::Ready { Pipe::Idle } else { self.pipe };
        } else if self.can_take() {
            let bulk = std::mem::take(&mut self.next);
            self.send_bulk(bulk);
            self.pipe = Pipe::Idle;
        }
    }

    fn send_bulk(&mut self, bulk: Bulk) {
        let id = self.call(Call::Bulk(bulk.render()));
        self.awaited.insert(id, (self.now, Awaited::Bulk(bulk)));
        self.free_bulks -= 1;
    }

    /// What `find` makes of the timer's zone. `None` until the host has told enough of that.
    pub fn with_zone(
        &mut self,
        timer: &Timer,
        find: impl Fn(Option<&Zone>) -> Result<Option<Millis>, ZoneQuery>,
    ) -> Option<Result<Option<Millis>, InvalidSetting>> {
        let known = timer.zone().and_then(|name| self.zones.get(name));
        let query = match (known, find(known.and_then(Option::as_ref))) {
            (_, Ok(time)) => return Some(Ok(time)),
            (Some(None), Err(query)) => return Some(Err(unknown_zone(&query.name))),
            (_, Err(query)) => query,
        };
        if self.asked_zones.values().all(|asked| asked.name != query.name) {
            let id = self.call(Call::Zone(query.clone()));
            self.asked_zones.insert(id, query);
        }
        None
    }

    pub fn receive(&mut self, id: Id, answer: Answer) -> Vec<Receipt> {
        let answer = match answer {
            Answer::Turn if self.pipe == Pipe::Gathering(id) => {
                self.pipe = Pipe::Ready;
                return Vec::new();
            }
            Answer::Zone(offsets) => {
                self.learn_zone(id, offsets);
                return Vec::new();
            }
            answer => answer,
        };
        let Some((sent_at, awaited)) = self.awaited.remove(&id) else { return Vec::new() };
        let unfit = || StoreError::invalid("the host's answer does not fit the call");
        let replies = match (awaited, answer) {
            (Awaited::One(purpose), Answer::Store(reply)) => {
                if let Reply::Listed(listed) = &reply {
                    self.read_time(listed.time_ms, sent_at);
                }
                vec![(purpose, reply)]
            }
            (Awaited::One(purpose), _) => vec![(purpose, Reply::Failed(unfit()))],
            (Awaited::Bulk(bulk), answer) => {
                self.free_bulks += 1;
                match answer {
                    Answer::Bulk(text) => self.receive_bulk(bulk.replies(&text), sent_at),
                    Answer::Store(Reply::Failed(error)) => bulk.failed(&error),
                    _ => bulk.failed(&unfit()),
                }
            }
        };
        replies.into_iter().map(|(purpose, reply)| Receipt { purpose, sent_at, reply }).collect()
    }

    fn receive_bulk(&mut self, replies: Replies, sent_at: Now) -> Vec<(Purpose, Reply)> {
        match replies {
            Replies::Answered(time, replies) => {
                if time.is_some() {
                    self.read_time(time, sent_at);
                }
                replies
            }
            Replies::Postponed(bulk) => {
                self.send_bulk(bulk);
                Vec::new()
            }
        }
    }

    fn read_time(&mut self, time: Option<Millis>, sent_at: Now) {
        let resolution = if self.kind == StoreKind::Dynamodb { 1000 } else { 1 };
        self.clock.read(time, resolution, sent_at.monotonic, self.now);
    }

    fn learn_zone(&mut self, id: Id, offsets: Option<ZoneOffsets>) {
        let Some(query) = self.asked_zones.swap_remove(&id) else { return };
        if self.zones.len() >= MOST_ZONES {
            self.zones.clear();
        }
        self.zones.insert(query.name.clone(), offsets.map(|offsets| Zone { query, offsets }));
    }

    pub fn times_out_at(&self) -> Option<Millis> {
        self.awaited.first_key_value().map(|(_, (sent_at, _))| sent_at.monotonic + self.timeout)
    }

    /// Gives up the calls that are overdue.
    pub fn pass_time(&mut self) -> Vec<Receipt> {
        let mut receipts = Vec::new();
        while let Some(id) =
            self.times_out_at().filter(|at| *at <= self.now.monotonic).and(self.awaited.keys().next().copied())
        {
            self.outgoing.push((id, None));
            receipts.extend(self.receive(id, Answer::Store(Reply::late())));
        }
        receipts
    }

    /// Gives up every call, without a receipt.
    pub fn abandon(&mut self) {
        for (id, (_, awaited)) in std::mem::take(&mut self.awaited) {
            self.outgoing.push((id, None));
            self.free_bulks += usize::from(matches!(awaited, Awaited::Bulk(_)));
        }
        (self.pipe, self.next) = (Pipe::Idle, Bulk::default());
    }
}
