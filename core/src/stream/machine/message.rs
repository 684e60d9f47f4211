//! What goes into a stream's worker and what comes out.

use serde::{Deserialize, Serialize};

use crate::{
    Millis,
    base::Id,
    stream::{Call, Delivery, KinesisError, Notice, NoticeKind, Response},
    worker,
};

/// Something that happened. An input about a call or hold that is over is harmless.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(rename = "StreamInput"), schemars(rename = "StreamInput"))]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Input {
    /// Nothing but time.
    #[default]
    Tick,
    /// What any worker takes.
    Worker(worker::Input),
    /// Kinesis answered an [`Action::Call`], or failed to.
    Responded {
        /// The call.
        id: Id,
        /// The answer.
        response: Response,
    },
    /// The handler is done with an [`Action::Deliver`].
    Handled {
        /// The hold.
        hold: Id,
        /// What it threw, or that it was not run.
        error: Option<String>,
    },
}

impl From<worker::Input> for Input {
    fn from(input: worker::Input) -> Input {
        Input::Worker(input)
    }
}

/// Something for the host to do.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "StreamAction"),
    schemars(rename = "StreamAction")
)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Action {
    /// Call Kinesis, and answer with [`Input::Responded`].
    Call {
        /// Names the response.
        id: Id,
        /// The call.
        call: Call,
    },
    /// Answer a subscription's [`Action::Call`] again, with its next event. It comes only with fan-out.
    Pull {
        /// The call.
        id: Id,
    },
    /// Start this hold's own handler, and send [`worker::Input::Returned`] when that ends. It comes only with `per_shard`.
    ///
    /// A delivery is handled when the handler asks for the next. A last one is when it has taken that and succeeded.
    Open {
        /// The hold.
        hold: Id,
        /// The stream, as it was given.
        stream: String,
        /// The shard's id.
        shard: String,
    },
    /// Tell the handler of an [`Action::Open`] that no further batch comes.
    Close {
        /// The hold.
        hold: Id,
    },
    /// If the hold is valid, run the handler on a batch. Answer with [`Input::Handled`] either way.
    Deliver {
        /// The hold.
        hold: Id,
        /// The batch.
        delivery: Delivery,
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
    /// Tell the application and the log about a stream.
    Notice {
        /// What happened.
        notice: Notice,
    },
    /// The streams cannot be read, so the worker is stopping. End with this error once it has.
    StreamFailed {
        /// Why.
        error: KinesisError,
    },
    /// What any worker asks for, except that its start only keeps the hold, and runs nothing yet.
    #[serde(untagged)]
    Worker(worker::Action),
}

impl Action {
    /// The [`worker::Action::HandlerFailed`] for a report that a handler has failed.
    pub(super) fn failure(&self) -> Option<Action> {
        match self {
            Action::Worker(action) => action.failure(),
            Action::Notice { notice: Notice { kind: NoticeKind::BatchFailed, key, message, .. } } => {
                Some(worker::Action::HandlerFailed { key: key.clone(), message: message.clone() })
            }
            _ => None,
        }
        .map(Action::Worker)
    }
}
