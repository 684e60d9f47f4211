//! From an item to a lease, or to the reason why it is none.

use std::borrow::Cow;

use super::{
    placement::{Placement, Weights},
    sighting::{Seen, Sighting},
};
use crate::{
    Millis,
    base::{
        json::RawObject,
        limits::{MAX_COUNTER, MAX_DURATION_MS, MAX_WEIGHT},
        text::{Escaped, excerpt},
    },
    lease::{
        Failures, HashRange, Lease, Position, Problem, Times,
        attribute::*,
        position::{SHARD_END, TRIM_HORIZON, is_sequence},
        rest::Rest,
    },
    store::{Row, item},
};

/// What an item turned out to be.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "it lives on the stack for one row, and most rows are leases")]
pub(crate) enum Decoded<'a> {
    Lease(LeaseView<'a>),
    /// One of the other things that KCL 3.5 keeps in the table, by key.
    Other(Cow<'a, str>),
    Bad(Problem),
}

/// A checked lease that borrows from the JSON, because a scan keeps little of each row.
#[derive(Debug, Default)]
pub(crate) struct LeaseView<'a> {
    key: Cow<'a, str>,
    counter: Option<u64>,
    owner: Option<Cow<'a, str>>,
    checkpoint_owner: Option<Cow<'a, str>>,
    owner_switches: Option<u64>,
    sequence: Cow<'a, str>,
    sub_sequence: u64,
    pending_sequence: Option<Cow<'a, str>>,
    pending_sub_sequence: u64,
    pending_state: Option<Vec<u8>>,
    takes_cursors: bool,
    cursor: Option<Cow<'a, str>>,
    pending_cursor: Option<Cow<'a, str>>,
    parents: Vec<String>,
    children: Vec<String>,
    hash_start: Option<u128>,
    hash_end: Option<u128>,
    stream: Option<Cow<'a, str>>,
    shard_id: Option<Cow<'a, str>>,
    throughput: Option<Cow<'a, str>>,
    duration_ms: Option<Millis>,
    stamp: Option<u64>,
    began_by: Option<Millis>,
    leaving: bool,
    failures: Failures,
    rest: Option<Rest>,
    times: Times,
    weights: Weights,
    is_paused: bool,
    buckets: u32,
    moved_to: Option<Cow<'a, str>>,
}

/// Decodes one row. `None` is a row that is not a lease, such as KCL 3.5's leader lock.
pub fn decode(row: &Row) -> Result<Option<Lease>, Problem> {
    match decode_text(row.as_str()) {
        Decoded::Lease(view) => Ok(Some(view.into_lease())),
        Decoded::Other(_) => Ok(None),
        Decoded::Bad(problem) => Err(problem),
    }
}

pub(crate) fn parse_row(json: &str) -> Result<RawObject<'_>, Problem> {
    RawObject::parse(json).map_err(|error| Problem::new("", KEY, format_args!("cannot be read: {error}")))
}

pub(crate) fn decode_text(json: &str) -> Decoded<'_> {
    parse_row(json).map_or_else(Decoded::Bad, |item| decode_item(&item))
}

pub(crate) fn decode_item<'a>(item: &RawObject<'a>) -> Decoded<'a> {
    let Some(key) = item.get(KEY).and_then(item::text) else {
        return Decoded::Bad(Problem::new("", KEY, "is missing or is not a string (S)"));
    };
    if item.get(ENTITY_TYPE).and_then(item::text).is_some_and(|entity| entity != "LEASE") {
        return Decoded::Other(key);
    }
    let mut view = LeaseView { key, ..LeaseView::default() };
    for (name, json) in item.iter() {
        if let Err(expected) = view.read(name, json) {
            let found = Escaped(excerpt(json));
            return Decoded::Bad(Problem::new(&view.key, name, format_args!("must be {expected}, but is {found}")));
        }
    }
    let required = [
        (COUNTER, view.counter.is_some()),
        (OWNER_SWITCHES, view.owner_switches.is_some()),
        (CHECKPOINT, !view.sequence.is_empty()),
    ];
    if let Some((name, _)) = required.iter().find(|(_, is_there)| !is_there) {
        return Decoded::Bad(Problem::new(&view.key, name, "is missing"));
    }
    if view.hash_keys().is_some_and(|(start, end)| start > end) {
        return Decoded::Bad(Problem::new(&view.key, HASH_START, format_args!("is above {HASH_END}")));
    }
    Decoded::Lease(view)
}

