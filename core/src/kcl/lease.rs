//! KCL's `Lease`: a row, and what one worker remembers about it.

use serde::{Deserialize, Serialize};

use super::{LeasingError, error::require};
use crate::{
    Millis,
    balance::kcl,
    base::text::{decimal, excerpt},
    lease::{HashRange, Position, sibling_key},
    store::Value,
};

/// A copy of one row, as KCL's `Lease` class holds it. Changing it stores nothing.
///
/// Two leases are equal when KCL finds them so: by key, owner, counter, both checkpoints, owner switches, parents,
/// hash range, stream and shard id. Both cursors count too.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default = "Lease::unnamed", rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Lease {
    pub(super) key: String,
    /// The heartbeat, and the version that conditional writes expect.
    #[serde(with = "decimal")]
    #[cfg_attr(test, ts(type = "string"), schemars(with = "String"))]
    pub counter: u64,
    /// The holder or, during a handoff, the worker that comes next.
    pub owner: Option<String>,
    /// During a handoff, the worker that still holds the lease.
    pub checkpoint_owner: Option<String>,
    /// How often the lease changed hands since its last checkpoint.
    #[serde(with = "decimal")]
    #[cfg_attr(test, ts(type = "string"), schemars(with = "String"))]
    pub owner_switches: u64,
    /// A shard's checkpoint. Other work stays at `TRIM_HORIZON` until it is finished, at `SHARD_END`.
    pub checkpoint: Position,
    /// A shard's prepared checkpoint.
    pub pending_checkpoint: Option<Position>,
    /// The application's bytes beside the prepared checkpoint.
    #[serde(with = "serde_bytes")]
    #[cfg_attr(test, ts(type = "Uint8Array | null"), schemars(with = "Option<crate::base::Bytes>"))]
    pub pending_state: Option<Vec<u8>>,
    /// The checkpoint of work that is not a shard. KCL has no such field.
    pub cursor: Option<String>,
    /// The prepared checkpoint of work that is not a shard.
    pub pending_cursor: Option<String>,
    /// Whether the row says that it is not a shard, even without a cursor.
    pub takes_cursors: bool,
    /// What must finish first. With several streams these are bare shard ids.
    pub parents: Vec<String>,
    /// The shards that follow this one.
    pub children: Vec<String>,
    #[serde(with = "ends")]
    #[cfg_attr(test, ts(type = "[] | [string, string]"), schemars(with = "Vec<String>"))]
    pub(super) hash_range: Option<HashRange>,
    /// The stream identifier, in a table with several streams.
    pub stream: Option<String>,
    /// The bare shard id, in a table with several streams.
    pub shard_id: Option<String>,
    /// The smoothed throughput in KiB a second. A renewal stores it.
    pub throughput_kbps: Option<f64>,
    /// The application's own attributes. Lists, maps and sets of numbers or bytes stay in the row, but are not here.
    pub attributes: Vec<Attribute>,
    /// Tells one hold from the next within a process. It is never stored, and is no fencing token.
    pub concurrency_token: Option<String>,
    /// When this worker last saw or made the counter move, on its own clock. It is never stored.
    pub last_counter_increment_ms: Option<Millis>,
    /// When a leader stops waiting for the pending handoff, on its own clock. It is never stored.
    pub handoff_deadline_ms: Option<Millis>,
    /// A leader's verdict for one pass. It is never stored.
    pub expired_or_unassigned: bool,
    /// Whether a taker picked it from a live owner. It is never stored.
    pub marked_for_steal: bool,
}

/// One of the application's own attributes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Attribute {
    /// Any name that is not KCL's and does not start with `leasekit`.
    pub name: String,
    /// `None` has the next update remove it.
    pub value: Option<Value>,
}

impl Lease {
    fn unnamed() -> Lease {
        Lease::new("")
    }

    /// An unowned lease at `TRIM_HORIZON`, with the counter at 0.
    pub fn new(key: impl Into<String>) -> Lease {
        Lease {
            key: key.into(),
            counter: 0,
            owner: None,
            checkpoint_owner: None,
            owner_switches: 0,
            checkpoint: Position::trim_horizon(),
            pending_checkpoint: None,
            pending_state: None,
            cursor: None,
            pending_cursor: None,
            takes_cursors: false,
            parents: Vec::new(),
            children: Vec::new(),
            hash_range: None,
            stream: None,
            shard_id: None,
            throughput_kbps: None,
            attributes: Vec::new(),
            concurrency_token: None,
            last_counter_increment_ms: None,
            handoff_deadline_ms: None,
            expired_or_unassigned: false,
            marked_for_steal: false,
        }
    }

    /// A new lease in a table with several streams. `stream` is `ACCOUNT:NAME:CREATION_EPOCH`.
    pub fn multi_stream(stream: &str, shard_id: &str) -> Lease {
        let lease = Lease::new(sibling_key(Some(stream), shard_id));
        Lease { stream: Some(stream.to_owned()), shard_id: Some(shard_id.to_owned()), ..lease }
    }

    /// The unit of work. It never changes.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The hash keys that the shard covers.
    pub fn hash_range(&self) -> Option<HashRange> {
        self.hash_range
    }

