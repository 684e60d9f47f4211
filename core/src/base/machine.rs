//! The shape of every machine, so that each host needs one driver.

use serde::{Deserialize, Serialize};

use super::time::{Millis, Now};

/// Names one hold, request or call for the life of one machine.
pub type Id = u64;

/// A state machine without I/O. It times its own requests out, so a host keeps no timer but [`Step::wake_at`].
pub trait Machine {
    /// Something that happened. The default is a tick, which brings nothing but the time.
    type Input: Default;
    /// Something for the host to do.
    type Action;

    /// Takes the time and one input, and returns what to do. The first input is a tick.
    ///
    /// Read `now` after the input has arrived and before you carry out the actions.
    fn step(&mut self, now: Now, input: Self::Input) -> Step<Self::Action>;
}

/// The result of one [`Machine::step`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Step<A> {
    /// Carry these out in order: the end of a hold must show before a later request leaves.
    pub actions: Vec<A>,
    /// When to send a tick, on the monotonic clock. `None` once the machine is done for good.
    pub wake_at: Option<Millis>,
}

impl<A> Step<A> {
    /// Puts what `derive` first makes of an action in front of that. Returns whether it made anything.
    pub(crate) fn insert_before_first(&mut self, derive: impl Fn(&A) -> Option<A>) -> bool {
        let found = self.actions.iter().enumerate().find_map(|(at, action)| Some((at, derive(action)?)));
        found.map(|(at, action)| self.actions.insert(at, action)).is_some()
    }

    /// Joins the step that follows it.
    pub(crate) fn append(&mut self, next: Step<A>) {
        self.actions.extend(next.actions);
        self.wake_at = next.wake_at;
    }
}

/// How much an event matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Level {
    /// The normal course of things.
    Info,
    /// Something that a person may need to look at.
    Warn,
}
