//! What follows from a handler's success or failure.

use super::{Action, Event, Worker, streak::Streak};
use crate::{
    base::{
        EndReason, Id,
        text::{Escaped, count, excerpt},
    },
    fleet::view::{Entry, State},
    hold::failure_note,
};

/// How many of the keys that were given up an error names.
const KEYS_NAMED: usize = 10;
/// No real work is done in less.
const AT_ONCE_MS: u64 = 2;
const MAX_KIND_BYTES: usize = 100;

impl Worker {
    pub(super) fn returned(&mut self, hold: Id, error: Option<String>) {
        let Some(handler) = self.keys.handlers.get_mut(hold) else { return };
        // The handler itself has brought these ends about, and would loop hot if its key did not cool down.
        if matches!(handler.ended, Some(EndReason::OutOfStep | EndReason::Repeated)) {
            handler.told_at = None;
        }
        let error = error.or(handler.ended.filter(|it| *it == EndReason::OutOfStep).map(|it| it.to_string()));
        let now = self.cx.now.monotonic;
        let (key, ran_for) = (handler.key.clone(), now - handler.started_at);
        let (is_unasked, is_finished) = (handler.told_at.is_none(), handler.ended == Some(EndReason::Finished));
        let was_idle = handler.was_idle(&self.cx) && !is_finished;
        match &error {
            Some(error) => {
                self.cx.report(Event::HandlerFailed { key: key.to_string(), error: error.clone() });
                if is_unasked {
                    self.work_failed(hold, ran_for, error);
                    if let Some(attempts) = self.keys.handlers.spend_attempt(&key, error) {
                        self.cx.report(Event::GaveUp { key: key.to_string(), attempts: attempts.into() });
                    }
                }
            }
            None if is_unasked || is_finished => {
                self.work_succeeded(hold);
                self.backlog.succeeded_at = Some(now);
                self.warnings.returned(&key, was_idle && ran_for <= AT_ONCE_MS, &mut self.cx);
            }
            None => {}
        }
        self.store_last_weight(hold);
        self.keys.handlers.remove(hold, error.is_some(), &self.cx);
        self.keys.update(&key, &mut self.cx, |state, cx| {
            state.held().filter(|held| held.hold == Some(hold)).map(|held| held.release(EndReason::Released, cx))
        });
        if is_unasked || is_finished {
            self.backlog.job_ended(now);
            if self.backlog.is_empty() {
                let is_over = is_finished || self.keys.handlers.given_up.contains_key(&key);
                self.look_by(self.keys.handlers.cooldown_until(&key, now).filter(|_| !is_over).unwrap_or(now));
            }
        }
        self.adopt(key);
    }

    pub(super) fn threw(&mut self, hold: Id, kind: &str) {
        let is_plain = kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" _.-".contains(&byte));
        if let Some(handler) = self.keys.handlers.get_mut(hold) {
            handler.error_kind = (is_plain && (1..=MAX_KIND_BYTES).contains(&kind.len())).then(|| kind.to_owned());
        }
    }

    pub(super) fn work_failed(&mut self, hold: Id, ran_for: u64, error: &str) {
        let kind = self.keys.handlers.get_mut(hold).and_then(|handler| handler.error_kind.take());
        let cause = if self.stores_error_text { error } else { kind.as_deref().unwrap_or("an error") };
        let note = failure_note(cause, self.cx.me(), self.cx.now.wall);
        self.with_hold(hold, |held, cx| held.failures.failed(note, cx.now.monotonic));
        self.keys.handlers.failed(hold, ran_for, &self.cx);
    }

    /// Takes in that a checkpoint has moved.
    pub(super) fn work_progressed(&mut self, hold: Id) {
        if let Some(handler) = self.keys.handlers.get_mut(hold) {
            handler.has_moved = true;
        }
        self.clear_failures(hold);
    }

    pub(super) fn work_succeeded(&mut self, hold: Id) {
        self.keys.handlers.forget_attempts(hold);
        self.clear_failures(hold);
    }

    fn clear_failures(&mut self, hold: Id) {
        self.with_hold(hold, |held, cx| held.failures.succeeded(cx.now.monotonic));
        self.keys.handlers.progressed(hold, self.cx.now.monotonic);
    }

    /// Whether the failures go on. A handler that has started since the first, and does well, ends them.
    pub(super) fn is_in_streak(&mut self) -> bool {
        let (handlers, now, timing) = (&mut self.keys.handlers, self.cx.now.monotonic, self.cx.timing);
        if handlers.has_sound_work(handlers.streak.began_at, now, timing) {
            handlers.streak = Streak::default();
        }
        handlers.streak.is_on(now, timing)
    }

    /// Ends the work on a fixed list once no key of it is left to run.
    pub(super) fn stop_if_done(&mut self) -> bool {
        if !self.has_fixed_keys {
            return false;
        }
        let (table, given_up) = (&self.cx.table, &self.keys.handlers.given_up);
        let is_open = |entry: &Entry| entry.listed && entry.state != State::Finished;
        let open = || table.entries().filter(|entry| is_open(entry));
        let failed: Vec<_> = given_up.iter().filter(|(key, _)| table.get(key).is_some_and(is_open)).collect();
        let waiting = if failed.is_empty() { 0 } else { open().filter(|entry| entry.blocked).count() };
        if open().nth(failed.len() + waiting).is_some() {
            return false;
        }
        if !failed.is_empty() && self.leave.is_none() {
            let mut message = format!("gave up {}", count(failed.len(), "key"));
            if waiting > 0 {
                message += &format!(", so {waiting} more cannot start");
            }
            for (key, error) in failed.iter().take(KEYS_NAMED) {
                message += &format!("; {:?} failed with: {}", excerpt(key), Escaped(error));
            }
            let keys = failed.iter().map(|(key, _)| key.to_string()).collect();
            self.cx.push(Action::GaveUp { keys, message });
        }
        self.stop(true);
        true
    }
}
