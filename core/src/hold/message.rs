//! What goes into a hold, and what comes out.

use serde::{Deserialize, Serialize};

use crate::{
    Now,
    base::{EndReason, Id, SaveError, WindUpReason, text::decimal},
    store::Request,
};

/// Something that has happened to a hold, or that a set of them needs.
#[derive(Debug)]
pub(crate) enum Output {
    Started(Grant),
    Extended { hold: Id, until: Now },
    WindingUp { hold: Id, key: String, reason: WindUpReason, until: Now },
    Ended { hold: Id, key: String, reason: EndReason },
    Saved { call: Id, error: Option<SaveError> },
    Linked { hold: Id, link: Result<Link, String> },
    Send { id: Id, request: Request },
    Cancel { id: Id },
    Overloaded { untaken: u64 },
}

impl Output {
    /// Refuses progress because the hold is over.
    pub fn lost_save(call: Id, key: &str, reason: EndReason) -> Output {
        Output::Saved { call, error: Some(SaveError { lost: Some(reason), message: reason.describe(key) }) }
    }
}

/// What a handler can store. On a Kinesis shard the text must be a [`Position`](crate::lease::Position).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Progress {
    /// Work resumes from here. It also drops any prepared checkpoint.
    Checkpoint(String),
    /// The first phase of a checkpoint: the next holder is told of it, but resumes from the last checkpoint.
    Prepare {
        /// What the second phase will store.
        cursor: String,
        /// Anything that the next holder needs to complete or undo the work.
        #[serde(default, with = "serde_bytes")]
        #[cfg_attr(test, ts(type = "Uint8Array | null"), schemars(with = "Option<crate::base::Bytes>"))]
        state: Option<Vec<u8>>,
    },
    /// The work is done for good. This ends the hold and unblocks the children.
    Finish,
}

/// A checkpoint for the application's own transaction. The store must refuse it unless it has the one before.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Link {
    /// The checkpoint before, or `None` if there is none.
    pub follows: Option<String>,
    /// The checkpoint.
    pub cursor: String,
    /// Whether this hold has asked for it before.
    pub is_retry: bool,
    /// How often it has, with no other in between. A poller that finds nothing new does that.
    pub repeats: u32,
    /// Whether its first try may have written before its checkpoint. A repeat that has not is then no retry of that.
    pub has_written: bool,
}

/// What a handler starts with, all from the row that the claim returned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// Names the hold in later inputs and actions.
    pub hold: Id,
    /// The unit of work.
    pub key: String,
    /// The fencing token: larger than that of every earlier hold on this key.
    #[serde(with = "decimal")]
    #[cfg_attr(test, ts(type = "string"), schemars(with = "String"))]
    pub token: u64,
    /// The last checkpoint. For a Kinesis shard it is always there, as the text of a position.
    pub cursor: Option<String>,
    /// Whether the lease is a Kinesis shard.
    pub is_shard: bool,
    /// A checkpoint that an earlier holder prepared and did not commit.
    pub prepared: Option<Prepared>,
    /// The hold is valid while both clocks are before this.
    pub until: Now,
}

/// The first phase of a two-phase checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[non_exhaustive]
pub struct Prepared {
    /// What the second phase was going to store.
    pub cursor: String,
    /// The bytes that were stored with it.
    #[serde(with = "serde_bytes")]
    #[cfg_attr(test, ts(type = "Uint8Array | null"), schemars(with = "Option<crate::base::Bytes>"))]
    pub state: Option<Vec<u8>>,
}

impl Prepared {
    /// A prepared checkpoint.
    pub fn new(cursor: String, state: Option<Vec<u8>>) -> Prepared {
        Prepared { cursor, state }
    }
}
