//! The progress of one hold, from the handler's call to the store's acknowledgement.

use std::sync::Arc;

use super::{
    Link, Progress,
    chain::{Chain, Cursor},
    failures::clearing,
};
use crate::{
    base::{
        Id,
        limits::{MAX_CURSOR_BYTES, MAX_STATE_BYTES},
    },
    lease::{Lease, Position, attribute::*},
    store::{Value, Write},
};

const FINISHED: &str = "the lease is finished, and that is final";

#[derive(Clone, Debug)]
enum Mark {
    Cursor(String),
    Position(Position),
}

impl Mark {
    /// In the form of [`Lease::checkpoint`].
    fn text(&self) -> Arc<str> {
        match self {
            Mark::Cursor(cursor) => cursor.as_str().into(),
            Mark::Position(position) => position.to_string().into(),
        }
    }
}

/// Calls coalesce: every write carries the newest progress until one is acknowledged.
#[derive(Debug, Default)]
pub(crate) struct PendingProgress {
    /// For a shard, the furthest position that was stored or asked for.
    furthest: Option<Position>,
    /// Whether the row has, or is about to have, a prepared checkpoint.
    is_prepared: bool,
    checkpoint: Option<Mark>,
    prepared: Option<(Mark, Option<Vec<u8>>)>,
    finishing: bool,
    calls: Vec<Id>,
    /// How many of the calls the latest write carries.
    sent: usize,
    /// The checkpoint that the row has, if every transaction has committed.
    follows: Cursor,
    /// The checkpoints that were sent since one was acknowledged. Any of them may have landed.
    carried: Vec<Arc<str>>,
    /// Once the handler has used a transaction, progress is stored only if the row is at `follows`.
    chain: Option<Box<Chain>>,
    /// Checkpoints for transactions, which wait until the store has what was asked for before them.
    unlinked: Vec<String>,
}

/// Why a checkpoint of `key` cannot be stored.
pub(crate) fn refusal(key: &str, fault: &str) -> String {
    format!("cannot checkpoint {key:?}: {fault}")
}

/// What the cursor of a [`Link`] changes in a row.
pub(crate) fn checkpoint_write(key: &str, is_shard: bool, cursor: &str) -> Write {
    let position = cursor.parse().ok().filter(|_| is_shard);
    let checkpoint = Some(position.map_or_else(|| Mark::Cursor(cursor.into()), Mark::Position));
    PendingProgress { checkpoint, ..PendingProgress::default() }.add_to(clearing(Write::to(key)))
}

impl PendingProgress {
    pub fn new(lease: &Lease) -> PendingProgress {
        let furthest = lease.is_shard.then(|| lease.position.clone());
        PendingProgress {
            furthest,
            is_prepared: lease.pending_position.is_some(),
            follows: lease.checkpoint().map(Into::into),
            ..PendingProgress::default()
        }
    }

    /// For a key that is no shard.
    pub fn from_cursor(cursor: Option<&str>) -> PendingProgress {
        PendingProgress { follows: cursor.map(Into::into), ..PendingProgress::default() }
    }

    /// What the row has if every transaction has committed. `None` if the handler has used none.
    pub fn transacted(&self) -> Option<&str> {
        self.chain.as_ref().and(self.follows.as_deref())
    }

