//! Changing one lease on a running fleet.
//!
//! The operator asks for the lease as a worker would, and waits for the yield or for expiry. One conditional write
//! then raises the counter, makes the change and frees the row. Every checkpoint of the former holder expects an
//! older counter, so none can undo it. Each move follows from the row as last read, so lost replies do no harm, and
//! whatever an operator that dies leaves behind expires as a dead worker's rows do.

use super::{
    Change, ChangeOutcome, Target,
    undo::{self, Saved},
    watch::TableWatch,
};
use crate::{
    Millis,
    hold::access::{Access, RowState},
    lease::{Lease, Position, attribute::*, marked::DAY, writes::Ownership},
    store::{Edit, Row, Value, Write},
};

#[derive(Clone, Debug)]
pub(super) enum Goal {
    /// The target fits the row: a shard's checkpoint is a position, and `Latest` has become a time.
    Rewind(Place),
    Restore(Box<Saved>),
    Evict,
    Pause,
    Resume,
    Remove,
    /// To the worker with this id.
    Move(String),
}

/// A checkpoint as it is stored.
#[derive(Clone, Debug)]
pub(super) enum Place {
    /// With the time that a sentinel stands for.
    Shard(Position, Option<Millis>),
    Cursor(Option<String>),
}

impl Place {
    /// Or why `lease` cannot go there.
    pub fn new(lease: &Lease, to: &Target, now: Millis) -> Result<Place, String> {
        let sentinel = |name, time| Place::Shard(Position::new(name, 0).expect("a sentinel"), Some(time));
        match (to, lease.is_shard) {
            (Target::Oldest, false) => Ok(Place::Cursor(None)),
            (Target::Checkpoint(cursor), false) => Ok(Place::Cursor(Some(cursor.clone()))),
            (_, false) => {
                Err("it is not a Kinesis shard, so it has no latest and no time; give a cursor, or oldest".into())
            }
            (Target::Oldest, true) => Ok(Place::Shard(Position::trim_horizon(), None)),
            (Target::Latest, true) => Ok(sentinel("LATEST", now)),
            (Target::Time(time), true) if *time > now => Err("that time is in the future; give latest instead".into()),
            (Target::Time(time), true) => Ok(sentinel("AT_TIMESTAMP", *time)),
            (Target::Checkpoint(text), true) => match text.parse::<Position>() {
                Ok(position) if position.is_record() => Ok(Place::Shard(position, None)),
                _ => Err("it is a Kinesis shard; give SEQUENCE, SEQUENCE:SUB, oldest, latest or a time".into()),
            },
        }
    }

    fn store(&self, write: Write) -> Write {
        let write = [PENDING, PENDING_SUB, PENDING_CURSOR, PENDING_STATE].into_iter().fold(write, Write::remove);
        match self {
            Place::Shard(position, time) => write
                .set_position(CHECKPOINT, CHECKPOINT_SUB, position)
                .edit(START_TIME, time.map_or(Edit::Remove, |time| Edit::Set(Value::number(time)))),
            Place::Cursor(cursor) => write
                .set_position(CHECKPOINT, CHECKPOINT_SUB, &Position::trim_horizon())
                .set(CURSOR, cursor.as_deref().map_or(Value::Null, Value::text)),
        }
    }

    fn is_at(&self, lease: &Lease) -> bool {
        let is_there = match self {
            Place::Shard(position, time) => time.is_none() && lease.position == *position,
            Place::Cursor(cursor) => !lease.is_finished() && lease.cursor == *cursor,
        };
        is_there && lease.pending_checkpoint().is_none()
    }

    fn is_latest(&self) -> bool {
        matches!(self, Place::Shard(position, _) if position.sequence() == "LATEST")
    }
}

pub(super) enum Move {
    /// Asks for the lease, or takes the operator's name off it.
    Prepare(Write),
    /// Takes the row from a KCL worker that does not yield.
    Seize(Write),
    Commit(Write),
    Await,
    Done,
}

