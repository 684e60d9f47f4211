//! A lock's row: a lease with a few more attributes.

use crate::{
    Millis,
    base::json::RawObject,
    lease::{
        attribute::{COUNTER, ENTITY_TYPE, KEY, OWNER},
        lock::{ENTITY, RENEWED_AT, SERVICES, TOKEN, VALUE, WANTED},
    },
    lock::{Leader, announcement::read_services, history::History, state::ContenderState},
    store::{Edit, Outcome, Row, StoreError, Value, Write, apply, item},
};

/// What a lock's row has beyond a lease.
#[derive(Default)]
pub(super) struct Extras {
    pub renewed_at: Millis,
    pub wanted: bool,
    pub leader: Option<Leader>,
    pub history: History,
}

/// Splits a row into its extras and the plain lease that the worker's own rules can judge.
pub(super) fn open(key: &str, row: &mut Row) -> Result<Extras, StoreError> {
    let fault =
        || StoreError::invalid(format!("the row {key:?} is not a lock's; choose another name, or delete the row"));
    let item = RawObject::parse(row.as_str()).map_err(|_| fault())?;
    let text = |name| item.get(name).and_then(item::text).unwrap_or_default();
    let number = |name| item.get(name).and_then(item::whole_number);
    if text(ENTITY_TYPE) != ENTITY {
        return Err(fault());
    }
    let leader = |token| Leader { token, value: text(VALUE).into(), services: read_services(&text(SERVICES)) };
    let extras = Extras {
        renewed_at: number(RENEWED_AT).unwrap_or(0),
        wanted: item.get(WANTED).is_some(),
        leader: item.get(OWNER).and(number(TOKEN)).map(leader),
        history: History::read(&item),
    };
    if let Outcome::Applied(Some(lease)) = apply(Some(row), &Write::to(key).remove(ENTITY_TYPE))? {
        *row = lease;
    }
    Ok(extras)
}

fn edit_of<'a>(write: &'a Write, attribute: &str) -> Option<&'a Edit> {
    write.patch.iter().find(|change| change.attribute == attribute).map(|change| &change.edit)
}

pub(super) fn complete_release(write: Write) -> Write {
    write.remove(VALUE).remove(SERVICES)
}

/// Adds the extras to a claim or a renewal.
pub(super) fn complete(write: Write, turn: &mut ContenderState) -> Write {
    let token = edit_of(&write, OWNER).and(edit_of(&write, COUNTER)).cloned();
    let mut write = write.set(RENEWED_AT, Value::number(turn.now.wall));
    if token.is_some() || turn.announcement.is_unpublished() {
        write = write
            .set(SERVICES, Value::Text(turn.announcement.send()))
            .set(VALUE, Value::text(&turn.announcement.value));
    }
    write = match (&turn.run, &token) {
        (Some(run), Some(Edit::Set(Value::Number(token)))) => run.add_start(write, token, turn.now.wall),
        (Some(run), _) if run.has_succeeded => run.add_success(write, turn.now.wall),
        _ => write,
    };
    match token {
        Some(token) => write.edit(TOKEN, token).set(ENTITY_TYPE, Value::text(ENTITY)).remove(WANTED),
        None => write,
    }
}

/// Says that someone waits. The counter stays, so it disturbs neither the holder nor anyone's count to expiry.
pub(super) fn want(key: &str, holder: &str) -> Write {
    Write::to(key).expecting(OWNER, Some(Value::text(holder))).set(WANTED, Value::Bool(true))
}

/// A DynamoDB condition on a lock's row that holds only during one turn.
///
/// Bind `:holder` (S) and `:token` (N) as [`Action::Won`](crate::lock::Action::Won) gives them.
pub const CONDITION: &str = "leaseOwner = :holder AND leasekitToken = :token";
/// The partition key of the table that has a lock's row.
pub const KEY_ATTRIBUTE: &str = KEY;
