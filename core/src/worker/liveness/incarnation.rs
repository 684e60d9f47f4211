//! This worker's own row, from the join to the lapse or the quit. After a lapse it joins again under a new id.

use super::{Calls, Purpose};
use crate::{
    Millis, Now,
    base::time::back_off,
    fleet::roster::{
        Announcements,
        row::{self, Presence},
    },
    lease::marked,
    store::{Outcome, Reply, Request},
    worker::{Context, calls::Call, new_id},
};

/// Older ids are found to be gone as any peer's are.
const MOST_FORMER_IDS: usize = 8;
/// Early heartbeats leave once in a short interval on average. After a quiet time, so many more may go at once.
const BURST: Millis = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Phase {
    /// Its id has never been written.
    #[default]
    Out,
    Joining,
    Joined,
    Quitting,
    Quit,
}

#[derive(Debug, Default)]
pub(super) struct Incarnation {
    name: String,
    pub phase: Phase,
    /// When the last join was confirmed.
    pub joined_at: Option<Millis>,
    /// The ids under which it has held keys before. It knows that they are gone without asking.
    pub former_ids: Vec<String>,
    pub presence: Presence,
    announcements: Announcements,
    /// Since when the row lacks something that peers should know soon.
    news_at: Option<Millis>,
    /// When the heartbeats so far would be over, at one in a short interval.
    paid_until: Millis,
    due_at: Millis,
    failures: u32,
}

/// What a reply has done to the incarnation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Joined,
    Extended,
    Rejected,
}

impl Incarnation {
    pub fn new(name: &str, presence: Presence) -> Incarnation {
        Incarnation { name: name.to_owned(), presence, ..Incarnation::default() }
    }

    pub fn was(&self, id: &str) -> bool {
        self.former_ids.iter().any(|former| former == id)
    }

    pub fn announce(&mut self, key: &str, now: Millis) {
        self.announcements.add(key, now);
        self.beat_soon(now);
    }

    pub fn show(&mut self, presence: Presence, now: Millis) {
        if self.presence != presence {
            self.beat_soon(now);
        }
        self.presence = presence;
    }

    pub fn beat_soon(&mut self, now: Millis) {
        self.news_at.get_or_insert(now);
    }

    /// When the next join or heartbeat should leave.
    pub fn send_at(&self, cx: &Context) -> Option<Millis> {
        let interval = cx.timing.short_interval();
        // The short wait lets the news of writes that left together go in one heartbeat.
        let early_at =
            |news_at: Millis| (news_at + interval / 20).max(self.paid_until.saturating_sub(BURST * interval));
        match self.phase {
            Phase::Joined => Some(self.news_at.map_or(self.due_at, early_at).min(self.due_at)),
            Phase::Out if !self.presence.is_leaving => Some(self.due_at),
            _ => None,
        }
    }

    pub fn send(&mut self, calls: &mut Calls, cx: &mut Context) {
        let now = cx.now.monotonic;
        if self.phase == Phase::Out {
            self.phase = Phase::Joining;
            return calls.send(Purpose::Join, Request::Write(row::join(cx.me(), &self.presence)).on_workers(), cx);
        }
        self.announcements.forget_before(now.saturating_sub(2 * cx.timing.duration));
        let beat = row::heartbeat(cx.me(), &self.presence, &self.announcements);
        calls.send(Purpose::Beat, Request::Write(beat).on_workers(), cx);
        self.news_at = None;
        self.paid_until =
            self.paid_until.clamp(now, now + BURST * cx.timing.short_interval()) + cx.timing.short_interval();
        // Every hold hangs on it, so the next try does not wait for this one to time out.
        self.due_at = now + cx.timing.renewal() / 2;
    }

    /// All work must have stopped.
    pub fn quit(&mut self, calls: &mut Calls, cx: &mut Context) {
        self.invalidate(Phase::Quitting, calls, cx);
        calls.send(Purpose::Quit, Request::Write(row::quit(cx.me(), &self.announcements)).on_workers(), cx);
    }

    fn invalidate(&mut self, next: Phase, calls: &mut Calls, cx: &mut Context) {
        self.phase = next;
        cx.incarnation_until = Some(Now::default());
        calls.cancel(|call| call.purpose == Purpose::Beat, cx);
    }

    /// Ends it for good. The caller ends the holds, and then calls [`Incarnation::take_new_id`].
    pub fn lapse(&mut self, calls: &mut Calls, cx: &mut Context) {
        self.invalidate(Phase::Out, calls, cx);
        self.former_ids.insert(0, cx.me().to_owned());
        self.former_ids.truncate(MOST_FORMER_IDS);
        self.due_at = 0;
    }

    /// An id gets one join. A second could bring back a row that was fenced and collected.
    pub fn take_new_id(&mut self, cx: &mut Context) {
        let id = marked::mark(&new_id(&self.name, &mut cx.rng), cx.timing.duration);
        cx.table.rename(&id);
        self.announcements = Announcements::default();
        self.presence.obeyed = 0;
        self.paid_until = 0;
    }

    /// Only an applied join or heartbeat extends it, and it counts from the send.
    pub fn receive(
        &mut self,
        call: &Call<Purpose>,
        reply: &Reply,
        calls: &mut Calls,
        cx: &mut Context,
    ) -> Option<Effect> {
        let is_join = call.purpose == Purpose::Join;
        match reply {
            _ if call.purpose == Purpose::Quit => self.phase = Phase::Quit,
            Reply::Written(Outcome::Applied(_)) => {
                cx.incarnation_until = Some(call.sent_at.plus(cx.timing.validity()));
                self.failures = 0;
                if is_join {
                    self.phase = Phase::Joined;
                    self.joined_at = Some(cx.now.monotonic);
                    self.news_at = self.joined_at.filter(|_| self.presence != Presence::default());
                }
                calls.cancel(|other| other.purpose == Purpose::Beat && other.id < call.id, cx);
                if !calls.purposes().any(|purpose| *purpose == Purpose::Beat) {
                    self.due_at = call.sent_at.monotonic + cx.timing.renewal();
                }
                return Some(if is_join { Effect::Joined } else { Effect::Extended });
            }
            Reply::Written(Outcome::Rejected(_)) if !is_join => return Some(Effect::Rejected),
            _ => {
                self.failures += 1;
                let longest = if is_join { cx.timing.watch_interval() } else { cx.timing.short_interval() };
                let delay = back_off(cx.timing.short_interval() / 10, self.failures, longest);
                let retry_at = cx.jittered(delay);
                self.due_at = if is_join { retry_at } else { retry_at.min(self.due_at) };
                if is_join {
                    self.phase = Phase::Out;
                    self.take_new_id(cx);
                }
            }
        }
        None
    }
}
