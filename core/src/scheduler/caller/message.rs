//! What goes into a caller and what comes out.

use serde::{Deserialize, Serialize};

use super::{KeyInfo, Status};
use crate::{
    base::{Id, InvalidSetting},
    lease::why::Why,
    scheduler::{Answer, Call, When},
    store::{Row, StoreError},
};

/// What an application asks of a scheduler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(rename = "CallerOrder"), schemars(rename = "CallerOrder"))]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[expect(missing_docs, reason = "each variant's fields are described with it")]
pub enum Order {
    /// Makes these keys run soon. A key that does not exist is created, here and by the next.
    Wake(Vec<String>),
    /// Sets the timer of each of these `keys`.
    Schedule { keys: Vec<String>, when: When },
    /// Drops their timers.
    Unschedule(Vec<String>),
    /// Deletes them. This and the next wait for their runs to end.
    Remove(Vec<String>),
    /// Keeps them from running.
    Pause(Vec<String>),
    /// Lets them run now, if they are paused, given up or backing off.
    Resume(Vec<String>),
    /// Replaces the `cursor` of `key` once its run has ended, and wakes it.
    Rewind { key: String, cursor: Option<String> },
    /// Reads one key.
    Get(String),
    /// Says why one key has not run.
    Why(String),
    /// Counts the keys that are not asleep.
    Status,
    /// Writes nothing, and returns a row that wakes this key when it is put into the table.
    WakeRow(String),
}

/// What has come of an [`Order`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(rename = "OrderResult"), schemars(rename = "OrderResult"))]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// It is stored. So many of the keys existed, or were created.
    Found(u32),
    /// Answers a get.
    Key(Option<Box<KeyInfo>>),
    /// Answers [`Order::Why`].
    Why(Box<Why>),
    /// Answers [`Order::Status`].
    Status(Box<Status>),
    /// Answers [`Order::WakeRow`].
    Row(Row),
    /// It is wrong, and nothing of it is stored.
    Refused(#[cfg_attr(test, ts(type = "string"), schemars(with = "String"))] InvalidSetting),
    /// Any part of it may be stored, and giving it again is safe.
    Failed(StoreError),
}

/// Something that happened.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(rename = "CallerInput"), schemars(rename = "CallerInput"))]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "each variant's fields are described with it")]
pub enum Input {
    /// Nothing but time.
    #[default]
    Tick,
    /// The application gives an `order`, which the host knows by the number `call`.
    Order { call: Id, order: Order },
    /// The `answer` to the [`Action::Call`] with this `id`.
    Answered { id: Id, answer: Answer },
}

/// Something for the host to do. An idle caller wants no tick, and takes further orders all the same.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "CallerAction"),
    schemars(rename = "CallerAction")
)]
#[serde(tag = "type", rename_all = "camelCase")]
#[expect(missing_docs, reason = "each variant's fields are described with it")]
pub enum Action {
    /// Carry `call` out, and answer under this `id`.
    Call { id: Id, call: Call },
    /// Abort the call with this `id`, if you can.
    Cancel { id: Id },
    /// The order `call` has come to this `outcome`.
    Done { call: Id, outcome: Outcome },
    /// Keys may have become due. Tell the scheduler's workers in this process.
    Nudge,
}
