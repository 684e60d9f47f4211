//! A clean stop: work on until peers have asked for the leases, wind up, release.

use std::sync::Arc;

use super::{Context, own_rows::invite_peers};
use crate::{
    Millis,
    base::WindUpReason,
    hold::{HoldSet, acquisition::Intent, key_state::Role, set::Intake},
};

#[derive(Debug)]
pub(super) struct Leave {
    /// Until when peers may come for its leases.
    peers_until: Millis,
    phase: Phase,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Working {
        until: Millis,
    },
    /// The handlers are told to return. After `until` it leaves the rows that it does not hold to expire.
    Releasing {
        until: Millis,
    },
}

/// How far a stop has come.
pub(super) enum Progress {
    /// It goes on, and needs the time then.
    Waiting(Option<Millis>),
    /// No key and no handler is left to wait for.
    Done,
}

impl Leave {
    pub fn begin(timeout: Millis, has_peers: bool, holds: &mut HoldSet, cx: &mut Context) -> Leave {
        let now = cx.now.monotonic;
        holds.intake = Intake::Closed;
        holds.give_up_where(
            WindUpReason::Stopping,
            cx,
            |_, state, _| !matches!(&state.role, Role::Held(held) if held.is_working()),
        );
        holds.recall_paused(cx);
        cx.plan_by(now);
        // A worker that seems alone still looks once more: its replacement may just have started.
        let wait = if has_peers { timeout } else { timeout.min(cx.timing.short_interval()) };
        Leave { peers_until: now + timeout, phase: Phase::Working { until: now + wait } }
    }

    /// Takes in what a plan has shown of the peers.
    pub fn planned(&mut self, has_peers: bool, holds: &mut HoldSet, cx: &mut Context) {
        if !has_peers {
            self.wind_up(holds, cx);
        } else if let Phase::Working { until } = &mut self.phase {
            *until = self.peers_until;
            invite_peers(true, holds, cx);
            cx.plan_by(cx.now.monotonic + cx.timing.short_interval());
        }
    }

    pub fn wind_up(&mut self, holds: &mut HoldSet, cx: &mut Context) {
        if let Phase::Working { .. } = self.phase {
            self.phase = Phase::Releasing { until: cx.now.monotonic + cx.timing.request_timeout() };
            holds.give_up_where(WindUpReason::Stopping, cx, |_, _, _| true);
            free_rows_of_the_dead(holds, cx);
            self.prolong(cx);
        }
    }

    /// A long row does not expire, so a worker with heartbeats goes on for as long as its writes get through.
    pub fn prolong(&mut self, cx: &Context) {
        if let (Phase::Releasing { until }, true) = (&mut self.phase, cx.has_heartbeats()) {
            *until = cx.now.monotonic + cx.timing.duration;
        }
    }

    pub fn advance(&mut self, holds: &mut HoldSet, cx: &mut Context) -> Progress {
        let now = cx.now.monotonic;
        if let Phase::Working { until } = self.phase
            && (until <= now || !holds.iter().any(|(_, state)| matches!(state.role, Role::Held(_))))
        {
            self.wind_up(holds, cx);
        }
        let until = match self.phase {
            Phase::Working { until } => return Progress::Waiting(Some(until)),
            Phase::Releasing { until } => until,
        };
        if until <= now {
            abandon(holds, cx);
        }
        if !holds.is_empty() {
            return Progress::Waiting(Some(until).filter(|at| *at > now));
        }
        holds
            .handlers
            .waited_for_until(now, cx.wind_up_timeout)
            .map_or(Progress::Done, |at| Progress::Waiting(Some(at)))
    }
}

/// Stops trying to get this worker's name off the rows that it does not hold.
pub(super) fn abandon(holds: &mut HoldSet, cx: &mut Context) {
    if std::mem::replace(&mut holds.intake, Intake::Abandoned) != Intake::Abandoned {
        holds.abandon_acquisitions(cx);
    }
}

/// This may be the last worker with heartbeats, and one without would wait a day for those rows.
pub(super) fn free_rows_of_the_dead(holds: &mut HoldSet, cx: &mut Context) {
    if holds.intake == Intake::Abandoned {
        return;
    }
    let rows = cx.table.iter();
    let keys: Vec<Arc<str>> =
        rows.filter(|(_, entry)| entry.is_expired() && entry.is_abandoned()).map(|(key, _)| key.into()).collect();
    for key in keys {
        holds.acquire(key, Intent::Free, cx);
    }
}