/// WASM multiplies 128 bits slowly, so this does it once for 19 digits.
fn parse_hash_key(digits: &str) -> Option<u128> {
    digits.as_bytes().chunks(19).try_fold(0u128, |key, chunk| {
        let (mut value, mut scale) = (0u64, 1u64);
        for digit in chunk {
            let digit = digit.wrapping_sub(b'0');
            if digit > 9 {
                return None;
            }
            (value, scale) = (value * 10 + u64::from(digit), scale * 10);
        }
        key.checked_mul(scale.into())?.checked_add(value.into())
    })
}

impl Decoded<'_> {
    pub fn seen(&self) -> Seen<'_> {
        match self {
            Decoded::Lease(view) => Seen::Lease(view.sighting()),
            Decoded::Other(key) => Seen::Other(key),
            Decoded::Bad(problem) => Seen::Bad(problem),
        }
    }
}

impl<'a> LeaseView<'a> {
    /// Takes in one attribute, or says what it should have been.
    fn read(&mut self, name: &str, json: &'a str) -> Result<(), &'static str> {
        const POSITION: &str = "a sequence number or a sentinel such as TRIM_HORIZON (S)";
        let text = || item::text(json).ok_or("a string (S)");
        let set = || item::text_set(json).ok_or("a string set (SS)");
        let count = || {
            item::whole_number(json).filter(|count| *count <= MAX_COUNTER).ok_or("a whole number from 0 to 2^63-1 (N)")
        };
        let flag = || item::boolean(json).ok_or("a boolean (BOOL)");
        let weight = || item::number_up_to(json, MAX_WEIGHT).ok_or("a whole number from 1 to 1000000000 (N)");
        let hash_key = || match text()? {
            digits if digits.is_empty() => Ok(None),
            digits => parse_hash_key(&digits).map(Some).ok_or("a decimal hash key below 2^128 (S)"),
        };
        match name {
            COUNTER => self.counter = Some(count()?),
            OWNER => self.owner = Some(text()?),
            CHECKPOINT_OWNER => self.checkpoint_owner = Some(text()?),
            OWNER_SWITCHES => self.owner_switches = Some(count()?),
            CHECKPOINT => self.sequence = item::text(json).filter(|text| is_sequence(text)).ok_or(POSITION)?,
            CHECKPOINT_SUB => self.sub_sequence = count()?,
            PENDING => {
                let sequence = item::text(json).filter(|text| text.is_empty() || is_sequence(text)).ok_or(POSITION)?;
                self.pending_sequence = Some(sequence).filter(|text| !text.is_empty());
            }
            PENDING_SUB => self.pending_sub_sequence = count()?,
            PENDING_STATE => self.pending_state = Some(item::bytes(json).ok_or("binary (B)")?),
            PARENTS => self.parents = set()?,
            CHILDREN => self.children = set()?,
            HASH_START => self.hash_start = hash_key()?,
            HASH_END => self.hash_end = hash_key()?,
            STREAM => self.stream = Some(text()?),
            SHARD_ID => self.shard_id = Some(text()?),
            THROUGHPUT => self.throughput = Some(item::scalar(json, "N").ok_or("a number (N)")?),
            STAMP => self.stamp = Some(count()?),
            DURATION => {
                let duration = item::whole_number(json).filter(|duration| *duration <= MAX_DURATION_MS);
                self.duration_ms = Some(duration.ok_or("a whole number of milliseconds, at most a day (N)")?);
            }
            LEAVING => self.leaving = flag()?,
            WEIGHT => self.weights.listed = weight()?,
            LOAD => self.weights.measured = weight()?,
            BUCKETS => self.buckets = weight()?,
            PAUSED => self.is_paused = flag()?,
            MOVED_TO => self.moved_to = Some(text()?),
            CURSOR => {
                self.takes_cursors = true;
                self.cursor = if item::is_null(json) { None } else { Some(text()?) };
            }
            PENDING_CURSOR => self.pending_cursor = Some(text()?),
            // These only inform, so nonsense in them stops no work.
            BEGAN_BY => self.began_by = count().ok(),
            FAILURES => self.failures.count = count().unwrap_or(0),
            LAST_ERROR => self.failures.error = text().unwrap_or_default().into(),
            FAILED_AFTER => self.failures.after_ms = count().unwrap_or(0).min(MAX_DURATION_MS),
            HELD_AT => self.times.held_at = count().ok(),
            PROGRESS_AT => self.times.progress_at = count().ok(),
            SUCCEEDED_AT => self.times.succeeded_at = count().ok(),
            RETRY => self.rest = item::text(json).and_then(|text| Rest::parse(&text)),
            _ => {}
        }
        Ok(())
    }

    fn hash_keys(&self) -> Option<(u128, u128)> {
        self.hash_start.zip(self.hash_end)
    }

    fn written_by_leasekit(&self) -> bool {
        self.stamp == self.counter
    }

    /// Rows that leasekit creates say what they are. Any other is a shard if it shows a trace of Kinesis.
    fn is_shard(&self) -> bool {
        !self.takes_cursors
            && (self.hash_keys().is_some() || self.sequence != TRIM_HORIZON || self.key.contains("shardId-"))
    }

    fn placement(&self) -> Placement {
        let is_pinned = self.moved_to.is_some() && self.moved_to == self.owner;
        Placement { weights: self.weights, is_paused: self.is_paused, is_pinned, buckets: self.buckets }
    }

    pub fn sighting(&self) -> Sighting<'_> {
        Sighting {
            key: &self.key,
            counter: self.counter.unwrap_or_default(),
            owner: self.owner.as_deref(),
            checkpoint_owner: self.checkpoint_owner.as_deref(),
            duration_ms: self.duration_ms,
            written_by_leasekit: self.written_by_leasekit(),
            leaving: self.leaving && self.written_by_leasekit(),
            finished: self.sequence == SHARD_END,
            is_shard: self.is_shard(),
            started: self.cursor.is_some() || self.sequence.starts_with(|first: char| first.is_ascii_digit()),
            parents: &self.parents,
            stream: self.stream.as_deref(),
            rest: self.rest.filter(|rest| Some(rest.counter) == self.counter),
            placement: self.placement(),
            is_failing: self.failures.count > 0,
        }
    }

