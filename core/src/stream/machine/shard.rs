//! One held shard, from a batch's delivery to its checkpoint, and at last to the release.

use std::sync::Arc;

use super::{Action, StreamWorker};
use crate::{
    Millis,
    base::{EndReason, Id, SaveError},
    hold::Progress,
    lease::Position,
    stream::{Cue, Delivery, Record, consumer::FIRST_ID},
    worker::Input,
};

#[derive(Debug, Default, PartialEq)]
pub(super) enum Phase {
    #[default]
    Idle,
    /// The handler has a batch. If it succeeds, this is checkpointed.
    Delivering(Option<String>),
    Checkpointing,
    /// A deferred checkpoint is being stored, and any batch waits. It could land after that batch's transaction.
    CatchingUp(Option<Delivery>),
    Finishing,
    /// The reading is over. The hold goes, with this error, once its own handler has returned.
    Closing(Option<String>),
}

#[derive(Debug, Default)]
pub(super) struct Shard {
    pub phase: Phase,
    /// The checkpoints that the handler has asked for during this batch.
    pub asked: Vec<String>,
    pub has_ended: bool,
    /// Whether a handler of its own runs, and whether that has been given its last batch.
    pub is_open: bool,
    is_last: bool,
    /// Whether its handler checkpoints in transactions. Only the row then knows where a failed batch goes on.
    pub transacts: bool,
    /// The last batch of records.
    tried: Option<Try>,
    /// The automatic checkpoint that waits for the interval to pass, and when it does.
    pub deferred: Option<String>,
    checkpoint_at: Millis,
    /// The bytes of the batch that the handler has, and of those that it has handled since `metered_since`.
    delivered_bytes: u64,
    pub handled_bytes: u64,
    pub metered_since: Millis,
}

impl Shard {
    pub fn new(now: Millis) -> Shard {
        Shard { metered_since: now, ..Shard::default() }
    }

    pub fn catches_up_at(&self) -> Option<Millis> {
        Some(self.checkpoint_at).filter(|_| self.deferred.is_some() && self.phase == Phase::Idle)
    }
}

/// The first record of a batch, and which attempt at it that was.
#[derive(Debug)]
pub(super) struct Try {
    key: Arc<str>,
    position: Position,
    attempt: u32,
}

/// The calls of a hold's own checkpoints: that of a batch or the finish, and the next one for a deferred checkpoint.
fn call_of(hold: Id) -> Id {
    FIRST_ID + 2 * hold
}

impl StreamWorker {
    pub(super) fn deliver(&mut self, hold: Id, mut delivery: Delivery) {
        let Some(shard) = self.shards.get_mut(&hold) else { return };
        match &mut shard.phase {
            Phase::Idle => {}
            Phase::CatchingUp(waiting) => return *waiting = Some(delivery),
            _ => return,
        }
        if let Some(first) = delivery.records.first() {
            let (key, position) = (first.lease_key.clone(), first.position());
            match self.failed.get(&key) {
                Some(failed) if failed.position == position => delivery.attempt += failed.attempt,
                _ => _ = self.failed.swap_remove(&key),
            }
            shard.tried = Some(Try { key, position, attempt: delivery.attempt });
        }
        shard.is_last = delivery.last.is_some();
        shard.phase = Phase::Delivering(delivery.position.clone().filter(|_| delivery.checkpoints));
        let size = |record: &Record| (record.partition_key.len() + record.data.len()) as u64;
        shard.delivered_bytes = delivery.records.iter().map(size).sum();
        self.actions.push(Action::Deliver { hold, delivery });
    }

    pub(super) fn handled(&mut self, hold: Id, error: Option<String>) {
        let Some(shard) = self.shards.get_mut(&hold) else { return };
        let Phase::Delivering(position) = &mut shard.phase else { return };
        if shard.transacts && error.is_some() {
            return self.fail_transaction(hold, error);
        }
        shard.handled_bytes += if error.is_none() { shard.delivered_bytes } else { 0 };
        let Some(position) = position.take().filter(|_| error.is_none()) else { return self.end_batch(hold, error) };
        if self.now < shard.checkpoint_at {
            shard.deferred = Some(position).filter(|_| !shard.transacts);
            return self.end_batch(hold, None);
        }
        shard.deferred = None;
        shard.checkpoint_at = self.now + self.checkpoint_interval;
        self.save(hold, Phase::Checkpointing, Progress::Checkpoint(position));
    }

