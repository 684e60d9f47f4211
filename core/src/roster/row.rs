//! A worker row, and every write to one. The names of its attributes are a stored format.

use std::borrow::Cow;

use super::Announcements;
use crate::{
    base::json::RawObject,
    lease::{
        attribute::{ENTITY_TYPE, KEY},
        marked,
    },
    store::{Edit, Value, Write, item},
};

/// It also keeps every reader of leases from taking the row for one.
const ENTITY: &str = "LEASEKIT_WORKER";
const BEAT: &str = "beat";
const DEAD: &str = "dead";
const CHANGES: &str = "changes";
const RECENT: &str = "recent";
const AVAILABLE: &str = "available";
const LEAVING: &str = "leaving";

const FENCED: &str = "fenced";
const QUIT: &str = "quit";

/// What a worker tells its peers' planners.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Presence {
    /// Whether it would take its share.
    pub is_available: bool,
    /// Whether it is stopping, and wants its peers to ask for its leases.
    pub is_leaving: bool,
}

#[derive(Debug)]
pub(crate) struct WorkerRow<'a> {
    pub id: Cow<'a, str>,
    pub beat: u64,
    pub is_dead: bool,
    /// Whether it ended by its own write, which announced all that it had done.
    pub has_quit: bool,
    pub presence: Presence,
    pub changes: u64,
    recent: Option<&'a str>,
}

impl<'a> WorkerRow<'a> {
    /// `None` for anything else.
    pub fn decode(row: &RawObject<'a>) -> Option<WorkerRow<'a>> {
        row.get(ENTITY_TYPE).and_then(item::text).filter(|entity| entity == ENTITY)?;
        let id = row.get(KEY).and_then(item::text).filter(|id| marked::duration_of(id).is_some())?;
        let flag = |name| row.get(name).and_then(item::boolean) == Some(true);
        Some(WorkerRow {
            id,
            beat: row.get(BEAT).and_then(item::whole_number)?,
            is_dead: row.get(DEAD).is_some(),
            has_quit: row.get(DEAD).and_then(item::text).is_some_and(|end| end == QUIT),
            presence: Presence { is_available: flag(AVAILABLE), is_leaving: flag(LEAVING) },
            changes: row.get(CHANGES).and_then(item::whole_number).unwrap_or(0),
            recent: row.get(RECENT),
        })
    }

    /// The keys of its last `count` changes, if the row still has them all.
    pub fn last_changes(&self, count: u64) -> Option<Vec<String>> {
        let mut keys: Vec<String> = serde_json::from_str(&item::text(self.recent?)?).ok()?;
        Some(keys.split_off(keys.len().checked_sub(count.try_into().ok()?)?))
    }
}

fn new_row(id: &str) -> Write {
    Write::to(id).set(ENTITY_TYPE, Value::text(ENTITY)).set(BEAT, Value::number(0))
}

fn if_alive(id: &str) -> Write {
    Write::to(id).expecting(KEY, Some(Value::text(id))).expecting(DEAD, None)
}

fn announcing(write: Write, announcements: &Announcements) -> Write {
    write.set(CHANGES, Value::number(announcements.count())).set(RECENT, Value::Text(announcements.recent()))
}

pub(crate) fn join(id: &str) -> Write {
    new_row(id).expecting(KEY, None)
}

pub(crate) fn heartbeat(id: &str, presence: Presence, announcements: &Announcements) -> Write {
    announcing(if_alive(id).edit(BEAT, Edit::Increment), announcements)
        .set(AVAILABLE, Value::Bool(presence.is_available))
        .set(LEAVING, Value::Bool(presence.is_leaving))
}

pub(crate) fn quit(id: &str, announcements: &Announcements) -> Write {
    announcing(if_alive(id).set(DEAD, Value::text(QUIT)), announcements)
}

/// For a writer that holds nothing. Its row is dead from the start, so nobody counts it or waits for it.
pub(crate) fn notice(id: &str, announcements: &Announcements) -> Write {
    announcing(new_row(id).set(DEAD, Value::text(QUIT)), announcements)
}

pub(super) fn fence(id: &str, beat: u64) -> Write {
    if_alive(id).expecting(BEAT, Some(Value::number(beat))).set(DEAD, Value::text(FENCED))
}

pub(super) fn collect(id: &str, has_quit: bool) -> Write {
    Write { delete: true, ..Write::to(id).expecting(DEAD, Some(Value::text(if has_quit { QUIT } else { FENCED }))) }
}