    pub fn has_unsaved(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Returns whether the call has to wait for a write, or why it is refused.
    pub fn record(&mut self, call: Id, progress: Progress) -> Result<bool, String> {
        match progress {
            Progress::Finish => self.finishing = true,
            _ if self.finishing => return Err(FINISHED.into()),
            Progress::Checkpoint(text) => {
                // A handler that goes back one step takes its last transaction for failed. It may have committed.
                let text = self.canonical(text);
                self.retract_last(|follows, cursor| follows == Some(&text) && cursor != text);
                let mark = self.mark(text)?;
                if let Mark::Position(position) = &mark {
                    let is_settled = !self.has_unsaved() && !self.is_prepared && self.chain.is_none();
                    if self.furthest.as_ref() == Some(position) && is_settled {
                        return Ok(false);
                    }
                    self.furthest = Some(position.clone());
                }
                self.checkpoint = Some(mark);
                self.prepared = None;
                self.is_prepared = false;
            }
            Progress::Prepare { cursor, state } => {
                let size = state.as_ref().map_or(0, Vec::len);
                if size > MAX_STATE_BYTES {
                    return Err(format!(
                        "the state has {size} bytes; keep it to {MAX_STATE_BYTES}, or store it elsewhere"
                    ));
                }
                self.prepared = Some((self.mark(cursor)?, state));
                self.is_prepared = true;
            }
        }
        self.calls.push(call);
        Ok(true)
    }

    /// Takes a checkpoint that goes into a transaction. It comes out of [`PendingProgress::next_link`].
    pub fn transact(&mut self, cursor: String) {
        self.unlinked.push(cursor);
    }

    /// The next one's link, or why it is refused. It waits for every write, since one that is sent again could
    /// otherwise land after the transaction, and take its checkpoint back.
    pub fn next_link(&mut self, key: &str) -> Option<Result<Link, String>> {
        let cursor = (!self.unlinked.is_empty() && !self.has_unsaved()).then(|| self.unlinked.remove(0))?;
        Some(self.link(cursor).map_err(|fault| refusal(key, &fault)))
    }

    fn link(&mut self, text: String) -> Result<Link, String> {
        if self.finishing {
            return Err(FINISHED.into());
        }
        let text = self.canonical(text);
        let link = match self.chain.get_or_insert_default().retry(&text) {
            Some(link) => link,
            None => {
                let cursor = self.mark(text)?.text();
                self.chain.get_or_insert_default().extend(self.follows.clone(), cursor)
            }
        };
        self.follows = Some(link.cursor.as_str().into());
        self.furthest = self.furthest.as_ref().and_then(|_| link.cursor.parse().ok());
        Ok(link)
    }

    /// Takes in that a link's transaction had written nothing before it.
    pub fn note_bare(&mut self, cursor: &str) {
        if let Some(chain) = &mut self.chain {
            chain.note_bare(cursor);
        }
    }

    /// Expects from now on that the transactions at `position` and after it have not committed.
    pub fn retract(&mut self, position: &Position) {
        while self.retract_last(|_, cursor| cursor.parse::<Position>().is_ok_and(|at| at >= *position)) {}
    }

    fn retract_last(&mut self, is_void: impl Fn(Option<&str>, &str) -> bool) -> bool {
        // A checkpoint or a finish that waits has settled what it follows. A prepared one has not.
        let chain = self.chain.as_mut().filter(|_| self.checkpoint.is_none() && !self.finishing);
        let Some(follows) = chain.and_then(|chain| chain.retract(is_void)) else { return false };
        self.furthest = self.furthest.as_ref().and(follows.as_deref()).and_then(|cursor| cursor.parse().ok());
        self.follows = follows;
        true
    }

    /// One text for each position.
    fn canonical(&self, text: String) -> String {
        self.furthest.as_ref().and_then(|_| text.parse::<Position>().ok()).map_or(text, |it| it.to_string())
    }

    /// Whether the progress that waits can be stored on the row that rejected a write. `has_landed` if an earlier one did.
    pub fn fits(&mut self, row: &Lease, has_landed: bool) -> bool {
        !self.has_unsaved() || self.is_in_step(row.checkpoint().as_deref(), row.is_finished(), has_landed)
    }

    /// Whether a row with this checkpoint is what the hold's transactions and writes should have left.
    pub fn is_in_step(&mut self, stored: Option<&str>, is_finished: bool, has_landed: bool) -> bool {
        if self.chain.is_none() {
            return true;
        }
        let stored: Cursor = stored.map(Into::into);
        let is_own = stored.as_ref().is_some_and(|it| self.carried.contains(it)) || is_finished;
        if has_landed && is_own {
            self.follows.clone_from(&stored);
        }
        self.follows == stored
    }

    fn mark(&self, text: String) -> Result<Mark, String> {
        if text.len() > MAX_CURSOR_BYTES {
            return Err(format!(
                "the cursor has {} bytes; keep it to {MAX_CURSOR_BYTES}, or store it elsewhere",
                text.len()
            ));
        }
        let Some(furthest) = &self.furthest else { return Ok(Mark::Cursor(text)) };
        match text.parse::<Position>() {
            Err(error) => Err(format!("this lease is a Kinesis shard, and {error}")),
            Ok(position) if position.is_end() => Err("SHARD_END is not a checkpoint; finish the lease instead".into()),
            Ok(position) if position < *furthest => Err(format!(
                "{position} is before {furthest}, and a shard never moves back; a checkpoint passes every earlier record, so handle them in order"
            )),
            Ok(position) => Ok(Mark::Position(position)),
        }
    }

    /// Adds everything that is not acknowledged yet.
    pub fn add_to(&mut self, mut write: Write) -> Write {
        self.sent = self.calls.len();
        if let Some(follows) = self.follows.as_ref().filter(|_| self.chain.is_some() && self.has_unsaved()) {
            write = write.expecting_checkpoint(self.furthest.is_some(), follows);
        }
        self.carried.extend(self.checkpoint.as_ref().map(Mark::text));
        self.carried.dedup();
        if self.checkpoint.is_some() || self.finishing {
            write = write.set(OWNER_SWITCHES, Value::number(0));
            write = [PENDING, PENDING_SUB, PENDING_CURSOR, PENDING_STATE].into_iter().fold(write, Write::remove);
        }
        write = match &self.checkpoint {
            Some(Mark::Cursor(cursor)) => write.set(CURSOR, Value::text(cursor)),
            Some(Mark::Position(position)) => write.set_position(CHECKPOINT, CHECKPOINT_SUB, position),
            None => write,
        };
        if self.finishing {
            return write.set_position(CHECKPOINT, CHECKPOINT_SUB, &Position::shard_end());
        }
        let Some((mark, state)) = &self.prepared else { return write };
        write = match mark {
            Mark::Cursor(cursor) => write.set(PENDING_CURSOR, Value::text(cursor)),
            Mark::Position(position) => write.set_position(PENDING, PENDING_SUB, position),
        };
        match state {
            Some(state) => write.set(PENDING_STATE, Value::Bytes(state.clone())),
            None => write.remove(PENDING_STATE),
        }
    }

    /// The same, with the time for operators.
    pub fn add_dated_to(&mut self, write: Write, wall: crate::Millis) -> Write {
        let names = [self.checkpoint.is_some().then_some(PROGRESS_AT), self.finishing.then_some(SUCCEEDED_AT)];
        self.add_to(names.into_iter().flatten().fold(write, |write, name| write.set(name, Value::number(wall))))
    }

    /// The calls that the write just applied has satisfied.
    pub fn acknowledge(&mut self) -> Vec<Id> {
        let saved = self.calls.drain(..std::mem::take(&mut self.sent)).collect();
        if let Some(stored) = std::mem::take(&mut self.carried).pop() {
            self.follows = Some(stored);
            self.chain = self.chain.take().map(|_| Box::default());
        }
        if self.calls.is_empty() {
            self.checkpoint = None;
            self.prepared = None;
        }
        saved
    }

    /// Every call that still waits. No later write carries their progress.
    pub fn abandon(&mut self) -> Vec<Id> {
        std::mem::take(self).calls
    }
}
