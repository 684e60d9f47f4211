//! What a worker does to its peers' rows: it reads the unknown ones, fences the silent and collects the dead.

use super::{Calls, Purpose};
use crate::{Millis, fleet::roster::Roster, worker::Context};

/// After an outage everyone is silent, and the first worker to fence them saves the others the writes.
const MOST_CALLS: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Fencing {
    /// Nothing is due sooner, unless the roster changes.
    due_at: Millis,
    paused_until: Millis,
}

impl Fencing {
    pub fn roster_changed(&mut self) {
        self.due_at = 0;
    }

    pub fn pause(&mut self, cx: &mut Context) {
        let delay = cx.timing.short_interval();
        self.paused_until = cx.jittered(delay);
    }

    pub fn wake_at(&self) -> Millis {
        self.due_at.max(self.paused_until)
    }

    /// `scanned_at` is when the last complete scan of the worker rows began.
    pub fn send(&mut self, roster: &mut Roster, scanned_at: Millis, calls: &mut Calls, cx: &mut Context) {
        let now = cx.now.monotonic;
        if now < self.wake_at() {
            return;
        }
        self.due_at = roster.pass_time(now).unwrap_or(Millis::MAX);
        // While the rows cannot be read, everyone would seem silent.
        if now > scanned_at + cx.timing.duration {
            return;
        }
        for (id, (due_at, request)) in roster.iter().filter_map(|(id, member)| Some((id, member.inquiry(id)?))) {
            let inquiries = || calls.purposes().filter(|purpose| matches!(purpose, Purpose::Inquire(_)));
            let purpose = Purpose::Inquire(id.to_owned());
            if due_at > now {
                self.due_at = self.due_at.min(due_at);
            } else if inquiries().count() < MOST_CALLS && inquiries().all(|other| *other != purpose) {
                calls.send(purpose, request.on_workers(), cx);
            }
        }
    }
}

/// Follows a scan of the worker rows at once, so that a row that a peer has deleted is rarely deleted again.
pub(super) fn collect(roster: &mut Roster, scanned_at: Millis, calls: &mut Calls, cx: &mut Context) {
    let requests = std::iter::from_fn(|| roster.forget_one(scanned_at)).flatten();
    for request in requests.take(MOST_CALLS) {
        calls.send(Purpose::Collect, request.on_workers(), cx);
    }
}