    fn fail_transaction(&mut self, hold: Id, error: Option<String>) {
        let tried = self.shards.get_mut(&hold).and_then(|shard| shard.tried.take());
        self.failed.extend(tried.map(|tried| (tried.key.clone(), tried)));
        self.release(hold, error);
    }

    pub(super) fn returned(&mut self, hold: Id, error: Option<String>) {
        let Some(shard) = self.shards.get_mut(&hold).filter(|shard| shard.is_open) else { return };
        shard.is_open = false;
        match &mut shard.phase {
            Phase::Closing(cause) => {
                let error = cause.take().or(error);
                self.release(hold, error);
            }
            // Its last batch is handled, and the reader does the rest.
            Phase::Idle | Phase::Checkpointing | Phase::CatchingUp(_) | Phase::Finishing
                if shard.is_last && error.is_none() => {}
            _ => self.release(hold, error),
        }
    }

    pub(super) fn save_deferred(&mut self, hold: Id) {
        let Some(shard) = self.shards.get_mut(&hold) else { return };
        let Some(position) = shard.deferred.take() else { return };
        shard.checkpoint_at = self.now + self.checkpoint_interval;
        self.tell_worker(Input::Save { hold, call: call_of(hold) + 1, progress: Progress::Checkpoint(position) });
    }

    /// A refusal is no fault: the handler has checkpointed further by itself.
    fn deferred_saved(&mut self, hold: Id, error: Option<SaveError>) {
        let Some(shard) = self.shards.get_mut(&hold) else { return };
        let Phase::CatchingUp(waiting) = &mut shard.phase else { return };
        let waiting = waiting.take();
        shard.phase = Phase::Idle;
        if shard.has_ended || self.has_failed || error.is_some_and(|error| error.lost.is_some()) {
            self.release(hold, None);
        } else if let Some(delivery) = waiting {
            self.deliver(hold, delivery);
        }
    }

    pub(super) fn save(&mut self, hold: Id, phase: Phase, progress: Progress) {
        if let Some(shard) = self.shards.get_mut(&hold) {
            shard.phase = phase;
            self.tell_worker(Input::Save { hold, call: call_of(hold), progress });
        }
    }

    /// Takes in the answer to a checkpoint of its own.
    pub(super) fn answered(&mut self, call: Id, error: Option<SaveError>) {
        let hold = (call - FIRST_ID) / 2;
        if call == call_of(hold) { self.saved(hold, error) } else { self.deferred_saved(hold, error) }
    }

    fn saved(&mut self, hold: Id, error: Option<SaveError>) {
        match error {
            None if self.shards.get(&hold).is_some_and(|shard| shard.phase == Phase::Checkpointing) => {
                self.end_batch(hold, None);
            }
            Some(SaveError { lost: Some(EndReason::OutOfStep), .. }) => self.fail_transaction(hold, None),
            Some(SaveError { lost: None, message }) => self.release(hold, Some(message)),
            _ => self.release(hold, None),
        }
    }

    fn end_batch(&mut self, hold: Id, error: Option<String>) {
        let Some(shard) = self.shards.get_mut(&hold) else { return };
        if shard.has_ended || self.has_failed || matches!(shard.phase, Phase::Closing(_)) {
            return self.release(hold, None);
        }
        shard.phase = Phase::Idle;
        let checkpoints = std::mem::take(&mut shard.asked);
        self.tell_consumer(Cue::Handled { reader: hold, error, checkpoints });
    }

    pub(super) fn release(&mut self, hold: Id, error: Option<String>) {
        self.save_deferred(hold);
        if let Some(shard) = self.shards.get_mut(&hold).filter(|shard| shard.is_open) {
            if !matches!(shard.phase, Phase::Closing(_)) {
                shard.phase = Phase::Closing(error);
                self.actions.push(Action::Close { hold });
                self.tell_consumer(Cue::Ended { reader: hold });
            }
        } else if self.shards.swap_remove(&hold).is_some() {
            self.tell_worker(Input::Returned { hold, error });
            self.tell_consumer(Cue::Ended { reader: hold });
        }
    }
}
