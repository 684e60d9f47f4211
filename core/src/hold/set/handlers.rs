//! The handlers that are running, and the keys that cool down after theirs returned.

use std::sync::Arc;

use super::{Load, setbacks::Setbacks, streak::Streak};
use crate::{
    Millis,
    base::{
        EndReason, Id, Retry,
        hash::Map,
        retry::RetryPolicy,
        time::{Timing, back_off},
    },
    hold::{Context, held::HeldLease},
};

/// The longest cooldown after repeated failures, by default and in lease durations.
const LONGEST_COOLDOWN_DURATIONS: Millis = 6;
/// The same for a key whose handler keeps returning at once. Work that comes for it waits this long at most.
pub(crate) const LONGEST_REST_DURATIONS: Millis = 3;

#[derive(Debug)]
pub(crate) struct Handler {
    pub key: Arc<str>,
    pub ended: Option<EndReason>,
    /// When it was first told to return.
    pub told_at: Option<Millis>,
    pub started_at: Millis,
    /// When it last checkpointed or said that it is alive, and whether that became too long ago.
    pub alive_at: Millis,
    pub has_timed_out: bool,
    /// Whether it is a shard's reader whose last batch or read failed.
    is_failing: bool,
    /// Whether it has moved its checkpoint, or has asked for that in a transaction.
    pub has_moved: bool,
    /// How many new checkpoints it has asked for in transactions.
    links: u32,
    /// The type and code of the error that it is about to end with.
    pub error_kind: Option<String>,
    /// How long that error says to wait.
    pub retry_in: Option<Millis>,
    pub load: Option<Load>,
}

impl Handler {
    /// Takes in a new checkpoint in a transaction, and returns whether an earlier one must have committed. That takes
    /// three: the store refuses the second unless the first has, and a refusal ends the hold.
    pub fn link(&mut self) -> bool {
        self.has_moved = true;
        self.links = self.links.saturating_add(1);
        self.links >= 3
    }

    /// Whether a return now would show that it had nothing to do.
    pub fn was_idle(&self, cx: &Context) -> bool {
        !self.has_moved && cx.now.monotonic <= self.started_at + cx.timing.duration / 100
    }
}

#[derive(Debug, Default)]
struct Cooldown {
    until: Millis,
    failures: u32,
    /// How often in a row its handler has returned at once, with no progress.
    idle_returns: u32,
    /// Where a shard's last try began.
    position: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Handlers {
    running: Map<Id, Handler>,
    /// Keys whose handler outlives its hold. A second handler must not start beside it.
    lingering: Map<Arc<str>, ()>,
    cooldowns: Map<Arc<str>, Cooldown>,
    pub policy: RetryPolicy,
    /// Until when the whole fleet leaves each key alone, as of the last plan.
    back_offs: Map<Arc<str>, Millis>,
    /// The newest hold that has started, so that a handler that has returned is not taken for a new one.
    newest: Id,
    streak: Streak,
    setbacks: Setbacks,
    max_attempts: Option<u32>,
    /// How often in a row each key's handler has failed, if there is a limit.
    attempts: Map<Arc<str>, u32>,
    /// The keys that have used their attempts up, each with its last error.
    pub given_up: Map<Arc<str>, String>,
}

impl Handlers {
    pub fn new(max_attempts: Option<u32>, retry: Retry, timing: Timing) -> Handlers {
        let policy = retry.or(timing, timing.duration * LONGEST_COOLDOWN_DURATIONS);
        Handlers { max_attempts, policy, ..Handlers::default() }
    }

    /// Whether the failures go on. A handler that has started since the first, and does well, ends them.
    pub fn are_in_streak(&mut self, cx: &Context) -> bool {
        if self.has_sound_work(self.streak.began_at, cx.now.monotonic, cx.timing) {
            self.streak = Streak::default();
        }
        self.streak.is_on(cx.now.monotonic, cx.timing)
    }

    /// Whether one lease may be taken from a peer now, to see if the streak is over.
    pub fn start_trial(&mut self, cx: &Context) -> bool {
        self.streak.start_trial(cx.now.monotonic, cx.timing)
    }

    /// Whether a handler that started at `since` or later has run for long enough to count as sound.
    fn has_sound_work(&self, since: Millis, now: Millis, timing: Timing) -> bool {
        let sound_after = self.streak.sound_after(timing);
        let mut working = self.running.values().filter(|handler| handler.told_at.is_none() && !handler.is_failing);
        working.any(|handler| handler.started_at >= since && now >= handler.started_at + sound_after)
    }

