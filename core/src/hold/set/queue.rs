//! Whose turn it is to talk to the store, and which replies are awaited.

use std::{collections::VecDeque, sync::Arc};

use super::in_flight_limit::InFlightLimit;
use crate::{
    Millis,
    base::{Id, hash::Map},
    hold::{Context, Output, key_state::Role},
    store::Reply,
};

#[derive(Debug, Default)]
pub(super) struct RequestQueue {
    awaited: Map<Id, Arc<str>>,
    awaited_for_acquisitions: Vec<Id>,
    limit: InFlightLimit,
    pause: Option<Pause>,
    holders: VecDeque<Arc<str>>,
    /// Acquisitions whose holder has been asked. They are never paused, since the work stops for them.
    receivers: VecDeque<Arc<str>>,
    acquisitions: VecDeque<Arc<str>>,
    /// Acquisitions that win this worker nothing, such as creating a row for others.
    background: VecDeque<Arc<str>>,
}

#[derive(Clone, Copy, Debug)]
struct Pause {
    until: Millis,
    report_at: Millis,
}

impl RequestQueue {
    pub fn enqueue(&mut self, key: Arc<str>, role: &Role) {
        let line = match role {
            Role::Held(_) => &mut self.holders,
            Role::Acquiring(acquisition) if acquisition.wants_to_run && acquisition.has_asked => &mut self.receivers,
            Role::Acquiring(acquisition) if acquisition.wants_to_run => &mut self.acquisitions,
            Role::Acquiring(_) => &mut self.background,
        };
        line.push_back(key);
    }

    pub fn next_in_line(&mut self, cx: &Context) -> Option<Arc<str>> {
        self.pause.take_if(|pause| pause.until <= cx.now.monotonic);
        let for_acquisitions = self.awaited_for_acquisitions.len();
        let for_holders = self.awaited.len() - for_acquisitions;
        if for_holders < self.limit.for_holders(cx.states_day) && !self.holders.is_empty() {
            self.holders.pop_front()
        } else if for_acquisitions < self.limit.for_acquisitions(for_holders, cx.states_day) {
            (self.receivers.pop_front())
                .or_else(|| self.acquisitions.pop_front_if(|_| self.pause.is_none()))
                .or_else(|| self.background.pop_front())
        } else {
            None
        }
    }

    /// While renewals or heartbeats fall behind, more leases would only cost the worker those that it has.
    pub fn pause_acquisitions(&mut self, cx: &mut Context) {
        let now = cx.now.monotonic;
        let mut report_at = self.pause.map_or(now + cx.timing.duration, |pause| pause.report_at);
        if report_at <= now && !self.acquisitions.is_empty() {
            cx.outputs.push(Output::Overloaded { untaken: self.acquisitions.len() as u64 });
            report_at = now + cx.timing.duration;
        }
        self.pause = Some(Pause { until: now + cx.timing.short_interval(), report_at });
    }

    /// Empties the line of acquisitions if it is paused.
    pub fn take_paused(&mut self) -> VecDeque<Arc<str>> {
        self.pause.map(|_| std::mem::take(&mut self.acquisitions)).unwrap_or_default()
    }

    pub fn wake_at(&self) -> Option<Millis> {
        self.pause.map(|pause| pause.until)
    }

    pub fn sent(&mut self, id: Id, key: Arc<str>, is_acquisition: bool) {
        self.awaited.insert(id, key);
        if is_acquisition {
            self.awaited_for_acquisitions.push(id);
        }
    }

    pub fn awaits(&self, id: Id) -> bool {
        self.awaited.contains_key(&id)
    }

    /// Returns the key that the request was about, if it was still awaited.
    pub fn stop_awaiting(&mut self, id: Id) -> Option<Arc<str>> {
        self.awaited_for_acquisitions.retain(|awaited| *awaited != id);
        self.awaited.swap_remove(&id)
    }

    /// Takes in how a request ended. An error that came in time says nothing about queues.
    pub fn came_back(&mut self, sent_at: Millis, reply: &Reply, cx: &Context) {
        let now = cx.now.monotonic;
        if now - sent_at >= cx.timing.request_timeout() {
            self.limit.timed_out(sent_at, now, cx.timing);
        } else if !matches!(reply, Reply::Failed(_)) {
            let is_full =
                self.holders.len() + self.receivers.len() + self.acquisitions.len() + self.background.len() > 0;
            self.limit.answered(sent_at, now, is_full, cx.timing);
        }
    }
}
