//! What a turn for a period adds: whom it waits for, and when its success counts.

use super::{ContenderState, Phase, SETTLE_WITHIN_MS};
use crate::{
    base::{EndReason, Id},
    lock::Action,
};

impl ContenderState {
    /// Tells the host the period's name, if that is news.
    pub fn name_period(&mut self) {
        if let Some(run) = self.run.as_ref().filter(|run| run.name != self.period_name) {
            self.period_name.clone_from(&run.name);
            self.actions.push(Action::Period { name: run.name.clone() });
        }
    }

    pub(super) fn report_change_of_zone(&mut self) {
        if let Some((former, zone)) = self.run.as_ref().and_then(|run| run.change_of_zone()) {
            let name = &self.settings.name;
            let message = format!("{name:?} now follows {zone:?}, not {former:?}; give all callers the same time zone");
            self.actions.push(Action::Warn { message });
        }
    }

    /// Takes in that the row which was last read has a holder.
    pub fn meet_holder(&mut self) {
        let Some(run) = &mut self.run else { return };
        let is_behind = run.history.running.as_ref() != Some(&run.name);
        // A run that has succeeded is about to release.
        let is_news = is_behind && !run.is_behind && run.history.running.is_some() && self.settings.wait_ms != Some(0);
        run.is_behind = is_behind;
        if let Some(message) = self.describe_other_run().filter(|_| is_news) {
            self.actions.push(Action::Warn { message: message + "; waiting for it" });
        }
    }

    pub(super) fn describe_other_run(&self) -> Option<String> {
        let run = self.run.as_ref().filter(|run| run.is_behind)?;
        let other =
            run.history.running.as_ref().map_or("another turn".into(), |other| format!("the run for {other:?}"));
        Some(format!("{:?} cannot run for {:?} during {other}", self.settings.name, run.name))
    }

    pub fn succeed(&mut self, call: Id, unaware: bool) {
        match &mut self.run {
            Some(run) if (self.phase == Phase::Holding || self.is_run_open) && (unaware || !run.was_interrupted) => {
                run.has_succeeded = true;
                self.announcement.publish(call);
            }
            _ => {
                self.lose(EndReason::Expired);
                self.close_run(false);
                self.refuse(call);
            }
        }
    }

    /// The work may take as long as it likes. Storing its success may not.
    pub(super) fn keep_run_open(&mut self) {
        if self.is_run_open && !self.announcement.is_unpublished() {
            self.left_at = self.now.monotonic;
        } else if self.now.monotonic >= self.left_at + self.patience() {
            self.close_run(false);
        }
    }

    /// Answers a success that came too late for its turn, if there is one, and starts to clean up.
    pub fn close_run(&mut self, is_stored: bool) {
        if !std::mem::take(&mut self.is_run_open) {
            return;
        }
        for call in self.announcement.abandon() {
            match is_stored {
                true => self.actions.push(Action::Published { call, error: None }),
                false => self.refuse(call),
            }
        }
        self.left_at = self.now.monotonic;
        self.settles_at = self.left_at + SETTLE_WITHIN_MS;
    }
}
