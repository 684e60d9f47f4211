//! What a scheduler's handler is given.

use std::{fmt, ops::Deref, sync::Arc, time::SystemTime};

use leasekit_core::{
    base::{Id, InvalidSetting},
    scheduler::{
        epoch_ms,
        worker::{Input, check_time},
    },
};

use crate::{
    base::{clock::Clock, driver::Inbox},
    hold::Hold,
};

/// One run of a scheduler's key. It has all that a [`Hold`] has, except that it refuses to `finish`.
#[derive(Clone)]
pub struct Run {
    id: Id,
    hold: Hold,
    attempt: u64,
    scheduled_for: SystemTime,
    inbox: Arc<Inbox<Input>>,
}

impl Run {
    pub(crate) fn new(id: Id, hold: Hold, attempt: u64, scheduled_for: SystemTime, inbox: Arc<Inbox<Input>>) -> Run {
        Run { id, hold, attempt, scheduled_for, inbox }
    }

    /// The time that it is for: the first occurrence that it serves, or else that of its first wake.
    pub fn scheduled_for(&self) -> SystemTime {
        self.scheduled_for
    }

    /// 1, and one more for each run that has failed or crashed since one completed.
    pub fn attempt(&self) -> u64 {
        self.attempt
    }

    /// Asks for another run at `time`. If the handler then fails, that time replaces the back-off.
    ///
    /// # Errors
    ///
    /// If `time` is not in the years 2000 to 2999.
    pub fn run_again_at(&self, time: SystemTime) -> Result<(), InvalidSetting> {
        let time_ms = check_time(epoch_ms(time), Clock::start().now().wall)?;
        self.inbox.send(Input::RunAgainAt { hold: self.id, time_ms });
        Ok(())
    }

    /// Deletes the key, with its cursor and its timer, if this run completes. A wake during the run makes it anew.
    pub fn remove(&self) {
        self.inbox.send(Input::Remove { hold: self.id });
    }
}

impl Deref for Run {
    type Target = Hold;

    fn deref(&self) -> &Hold {
        &self.hold
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Run").field("hold", &self.hold).field("attempt", &self.attempt).finish_non_exhaustive()
    }
}
