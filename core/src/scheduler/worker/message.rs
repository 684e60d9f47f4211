//! What goes into a scheduler's worker and what comes out, beside what any worker has.

use serde::{Deserialize, Serialize};

use crate::{
    Millis,
    base::Id,
    hold::Grant,
    scheduler::{Answer, Call},
    worker,
};

/// Something that happened. An input about a call or a run that is over is harmless.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "SchedulerInput"),
    schemars(rename = "SchedulerInput")
)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[expect(missing_docs, reason = "each variant's fields are described with it")]
pub enum Input {
    /// Nothing but time.
    #[default]
    Tick,
    /// What any worker takes. A drain lets the runs end, and max leases lowers the concurrency.
    Worker(worker::Input),
    /// The `answer` to the [`Action::Call`] with this `id`.
    Answered { id: Id, answer: Answer },
    /// Keys may have become due. It only saves time.
    Nudged,
    /// The handler of `hold` wants another run at `time_ms`, which [`check_time`](super::check_time) has accepted.
    RunAgainAt { hold: Id, time_ms: Millis },
    /// The handler of `hold` wants its key removed if it completes.
    Remove { hold: Id },
}

impl From<worker::Input> for Input {
    fn from(input: worker::Input) -> Input {
        Input::Worker(input)
    }
}

/// Something for the host to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "SchedulerAction"),
    schemars(rename = "SchedulerAction")
)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[expect(missing_docs, reason = "each variant's fields are described with it")]
pub enum Action {
    /// Carry `call` out, and answer under this `id`.
    Call { id: Id, call: Call },
    /// Run the handler with `grant`, as for a `start`. It is the key's `attempt`, for the time `scheduled_for_ms`.
    Run { grant: Grant, attempt: u64, scheduled_for_ms: Millis },
    /// What the worker has done. It comes just before `stopped`.
    Tally { tally: Tally },
    /// What any worker asks for.
    #[serde(untagged)]
    Worker(worker::Action),
}

/// How a worker's runs have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[non_exhaustive]
pub struct Tally {
    /// Their handlers returned, and the store has that.
    pub completed: u64,
    /// Their handlers failed or timed out.
    pub failed: u64,
    /// They were wound up or lost, and their keys are still due.
    pub interrupted: u64,
}
