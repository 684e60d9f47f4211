//! What follows from a handler's return.

use super::{Context, Event, balancing::Balancing, warnings::Warnings, weighing::store_last_weight};
use crate::{
    base::{EndReason, Id},
    hold::HoldSet,
};

/// No real work is done in less.
const AT_ONCE_MS: u64 = 2;

pub(super) fn returned(
    hold: Id,
    error: Option<String>,
    holds: &mut HoldSet,
    balancing: &mut Balancing,
    warnings: &mut Warnings,
    cx: &mut Context,
) {
    let Some(handler) = holds.handlers.get_mut(hold) else { return };
    // The handler itself has brought these ends about, and would loop hot if its key did not cool down.
    if matches!(handler.ended, Some(EndReason::OutOfStep | EndReason::Repeated)) {
        handler.told_at = None;
    }
    let error = error.or(handler.ended.filter(|it| *it == EndReason::OutOfStep).map(|it| it.to_string()));
    let now = cx.now.monotonic;
    let (key, ran_for) = (handler.key.clone(), now - handler.started_at);
    let (is_unasked, is_finished) = (handler.told_at.is_none(), handler.ended == Some(EndReason::Finished));
    let was_idle = handler.was_idle(cx) && !is_finished;
    let mut stays_away = 0;
    match &error {
        Some(error) => {
            cx.report(Event::HandlerFailed { key: key.to_string(), error: error.clone() });
            if is_unasked {
                holds.failed(hold, ran_for, error, cx);
                stays_away = holds.back_off(hold, balancing.peers > 0, cx);
                if let Some(attempts) = holds.handlers.spend_attempt(&key, error) {
                    cx.report(Event::GaveUp { key: key.to_string(), attempts: attempts.into() });
                }
            }
        }
        None if is_unasked || is_finished => {
            holds.succeeded(hold, cx);
            balancing.backlog.succeeded_at = Some(now);
            warnings.returned(&key, was_idle && ran_for <= AT_ONCE_MS, cx);
        }
        None => {}
    }
    store_last_weight(hold, holds, cx);
    holds.handlers.remove(hold, error.map(|_| stays_away), cx);
    holds.update(&key, cx, |state, cx| {
        state.held().filter(|held| held.hold == Some(hold)).map(|held| held.release(EndReason::Released, cx))
    });
    if is_unasked || is_finished {
        balancing.backlog.job_ended(now);
        if balancing.backlog.is_empty() {
            let is_over = is_finished || holds.handlers.given_up.contains_key(&key);
            cx.plan_by(holds.handlers.cooldown_until(&key, now).filter(|_| !is_over).unwrap_or(now));
        }
    }
    holds.adopt(key, cx);
}
