//! What follows from a handler's return.

use super::{Context, Counts, Event, balancing::Balancing, warnings::Warnings, weighing::store_last_weight};
use crate::{
    Millis,
    base::{EndReason, Id},
    hold::HoldSet,
};

/// No real work is done in less.
const AT_ONCE_MS: u64 = 2;

/// Counts a failure that nobody had asked for. Returns how long this worker must stay away from the key.
pub(super) fn fail(hold: Id, error: &str, has_peers: bool, holds: &mut HoldSet, cx: &mut Context) -> Millis {
    let Some((key, started_at)) = holds.handlers.get(hold).map(|it| (it.key.clone(), it.started_at)) else { return 0 };
    holds.failed(hold, cx.now.monotonic - started_at, error, cx);
    let stays_away = holds.back_off(hold, has_peers, cx);
    if let Some(attempts) = holds.handlers.spend_attempt(&key, error) {
        cx.report(Event::GaveUp { key: key.to_string(), attempts: attempts.into() });
    }
    stays_away
}

pub(super) fn returned(
    hold: Id,
    error: Option<String>,
    holds: &mut HoldSet,
    balancing: &mut Balancing,
    warnings: &mut Warnings,
    counts: &mut Counts,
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
    counts.run_durations.add(ran_for);
    *match &error {
        _ if handler.has_timed_out => &mut counts.runs.failed,
        _ if !is_unasked && !is_finished => &mut counts.runs.interrupted,
        Some(_) => &mut counts.runs.failed,
        None => &mut counts.runs.completed,
    } += 1;
    let mut stays_away = 0;
    match &error {
        Some(error) => {
            cx.report(Event::HandlerFailed { key: key.to_string(), error: error.clone() });
            if is_unasked {
                stays_away = fail(hold, error, balancing.peers > 0, holds, cx);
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
