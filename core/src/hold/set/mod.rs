//! Every key that one process is busy with, and when each is next due.

mod handlers;
mod in_flight_limit;
mod load;
mod queue;
mod setbacks;
mod streak;
mod winding;
mod work;

use std::{collections::BTreeSet, sync::Arc};

pub(crate) use handlers::{Handler, Handlers, LONGEST_REST_DURATIONS};
pub(crate) use load::Load;
use queue::RequestQueue;
use winding::Winding;

use super::{
    Context, Output,
    acquisition::{Acquisition, Intent},
    held::HeldLease,
    key_state::{InFlight, KeyState, Role},
};
use crate::{
    Millis,
    base::{Id, hash::Map},
    store::Reply,
};

/// What to do with a row that names this process, and that it is not busy with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Intake {
    /// Run it.
    #[default]
    Open,
    /// Get its name off the row.
    Closed,
    /// Leave it to expire.
    Abandoned,
}

#[derive(Debug, Default)]
pub(crate) struct HoldSet {
    keys: Map<Arc<str>, KeyState>,
    timers: BTreeSet<(Millis, Arc<str>)>,
    queue: RequestQueue,
    winding: Winding,
    pub handlers: Handlers,
    /// The most leases that it may have.
    pub cap: usize,
    pub intake: Intake,
    /// Whether so many handoffs are pending that one scan costs less than reading each.
    pub polls_by_scan: bool,
    /// Keys whose hold has just ended. The row may still name this worker.
    vacated: Vec<Arc<str>>,
    stores_error_text: bool,
}

