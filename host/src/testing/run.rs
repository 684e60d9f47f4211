//! A scheduler's run that a test controls.

use std::{
    ops::Deref,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use leasekit_core::{scheduler::worker::Input, testing as core};

use super::TestHold;
use crate::{
    base::{
        driver::{Inbox, Message},
        panics::locked,
    },
    scheduler::Run,
};

/// A [`Run`] for a handler, and what the handler has asked for. It has all that a [`TestHold`] has.
///
/// ```
/// let test = leasekit::testing::TestRun::new("acct-7", None).attempt(3);
/// let run = test.run();
/// run.remove();
/// assert!(run.attempt() == 3 && test.is_removed());
/// ```
#[derive(Clone, Debug)]
pub struct TestRun {
    hold: TestHold,
    attempt: u64,
    scheduled_for: SystemTime,
    inputs: Arc<Mutex<Vec<Input>>>,
}

impl TestRun {
    /// The first attempt of a run of `key` that is due now, and resumes from `cursor`.
    ///
    /// # Panics
    ///
    /// If no store would take the key or the cursor.
    pub fn new(key: &str, cursor: Option<&str>) -> TestRun {
        let hold = TestHold::start(core::TestHold::run(key, cursor).unwrap_or_else(|error| panic!("{error}")));
        TestRun { hold, attempt: 1, scheduled_for: SystemTime::now(), inputs: Arc::default() }
    }

    /// Makes it the [attempt](Run::attempt) with this number.
    pub fn attempt(self, attempt: u64) -> TestRun {
        TestRun { attempt, ..self }
    }

    /// Sets the time that it is [for](Run::scheduled_for).
    pub fn scheduled_for(self, scheduled_for: SystemTime) -> TestRun {
        TestRun { scheduled_for, ..self }
    }

    /// The run, to give to a handler.
    pub fn run(&self) -> Run {
        let inputs = self.inputs.clone();
        let inbox = Inbox(Box::new(move |message| {
            if let Message::Input(input) = message {
                locked(&inputs).push(input);
            }
        }));
        Run::new(0, self.hold.hold(), self.attempt, self.scheduled_for, Arc::new(inbox))
    }

    /// The last time that the handler has given to [`Run::run_again_at`].
    pub fn runs_again_at(&self) -> Option<SystemTime> {
        locked(&self.inputs).iter().rev().find_map(|input| match input {
            Input::RunAgainAt { time_ms, .. } => Some(SystemTime::UNIX_EPOCH + Duration::from_millis(*time_ms)),
            _ => None,
        })
    }

    /// Whether the handler has called [`Run::remove`].
    pub fn is_removed(&self) -> bool {
        locked(&self.inputs).iter().any(|input| matches!(input, Input::Remove { .. }))
    }
}

impl Deref for TestRun {
    type Target = TestHold;

    fn deref(&self) -> &TestHold {
        &self.hold
    }
}
