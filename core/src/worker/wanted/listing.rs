//! Asking the application for its keys.

use crate::{
    Millis,
    base::{Id, text::seconds, time::back_off},
    worker::{Action, Context, Event},
};

/// In lease durations: how long the first listing may take, and the longest that any may.
const TIMEOUT_DURATIONS: Millis = 6;
const LONGEST_TIMEOUT_DURATIONS: Millis = 6 << 10;

#[derive(Debug, Default)]
pub(super) struct Listing {
    /// When the next listing starts, or the awaited one is given up.
    pub next_at: Millis,
    /// With when it was asked for.
    awaited: Option<(Id, Millis)>,
    /// Each doubles the time for all later listings, so that one that is merely slow gets through.
    timeouts: u32,
    /// The newest listing that has been answered. An older answer that comes later is stale.
    answered: Id,
    /// Whether a refresh has come since the last listing began, and the last listing that followed one.
    is_stale: bool,
    pub refreshing: Option<Id>,
}

impl Listing {
    /// A listing that is under way may have read too early, so another follows it.
    pub fn refresh(&mut self) {
        self.is_stale = true;
    }

    pub fn send(&mut self, cx: &mut Context) {
        let now = cx.now.monotonic;
        if self.next_at > now && !(self.is_stale && self.awaited.is_none()) {
            return;
        }
        if let Some((id, asked_at)) = self.awaited {
            self.timeouts = self.timeouts.saturating_add(1);
            cx.push(Action::Cancel { id });
            let error = format!("no list came in {}; give the listing a timeout", seconds(now - asked_at));
            cx.report(Event::ListingFailed { error });
        }
        let id = cx.new_id();
        self.awaited = Some((id, now));
        self.refreshing = std::mem::take(&mut self.is_stale).then_some(id);
        let durations = back_off(TIMEOUT_DURATIONS, self.timeouts.saturating_add(1), LONGEST_TIMEOUT_DURATIONS);
        self.next_at = now + durations * cx.timing.duration;
        cx.push(Action::ListKeys { id });
    }

    /// Returns whether the answer is the newest so far.
    pub fn accept(&mut self, id: Id, cx: &Context) -> bool {
        if self.awaited.take_if(|(awaited, _)| *awaited == id).is_some() {
            self.next_at = cx.now.monotonic + cx.timing.scan_interval();
        }
        let is_newest = id > self.answered;
        self.answered = self.answered.max(id);
        is_newest
    }
}