    /// The rule for the state `failing`. That a shard is quiet says nothing about its handler.
    pub fn keep_failing(&self, now: Millis, timing: Timing, are_shards: bool) -> bool {
        let sound_after = self.setbacks.sound_after(timing);
        let is_sound = |it: &&Handler| !are_shards && it.told_at.is_none() && now >= it.started_at + sound_after;
        let sound: Vec<_> = self.running.values().filter(is_sound).map(|it| (&*it.key, it.started_at)).collect();
        self.setbacks.are_lasting(&sound, now, timing) && !self.are_failures_over(now, timing)
    }

    fn are_failures_over(&self, now: Millis, timing: Timing) -> bool {
        self.setbacks.are_old(now, timing) && !self.running.values().any(|handler| handler.is_failing)
    }

    /// Takes in that a handler failed unasked after `ran_for`, or that a batch or a read of its shard did.
    pub fn failed(&mut self, hold: Id, ran_for: Millis, cx: &Context) {
        let now = cx.now.monotonic;
        if self.are_failures_over(now, cx.timing) {
            self.setbacks.forget();
        }
        let Some(handler) = self.running.get_mut(&hold) else { return };
        handler.is_failing = true;
        let key = handler.key.clone();
        self.setbacks.failed(&key, ran_for, now);
        let has_sound_work = self.has_sound_work(0, now, cx.timing);
        self.streak.failed(&key, ran_for, has_sound_work, now, cx.timing);
    }

    pub fn progressed(&mut self, hold: Id, now: Millis) {
        if let Some(handler) = self.running.get_mut(&hold) {
            handler.is_failing = false;
            self.streak = Streak::default();
            self.setbacks.progressed(now);
        }
    }

    /// Only a try that ends well gives the key its attempts back.
    pub fn forget_attempts(&mut self, hold: Id) {
        if let Some(handler) = self.running.get(&hold) {
            self.attempts.swap_remove(&handler.key);
        }
    }

    /// Counts a failed attempt. Returns the limit if that was the key's last.
    pub fn spend_attempt(&mut self, key: &Arc<str>, error: &str) -> Option<u32> {
        let most = self.max_attempts?;
        let attempts = self.attempts.entry(key.clone()).or_default();
        *attempts += 1;
        if *attempts < most {
            return None;
        }
        self.given_up.insert(key.clone(), error.to_owned());
        Some(most)
    }

    pub fn get(&self, hold: Id) -> Option<&Handler> {
        self.running.get(&hold)
    }

    pub fn get_mut(&mut self, hold: Id) -> Option<&mut Handler> {
        self.running.get_mut(&hold)
    }

    /// Whether any has reported its load.
    pub fn report_load(&self) -> bool {
        self.running.values().any(|handler| handler.load.is_some())
    }

    /// Those that have not been told to return.
    pub fn working_mut(&mut self) -> impl Iterator<Item = &mut Handler> {
        self.running.values_mut().filter(|handler| handler.told_at.is_none())
    }

    /// Notes what has become of a held lease's hold.
    pub fn follow(&mut self, key: &Arc<str>, held: &HeldLease, cx: &Context) {
        let Some(hold) = held.hold else { return };
        let now = cx.now.monotonic;
        if hold > self.newest {
            self.newest = hold;
            self.running.insert(
                hold,
                Handler {
                    key: key.clone(),
                    ended: None,
                    told_at: None,
                    started_at: now,
                    alive_at: now,
                    has_timed_out: false,
                    is_failing: false,
                    has_moved: false,
                    links: 0,
                    error_kind: None,
                    retry_in: None,
                    load: None,
                },
            );
        }
        if !held.is_working()
            && let Some(handler) = self.running.get_mut(&hold)
        {
            handler.told_at.get_or_insert(now);
            handler.ended = held.ended;
            if handler.ended.is_some() {
                self.lingering.insert(key.clone(), ());
            }
        }
    }

    /// Notes that a handler has returned.
    pub fn remove(&mut self, hold: Id, failed: Option<Millis>, cx: &Context) -> Option<Handler> {
        self.leave_alone(hold, failed, cx);
        let handler = self.running.swap_remove(&hold)?;
        self.lingering.swap_remove(&handler.key);
        Some(handler)
    }

    /// Starts a cooldown of a hold's key, unless its handler was told to return. If it has `failed`, that lasts at least so long.
    pub fn leave_alone(&mut self, hold: Id, failed: Option<Millis>, cx: &Context) {
        let Some(handler) = self.running.get(&hold).filter(|handler| handler.told_at.is_none()) else { return };
        let (key, was_idle, has_named_time) = (handler.key.clone(), handler.was_idle(cx), handler.retry_in.is_some());
        if cx.now.monotonic >= handler.started_at + cx.timing.duration * LONGEST_COOLDOWN_DURATIONS {
            self.cooldowns.swap_remove(&key);
        }
        self.cool_down(&key, failed.is_some(), cx);
        match (failed, &mut self.cooldowns[&key]) {
            (Some(least), cooldown) => {
                let own = if has_named_time { 0 } else { self.policy.after(cooldown.failures.into()) };
                (cooldown.until, cooldown.idle_returns) = (cx.now.monotonic + own.max(least), 0);
            }
            _ => self.rest(&key, was_idle, cx),
        }
    }

