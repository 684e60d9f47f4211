//! What handlers say of their work: its progress, its failures and its load.

use super::{Handler, HoldSet, Load};
use crate::{
    Millis,
    base::{EndReason, Id},
    hold::{Context, Output, Progress, failure_note, plain_kind},
};

impl HoldSet {
    pub fn alive(&mut self, hold: Id, cx: &Context) {
        if let Some(handler) = self.handlers.get_mut(hold) {
            handler.alive_at = cx.now.monotonic;
        }
    }

    pub fn save(&mut self, hold: Id, call: Id, progress: Progress, cx: &mut Context) {
        self.alive(hold, cx);
        let cursor = if let Progress::Checkpoint(cursor) = &progress { Some(cursor.clone()) } else { None };
        let has_moved = self.with_hold(hold, cx, |held, cx| {
            let is_taken = held.save(call, progress, cx);
            cursor.is_some_and(|cursor| is_taken && held.failures.moves_to(&cursor))
        });
        match has_moved {
            Some(true) => self.progressed(hold, cx),
            Some(false) => {}
            None => {
                let handler = self.handlers.get(hold);
                let reason = handler.and_then(|handler| handler.ended).unwrap_or(EndReason::Released);
                cx.outputs.push(Output::lost_save(call, handler.map_or("", |handler| &handler.key), reason));
            }
        }
    }

    pub fn transact(&mut self, hold: Id, cursor: String, cx: &mut Context) {
        self.alive(hold, cx);
        let has_moved = self.with_hold(hold, cx, |held, cx| {
            let has_moved = held.failures.moves_to(&cursor);
            held.transact(cursor, cx);
            has_moved
        });
        if has_moved == Some(true) && self.handlers.get_mut(hold).is_some_and(Handler::link) {
            self.progressed(hold, cx);
        }
    }

    /// Takes in what sort of error the handler is about to fail with, and how long that says to wait.
    pub fn threw(&mut self, hold: Id, kind: &str, retry_in: Option<Millis>) {
        if let Some(handler) = self.handlers.get_mut(hold) {
            (handler.error_kind, handler.retry_in) = (plain_kind(kind), retry_in);
        }
    }

    pub fn failed(&mut self, hold: Id, ran_for: Millis, error: &str, cx: &mut Context) {
        let kind = self.handlers.get_mut(hold).and_then(|handler| handler.error_kind.take());
        let cause = if self.stores_error_text { error } else { kind.as_deref().unwrap_or("an error") };
        let note = failure_note(cause, cx.me(), cx.now.wall);
        self.with_hold(hold, cx, |held, cx| held.failures.failed(note, cx.now.monotonic));
        self.handlers.failed(hold, ran_for, cx);
    }

    /// Has the release of a hold that has just failed leave a back-off. Returns how long this worker must stay away.
    pub fn back_off(&mut self, hold: Id, has_peers: bool, cx: &mut Context) -> Millis {
        let policy = self.handlers.policy;
        let Some(handler) = self.handlers.get(hold) else { return 0 };
        // A shard's reader has retries of its own, and gives the shard up only so that a peer tries it.
        if cx.table.get(&handler.key).is_some_and(|entry| entry.is_shard) {
            return 0;
        }
        let named = handler.retry_in.map(|delay| policy.named(delay));
        let back_off = self.with_hold(hold, cx, |held, _| {
            let back_off = named.unwrap_or_else(|| held.failures.next_back_off(policy));
            *held.failures.back_off.insert(back_off)
        });
        match back_off.or(named).unwrap_or(0) {
            // The next try should be a peer's, which waits for this worker first if the plan gives it the key.
            back_off if has_peers && named.is_none() && back_off > policy.least => {
                back_off + cx.timing.scan_interval() + cx.timing.peer_move_timeout()
            }
            back_off => back_off,
        }
    }

    pub fn succeeded(&mut self, hold: Id, cx: &mut Context) {
        self.handlers.forget_attempts(hold);
        self.with_hold(hold, cx, |held, cx| held.succeeded_at = Some(cx.now.wall));
        self.clear_failures(hold, cx);
    }

    fn progressed(&mut self, hold: Id, cx: &mut Context) {
        if let Some(handler) = self.handlers.get_mut(hold) {
            handler.has_moved = true;
        }
        self.clear_failures(hold, cx);
    }

    fn clear_failures(&mut self, hold: Id, cx: &mut Context) {
        self.with_hold(hold, cx, |held, cx| held.failures.succeeded(cx.now.monotonic));
        self.handlers.progressed(hold, cx.now.monotonic);
    }

    pub fn report_load(&mut self, hold: Id, reported: f64, cx: &Context) {
        let Some(Handler { key, load, .. }) = self.handlers.get_mut(hold) else { return };
        let stored = || cx.table.get(key).map_or(0, |entry| entry.placement.weights.measured);
        let load = load.get_or_insert_with(|| Load::new(reported, stored(), cx.now.monotonic, cx.timing));
        load.report(reported, cx.now.monotonic, cx.timing);
    }
}
