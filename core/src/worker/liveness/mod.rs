//! How a worker shows that it is alive, and finds out who else is.

mod fencing;
mod heartbeats;
mod incarnation;
mod peers;
mod reach;
mod survey;

pub(super) use heartbeats::{Finding, Heartbeats};
pub(super) use survey::Mode;

use super::Context;
use crate::{Millis, base::Id, store::Reply};

#[derive(Debug)]
pub(super) enum Liveness {
    /// Each key's row is renewed, which its hold sees to.
    Renewals,
    Heartbeats(Box<Heartbeats>),
}

/// What a request to the worker rows is for.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Purpose {
    Join,
    Beat,
    Quit,
    /// Getting or fencing the row of this worker.
    Inquire(String),
    Collect,
}

type Calls = super::calls::Calls<Purpose>;

impl Liveness {
    /// Tells the peers that a key's owners or state may have changed.
    pub fn announce(&mut self, key: &str, now: Millis) {
        if let Liveness::Heartbeats(it) = self {
            it.incarnation.announce(key, now);
        }
    }

    /// Finds out soon whether it still counts as alive.
    pub fn confirm_soon(&mut self, now: Millis) {
        if let Liveness::Heartbeats(it) = self {
            it.incarnation.beat_soon(now);
        }
    }

    /// Takes in how a request to the lease table ended.
    pub fn note_reach(&mut self, reply: &Reply, is_write: bool, is_leaving: bool, cx: &Context) {
        if let Liveness::Heartbeats(it) = self {
            let record = if is_write { &mut it.reach.key_writes } else { &mut it.reach.key_reads };
            record.note(reply, is_leaving, cx.now.monotonic, cx.timing);
        }
    }

    pub fn timed_out(&self, cx: &Context) -> Vec<Id> {
        match self {
            Liveness::Renewals => Vec::new(),
            Liveness::Heartbeats(it) => it.calls.timed_out(cx).chain(it.scanner.timed_out(cx)).collect(),
        }
    }

    /// The last step of a stop, once no key is left. Returns whether it is done.
    pub fn quit(&mut self, cx: &mut Context) -> bool {
        match self {
            Liveness::Renewals => true,
            Liveness::Heartbeats(it) => it.quit(cx),
        }
    }
}