    /// When the first of the handlers that have outlived their holds was told to return.
    pub fn ignored_since(&self) -> Option<Millis> {
        self.running.values().filter(|handler| handler.ended.is_some()).filter_map(|handler| handler.told_at).min()
    }

    /// Leaves a key alone for a moment, or for longer with each failure.
    pub fn cool_down(&mut self, key: &Arc<str>, failed: bool, cx: &Context) {
        let Cooldown { until, failures, .. } = self.cooldowns.entry(key.clone()).or_default();
        *failures = if failed { failures.saturating_add(1) } else { 0 };
        *until = cx.now.monotonic
            + back_off(cx.timing.short_interval(), *failures, cx.timing.duration * LONGEST_COOLDOWN_DURATIONS);
    }

    /// Doubles the cooldown for each idle return in a row, since every try costs a claim and a release.
    fn rest(&mut self, key: &str, was_idle: bool, cx: &Context) {
        let Some(Cooldown { until, idle_returns, .. }) = self.cooldowns.get_mut(key) else { return };
        *idle_returns = if was_idle { idle_returns.saturating_add(1) } else { 0 };
        let rest = back_off(cx.timing.short_interval(), *idle_returns, cx.timing.duration * LONGEST_REST_DURATIONS);
        *until = (cx.now.monotonic + rest).max(*until);
    }

    /// A shard whose checkpoint has moved since its last try has got past what failed, so its cooldowns start anew.
    pub fn resume_shard(&mut self, key: &str, position: &str) {
        if let Some(cooldown) = self.cooldowns.get_mut(key)
            && cooldown.position.replace(position.to_owned()).is_some_and(|former| former != position)
        {
            cooldown.failures = 0;
        }
    }

    pub fn lingering(&self) -> impl ExactSizeIterator<Item = &Arc<str>> {
        self.lingering.keys()
    }

    pub fn lingers(&self, key: &str) -> bool {
        self.lingering.contains_key(key)
    }

    pub fn cooldown_until(&self, key: &str, now: Millis) -> Option<Millis> {
        let until = self.cooldowns.get(key).map(|cooldown| cooldown.until);
        until.max(self.back_offs.get(key).copied()).filter(|until| *until > now)
    }

    /// Takes in the back-offs that the rows have now. An operator who has ended one ends this worker's cooldown too.
    pub fn follow_back_offs(&mut self, cx: &Context) {
        let back_offs = cx.table.back_offs(cx.now).map(|(key, until)| (key.into(), until)).collect();
        for key in std::mem::replace(&mut self.back_offs, back_offs).keys() {
            if !self.back_offs.contains_key(key) && cx.table.get(key).is_some_and(|entry| entry.is_free()) {
                self.cooldowns.swap_remove(key);
            }
        }
    }

    /// When each cooldown and each back-off ends.
    fn pauses(&self, now: Millis) -> impl Iterator<Item = (&Arc<str>, Millis)> {
        let cooldowns = self.cooldowns.iter().map(|(key, cooldown)| (key, cooldown.until));
        cooldowns.chain(self.back_offs.iter().map(|(key, until)| (key, *until))).filter(move |(_, until)| *until > now)
    }

    /// Whether this worker may take the key now.
    pub fn is_available(&self, key: &str, now: Millis) -> bool {
        !self.lingers(key) && !self.given_up.contains_key(key) && self.cooldown_until(key, now).is_none()
    }

    /// The keys that this worker must not take now.
    pub fn unavailable(&self, now: Millis) -> impl Iterator<Item = &Arc<str>> {
        self.lingering.keys().chain(self.given_up.keys()).chain(self.pauses(now).map(|(key, _)| key))
    }

    /// Forgets old failures, and returns when the next cooldown ends.
    pub fn forget_old_cooldowns(&mut self, cx: &Context) -> Option<Millis> {
        let now = cx.now.monotonic;
        self.cooldowns.retain(|_, cooldown| now < cooldown.until + 2 * LONGEST_COOLDOWN_DURATIONS * cx.timing.duration);
        self.pauses(now).map(|(_, until)| until).min()
    }

    /// Until when any one handler still has time to return.
    pub fn waited_for_until(&self, now: Millis, wind_up_timeout: Millis) -> Option<Millis> {
        let deadline = |handler: &Handler| handler.told_at.map_or(Millis::MAX, |at| at + wind_up_timeout);
        self.running.values().map(deadline).find(|at| *at > now)
    }
}
