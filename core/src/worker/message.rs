//! What goes into a worker and what comes out.

use serde::{Deserialize, Serialize, Serializer};

use super::{EndReason, Event, Key, Level, WindUpReason};
use crate::{
    Millis, Now,
    store::{Reply, Request, StoreError},
};

/// Names one hold, store request or listing for the life of one worker.
pub type Id = u64;

/// Something that happened. An input about a request or hold that is over is harmless.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Input {
    /// Nothing but time. Send it first, and then whenever [`Step::wake_at`] comes.
    Tick,
    /// The store answered an [`Action::Send`].
    Replied {
        /// The request.
        id: Id,
        /// The answer.
        reply: Reply,
    },
    /// The answer to an [`Action::ListKeys`].
    Listed {
        /// The listing.
        id: Id,
        /// Every key to share from now on.
        keys: Vec<Key>,
    },
    /// An [`Action::ListKeys`] failed. The former list stands.
    ListingFailed {
        /// The listing.
        id: Id,
        /// The cause.
        message: String,
    },
    /// A handler wants progress stored. Exactly one [`Action::Saved`] answers it.
    Save {
        /// The handler's hold.
        hold: Id,
        /// Any number by which the host knows this call.
        call: Id,
        /// What to store.
        progress: Progress,
    },
    /// The host saw a hold's deadline pass. The hold ends, even if an extension was on its way.
    Lapsed {
        /// The hold.
        hold: Id,
    },
    /// A handler returned or threw. Send it once for every [`Action::Start`], even after the hold has ended.
    Returned {
        /// The handler's hold.
        hold: Id,
        /// What it threw, unless that only passes on the wind-up or the end of the hold.
        error: Option<String>,
    },
    /// Leave the fleet.
    Stop {
        /// Whether to wind up at once, without waiting for peers to ask for the leases.
        hurry: bool,
    },
}

/// What a handler can store. On a Kinesis shard the text must be a [`Position`](crate::lease::Position).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
        state: Option<Vec<u8>>,
    },
    /// The work is done for good. This ends the hold and unblocks the children.
    Finish,
}

/// The result of one [`Worker::step`](super::Worker::step).
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// Carry these out in order: a hold's [`Action::End`] must show before a later [`Action::Send`] leaves.
    pub actions: Vec<Action>,
    /// When to send [`Input::Tick`], on the monotonic clock. `None` once the worker has stopped.
    pub wake_at: Option<Millis>,
}

/// Something for the host to do.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Action {
    /// Call the store, and answer with [`Input::Replied`]. The worker times the call out by itself.
    Send {
        /// Names the reply.
        id: Id,
        /// The call.
        request: Request,
    },
    /// The worker no longer waits for a reply. Abort the call if you can.
    Cancel {
        /// The request.
        id: Id,
    },
    /// Ask the application for its keys, and answer with [`Input::Listed`] or [`Input::ListingFailed`].
    ListKeys {
        /// Names the answer.
        id: Id,
    },
    /// Run the handler.
    Start(Grant),
    /// A hold has a new deadline. It can be earlier than the last, during a wind-up.
    Extend {
        /// The hold.
        hold: Id,
        /// The hold is valid while both clocks are before this.
        until: Now,
    },
    /// Ask the handler to return. It can still store progress.
    WindUp {
        /// The hold.
        hold: Id,
        /// Why.
        reason: WindUpReason,
    },
    /// A hold is over for good. Every hold gets exactly one.
    End {
        /// The hold.
        hold: Id,
        /// Why.
        reason: EndReason,
        /// The same in words, naming the key.
        message: String,
    },
    /// The answer to an [`Input::Save`].
    Saved {
        /// The call.
        call: Id,
        /// `None` if the store has acknowledged this progress, or later progress that replaces it.
        error: Option<SaveError>,
    },
    /// Tell the application and the log.
    Report {
        /// What happened.
        event: Event,
        /// How much it matters.
        level: Level,
        /// The same in words. Text from users and from the table is escaped.
        message: String,
    },
    /// The worker is done, and this is its last action. Abandon any handler that still runs.
    Stopped {
        /// Why it could not work at all, if that is the reason.
        error: Option<StoreError>,
    },
}

/// What a handler starts with, all from the row that the claim returned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// Names the hold in later inputs and actions.
    pub hold: Id,
    /// The unit of work.
    pub key: String,
    /// The fencing token: larger than that of every earlier hold on this key.
    #[serde(serialize_with = "as_decimal")]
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Prepared {
    /// What the second phase was going to store.
    pub cursor: String,
    /// The bytes that were stored with it.
    #[serde(with = "serde_bytes")]
    pub state: Option<Vec<u8>>,
}

impl Prepared {
    /// A prepared checkpoint.
    pub fn new(cursor: String, state: Option<Vec<u8>>) -> Prepared {
        Prepared { cursor, state }
    }
}

/// Why progress was not acknowledged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SaveError {
    /// Why the hold is over. `None` means that the progress itself was refused, and the hold goes on.
    pub lost: Option<EndReason>,
    /// The cause in words.
    pub message: String,
}

/// JavaScript's numbers and most JSON readers would round a token.
pub(crate) fn as_decimal<S: Serializer>(token: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(token)
}