    pub fn into_lease(self) -> Lease {
        let throughput = self.throughput.as_ref().and_then(|digits| digits.parse::<f64>().ok());
        Lease { throughput_kbps: throughput.filter(|rate| rate.is_finite()), ..self.into_lease_without_throughput() }
    }

    /// Parsing a float would add a tenth to the WASM module for plans.
    pub fn into_lease_without_throughput(self) -> Lease {
        let position = |sequence: &str, sub| Position::new(sequence, sub).expect("`read` checked both parts");
        let owned = |text: Option<Cow<'_, str>>| text.map(Cow::into_owned);
        Lease {
            is_shard: self.is_shard(),
            placement: self.placement(),
            written_by_leasekit: self.written_by_leasekit(),
            leaving: self.leaving && self.written_by_leasekit(),
            hash_range: self.hash_keys().map(|(start, end)| HashRange { start, end }),
            position: position(&self.sequence, self.sub_sequence),
            pending_position: self.pending_sequence.map(|sequence| position(&sequence, self.pending_sub_sequence)),
            key: self.key.into_owned(),
            counter: self.counter.unwrap_or_default(),
            owner: owned(self.owner),
            checkpoint_owner: owned(self.checkpoint_owner),
            owner_switches: self.owner_switches.unwrap_or_default(),
            cursor: owned(self.cursor),
            pending_cursor: owned(self.pending_cursor),
            pending_state: self.pending_state,
            parents: self.parents,
            children: self.children,
            stream: owned(self.stream),
            shard_id: owned(self.shard_id),
            throughput_kbps: None,
            duration_ms: self.duration_ms,
            began_by: self.began_by,
            failures: self.failures,
            rest: self.rest,
            times: self.times,
            moved_to: owned(self.moved_to),
        }
    }
}
