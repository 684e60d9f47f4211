//! From an item to a lease, or to the reason why it is none.

use std::borrow::Cow;

use super::{
    compact::Item,
    placement::{Placement, Weights},
    readers::{HashKey, reader_of},
    sighting::{Seen, Sighting},
};
use crate::{
    Millis,
    base::{
        json::RawObject,
        text::{Escaped, excerpt},
    },
    lease::{
        Failures, HashRange, Lease, Position, Problem, Times,
        attribute::*,
        back_off::BackOff,
        position::{SHARD_END, TRIM_HORIZON},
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
    pub(super) key: Cow<'a, str>,
    pub(super) is_other: bool,
    pub(super) counter: Option<u64>,
    pub(super) owner: Option<Cow<'a, str>>,
    pub(super) checkpoint_owner: Option<Cow<'a, str>>,
    pub(super) owner_switches: Option<u64>,
    pub(super) sequence: Cow<'a, str>,
    pub(super) sub_sequence: u64,
    pub(super) pending_sequence: Option<Cow<'a, str>>,
    pub(super) pending_sub_sequence: u64,
    pub(super) pending_state: Option<Vec<u8>>,
    pub(super) takes_cursors: bool,
    pub(super) cursor: Option<Cow<'a, str>>,
    pub(super) pending_cursor: Option<Cow<'a, str>>,
    pub(super) parents: Vec<String>,
    pub(super) children: Vec<String>,
    pub(super) hash_start: Option<HashKey<'a>>,
    pub(super) hash_end: Option<HashKey<'a>>,
    pub(super) stream: Option<Cow<'a, str>>,
    pub(super) shard_id: Option<Cow<'a, str>>,
    pub(super) throughput: Option<Cow<'a, str>>,
    pub(super) duration_ms: Option<Millis>,
    pub(super) stamp: Option<u64>,
    pub(super) began_by: Option<Millis>,
    pub(super) leaving: bool,
    pub(super) failures: Failures,
    pub(super) back_off: Option<BackOff>,
    pub(super) times: Times,
    pub(super) weights: Weights,
    pub(super) is_paused: bool,
    pub(super) buckets: u32,
    pub(super) moved_to: Option<Cow<'a, str>>,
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
    Item::default().read_row(json).map_or_else(Decoded::Bad, Item::decode)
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
        if let Err(expected) = reader_of(name)(&mut view, &json.into()) {
            let found = Escaped(excerpt(json));
            return Decoded::Bad(Problem::new(&view.key, name, format_args!("must be {expected}, but is {found}")));
        }
    }
    match view.lack() {
        Some((name, fault)) => Decoded::Bad(Problem::new(&view.key, name, fault)),
        None => Decoded::Lease(view),
    }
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
    /// The attribute that keeps it from being a lease, and why.
    fn lack(&self) -> Option<(&'static str, &'static str)> {
        match self {
            LeaseView { counter: None, .. } => Some((COUNTER, "is missing")),
            LeaseView { owner_switches: None, .. } => Some((OWNER_SWITCHES, "is missing")),
            _ if self.sequence.is_empty() => Some((CHECKPOINT, "is missing")),
            _ => self.hash_keys().filter(|(start, end)| start > end).map(|_| (HASH_START, "is above endingHashKey")),
        }
    }

    /// Whether the attributes that it has read make a lease.
    pub(super) fn is_whole(&self) -> bool {
        !self.key.is_empty() && !self.is_other && self.lack().is_none()
    }

    fn hash_keys(&self) -> Option<(&HashKey<'a>, &HashKey<'a>)> {
        self.hash_start.as_ref().zip(self.hash_end.as_ref())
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
            back_off: self.back_off.filter(|back_off| Some(back_off.counter) == self.counter),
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
        let position = |sequence: &str, sub| Position::new(sequence, sub).expect("its reader has checked both parts");
        let owned = |text: Option<Cow<'_, str>>| text.map(Cow::into_owned);
        Lease {
            is_shard: self.is_shard(),
            placement: self.placement(),
            written_by_leasekit: self.written_by_leasekit(),
            leaving: self.leaving && self.written_by_leasekit(),
            hash_range: self.hash_keys().map(|(start, end)| HashRange { start: start.number(), end: end.number() }),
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
            back_off: self.back_off,
            times: self.times,
            moved_to: owned(self.moved_to),
        }
    }
}
