//! A worker row, and every write to one. The names of its attributes are a stored format.

use std::borrow::Cow;

use super::Announcements;
use crate::{
    base::{
        json::RawObject,
        limits::{MAX_ADDRESS_BYTES, MAX_CAPACITY},
    },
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
const CAPACITY: &str = "capacity";
const MAX_LEASES: &str = "maxLeases";
const ADDRESS: &str = "address";
const LISTS: &str = "lists";
const DRAINING: &str = "draining";
/// Only an operator writes these two, so no late heartbeat can undo an order.
const ORDERS: &str = "orders";
const DRAIN: &str = "drain";
const OBEYED: &str = "obeyed";

const FENCED: &str = "fenced";
const QUIT: &str = "quit";

/// What a worker says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Presence {
    /// Whether it would take its share.
    pub is_available: bool,
    /// Whether it is stopping, and wants its peers to ask for its leases.
    pub is_leaving: bool,
    /// Whether it wants the same, and stays up.
    pub is_draining: bool,
    /// Whether it has a list of keys, and so holds no others.
    pub has_list: bool,
    pub capacity: Option<u32>,
    pub max_leases: Option<u32>,
    pub address: Option<String>,
    /// The number of the last order that it has taken in.
    pub obeyed: u64,
}

/// The last order that an operator has given a worker. The first has the number 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Order {
    pub number: u64,
    pub drains: bool,
}

#[derive(Debug)]
pub(crate) struct WorkerRow<'a> {
    pub id: Cow<'a, str>,
    pub beat: u64,
    pub is_dead: bool,
    /// Whether it ended by its own write, which announced all that it had done.
    pub has_quit: bool,
    pub presence: Presence,
    pub order: Order,
    pub changes: u64,
    recent: Option<&'a str>,
}

impl<'a> WorkerRow<'a> {
    /// `None` for anything else. Nonsense in what only informs counts as absent, so that the worker is still seen.
    pub fn decode(row: &RawObject<'a>) -> Option<WorkerRow<'a>> {
        row.get(ENTITY_TYPE).and_then(item::text).filter(|entity| entity == ENTITY)?;
        let id = row.get(KEY).and_then(item::text).filter(|id| marked::duration_of(id).is_some())?;
        let flag = |name| row.get(name).and_then(item::boolean) == Some(true);
        let count = |name| row.get(name).and_then(item::whole_number).unwrap_or(0);
        let up_to = |name, most| item::number_up_to(row.get(name)?, most);
        let address = row.get(ADDRESS).and_then(item::text).filter(|it| (1..=MAX_ADDRESS_BYTES).contains(&it.len()));
        Some(WorkerRow {
            id,
            beat: row.get(BEAT).and_then(item::whole_number)?,
            is_dead: row.get(DEAD).is_some(),
            has_quit: row.get(DEAD).and_then(item::text).is_some_and(|end| end == QUIT),
            presence: Presence {
                is_available: flag(AVAILABLE),
                is_leaving: flag(LEAVING),
                is_draining: flag(DRAINING),
                has_list: flag(LISTS),
                capacity: up_to(CAPACITY, MAX_CAPACITY),
                max_leases: up_to(MAX_LEASES, u32::MAX),
                address: address.map(Into::into),
                obeyed: count(OBEYED),
            },
            order: Order { number: count(ORDERS), drains: flag(DRAIN) },
            changes: count(CHANGES),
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

/// Every worker reads the row again and again, so it leaves out what is as by default.
fn describing(write: Write, presence: &Presence) -> Write {
    let number = |number: Option<u32>| number.map(|number| Value::number(number.into()));
    let values = [
        (CAPACITY, number(presence.capacity)),
        (MAX_LEASES, number(presence.max_leases)),
        (ADDRESS, presence.address.as_deref().map(Value::text)),
        (LISTS, presence.has_list.then_some(Value::Bool(true))),
        (DRAINING, presence.is_draining.then_some(Value::Bool(true))),
        (OBEYED, (presence.obeyed > 0).then(|| Value::number(presence.obeyed))),
    ];
    values.into_iter().fold(write, |write, (name, value)| write.edit(name, value.map_or(Edit::Remove, Edit::Set)))
}

pub(crate) fn join(id: &str, presence: &Presence) -> Write {
    describing(new_row(id).expecting(KEY, None), presence)
}

/// It follows the order `last`, so a copy that lands late changes nothing.
pub(crate) fn order(id: &str, last: Order, drains: bool) -> Write {
    let write = if_alive(id).expecting(ORDERS, (last.number > 0).then(|| Value::number(last.number)));
    write.edit(ORDERS, Edit::Increment).set(DRAIN, Value::Bool(drains))
}

pub(crate) fn heartbeat(id: &str, presence: &Presence, announcements: &Announcements) -> Write {
    describing(announcing(if_alive(id).edit(BEAT, Edit::Increment), announcements), presence)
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
