//! The conditional writes that create, claim, keep and give back a lease.

use crate::{
    Millis,
    base::limits::MAX_COUNTER,
    lease::{Position, attribute::*},
    store::{Edit, Value, Write},
};

/// The three attributes that say who has a row, as last seen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ownership<'a> {
    pub key: &'a str,
    pub counter: u64,
    pub owner: Option<&'a str>,
    pub checkpoint_owner: Option<&'a str>,
}

impl Write {
    pub(crate) fn set_position(self, sequence: &'static str, sub: &'static str, position: &Position) -> Write {
        self.set(sequence, Value::text(position.sequence())).set(sub, Value::number(position.sub_sequence()))
    }

    /// Expects this checkpoint, in the form of [`Lease::checkpoint`](super::Lease::checkpoint).
    pub(crate) fn expecting_checkpoint(self, is_shard: bool, checkpoint: &str) -> Write {
        let Some(position) = checkpoint.parse::<Position>().ok().filter(|_| is_shard) else {
            return self.expecting(CURSOR, Some(Value::text(checkpoint)));
        };
        let write = self.expecting(CHECKPOINT, Some(Value::text(position.sequence())));
        // Beside a sentinel, KCL keeps other things there.
        let sub = Some(Value::number(position.sub_sequence()));
        if position.is_record() { write.expecting(CHECKPOINT_SUB, sub) } else { write }
    }

    fn set_counter(self, counter: u64) -> Write {
        self.set(COUNTER, Value::number(counter)).set(STAMP, Value::number(counter))
    }

    /// Makes `me` the holder, and tells others how long to wait for it.
    pub(crate) fn held_by(self, me: &str, duration: Millis) -> Write {
        self.set(OWNER, Value::text(me)).stating(duration)
    }

    pub(crate) fn after(self, parents: Vec<String>) -> Write {
        if parents.is_empty() { self.remove(PARENTS) } else { self.set(PARENTS, Value::TextSet(parents)) }
    }

    pub(crate) fn stating(self, duration: Millis) -> Write {
        self.set(DURATION, Value::number(duration))
    }
}

/// The fencing token of a claim. The wall clock keeps tokens rising when a row is deleted, or its table is restored.
pub(crate) fn next_token(counter: u64, wall: Millis) -> u64 {
    wall.max(counter + 1).min(MAX_COUNTER)
}

/// A new, unowned row with every attribute that KCL requires.
pub(crate) fn create(key: &str, counter: u64, parents: &[String]) -> Write {
    let write = Write::to(key)
        .expecting(KEY, None)
        .set_counter(counter)
        .set(OWNER_SWITCHES, Value::number(0))
        .set_position(CHECKPOINT, CHECKPOINT_SUB, &Position::trim_horizon())
        .set(CURSOR, Value::Null);
    if parents.is_empty() { write } else { write.set(PARENTS, Value::TextSet(parents.to_vec())) }
}

/// A write that every store rejects: it expects a counter on a row that does not exist.
pub(crate) fn probe(key: &str) -> Write {
    Write::to(key).expecting(KEY, None).expecting(COUNTER, Some(Value::number(0))).remove(LEAVING)
}

impl Ownership<'_> {
    pub fn expecting_owners(self) -> Write {
        Write::to(self.key)
            .expecting(OWNER, self.owner.map(Value::text))
            .expecting(CHECKPOINT_OWNER, self.checkpoint_owner.map(Value::text))
    }

    pub fn expecting_all(self) -> Write {
        self.expecting_owners().expecting(COUNTER, Some(Value::number(self.counter)))
    }

    pub fn renew(self) -> Write {
        self.expecting_all().set_counter(self.counter + 1)
    }

    /// Takes a row that is free, has expired or names `me`. Its counter becomes the [`next_token`].
    pub fn claim(self, me: &str, duration: Millis, wall: Millis) -> Write {
        let write = self.expecting_all().set_counter(next_token(self.counter, wall));
        let write = write.held_by(me, duration).remove(CHECKPOINT_OWNER).remove(LEAVING);
        let switches = self.owner.is_some_and(|owner| owner != me);
        if switches { write.edit(OWNER_SWITCHES, Edit::Increment) } else { write }
    }

    /// Gives the row to the worker that asked for it, or else to nobody.
    pub fn release(self) -> Write {
        let holder = if self.checkpoint_owner.is_some() { CHECKPOINT_OWNER } else { OWNER };
        self.renew().remove(holder).remove(LEAVING)
    }

    /// Asks `holder` for the row. It ignores the counter, or a busy holder would always outrun it.
    pub fn request(self, me: &str, holder: &str) -> Write {
        self.expecting_owners().set(OWNER, Value::text(me)).set(CHECKPOINT_OWNER, Value::text(holder))
    }

    /// Takes a request back.
    pub fn withdraw(self, holder: &str) -> Write {
        self.expecting_owners().set(OWNER, Value::text(holder)).remove(CHECKPOINT_OWNER)
    }

    /// Steps out of a handoff in which the row names this worker as holder although it holds nothing.
    ///
    /// The counter stays: the next owner may be a KCL 2 worker that is already renewing it.
    pub fn step_aside(self) -> Write {
        self.expecting_all().remove(CHECKPOINT_OWNER).remove(LEAVING)
    }
}
