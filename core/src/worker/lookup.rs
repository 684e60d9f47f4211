//! Who holds a key, from what the worker knows anyway.

use super::Worker;
use crate::{
    Now,
    fleet::directory::Holder,
    hold::key_state::{KeyState, Role},
};

impl Worker {
    /// Whether the key's handler has a valid hold at `now`.
    pub(super) fn holds(&self, state: &KeyState, now: Now) -> bool {
        let Role::Held(held) = &state.role else { return false };
        let is_valid = self.cx.incarnation_until.is_none_or(|until| now.is_before(until));
        is_valid && held.hold.is_some() && held.ended.is_none() && held.deadline(now) > now.monotonic
    }

    /// The keys on which this worker has a valid hold at `now`, in no particular order.
    pub fn held_keys(&self, now: Now) -> Vec<String> {
        self.keys.iter().filter(|(_, state)| self.holds(state, now)).map(|(key, _)| key.to_string()).collect()
    }

    /// It names this worker only while its hold is valid.
    pub fn holder_of(&self, key: &str, now: Now) -> Option<Holder> {
        let id = match self.keys.get(key) {
            Some(state) if self.holds(state, now) => self.id(),
            _ => self.cx.table.holder_of(key).filter(|id| *id != self.id() && !self.stopped)?,
        };
        match &self.heartbeats {
            Some(heartbeats) => heartbeats.describe(id, &self.cx),
            None => Some(Holder::new(id, None)),
        }
    }
}
