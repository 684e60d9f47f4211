//! What each order, claim and end of a run makes of a row.
//!
//! A key is owed a run for as long as its row has a reason: a wake, an occurrence or a time that a run asked for. Only a
//! completed run takes reasons away, and only those that were there when it began.

use super::row::*;
use crate::{
    Millis,
    base::{Retry, hash::Rng, retry::RetryPolicy, time::Timing},
    lease::{attribute::*, writes::next_token},
    store::{
        Edit, Value, Write,
        listing::{LANE, LOOK_AT},
    },
};

const LONGEST_BACK_OFF_MS: Millis = 3_600_000;
/// A token is at least the store's time in microseconds. A removed key's row stays until its last is this old, which is
/// more than any reading of that time is behind. So tokens keep rising when the key comes back.
const REAP_AFTER_MS: Millis = 10_000;
pub(super) const TOKENS_IN_A_MS: u64 = 1000;

/// What a run has answered, if it completes.
#[derive(Clone, Debug)]
pub(super) struct Served {
    pub began_at: Millis,
    /// The timer and its occurrence, as the claim found them.
    pub timer: (Option<String>, Option<Millis>),
    /// What becomes of that occurrence.
    pub next_timer_at: Option<Millis>,
}

/// How a hold on a row ends.
#[derive(Clone, Debug)]
pub(super) enum Ending {
    Completed {
        served: Served,
        again_at: Option<Millis>,
        removes: bool,
    },
    /// Without a time to retry at, the key is given up.
    Failed {
        note: String,
        retry_at: Option<Millis>,
    },
    Interrupted,
    /// No handler was started, and none may be before `until`.
    Unused {
        until: Option<Millis>,
    },
}

/// How a worker retries.
#[derive(Clone, Copy, Debug)]
pub(super) struct Retries {
    pub policy: RetryPolicy,
    max_attempts: Option<u32>,
}

impl Retries {
    pub fn new(retry: Retry, timing: Timing, max_attempts: Option<u32>) -> Retries {
        Retries { policy: retry.or(timing, LONGEST_BACK_OFF_MS), max_attempts }
    }

    /// When to try again after this many `attempts`, unless they are used up.
    pub fn after(self, attempts: u64, now: Millis, rng: &mut Rng) -> Option<Millis> {
        let most = self.policy.after(attempts);
        let delay = rng.between(self.policy.least.max(most / 2), most);
        self.max_attempts.is_none_or(|most| attempts < most.into()).then_some(now + delay)
    }

    /// The same for a run whose holder has died. After a first attempt it has waited long enough, and keeps its place.
    pub fn after_crash(self, attempts: u64, now: Millis, rng: &mut Rng) -> Option<Millis> {
        self.after(attempts, now, rng).map(|at| if attempts > 1 { at } else { 0 })
    }
}

impl Sleeper {
    /// The time of its oldest reason to run, which may be still to come.
    pub fn due_at(&self) -> Option<Millis> {
        [self.owed_at, self.again_at, self.timer_at].into_iter().flatten().min()
    }

    /// What a run that begins `now` is for. A wake is due whatever time its sender gave it.
    pub fn reason_at(&self, now: Millis) -> Option<Millis> {
        [self.timer_at, self.again_at].into_iter().flatten().find(|at| *at <= now).or(self.owed_at)
    }

    /// Whether an order waits for its run to end.
    pub fn must_stop(&self) -> bool {
        self.is_removing || self.is_paused || self.rewind_to.is_some()
    }

    /// Puts it where it belongs in the index. Every change ends with this.
    pub fn place(&mut self, now: Millis) {
        if self.holder.is_some() {
            return;
        }
        if self.due_at().is_none() && !self.is_given_up {
            (self.attempts, self.retry_at) = (0, None);
        }
        let since = |lane| (Some(lane), self.look_at.filter(|_| self.lane == Some(lane)).or(Some(now)));
        (self.lane, self.look_at) = match self.due_at().or(self.reap_at) {
            _ if self.is_paused => since(Lane::Paused),
            _ if self.is_given_up => since(Lane::Failed),
            None => (None, None),
            Some(_) if self.retry_at > Some(now) => (Some(Lane::Retrying), self.retry_at),
            // A retry goes to the back of the line, so that a key that always fails starves nobody.
            Some(at) => (Some(Lane::Waiting), Some(at.max(self.retry_at.unwrap_or(0)))),
        };
    }

    pub fn wake(&mut self, now: Millis) {
        self.reap_at = None;
        self.woken_at.get_or_insert(now);
        self.owed_at.get_or_insert(now);
    }

    pub fn set_timer(&mut self, timer: &str, first_at: Millis, now: Millis) {
        if self.timer.as_deref() != Some(timer) {
            // A new pattern or zone is about the runs to come, and cancels none that is late or failing.
            if self.timer.as_deref().is_some_and(is_stored_cron) && is_stored_cron(timer) {
                self.owed_at = self.owed_at.or(self.timer_at.filter(|at| *at <= now));
            }
            (self.timer, self.timer_at, self.reap_at) = (Some(timer.into()), Some(first_at), None);
        }
    }

    pub fn drop_timer(&mut self) {
        (self.timer, self.timer_at) = (None, None);
    }

    /// Also starts a key that was given up, and ends a back-off.
    pub fn resume(&mut self) {
        (self.is_paused, self.is_given_up) = (false, false);
        if self.holder.is_none() {
            (self.attempts, self.retry_at) = (0, None);
        }
    }