impl HoldSet {
    pub fn new(cap: usize, handlers: Handlers, stores_error_text: bool) -> HoldSet {
        HoldSet { cap, handlers, stores_error_text, ..HoldSet::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn contains(&self, key: &str) -> bool {
        self.keys.contains_key(key)
    }

    pub fn get(&self, key: &str) -> Option<&KeyState> {
        self.keys.get(key)
    }

    /// How many handlers run on although their lease is gone. They count against the cap.
    pub fn lingering(&self) -> usize {
        self.handlers.lingering().filter(|key| !self.contains(key)).count()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &KeyState)> {
        self.keys.iter()
    }

    /// How many more leases fit under the cap, counting no further than `wanted`.
    pub fn room(&self, wanted: usize) -> usize {
        if self.keys.len() + self.handlers.lingering().len() + wanted <= self.cap {
            return wanted;
        }
        let used = self.lingering() + self.keys.values().filter(|state| state.is_load()).count();
        wanted.min(self.cap.saturating_sub(used))
    }

    /// Sets out to do what a plan wants with a key, unless it is busy with that already.
    pub fn acquire(&mut self, key: Arc<str>, intent: Intent, cx: &mut Context) {
        let wants_to_run = matches!(intent, Intent::Claim | Intent::Request);
        self.insert(key, Acquisition::new(Some(intent), wants_to_run, cx.now.monotonic), cx);
    }

    /// Deals with a row that may name this worker although it is not busy with it.
    pub fn adopt(&mut self, key: Arc<str>, cx: &mut Context) {
        // A short row expires by itself while the handler lingers, and a long one has to be released.
        let can_expire = self.handlers.lingers(&key) && !cx.table.get(&key).is_some_and(|it| it.is_long);
        if self.intake == Intake::Abandoned || self.contains(&key) || can_expire {
            return;
        }
        let now = cx.now.monotonic;
        let wants_to_run = self.intake == Intake::Open && self.handlers.is_available(&key, now) && self.room(1) > 0;
        self.insert(key, Acquisition::new(None, wants_to_run, now), cx);
    }

    pub fn has_vacated(&self) -> bool {
        !self.vacated.is_empty()
    }

    /// Adopts the keys whose hold has just ended.
    pub fn adopt_vacated(&mut self, cx: &mut Context) {
        for key in std::mem::take(&mut self.vacated) {
            self.adopt(key, cx);
        }
    }

    fn insert(&mut self, key: Arc<str>, acquisition: Acquisition, cx: &mut Context) {
        if cx.is_valid() && !self.contains(&key) {
            self.keys.insert(key.clone(), KeyState::new(acquisition));
            self.update(&key, cx, |_, _| ());
        }
    }

    pub fn awaits(&self, id: Id) -> bool {
        self.queue.awaits(id)
    }

    /// The key that a request was about, if its reply is still awaited.
    pub fn take_reply(&mut self, id: Id, reply: &Reply, cx: &Context) -> Option<Arc<str>> {
        let key = self.queue.stop_awaiting(id)?;
        if let Some(in_flight) = self.get(&key).and_then(|state| state.in_flight) {
            self.queue.came_back(in_flight.sent_at.monotonic, reply, cx);
        }
        Some(key)
    }

    /// Changes one key's state. Its deadlines are applied first, so that nothing can revive an overdue hold.
    pub fn update<T>(
        &mut self,
        key: &str,
        cx: &mut Context,
        change: impl FnOnce(&mut KeyState, &mut Context) -> T,
    ) -> Option<T> {
        let (index, key, state) = self.keys.get_full_mut(key)?;
        let key = key.clone();
        state.pass_time(cx);
        let result = change(state, cx);
        state.pass_time(cx);
        self.schedule(index, key, cx);
        Some(result)
    }

    /// An update costs far more than a look, so `applies` picks the keys first.
    pub fn update_where(
        &mut self,
        cx: &mut Context,
        applies: impl Fn(&KeyState) -> bool,
        mut change: impl FnMut(&mut KeyState),
    ) {
        let keys: Vec<_> = self.keys.iter().filter(|(_, state)| applies(state)).map(|(key, _)| key.clone()).collect();
        for key in keys {
            self.update(&key, cx, |state, _| change(state));
        }
    }

    /// Changes the held lease behind a hold, unless that hold has ended.
    pub fn with_hold<T>(
        &mut self,
        hold: Id,
        cx: &mut Context,
        change: impl FnOnce(&mut HeldLease, &mut Context) -> T,
    ) -> Option<T> {
        let key = self.handlers.get(hold).filter(|handler| handler.ended.is_none())?.key.clone();
        self.update(&key, cx, |state, cx| state.held().map(|held| change(held, cx)))?
    }

    /// Takes paused acquisitions out of their line, to be planned anew from a fresher view or to join the line they belong in.
    pub fn recall_paused(&mut self, cx: &mut Context) {
        let mut keys = self.queue.take_paused();
        keys.retain(|key| self.keys.get_mut(key).is_some_and(|state| std::mem::take(&mut state.queued)));
        for key in keys {
            self.update(&key, cx, |state, _| state.forget_plan());
        }
    }

    /// Puts a key in line, on a timer, or away.
    fn schedule(&mut self, index: usize, key: Arc<str>, cx: &mut Context) {
        let state = &mut self.keys[index];
        if let Some(held) = state.held() {
            self.handlers.follow(&key, held, cx);
        }
        let send_at = state.send_at(&key, self.polls_by_scan, cx);
        let is_held = matches!(state.role, Role::Held(_));
        if send_at.is_none() && (is_held || state.in_flight.is_none()) {
            return self.remove(index, cx);
        }

        let is_due = state.in_flight.is_none() && send_at.is_some_and(|at| at <= cx.now.monotonic);
        if is_due && !std::mem::replace(&mut state.queued, true) {
            self.queue.enqueue(key.clone(), &state.role);
        }
        let request_at = state.times_out_at(cx).or(send_at.filter(|at| !is_due && *at < Millis::MAX));
        let timer = request_at.into_iter().chain(state.held().map(|held| held.deadline(cx.now))).min();
        if timer != state.timer {
            if let Some(former) = std::mem::replace(&mut state.timer, timer) {
                assert!(self.timers.remove(&(former, key.clone())), "a key has exactly the timer that it knows of");
            }
            self.timers.extend(timer.map(|at| (at, key)));
        }
    }

    fn remove(&mut self, index: usize, cx: &mut Context) {
        let Some((key, state)) = self.keys.swap_remove_index(index) else { return };
        if let Some(at) = state.timer {
            self.timers.remove(&(at, key.clone()));
        }
        if let Some(in_flight) = state.in_flight.filter(|in_flight| self.queue.stop_awaiting(in_flight.id).is_some()) {
            cx.outputs.push(Output::Cancel { id: in_flight.id });
        }
        if let Role::Held(_) = state.role {
            self.vacated.push(key);
        }
    }

    /// Drops every acquisition, whatever its row says.
    pub fn abandon_acquisitions(&mut self, cx: &mut Context) {
        for index in (0..self.keys.len()).rev() {
            if let Role::Acquiring(_) = self.keys[index].role {
                self.remove(index, cx);
            }
        }
    }

    /// The keys that have something due by `time`. Every hold whose own deadline is no later is among them.
    pub fn due_by(&self, time: Millis) -> impl Iterator<Item = &KeyState> {
        self.timers.iter().take_while(move |(at, _)| *at <= time).filter_map(|(_, key)| self.get(key))
    }

    pub fn wake_at(&self) -> Option<Millis> {
        self.timers
            .first()
            .map(|(at, _)| *at)
            .into_iter()
            .chain(self.queue.wake_at())
            .chain(self.winding.wake_at())
            .min()
    }

    /// Applies every deadline that has come. Returns the requests that have timed out.
    pub fn pass_time(&mut self, cx: &mut Context) -> Vec<Id> {
        let is_due = |(at, _): &&(Millis, Arc<str>)| *at <= cx.now.monotonic;
        let due: Vec<Arc<str>> = self.timers.iter().take_while(is_due).map(|(_, key)| key.clone()).collect();
        let overdue = |state: &mut KeyState, cx: &mut Context| {
            state.in_flight.filter(|_| state.times_out_at(cx) <= Some(cx.now.monotonic)).map(|in_flight| in_flight.id)
        };
        due.iter().filter_map(|key| self.update(key, cx, overdue).flatten()).collect()
    }

    /// Sends what is due, holders first.
    pub fn send(&mut self, cx: &mut Context) {
        while let Some(key) = self.queue.next_in_line(cx) {
            if cx.is_heartbeat_late() || self.get(&key).is_some_and(|state| state.falls_behind(cx)) {
                self.queue.pause_acquisitions(cx);
            }
            let polls_by_scan = self.polls_by_scan;
            let sent = self.update(&key, cx, |state, cx| {
                state.queued = false;
                let is_due = state.send_at(&key, polls_by_scan, cx).is_some_and(|at| at <= cx.now.monotonic);
                if !is_due || state.in_flight.is_some() {
                    return None;
                }
                let (request, InFlight { id, .. }) = state.send(&key, cx);
                cx.outputs.push(Output::Send { id, request });
                Some((id, state.held().is_none()))
            });
            if let Some((id, is_acquisition)) = sent.flatten() {
                self.queue.sent(id, key, is_acquisition);
            }
        }
    }
}
