//! What goes into a contender and what comes out.

use serde::{Deserialize, Serialize};

use super::{HttpCall, ZookeeperAnswer, ZookeeperCall};
use crate::{
    Now,
    base::{
        EndReason, Id, SaveError,
        text::decimal,
        zone::{ZoneOffsets, ZoneQuery},
    },
    store::{self, StoreError},
};

/// Something that happened. An input about a request that is over is harmless.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(rename = "TurnInput"), schemars(rename = "TurnInput"))]
#[serde(rename_all = "camelCase")]
pub enum Input {
    /// Nothing but time.
    #[default]
    Tick,
    /// An answer to an [`Action::Send`]. A watch has several.
    Replied {
        /// The request.
        id: Id,
        /// The answer.
        reply: Reply,
    },
    /// The leader has news for observers. Exactly one [`Action::Published`] answers it.
    Publish {
        /// Any number by which the host knows this call.
        call: Id,
        /// The service whose address `text` is, or `None` if `text` is the leader's value.
        service: Option<String>,
        /// The address or the value.
        text: String,
    },
    /// The work for the [period](super::Settings::period) is done. [`Action::Published`] says whether that is stored.
    Succeeded {
        /// Any number by which the host knows this call.
        call: Id,
        /// Whether the work cannot have learnt of a suspension or a loss, and so has not stopped early for one.
        /// It then counts after those too, unless another turn has begun.
        #[serde(default)]
        unaware: bool,
    },
    /// Release the hold, or stop waiting or observing. A run for a period needs it after a loss too.
    Stop,
}

/// One call to a back end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(rename = "TurnRequest"), schemars(rename = "TurnRequest"))]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// Answer with [`Reply::Store`].
    Store(store::Request),
    /// Answer with [`Reply::Http`].
    Http(HttpCall),
    /// Answer with [`Reply::Zookeeper`].
    Zookeeper(ZookeeperCall),
    /// Answer with [`Reply::Zone`], from the host's own database. An unknown zone is an invalid request.
    Zone(ZoneQuery),
    /// Answer with [`Reply::Heard`] for each of the store's notifications that starts with this, if there are any.
    Listen(String),
}

/// A back end's answer to a [`Request`].
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(rename = "TurnReply"), schemars(rename = "TurnReply"))]
#[serde(rename_all = "camelCase")]
pub enum Reply {
    /// What the store said.
    Store(store::Reply),
    /// A whole response or, for a stream, its next bytes.
    Http {
        /// The status code.
        status: u16,
        /// The bytes, cut anywhere.
        #[serde(with = "serde_bytes")]
        #[cfg_attr(test, ts(type = "Uint8Array"), schemars(with = "crate::base::Bytes"))]
        body: Vec<u8>,
    },
    /// What ZooKeeper said. Any second answer to a call means that its watch has fired.
    Zookeeper(#[cfg_attr(test, ts(type = "Partial<ZookeeperAnswer>"))] ZookeeperAnswer),
    /// A time zone's offsets.
    Zone(ZoneOffsets),
    /// A notification's payload.
    Heard(String),
    /// No answer came, a stream ended, or the connection under a watch broke.
    Failed(StoreError),
}

/// How long a hold lasts unless it is extended. Each deadline passes when either clock reaches it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Deadlines {
    /// The hold is valid before this, and suspended from then on.
    pub until: Now,
    /// The hold is lost at this. A rival can win soon after.
    pub ends_at: Now,
}

/// Something for the host to do.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(rename = "TurnAction"), schemars(rename = "TurnAction"))]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Action {
    /// Call the back end, and answer with [`Input::Replied`]. The contender times the call out by itself.
    Send {
        /// Names the replies.
        id: Id,
        /// The call.
        request: Request,
    },
    /// The contender wants no more replies to this request. Abort it if you can.
    Cancel {
        /// The request.
        id: Id,
    },
    /// Which period the contender is for. It comes first, and again if a time zone changes it before the hold.
    Period {
        /// The name that was given, or the time at which it began.
        name: String,
    },
    /// The hold begins. It comes at most once.
    Won {
        /// The fencing token: larger than that of every earlier hold on this name.
        #[serde(with = "decimal")]
        #[cfg_attr(test, ts(type = "string"), schemars(with = "String"))]
        token: u64,
        /// What stands for the hold in the back end: a row's key, an etcd key or a ZooKeeper path.
        key: String,
        /// This contender's `name#nonce`.
        holder: String,
        /// Its first deadlines.
        window: Deadlines,
    },
    /// The hold has new deadlines.
    Extend {
        /// They replace the last.
        window: Deadlines,
    },
    /// The connection's state has changed. A suspended hold is not valid, whatever its window says.
    Connection {
        /// The new state.
        state: ConnectionState,
    },
    /// The hold is over for good. Every hold gets exactly one.
    End {
        /// Why.
        reason: EndReason,
        /// The same in words.
        message: String,
    },
    /// The answer to an [`Input::Publish`] or an [`Input::Succeeded`].
    Published {
        /// The call.
        call: Id,
        /// `None` if the back end stored the news while this contender led.
        error: Option<SaveError>,
    },
    /// What an observer found at first, and then each change.
    Observed {
        /// `None` while nobody leads.
        leader: Option<Leader>,
    },
    /// Something for the log. Text from users and from servers is escaped.
    Warn {
        /// What happened.
        message: String,
    },
    /// Answer whoever waits. It comes exactly once; cleaning up may go on for as long as the contender asks to be woken.
    Settled {
        /// How the turn ended.
        outcome: Outcome,
        /// Pass it as [`Settings::memo`](super::Settings::memo) next time. It can hold a credential: do not log it.
        memo: String,
    },
}

/// How a contender stands with its back end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ConnectionState {
    /// Contact is in doubt. A holder must stop working.
    Suspended,
    /// Contact is back. A hold is valid again, with the same token.
    Reconnected,
    /// The hold is over, and was not released.
    Lost,
}

/// How a turn ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(rename = "TurnOutcome"), schemars(rename = "TurnOutcome"))]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Outcome {
    /// As the caller asked.
    Done,
    /// The work for the period was done already.
    AlreadyDone,
    /// The hold was lost before it was released.
    Lost {
        /// Why.
        reason: EndReason,
        /// The same in words.
        message: String,
    },
    /// The wait ran out.
    TimedOut {
        /// Whether the holder looks dead, and the wait was too short to prove it.
        undecided: bool,
        /// The same in words.
        message: String,
    },
    /// The wait for a period ran out behind a turn that is for something else, so nobody is at this period.
    Busy {
        /// The same in words.
        message: String,
    },
    /// The back end cannot be used.
    Failed {
        /// Why.
        error: StoreError,
    },
}

/// The leader of an election, as an observer sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[non_exhaustive]
pub struct Leader {
    /// What it campaigned with, or has proclaimed since.
    pub value: String,
    /// Its fencing token.
    #[serde(with = "decimal")]
    #[cfg_attr(test, ts(type = "string"), schemars(with = "String"))]
    pub token: u64,
    /// Each service that it has registered, with its address.
    pub services: Vec<(String, String)>,
}

impl Leader {
    /// The address that this leader registered for `service`.
    pub fn address(&self, service: &str) -> Option<&str> {
        self.services.iter().find(|(name, _)| name == service).map(|(_, address)| &**address)
    }
}
