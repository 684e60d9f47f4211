//! The writes of a semaphore's contender.

use super::{Line, MOST_STRAYS, SemaphoreProtocol};
use crate::{
    lease::{
        attribute::{COUNTER, DURATION, ENTITY_TYPE, OWNER, STAMP},
        lock::{ENTITY, RENEWED_AT, SERVICES, STILL, TOKEN, VALUE, WANTED},
        writes::{Ownership, create, next_token},
    },
    lock::state::ContenderState,
    store::{Edit, Value, Write},
};

/// DynamoDB's expressions have at most 4 KB. Any further entries of the dead expire one by one.
const MOST_CLEARED: usize = 400;

impl SemaphoreProtocol {
    /// A write to a row that is open for this number of permits.
    fn joint_write(&self, turn: &ContenderState) -> Write {
        let write = Write::to(&self.key).expecting(OWNER, Some(Value::text(&self.owner)));
        let write = write.edit(COUNTER, Edit::Increment).edit(STAMP, Edit::Increment);
        match &self.line {
            Some(line) => write.set(STILL, Value::Text(self.sightings.to_stored(line, turn.now))),
            None => write,
        }
    }

    fn ownership<'a>(&'a self, line: &'a Line) -> Option<Ownership<'a>> {
        Some(Ownership { key: &self.key, counter: line.counter?, owner: line.owner.as_deref(), checkpoint_owner: None })
    }

    /// Each sign of life differs from the last, so that an entry which looks the same has stood still.
    fn sign_of_life(&mut self, write: Write, name: &str, turn: &ContenderState) -> Write {
        self.writes += 1;
        let value = Value::Text(format!("{} {} {}", self.writes, turn.duration, turn.now.wall));
        write.set(name.to_owned(), value).set(RENEWED_AT, Value::number(turn.now.wall))
    }

    /// Every attribute of its own that the row may have.
    fn traces(&self) -> Vec<String> {
        let seen = self.line.iter().filter(|line| self.is_open(line)).flat_map(|line| line.entries.keys());
        let seen = seen.filter(|name| name.starts_with(&self.signature));
        seen.chain(
            self.strays
                .iter()
                .filter(|name| self.line.as_ref().is_none_or(|line| !self.is_open(line) || line.get(name).is_none())),
        )
        .cloned()
        .collect()
    }

    /// The last to leave also frees the row, for a plain lock or another number of permits.
    pub(super) fn has_traces(&self) -> bool {
        !self.traces().is_empty()
            || self.line.as_ref().is_some_and(|line| self.is_open(line) && line.entries.is_empty())
    }

    /// A try whose reply was lost has left no list of who came first. So each has a new name, and joins at the back.
    pub(super) fn enter(&mut self, turn: &ContenderState) -> Write {
        let name = format!("{}{}", self.signature, self.writes);
        let write = match &self.line {
            Some(line) if !self.is_open(line) => self.open(line, turn),
            _ => self.traces().into_iter().fold(self.joint_write(turn).expecting(name.clone(), None), Write::remove),
        };
        self.strays.drain(..self.strays.len().saturating_sub(MOST_STRAYS));
        self.strays.push(name.clone());
        self.sign_of_life(write, &name, turn)
    }

    /// Takes a row that is missing, free or expired.
    fn open(&self, line: &Line, turn: &ContenderState) -> Write {
        let token = next_token(line.counter.unwrap_or(0), turn.now.wall);
        let write = match self.ownership(line) {
            Some(ownership) => ownership.claim(&self.owner, turn.duration, turn.now.wall),
            None => create(&self.key, token, &[]).held_by(&self.owner, turn.duration),
        };
        let write = line.entries.keys().take(MOST_CLEARED).cloned().fold(write, Write::remove);
        let write = [VALUE, SERVICES, WANTED, STILL].into_iter().fold(write, Write::remove);
        write.set(ENTITY_TYPE, Value::text(ENTITY)).set(TOKEN, Value::number(token))
    }

    /// It expects its entry, which must never come back once it has been removed.
    pub(super) fn renew(&mut self, turn: &ContenderState) -> Write {
        let (line, place) = self.line.as_ref().zip(self.place.as_ref()).expect("only an entry is renewed");
        let (name, value) = (place.name.clone(), line.get(&place.name).map(|entry| Value::text(&entry.value)));
        let mut write = self.joint_write(turn).expecting(name.clone(), value);
        // Whoever takes the whole row over must wait for the longest of its leases.
        if line.duration < turn.duration {
            write = write.expecting(DURATION, Some(Value::number(line.duration))).stating(turn.duration);
        }
        self.sign_of_life(write, &name, turn)
    }

    pub(super) fn evict(&self, turn: &ContenderState) -> Write {
        let (line, (_, index)) = self.line.as_ref().zip(self.next_expiry).expect("an entry has expired");
        let entry = &line.entries[index];
        self.joint_write(turn).expecting(entry.name.clone(), Some(Value::text(&entry.value))).remove(entry.name.clone())
    }

    pub(super) fn leave(&self, turn: &ContenderState) -> Write {
        let alone = self.line.as_ref().filter(|line| self.is_open(line) && self.others(line).next().is_none());
        let write =
            alone.and_then(|line| self.ownership(line)).map_or_else(|| self.joint_write(turn), Ownership::release);
        self.traces().into_iter().fold(write, Write::remove)
    }
}