    /// Sets the hash range, which cannot change afterwards.
    pub fn set_hash_range(&mut self, range: HashRange) -> Result<(), LeasingError> {
        let key = excerpt(&self.key);
        require!(range.start < range.end, "the hash range of {key:?} must start below its end, or KCL cannot read it");
        require!(self.hash_range.is_none_or(|set| set == range), "the hash range of {key:?} is set, and cannot change");
        self.hash_range = Some(range);
        Ok(())
    }

    /// One of the application's own attributes.
    pub fn attribute(&self, name: &str) -> Option<&Value> {
        self.attributes.iter().find(|attribute| attribute.name == name)?.value.as_ref()
    }

    /// Sets one of the application's own attributes or, with `None`, has the next update remove it.
    pub fn set_attribute(&mut self, name: impl Into<String>, value: Option<Value>) {
        let name = name.into();
        self.attributes.retain(|attribute| attribute.name != name);
        self.attributes.push(Attribute { name, value });
    }

    /// Whether the counter has stood still for longer than `duration_ms`. Exactly that long is not expired.
    ///
    /// A lease whose counter was never seen to move is expired, and so is one that is over 365 days from `as_of_ms`.
    pub fn is_expired(&self, duration_ms: Millis, as_of_ms: Millis) -> bool {
        kcl::is_expired(self.last_counter_increment_ms, duration_ms, as_of_ms)
    }

    /// Whether it has no owner, or is expired.
    pub fn is_available(&self, duration_ms: Millis, as_of_ms: Millis) -> bool {
        self.owner.is_none() || self.is_expired(duration_ms, as_of_ms)
    }

    /// Whether a handoff is pending.
    pub fn shutdown_requested(&self) -> bool {
        self.checkpoint_owner.is_some()
    }

    /// Whether a leader must leave it alone until its holder has yielded. At the deadline it is not blocked.
    ///
    /// Without a deadline it stays blocked. KCL throws there.
    pub fn blocked_on_pending_checkpoint(&self, now_ms: Millis) -> bool {
        self.is_running() && self.shutdown_requested() && self.handoff_deadline_ms.is_none_or(|at| now_ms < at)
    }

    /// Whether a leader would move it by a handoff.
    pub fn is_eligible_for_graceful_shutdown(&self) -> bool {
        self.is_running() && !self.shutdown_requested()
    }

    fn is_running(&self) -> bool {
        !self.expired_or_unassigned && !self.checkpoint.is_end()
    }

    /// The worker that runs the lease now, if it is alive.
    pub fn actual_owner(&self) -> Option<&str> {
        self.checkpoint_owner.as_deref().or(self.owner.as_deref())
    }

    /// Takes over the application's part of `other`, and adds its children to these.
    ///
    /// The key, both owners, the counter, the hash range, the throughput and whatever is never stored stay.
    pub fn update(&mut self, other: &Lease) {
        let other = other.clone();
        self.owner_switches = other.owner_switches;
        self.checkpoint = other.checkpoint;
        self.pending_checkpoint = other.pending_checkpoint;
        self.cursor = other.cursor;
        self.pending_cursor = other.pending_cursor;
        self.stream = other.stream;
        self.shard_id = other.shard_id;
        self.pending_state = other.pending_state;
        self.parents = other.parents;
        self.attributes = other.attributes;
        self.children.extend(other.children);
        self.children = distinct(&self.children);
    }

    /// A clone without the throughput, the handoff deadline and the two marks, as KCL copies.
    #[must_use]
    pub fn copy(&self) -> Lease {
        Lease {
            throughput_kbps: None,
            handoff_deadline_ms: None,
            expired_or_unassigned: false,
            marked_for_steal: false,
            ..self.clone()
        }
    }
}

impl PartialEq for Lease {
    fn eq(&self, other: &Lease) -> bool {
        let within = |some: &[String], all: &[String]| some.iter().all(|parent| all.contains(parent));
        (&self.key, &self.owner, self.counter) == (&other.key, &other.owner, other.counter)
            && (&self.checkpoint, &self.pending_checkpoint) == (&other.checkpoint, &other.pending_checkpoint)
            && (&self.cursor, &self.pending_cursor) == (&other.cursor, &other.pending_cursor)
            && (self.owner_switches, self.hash_range) == (other.owner_switches, other.hash_range)
            && (&self.stream, &self.shard_id) == (&other.stream, &other.shard_id)
            && within(&self.parents, &other.parents)
            && within(&other.parents, &self.parents)
    }
}

/// Each member once, in the order of its first mention.
pub(super) fn distinct(members: &[String]) -> Vec<String> {
    let firsts = members.iter().enumerate().filter(|(index, member)| !members[..*index].contains(member));
    firsts.map(|(_, member)| member.clone()).collect()
}

/// A hash range as its two ends in decimal, or as an empty list.
mod ends {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use crate::lease::HashRange;

    pub fn serialize<S: Serializer>(range: &Option<HashRange>, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(range.iter().flat_map(|range| [range.start.to_string(), range.end.to_string()]))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<HashRange>, D::Error> {
        let [start, end] = &Vec::<String>::deserialize(input)?[..] else { return Ok(None) };
        Ok(Some(HashRange { start: start.parse().map_err(Error::custom)?, end: end.parse().map_err(Error::custom)? }))
    }
}
