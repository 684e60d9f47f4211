//! Why one of a scheduler's keys has not run, from its row alone.

use super::{KeyInfo, KeyState};
use crate::{
    Millis,
    lease::why::{Reason, Why},
    scheduler::{RunOutcome, row::Sleeper, rules::TOKENS_IN_A_MS},
};

fn advice(reason: Reason) -> &'static str {
    match reason {
        Reason::Running => "A worker runs it, so if that takes too long, read its log, or pause and resume the key.",
        Reason::Expired => "Its holder has stopped renewing, so start a worker unless a peer takes it in a moment.",
        Reason::Paused => "An operator has paused it, so resume it when it should run.",
        Reason::GivenUp => "It has used up its attempts, so mend the cause and resume it.",
        Reason::Retrying => "It backs off after a failure, so mend the cause, and resume it to try at once.",
        Reason::Due => "It waits for a worker, so if that lasts, start one or raise the concurrency.",
        Reason::Scheduled => "Its time has not come, so wake it to run it sooner.",
        Reason::Asleep => "Nothing has asked for another run, so wake it or give it a timer.",
        _ => {
            "Nothing has woken or scheduled it here, so check its spelling, the scheduler's name and the store's scope."
        }
    }
}

pub(super) fn why(key: &str, row: Option<Sleeper>, now: Millis) -> Why {
    let why = |reason, listed| Why {
        key: key.into(),
        reason,
        advice: advice(reason),
        listed,
        time_ms: now,
        ..Why::default()
    };
    let Some((info, row)) = row.and_then(|row| Some((KeyInfo::of(row.clone(), now)?, row))) else {
        return why(Reason::Missing, Some(false));
    };
    let reason = match info.state {
        KeyState::Running if row.look_at.is_some_and(|at| at < now) => Reason::Expired,
        KeyState::Running => Reason::Running,
        KeyState::Paused => Reason::Paused,
        KeyState::Failed => Reason::GivenUp,
        KeyState::Retrying => Reason::Retrying,
        KeyState::Due => Reason::Due,
        KeyState::Asleep if info.next_at_ms.is_some() => Reason::Scheduled,
        KeyState::Asleep => Reason::Asleep,
    };
    let has_completed = row.last_outcome == Some(RunOutcome::Completed);
    Why {
        // A token is the store's time, and each renewal adds only a microsecond.
        held_since_ms: row.holder.is_some().then_some(row.counter / TOKENS_IN_A_MS),
        progress_at_ms: row.progress_at,
        succeeded_at_ms: if has_completed { row.last_run_at } else { row.succeeded_at },
        next_at_ms: info.next_at_ms,
        failures: row.attempts.saturating_sub(row.holder.is_some().into()),
        retry_at_ms: row.retry_at.filter(|_| reason == Reason::Retrying),
        holder: row.holder,
        last_error: row.last_error,
        checkpoint: row.cursor,
        ..why(reason, Some(true))
    }
}
