//! What goes into a consumer and what comes out.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Call, KinesisError, Record, Response};
use crate::{
    Millis,
    base::{Id, Level},
    store::{Reply, Request, StoreError},
};

/// Something that happened. An input about a request or a reader that is over is harmless.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Cue {
    /// Nothing but time.
    #[default]
    Tick,
    /// Kinesis answered an [`Output::Call`], or failed to.
    Responded {
        /// The call.
        id: Id,
        /// The answer.
        response: Response,
    },
    /// The store answered an [`Output::Send`].
    Replied {
        /// The request.
        id: Id,
        /// The answer.
        reply: Reply,
    },
    /// The worker has started a hold.
    Held {
        /// The hold.
        reader: Id,
        /// The lease.
        key: String,
        /// The hold's cursor.
        cursor: String,
    },
    /// The handler is done with an [`Output::Deliver`], and any automatic checkpoint is stored.
    Handled {
        /// The hold.
        reader: Id,
        /// What the handler threw, if it did.
        error: Option<String>,
        /// The checkpoints that the handler itself asked for. A retry begins after the furthest.
        checkpoints: Vec<String>,
    },
    /// The hold's signal has fired.
    WindUp {
        /// The hold.
        reader: Id,
    },
    /// The stream machine is done with a hold, for whatever reason. Send it once for every [`Cue::Held`].
    Ended {
        /// The hold.
        reader: Id,
    },
}

/// Something for the stream machine to do.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Output {
    /// Call Kinesis, and answer with [`Cue::Responded`]. The consumer times the call out by itself.
    Call {
        /// Names the response.
        id: Id,
        /// The call.
        call: Call,
    },
    /// Answer a subscription's call again, with its next event. Only a consumer with fan-out asks this.
    Pull {
        /// The call.
        id: Id,
    },
    /// Start this hold's own handler. It comes only with [`Settings::per_shard`](super::Settings::per_shard).
    Open {
        /// The hold.
        reader: Id,
        /// The stream, as it was given.
        stream: String,
        /// The shard's id.
        shard: String,
    },
    /// Call the store, and answer with [`Cue::Replied`].
    Send {
        /// Names the reply.
        id: Id,
        /// The call.
        request: Request,
    },
    /// The consumer no longer waits for an answer. Abort the call if you can.
    Cancel {
        /// The call or request.
        id: Id,
    },
    /// The table fits the streams. Start the worker.
    Ready {
        /// Its keys are the rows that start with one of these.
        prefixes: Vec<String>,
    },
    /// If the hold is valid, run the handler, and answer with [`Cue::Handled`].
    Deliver {
        /// The hold.
        reader: Id,
        /// The batch.
        delivery: Delivery,
    },
    /// The shard is read to its end, and its children have rows. Finish the lease.
    Finish {
        /// The hold.
        reader: Id,
    },
    /// Return from the worker's handler.
    Release {
        /// The hold.
        reader: Id,
        /// What to fail with, if anything.
        error: Option<String>,
    },
    /// Tell the application how far a held shard is behind. It comes about once per lease duration.
    Lag {
        /// The stream, as it was given.
        stream: String,
        /// The shard's id.
        shard: String,
        /// How much older the oldest unhandled record is than the newest.
        lag_ms: Millis,
    },
    /// Show this in the worker's snapshot from now on.
    SlowestLag {
        /// The largest lag that was last reported for a shard that is still held.
        lag_ms: Option<Millis>,
    },
    /// Tell the application and the log.
    Report {
        /// What happened.
        notice: Notice,
    },
    /// The consumer cannot go on, and this is its last action. Stop the worker in a hurry.
    Failed {
        /// Why.
        failure: Failure,
    },
}

/// One call of the handler.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    /// The stream, as it was given.
    pub stream: String,
    /// The shard's id.
    pub shard: String,
    /// In order. Only a last batch, and one for an idle shard, is empty.
    pub records: Arc<[Record]>,
    /// How much older the first record is than the shard's newest.
    pub lag_ms: Millis,
    /// 1, and one more with each retry that begins at the same record.
    pub attempt: u32,
    /// The position of the last record that this hold has delivered, this batch included.
    pub position: Option<String>,
    /// Whether the worker checkpoints `position` when the handler succeeds.
    pub checkpoints: bool,
    /// Why no batch follows. A handler is told if it makes its own checkpoints, or runs for the whole hold.
    pub last: Option<LastBatch>,
}

/// Why a handler that makes its own checkpoints gets one more batch, which is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum LastBatch {
    /// The shard has ended. Once the handler succeeds, all its records count as handled, and its children start.
    ShardEnd,
    /// The lease is about to move. What the handler does not checkpoint now is delivered again.
    WindUp,
}

/// Why a consumer cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Failure {
    /// The last stream is missing, is not the table's, or was unusable from the start.
    #[error(transparent)]
    Kinesis(#[from] KinesisError),
    /// The store was unusable from the start.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Something worth knowing about a stream. No notice needs an answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[non_exhaustive]
pub struct Notice {
    /// What happened.
    pub kind: NoticeKind,
    /// The lease that it is about, or empty.
    pub key: String,
    /// How much it matters.
    pub level: Level,
    /// The same in words, safe to print.
    pub message: String,
}

/// The sorts of [`Notice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum NoticeKind {
    /// A shard got its row.
    ShardAdded,
    /// A finished shard's row was cleaned up.
    ShardRemoved,
    /// The handler failed, and gets the same records again.
    BatchFailed,
    /// A call to Kinesis or the store failed, and will be tried again.
    CallFailed,
    /// Records may have passed the stream's retention unread.
    RecordsExpired,
    /// An aggregate could not be taken apart, and is delivered whole.
    AggregateDamaged,
    /// Some parts of an aggregate belong to another shard, and are skipped as was asked. The rest are delivered.
    AggregateSkipped,
    /// The stream does not choose shards by partition key, so a key's records come in no order.
    Unordered,
    /// One of several streams was deleted or replaced. The others are read on.
    StreamGone,
}
