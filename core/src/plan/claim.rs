//! The calls that follow a take. Nothing happens by itself: the caller orders each write, and sends it.

use serde::Deserialize;

use super::Take;
use crate::{
    Millis, Now,
    base::{EndReason, SaveError},
    hold::{Progress, access::is_still_held, progress::PendingProgress},
    lease::{
        Lease,
        decode::{Decoded, decode_text},
        writes::Ownership,
    },
    store::{Outcome, Reply, Row, StoreError, Write},
};

/// A write is rejected for each request for the lease, each withdrawal, and each earlier write that landed unseen.
const MOST_TRIES: u32 = 4;

/// What a take says about the hold that it can begin.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// The lease.
    pub key: String,
    /// 0 for a handoff, which begins none.
    pub valid_ms: Millis,
    /// How long a former holder may still be working.
    pub work_after_ms: Millis,
    /// Whether it may be worked on at all.
    pub runnable: bool,
}

impl From<&Take> for Terms {
    fn from(take: &Take) -> Terms {
        Terms {
            key: take.key.clone(),
            valid_ms: take.valid_ms,
            work_after_ms: take.work_after_ms,
            runnable: take.runnable,
        }
    }
}

/// What the holder wants written.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Order {
    /// Extend the hold.
    Renew,
    /// Store where work resumes, and extend the hold.
    Checkpoint(String),
    /// Mark the key as done for good, and end the hold.
    Finish,
    /// End the hold, and give the lease to whoever has asked for it.
    Release,
}

/// What the caller does next.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// Send this, and pass the reply to [`Claim::receive`].
    Send(Write),
    /// Nothing: the order is carried out.
    Done,
    /// The hold is over, or the order is impossible.
    Refused(SaveError),
    /// The write may or may not have landed. The hold goes on until it runs out, so try again.
    Failed(StoreError),
}

/// A hold that a take has begun.
#[derive(Debug)]
pub struct Claim {
    terms: Terms,
    /// The row that the take's write returned.
    start: Lease,
    /// The row as last seen.
    row: Lease,
    progress: PendingProgress,
    until: Now,
    works_at: Millis,
    ended: Option<EndReason>,
    /// The order under way, when its last write left, and how many it has had.
    pending: Option<(Order, Now, u32)>,
}

impl Claim {
    /// Takes in the reply to a take's write, which left at `sent_at`. `None` if that has begun no hold.
    pub fn new(terms: Terms, sent_at: Now, reply: Reply, now: Now) -> Result<Option<Claim>, StoreError> {
        let row = match reply {
            Reply::Failed(error) => return Err(error),
            Reply::Written(Outcome::Applied(row)) if terms.valid_ms > 0 => row.and_then(lease_of),
            _ => return Ok(None),
        };
        let row = row.filter(|row| row.key == terms.key);
        let row = row.ok_or_else(|| StoreError::invalid("the response lacks the lease's row; pass it on unchanged"))?;
        Ok(Some(Claim {
            until: sent_at.plus(terms.valid_ms),
            works_at: now.monotonic + terms.work_after_ms,
            progress: PendingProgress::new(&row),
            start: row.clone(),
            row,
            terms,
            ended: None,
            pending: None,
        }))
    }

    /// The fencing token.
    pub fn token(&self) -> u64 {
        self.start.counter
    }

    /// Where to resume.
    pub fn cursor(&self) -> Option<String> {
        self.start.checkpoint()
    }

    /// Whether a peer or an operator has asked for the lease, as far as the last write showed.
    pub fn is_wanted(&self) -> bool {
        self.row.checkpoint_owner.is_some()
    }

    /// Whether work may go on.
    pub fn is_held(&mut self, now: Now) -> bool {
        self.end(now).is_none() && self.terms.runnable && now.monotonic >= self.works_at
    }

    /// The hold is valid while both clocks are before this, unless it has ended.
    pub fn until(&self) -> Now {
        self.until
    }

