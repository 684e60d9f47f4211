//! What is known of one marked id, and what may be done about its row.

use super::row::{self, Order, Presence, WorkerRow};
use crate::{Millis, base::time::Exchange, store::Request};

/// In lease durations: how long a dead row stays, so that every worker sees it.
const KEPT_DURATIONS: Millis = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Standing {
    /// Its row has to be read. A scan proves no absence.
    #[default]
    Unknown,
    /// It has a row that is not dead.
    Alive,
    /// A get found no row. Its last heartbeat may still be valid.
    Absent,
    /// It has no valid hold, and never will again.
    Gone,
}

#[derive(Debug, Default)]
pub(crate) struct Member {
    pub standing: Standing,
    pub presence: Presence,
    pub order: Order,
    /// When a response last showed its row.
    pub(super) seen_at: Millis,
    /// The longer of its lease duration and the reader's.
    pub wait: Millis,
    /// When the first response arrived that showed this beat, or this standing.
    pub since: Millis,
    /// When the latest request left that found the same beat.
    still_at: Millis,
    pub beat: u64,
    /// Whether it has been seen to beat.
    pub has_moved: bool,
    /// How many of its changes have been heard.
    pub(super) changes: u64,
    /// If its row was seen dead: when it last was, and whether it had quit.
    dead_row: Option<(Millis, bool)>,
}

impl Member {
    pub(super) fn new(wait: Millis) -> Member {
        Member { wait, ..Member::default() }
    }

    pub(super) fn enter(&mut self, standing: Standing, now: Millis) {
        self.standing = standing;
        self.since = now;
    }

    pub(super) fn observe(&mut self, row: &WorkerRow<'_>, exchange: Exchange, is_consistent: bool) {
        let is_first = self.standing == Standing::Unknown;
        let differs = row.beat != self.beat || self.standing == Standing::Absent;
        self.order = self.order.max(row.order);
        self.seen_at = exchange.received_at;
        if row.is_dead {
            self.dead_row = Some((exchange.received_at, row.has_quit));
        }
        match self.standing {
            Standing::Gone => {}
            _ if row.is_dead => self.enter(Standing::Gone, exchange.received_at),
            _ if is_first || row.beat > self.beat || (is_consistent && differs) => {
                self.has_moved |= !is_first;
                self.beat = row.beat;
                self.presence.clone_from(&row.presence);
                // From the receipt: the worker may have sent this beat at any time before.
                self.enter(Standing::Alive, exchange.received_at);
            }
            _ if !differs => self.still_at = exchange.sent_at,
            _ => {}
        }
    }

    /// When its last known heartbeat is surely no longer valid.
    pub fn expires_at(&self) -> Millis {
        self.since + self.wait
    }

    /// Whether it is alive, as far as reading can tell. One that seems dead must still be fenced.
    pub fn is_live(&self) -> Option<bool> {
        match self.standing {
            Standing::Gone => Some(false),
            Standing::Alive if self.still_at >= self.expires_at() => Some(false),
            Standing::Alive if self.has_moved => Some(true),
            _ => None,
        }
    }

    /// The request that finds out whether it is gone, and from when that may be sent.
    pub fn inquiry(&self, id: &str) -> Option<(Millis, Request)> {
        match self.standing {
            Standing::Unknown => Some((0, Request::Get { key: id.to_owned() })),
            Standing::Alive => Some((self.expires_at(), Request::Write(row::fence(id, self.beat)))),
            Standing::Absent | Standing::Gone => None,
        }
    }

    /// Whether it has been gone for so long that it can be forgotten.
    pub(super) fn is_old(&self, now: Millis) -> bool {
        self.standing == Standing::Gone && now >= self.since + KEPT_DURATIONS * self.wait
    }

    /// The request that deletes its row, if a response at `since` or later showed that.
    pub(super) fn collection(&self, id: &str, since: Millis) -> Option<Request> {
        let (_, has_quit) = self.dead_row.filter(|(seen_at, _)| *seen_at >= since)?;
        Some(Request::Write(row::collect(id, has_quit)))
    }
}
