//! What the parts of a scheduler's worker share during a step.

use super::{Action, Settings, Tally};
use crate::{
    Millis, Now,
    base::{Level, time::Timing},
    scheduler::{port::Port, rules::Retries},
    worker::{self, Counts, Event},
};

#[derive(Debug)]
pub(super) struct Context {
    pub port: Port,
    pub settings: Settings,
    pub me: String,
    pub timing: Timing,
    pub wind_up_timeout: Millis,
    pub actions: Vec<Action>,
    pub counts: Counts,
    pub tally: Tally,
    /// Whether a write has made a key due.
    pub has_news: bool,
    /// How late the latest run began.
    pub lag_ms: Option<Millis>,
    /// How many keys have begun to fail since a run completed, and when the first and the last of them did.
    pub streak: Option<(u32, Millis, Millis)>,
}

impl Context {
    pub fn now(&self) -> Now {
        self.port.now
    }

    pub fn retries(&self) -> Retries {
        Retries::new(self.settings.worker.retry, self.timing, self.settings.worker.max_attempts)
    }

    pub fn act(&mut self, action: worker::Action) {
        self.actions.push(Action::Worker(action));
    }

    pub fn report(&mut self, event: Event) {
        let (level, message) = (event.level(), event.to_string());
        self.act(worker::Action::Report { event, level, message });
    }

    /// For an event that every run has.
    pub fn mention(&mut self, event: impl FnOnce() -> Event) {
        if !self.settings.is_quiet {
            let event = event();
            debug_assert_eq!(event.level(), Level::Info);
            self.report(event);
        }
    }
}