    /// An ended hold never resumes.
    fn end(&mut self, now: Now) -> Option<EndReason> {
        self.ended = self.ended.or((!now.is_before(self.until)).then_some(EndReason::Expired));
        self.ended
    }

    fn lost(&mut self, reason: EndReason) -> Next {
        let reason = *self.ended.get_or_insert(reason);
        Next::Refused(SaveError { lost: Some(reason), message: reason.describe(&self.terms.key) })
    }

    /// Starts on an order. Give one at a time.
    pub fn order(&mut self, order: Order, now: Now) -> Next {
        let refuse = |message| Next::Refused(SaveError { lost: None, message });
        let progress = match (&order, self.end(now)) {
            // Its write has failed, and is tried again.
            (Order::Finish, Some(EndReason::Finished)) => None,
            (Order::Release, None | Some(EndReason::Released)) => {
                self.ended = Some(EndReason::Released);
                // A free row would let the next holder start beside the former one.
                if now.monotonic < self.works_at {
                    return Next::Done;
                }
                None
            }
            (Order::Release, Some(_)) => return Next::Done,
            (_, Some(reason)) => return self.lost(reason),
            (Order::Renew, _) => None,
            _ if !self.is_held(now) => return refuse(format!("{:?} may not be worked on yet", self.terms.key)),
            (Order::Checkpoint(cursor), _) => Some(Progress::Checkpoint(cursor.clone())),
            (Order::Finish, _) => Some(Progress::Finish),
        };
        if let Some(Err(message)) = progress.map(|progress| self.progress.record(0, progress)) {
            return refuse(message);
        }
        self.ended = self.ended.or((order == Order::Finish).then_some(EndReason::Finished));
        self.send(order, now, 1)
    }

    fn send(&mut self, order: Order, now: Now, tries: u32) -> Next {
        let Lease { key, counter, owner, checkpoint_owner, .. } = &self.row;
        let row = Ownership {
            key,
            counter: *counter,
            owner: owner.as_deref(),
            checkpoint_owner: checkpoint_owner.as_deref(),
        };
        let write = if matches!(order, Order::Finish | Order::Release) { row.release() } else { row.renew() };
        self.pending = Some((order, now, tries));
        Next::Send(self.progress.add_to(write))
    }

    /// Takes in the reply to the last [`Next::Send`].
    pub fn receive(&mut self, reply: Reply, now: Now) -> Next {
        let Some((order, sent_at, tries)) = self.pending.take() else { return Next::Done };
        let is_last = matches!(order, Order::Finish | Order::Release);
        let row = match reply {
            Reply::Written(Outcome::Applied(_)) if is_last => return Next::Done,
            Reply::Written(Outcome::Applied(_)) => {
                self.progress.acknowledge();
                self.row.counter += 1;
                if let Some(reason) = self.end(now) {
                    return self.lost(reason);
                }
                self.until = sent_at.plus(self.terms.valid_ms);
                return Next::Done;
            }
            Reply::Written(Outcome::Rejected(row)) => row.and_then(lease_of),
            Reply::Failed(error) => return Next::Failed(error),
            _ => None,
        };
        // Once this hold is over, its worker is free to claim the key again.
        let may_have_claimed = self.end(now).is_some();
        let is_own = |row: &Lease| is_still_held(row, self.start.holder(), self.row.counter, may_have_claimed);
        match row {
            Some(row) if order == Order::Finish && row.is_finished() => Next::Done,
            Some(row) if is_own(&row) && tries < MOST_TRIES => {
                self.row = row;
                self.send(order, now, tries + 1)
            }
            _ if order == Order::Release => Next::Done,
            row => {
                self.ended.take_if(|reason| *reason == EndReason::Finished);
                self.lost(if row.is_some() { EndReason::Taken } else { EndReason::Deleted })
            }
        }
    }
}

fn lease_of(row: Row) -> Option<Lease> {
    let Decoded::Lease(view) = decode_text(row.as_str()) else { return None };
    Some(view.into_lease_without_throughput())
}