pub(super) struct Task {
    pub goal: Goal,
    pub change: Change,
    /// The row, if it has been seen since the last wait.
    pub row: Option<(Row, Lease)>,
    /// The holder, and since when it has been waited for.
    awaited: Option<String>,
    awaited_since: Millis,
    /// The counter that the last commit expected. It may have landed.
    pub committed: Option<u64>,
    /// Whether a KCL worker may be working on, unaware that it has lost the row.
    pub is_seized: bool,
    /// Why the operator now only takes its name off the row.
    pub given_up: Option<String>,
    was_finished: bool,
}

impl Task {
    pub fn new(lease: &Lease, goal: Goal) -> Task {
        let mut task = Task {
            goal,
            change: Change::of(lease),
            row: None,
            awaited: None,
            awaited_since: 0,
            committed: None,
            is_seized: false,
            given_up: None,
            was_finished: lease.is_finished(),
        };
        task.describe(lease);
        task
    }

    /// Says what a commit on this row changes.
    pub fn describe(&mut self, lease: &Lease) {
        let (to, is_finished) = match &self.goal {
            Goal::Rewind(Place::Shard(position, _)) => (Some(position.to_string()), false),
            Goal::Rewind(Place::Cursor(cursor)) => (cursor.clone(), false),
            Goal::Restore(saved) if lease.is_shard => {
                (Some(saved.lease.position.to_string()), saved.lease.is_finished())
            }
            Goal::Restore(saved) => (saved.lease.cursor.clone(), saved.lease.is_finished()),
            Goal::Remove => (None, lease.is_finished()),
            Goal::Evict | Goal::Pause | Goal::Resume | Goal::Move(_) => (lease.checkpoint(), lease.is_finished()),
        };
        self.change.from = lease.checkpoint();
        self.change.to = to;
        self.change.reopens = lease.is_finished() && !is_finished;
    }

    /// How it has turned out, if the row needs no change any more. `row` is `None` in a preview.
    pub fn outcome(&self, row: Option<&Row>, lease: &Lease, me: &str) -> Option<(ChangeOutcome, &'static str)> {
        let has_passed = self.committed.is_some_and(|counter| lease.counter > counter);
        let unchanged = |why| Some((ChangeOutcome::Unchanged, why));
        let changed = Some((ChangeOutcome::Changed, ""));
        match &self.goal {
            Goal::Rewind(_) if has_passed && row.and_then(undo::rewind_of).is_some_and(|id| id == me) => changed,
            Goal::Rewind(place) if place.is_latest() && lease.is_finished() => unchanged("it is finished"),
            Goal::Rewind(place) if lease.holder().is_none() && place.is_at(lease) => unchanged("it is there already"),
            Goal::Restore(saved) if saved.removed.is_some() => match row.and_then(undo::rewind_of) {
                Some(id) if id == saved.rewind && has_passed => changed,
                Some(id) if id == saved.rewind => unchanged("that is undone already"),
                _ => None,
            },
            Goal::Restore(saved) if row.is_some_and(|row| undo::rewind_of(row).as_ref() != Some(&saved.rewind)) => {
                if has_passed {
                    changed
                } else {
                    unchanged("this is not its last rewind, or that is undone already")
                }
            }
            Goal::Evict if has_passed => changed,
            Goal::Evict if self.change.holder.is_none() => unchanged("nobody holds it"),
            Goal::Evict if ![Some(me), self.change.holder.as_deref()].contains(&lease.holder()) => {
                unchanged("it has left that holder meanwhile")
            }
            Goal::Pause if lease.is_paused() && has_passed => changed,
            Goal::Pause if lease.is_paused() && lease.holder().is_none() => unchanged("it is paused already"),
            Goal::Pause if lease.is_finished() => unchanged("it is finished"),
            Goal::Resume if !lease.is_paused() && has_passed => changed,
            Goal::Resume if !lease.is_paused() && !lease.has_back_off() => unchanged("it is not paused"),
            // It may be a new row, and to remove that too would put its empty checkpoint into the undo record.
            Goal::Remove if has_passed => {
                Some((ChangeOutcome::Failed, "a worker has taken it meanwhile, or has created it again"))
            }
            // Its children may have started.
            Goal::Remove if lease.is_finished() && !self.was_finished => {
                Some((ChangeOutcome::Failed, "it has finished meanwhile"))
            }
            Goal::Move(to) if has_passed && lease.moved_to.as_ref() == Some(to) => changed,
            Goal::Move(to) if lease.holder() == Some(to) => unchanged("it is there already"),
            _ => None,
        }
    }