    pub fn rewind(&mut self, cursor: Option<String>, now: Millis) {
        self.rewind_to = Some(cursor);
        self.wake(now);
        self.obey();
    }

    /// Its reasons go at once. A wake or a timer that comes before its run has ended makes a new key.
    pub fn remove(&mut self) {
        self.drop_timer();
        (self.owed_at, self.woken_at, self.again_at, self.rewind_to) = (None, None, None, None);
        (self.is_paused, self.is_given_up, self.is_removing) = (false, false, true);
        self.obey();
    }

    /// Carries out the orders that have waited for its holder to go.
    fn obey(&mut self) {
        if self.holder.is_some() {
            return;
        }
        if std::mem::take(&mut self.is_removing) {
            self.replace_cursor(None);
            (self.attempts, self.retry_at, self.again_at, self.is_given_up) = (0, None, None, false);
            (self.last_run_at, self.last_outcome, self.last_error, self.succeeded_at) = (None, None, None, None);
            let is_wanted = self.due_at().is_some() || self.is_paused;
            self.reap_at = (!is_wanted).then_some(self.counter / TOKENS_IN_A_MS + REAP_AFTER_MS);
        }
        if let Some(cursor) = self.rewind_to.take() {
            self.replace_cursor(cursor);
        }
    }

    fn replace_cursor(&mut self, cursor: Option<String>) {
        (self.cursor, self.prepared, self.progress_at, self.is_rewound) = (cursor, None, None, true);
    }

    /// Takes its holder off.
    pub fn release(&mut self, ending: Ending, now: Millis) {
        (self.holder, self.duration_ms, self.counter) = (None, None, self.counter + 1);
        let outcome = match ending {
            // The reasons that it has now are those of a new key.
            _ if self.is_removing => None,
            Ending::Completed { served, again_at, removes } => {
                self.complete(served, again_at, removes);
                Some((RunOutcome::Completed, None))
            }
            Ending::Failed { note, retry_at } => {
                (self.is_given_up, self.retry_at) = (retry_at.is_none(), retry_at);
                Some((RunOutcome::Failed, Some(note)))
            }
            Ending::Interrupted => {
                self.attempts = self.attempts.saturating_sub(1);
                Some((RunOutcome::Interrupted, None))
            }
            Ending::Unused { until } => {
                (self.attempts, self.retry_at) = (self.attempts.saturating_sub(1), until.or(self.retry_at));
                None
            }
        };
        if let Some((outcome, error)) = outcome {
            if self.last_outcome == Some(RunOutcome::Completed) && outcome != RunOutcome::Completed {
                self.succeeded_at = self.last_run_at;
            }
            (self.last_run_at, self.last_outcome, self.last_error) = (Some(now), Some(outcome), error);
        }
        self.obey();
        self.place(now);
    }

    fn complete(&mut self, served: Served, again_at: Option<Millis>, removes: bool) {
        self.owed_at = self.woken_at;
        self.again_at = again_at.or(self.again_at.filter(|at| *at > served.began_at));
        if (&self.timer, self.timer_at) == (&served.timer.0, served.timer.1) {
            self.timer_at = served.next_timer_at;
            if removes {
                self.drop_timer();
            }
        }
        (self.attempts, self.retry_at, self.is_removing) = (0, None, removes);
    }
}

fn is_stored_cron(timer: &str) -> bool {
    timer.starts_with("cron ")
}

/// The wake of a key that is neither running, owed a run nor held back. It needs no read.
pub(super) fn wake_sleeper(key: &str, revision: String, shards: u32, now: Millis) -> Write {
    let write = [OWNER, OWED_AT, RETRY_AT, PAUSED, GIVEN_UP]
        .into_iter()
        .fold(Write::to(key), |it, name| it.expecting(name, None));
    let write = [OWED_AT, WOKEN_AT, LOOK_AT].into_iter().fold(write, |it, name| it.set(name, Value::number(now)));
    write.set(REVISION, Value::Text(revision)).set(LANE, Lane::Waiting.value_for(key, shards)).remove(REAP_AT)
}

/// What every claim sets, whatever the row has.
pub(super) fn holding(key: &str, me: &str, duration: Millis, revision: String, shards: u32) -> Write {
    let write = Write::to(key).held_by(me, duration).set(REVISION, Value::Text(revision));
    write.set(LANE, Lane::Running.value_for(key, shards))
}

/// Makes `holding` the claim of a row that waits. It counts the attempt, since a crash could not.
pub(super) fn claim(row: &Sleeper, holding: Write, timing: Timing, now: Millis) -> Write {
    holding
        .expecting(REVISION, row.revision.as_deref().map(Value::text))
        .set(COUNTER, Value::number(next_token(row.counter, now * TOKENS_IN_A_MS)))
        .set(LOOK_AT, Value::number(now + timing.missed_renewal_after()))
        .edit(ATTEMPTS, Edit::Increment)
        .remove(WOKEN_AT)
}

/// It expects only the counter, so that no wake or order can hold it up. Its stamp says that the hold goes on.
pub(super) fn renewal(row: &Sleeper, timing: Timing, now: Millis) -> Write {
    Write::to(&row.key)
        .expecting(COUNTER, Some(Value::number(row.counter)))
        .set(COUNTER, Value::number(row.counter + 1))
        .set(STAMP, Value::number(row.counter + 1))
        .set(LOOK_AT, Value::number(now + timing.missed_renewal_after()))
}
