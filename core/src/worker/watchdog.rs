//! Failing the handlers that show no sign of life for their progress timeout.

use std::collections::BTreeSet;

use super::{Context, Event, outcomes::fail};
use crate::{
    Millis,
    base::{Id, WindUpReason, text::seconds},
    hold::HoldSet,
};

#[derive(Debug)]
pub(super) struct Watchdog {
    timeout: Option<Millis>,
    /// When to look at each hold. A sign of life only notes its time, and is found at that look.
    looks: BTreeSet<(Millis, Id)>,
}

impl Watchdog {
    pub fn new(timeout: Option<Millis>) -> Watchdog {
        Watchdog { timeout, looks: BTreeSet::new() }
    }

    /// Takes in the holds that a step has started, and returns when it next needs the time.
    pub fn watch(&mut self, started: impl Iterator<Item = Id>, now: Millis) -> Option<Millis> {
        let timeout = self.timeout?;
        self.looks.extend(started.map(|hold| (now + timeout, hold)));
        self.looks.first().map(|(at, _)| *at)
    }

    pub fn pass_time(&mut self, has_peers: bool, holds: &mut HoldSet, cx: &mut Context) {
        let (now, Some(timeout)) = (cx.now.monotonic, self.timeout) else { return };
        while let Some((_, hold)) = self.looks.first().copied().filter(|(at, _)| *at <= now) {
            self.looks.pop_first();
            let Some(handler) = holds.handlers.get_mut(hold).filter(|it| it.told_at.is_none()) else { continue };
            if handler.alive_at + timeout > now {
                self.looks.insert((handler.alive_at + timeout, hold));
                continue;
            }
            (handler.error_kind, handler.has_timed_out) = (Some("NoProgress".into()), true);
            let error = format!("it has neither checkpointed nor said that it is alive for {}", seconds(timeout));
            cx.report(Event::HandlerFailed { key: handler.key.to_string(), error: error.clone() });
            let stays_away = fail(hold, &error, has_peers, holds, cx);
            holds.handlers.leave_alone(hold, Some(stays_away), cx);
            holds.with_hold(hold, cx, |held, cx| held.wind_up(WindUpReason::TimedOut, cx));
        }
    }
}