    pub fn is_removing(&self) -> bool {
        matches!(self.goal, Goal::Remove) && self.committed.is_some()
    }

    pub fn next_move(&mut self, row: &Row, lease: &Lease, watch: &TableWatch) -> Move {
        let (me, now) = (&*watch.me, watch.host.now());
        let ownership @ Ownership { owner, checkpoint_owner, .. } = ownership(lease);
        let is_mine = lease.holder() == Some(me);
        if self.awaited.as_deref() != lease.holder() {
            self.awaited = lease.holder().map(Into::into);
            self.awaited_since = now;
        }

        if self.given_up.is_some() || self.outcome(Some(row), lease, me).is_some() {
            return match checkpoint_owner {
                _ if is_mine && self.is_seized => Move::Done,
                _ if is_mine => Move::Prepare(ownership.release()),
                Some(holder) if owner == Some(me) => Move::Prepare(ownership.withdraw(holder)),
                _ => Move::Done,
            };
        }
        // The row stays the operator's until it expires, by when KCL has stopped working on it.
        if is_mine && self.is_seized {
            return Move::Commit(self.patch(ownership.renew(), lease, me));
        }
        let state = RowState {
            has_live_holder: lease.holder().is_some() && !is_mine && !watch.is_expired(&lease.key),
            in_handoff: checkpoint_owner.is_some(),
            written_by_leasekit: lease.written_by_leasekit,
        };
        // Whoever has the row next may send no heartbeats.
        let has_day = lease.is_long() || (lease.duration_ms == Some(DAY) && !lease.written_by_leasekit);
        let short = |write: Write| if has_day { write.stating(watch.timing_of(lease).duration) } else { write };
        match state.access(now - self.awaited_since, watch.timing_of(lease)) {
            Access::Ask => Move::Prepare(ownership.request(me, owner.unwrap_or_default())),
            // Only a row that stays the operator's keeps others from starting beside KCL.
            Access::Force if matches!(self.goal, Goal::Remove | Goal::Move(_)) => Move::Await,
            Access::Force => Move::Seize(short(seize(ownership, me))),
            Access::Await => Move::Await,
            Access::Take => {
                let has_successor = checkpoint_owner.is_some() && owner != Some(me) && owner != checkpoint_owner;
                let write = short(ownership.release().remove(CHECKPOINT_OWNER));
                let passes_on = has_successor && !matches!(self.goal, Goal::Pause);
                Move::Commit(self.patch(if passes_on { write } else { write.remove(OWNER) }, lease, me))
            }
        }
    }

    fn patch(&self, write: Write, lease: &Lease, me: &str) -> Write {
        match &self.goal {
            Goal::Rewind(place) => place.store(write).set(REWIND, Value::text(me)),
            Goal::Restore(saved) => saved.restore(write),
            Goal::Evict if lease.moved_to.is_some() => write.remove(MOVED_TO),
            Goal::Evict => write,
            Goal::Pause => write.set(PAUSED, Value::Bool(true)),
            Goal::Resume => write.remove(PAUSED),
            Goal::Remove => Write { patch: Vec::new(), delete: true, ..write },
            Goal::Move(to) => write.set(OWNER, Value::text(to)).set(MOVED_TO, Value::text(to)),
        }
    }
}

/// KCL's writes expect the counter. This one does not, or a busy holder would always outrun it.
pub(super) fn seize(ownership: Ownership<'_>, me: &str) -> Write {
    ownership.expecting_owners().set(OWNER, Value::text(me)).remove(CHECKPOINT_OWNER).edit(COUNTER, Edit::Increment)
}

pub(super) fn ownership(lease: &Lease) -> Ownership<'_> {
    let (owner, checkpoint_owner) = (lease.owner.as_deref(), lease.checkpoint_owner.as_deref());
    Ownership { key: &lease.key, counter: lease.counter, owner, checkpoint_owner }
}
