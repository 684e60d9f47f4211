//! A shard's row: reading it, and every write to it that is not the worker's. None of them touches a live counter.

use super::{Shard, Start};
use crate::{
    Millis,
    base::json::RawObject,
    lease::{
        HashRange, Lease,
        attribute::*,
        decode::{Decoded, decode_item},
        page::read_items,
        position::SHARD_END,
        sibling_key, writes,
    },
    store::{Page, Row, StoreError, Value, Write, item},
};

/// A row that is a lease, or that was meant to be one.
#[derive(Debug)]
pub(super) struct Stored {
    pub key: String,
    /// `None` if the row is damaged. It then counts as unfinished, and is never written.
    pub lease: Option<Lease>,
    /// The stream that it belongs to, unless only KCL has seen it.
    pub identity: Option<String>,
    /// The time that `LATEST` or `AT_TIMESTAMP` stands for.
    pub start_ms: Option<Millis>,
    pub was_rewound: bool,
}

impl Stored {
    fn from_item(item: &RawObject<'_>) -> Option<Stored> {
        let (key, lease) = match decode_item(item) {
            Decoded::Lease(view) => {
                let lease = view.into_lease();
                (lease.key.clone(), Some(lease))
            }
            Decoded::Bad(problem) => (problem.key, None),
            Decoded::Other(_) => return None,
        };
        let identity = item.get(STREAM_IDENTITY).and_then(item::text).map(Into::into);
        let start_ms = item.get(START_TIME).and_then(item::whole_number);
        Some(Stored { key, lease, identity, start_ms, was_rewound: item.get(REWIND).is_some() })
    }

    pub fn from_row(row: &Row) -> Option<Stored> {
        Stored::from_item(&RawObject::parse(row.as_str()).ok()?)
    }

    /// Adds a page's rows, and returns where the next page starts.
    pub fn read_page(page: &Page, found: &mut Vec<Stored>) -> Result<Option<String>, StoreError> {
        read_items(page, &mut |item| found.extend(item.ok().and_then(Stored::from_item)))
    }

    pub fn is_at(&self, sentinel: &str) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.position.sequence() == sentinel)
    }

    /// The time that its children start at if it ends without a record from after that. Only a rewind can leave a
    /// closed shard at `LATEST`, and elsewhere KCL's workers could not read a child that starts at a time.
    pub fn inherited_time(&self) -> Option<Millis> {
        self.start_ms.filter(|_| self.is_at("AT_TIMESTAMP") || (self.is_at("LATEST") && self.was_rewound))
    }

    pub fn is_finished(&self) -> bool {
        self.is_at(SHARD_END)
    }

    pub fn has_started(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.position.is_record() || lease.is_finished())
    }
}

/// What the rows of one stream have in common.
#[derive(Debug, Default)]
pub(super) struct StreamKeys {
    /// The stream's ARN and creation time.
    pub identity: String,
    /// KCL's `account:name:epoch`, in a table with multi-stream keys.
    pub identifier: Option<String>,
}

impl StreamKeys {
    pub fn key(&self, shard_id: &str) -> String {
        sibling_key(self.identifier.as_deref(), shard_id)
    }

    /// What every key starts with.
    pub fn prefix(&self) -> String {
        self.key("shardId-")
    }

    pub fn shard_id<'a>(&self, key: &'a str) -> Option<&'a str> {
        let id = match &self.identifier {
            Some(identifier) => key.strip_prefix(&**identifier)?.strip_prefix(':')?,
            None => key,
        };
        id.starts_with("shardId-").then_some(id)
    }

    /// A row that KCL reads. `latest` is the time that [`Start::Latest`] stands for.
    pub fn create(&self, shard: &Shard, parents: &[String], start: Start, latest: Millis, counter: u64) -> Write {
        let mut write = writes::create(&self.key(&shard.id), counter, parents)
            .remove(CURSOR)
            .set(STREAM_IDENTITY, Value::text(&self.identity));
        if let Some((sentinel, time)) = match start {
            Start::Oldest => None,
            Start::Latest => Some(("LATEST", latest)),
            Start::Time(time) => Some(("AT_TIMESTAMP", time)),
        } {
            write = write.set(CHECKPOINT, Value::text(sentinel)).set(START_TIME, Value::number(time));
        }
        // KCL cannot read the range of a shard with one hash key.
        let HashRange { start, end } = shard.hash_range;
        if start < end {
            write = write.set(HASH_START, Value::Text(start.to_string())).set(HASH_END, Value::Text(end.to_string()));
        }
        if let Some(identifier) = &self.identifier {
            write = write.set(STREAM, Value::text(identifier)).set(SHARD_ID, Value::text(&shard.id));
        }
        write
    }
}

/// Gives an existing row an attribute that it lacks.
pub(super) fn add(key: &str, attribute: &'static str, value: Value) -> Write {
    Write::to(key).expecting(KEY, Some(Value::text(key))).expecting(attribute, None).set(attribute, value)
}

/// Deletes a row, unless someone has reopened it.
pub(super) fn delete(key: &str) -> Write {
    Write { delete: true, ..Write::to(key).expecting(CHECKPOINT, Some(Value::text(SHARD_END))) }
}
