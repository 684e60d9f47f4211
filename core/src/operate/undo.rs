//! The undo record. It is a stored format: every version must stay readable.
//!
//! Each line is `{"version":1,"rewind":ID,"item":ITEM}`. ITEM has a row's key and those of [`SAVED`] that it had, in
//! DynamoDB's JSON. A line is saved before its write is sent, so it counts only if the row's `leasekitRewind` is ID.
//! Of several lines for one key, only the last can belong to a write that landed.
//!
//! A removal saves `{"version":2,"removal":ID,"item":ITEM}`, with the whole row. Undoing it sets `leasekitRewind` to ID.

use std::collections::BTreeMap;

use super::Error;
use crate::{
    Millis,
    base::json::{self, RawObject},
    lease::{Lease, attribute::*, decode::decode_text, writes},
    store::{Change, Edit, Outcome, Row, Value, Write, apply, item},
};

const SAVED: [&str; 9] =
    [CHECKPOINT, CHECKPOINT_SUB, CURSOR, START_TIME, PENDING, PENDING_SUB, PENDING_CURSOR, PENDING_STATE, REWIND];

const OF_THE_HOLD: [&str; 8] = [KEY, COUNTER, STAMP, OWNER, CHECKPOINT_OWNER, DURATION, LEAVING, MOVED_TO];

/// One row's values before a rewind or a removal.
#[derive(Clone, Debug)]
pub(super) struct Saved {
    pub rewind: String,
    /// A lease with these values and no others.
    pub lease: Lease,
    values: [Option<Value>; SAVED.len()],
    /// The whole row, if it was removed.
    pub removed: Option<Row>,
}

impl Saved {
    /// A removed row gets all that it had, also if a worker has created it again since.
    pub fn restore(&self, mut write: Write) -> Write {
        let Some(row) = &self.removed else { return restore(&self.values, write) };
        let item = RawObject::parse(row.as_str()).unwrap_or_default();
        for (name, json) in item.iter().filter(|(name, _)| !OF_THE_HOLD.contains(name)) {
            write.patch.retain(|change| change.attribute != name);
            write
                .patch
                .extend(item::value(json).map(|it| Change { attribute: name.to_owned().into(), edit: Edit::Set(it) }));
        }
        restore(&self.values, write).set(REWIND, Value::text(&self.rewind))
    }

    /// Creates a removed row again, free, and with a counter above every token that it has given.
    pub fn recreate(&self, wall: Millis) -> Option<Write> {
        let item = RawObject::parse(self.removed.as_ref()?.as_str()).ok()?;
        let counter = wall.max(item.get(COUNTER).and_then(item::whole_number)?.checked_add(1)?);
        Some(self.restore(writes::create(&self.lease.key, counter, &[])))
    }
}

fn restore(values: &[Option<Value>], write: Write) -> Write {
    let edits = values.iter().map(|value| value.clone().map_or(Edit::Remove, Edit::Set));
    SAVED.into_iter().zip(edits).fold(write, |write, (name, edit)| write.edit(name, edit))
}

/// The rewind that last changed a row.
pub(super) fn rewind_of(row: &Row) -> Option<String> {
    RawObject::parse(row.as_str()).ok()?.get(REWIND).and_then(item::text).map(Into::into)
}

/// Expects the checkpoint that `row` has. A transaction can move that, and leaves the counter alone.
pub(super) fn expecting_saved(write: Write, row: &Row) -> Write {
    let stored = RawObject::parse(row.as_str()).unwrap_or_default();
    let expect = |write: Write, name| write.expecting(name, stored.get(name).and_then(item::value));
    [CHECKPOINT, CHECKPOINT_SUB, CURSOR].into_iter().fold(write, expect)
}

pub(super) fn line(rewind: &str, key: &str, row: &Row) -> String {
    let mut json = String::from(r#"{"version":1,"rewind":"#);
    json::push_string(&mut json, rewind);
    json.push_str(r#","item":{"#);
    item::push_attribute(&mut json, KEY, &Value::text(key));
    let stored = RawObject::parse(row.as_str()).unwrap_or_default();
    for name in SAVED {
        if let Some(value) = stored.get(name).and_then(item::value) {
            item::push_attribute(&mut json, name, &value);
        }
    }
    json + "}}\n"
}

pub(super) fn removal_line(removal: &str, row: &Row) -> String {
    let mut json = String::from(r#"{"version":2,"removal":"#);
    json::push_string(&mut json, removal);
    // JSON has a line break only between its tokens.
    json + r#","item":"# + &row.as_str().replace(['\n', '\r'], " ") + "}\n"
}

pub(super) fn read(record: &str) -> Result<BTreeMap<String, Saved>, Error> {
    let mut saved = BTreeMap::new();
    for (number, line) in (1..).zip(record.split_inclusive('\n')).filter(|(_, line)| !line.trim().is_empty()) {
        let fault = |fault: &str| Error::Invalid(format!("line {number} of the undo record {fault}"));
        let members = match RawObject::parse(line) {
            // The rewind died while it saved this line, and so never sent its write.
            Err(error) if error.is_eof() && !line.ends_with('\n') && !saved.is_empty() => break,
            parsed => parsed.unwrap_or_default(),
        };
        let version = members.get("version").and_then(|version| version.parse::<u32>().ok());
        if version > Some(if members.get("removal").is_some() { 2 } else { 1 }) {
            return Err(fault("is from a later version of leasekit; upgrade this one"));
        }
        let entry = read_line(&members).ok_or_else(|| fault("cannot be read; give what a rewind saved, unchanged"))?;
        saved.insert(entry.lease.key.clone(), entry);
    }
    if saved.is_empty() {
        return Err(Error::Invalid("the undo record is empty; give what a rewind saved".into()));
    }
    Ok(saved)
}

fn read_line(members: &RawObject<'_>) -> Option<Saved> {
    let is_removal = members.get("version").filter(|version| ["1", "2"].contains(version))? == "2";
    let rewind = serde_json::from_str(members.get(if is_removal { "removal" } else { "rewind" })?).ok()?;
    let removed = members.get("item").filter(|_| is_removal).map(|item| Row::from(item.to_owned()));
    if let Some(row) = &removed {
        super::table::judge(decode_text(row.as_str()))?.ok()?;
    }
    let stored = RawObject::parse(members.get("item")?).ok()?;
    let values = SAVED.map(|name| stored.get(name).and_then(item::value));
    // Whatever the record says, restoring it must leave a sound row.
    let blank = writes::create(&item::text(stored.get(KEY)?)?, 0, &[]);
    let Outcome::Applied(Some(row)) = apply(None, &restore(&values, blank)).ok()? else { return None };
    Some(Saved { rewind, lease: super::table::judge(decode_text(row.as_str()))?.ok()?, values, removed })
}
