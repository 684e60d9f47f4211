//! What goes into a worker and what comes out.

use serde::{Deserialize, Serialize};

use super::{Event, Key};
use crate::{
    Millis, Now,
    base::{EndReason, Id, Level, SaveError, WindUpReason},
    hold::{Grant, Link, Progress},
    lease::Position,
    store::{Reply, Request, StoreError},
};

/// Something that happened. An input about a request or hold that is over is harmless.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Input {
    /// Nothing but time. Send it first, and then whenever [`Step::wake_at`] comes.
    #[default]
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
        /// Any number below 2^52 by which the host knows this call.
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
    /// What sort of error the hold's next [`Input::Returned`], or a stream's `handled`, has. The key's row gets this, and not
    /// the error's text.
    Threw {
        /// The handler's hold.
        hold: Id,
        /// The error's type and code. Anything but a few ASCII words is ignored.
        kind: String,
        /// How long the error says to wait before the next try, in place of the back-off.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, ts(optional))]
        retry_in_ms: Option<Millis>,
    },
    /// A handler says that it is alive, which its progress timeout counts from.
    Alive {
        /// The handler's hold.
        hold: Id,
    },
    /// Leave the fleet.
    Stop {
        /// Whether to wind up at once, without waiting for peers to ask for the leases.
        hurry: bool,
    },
    /// A handler says how much work its key is from now on. One that [`check_load`](super::check_load) refuses is ignored.
    ReportLoad {
        /// The handler's hold.
        hold: Id,
        /// In the unit of the weights.
        load: f64,
    },
    /// A handler wants a checkpoint in a transaction of its own. An [`Action::Linked`] answers, unless the hold ends first.
    Transact {
        /// The handler's hold.
        hold: Id,
        /// The checkpoint.
        cursor: String,
    },
    /// The store has taken a link, and says that its transaction had written nothing yet.
    Bare {
        /// The handler's hold.
        hold: Id,
        /// The link's.
        cursor: String,
    },
    /// The store or the host has refused a checkpoint in a transaction, and has made that fail. The hold ends.
    Refused {
        /// The handler's hold.
        hold: Id,
        /// Whether the store refused a link that is a retry.
        is_retry: bool,
    },
    /// The store has refused a transaction because it knows of no such hold. A renewal then finds out why.
    Disowned {
        /// The handler's hold.
        hold: Id,
    },
    /// The handler of one record has failed, so its transaction counts as rolled back.
    Retract {
        /// The handler's hold.
        hold: Id,
        /// The record's.
        position: Position,
    },
    /// Hand every lease over and stay up, or take a share again.
    Drain {
        /// Which of the two.
        on: bool,
    },
    /// Change the most leases that this worker holds. 0 is ignored.
    SetMaxLeases {
        /// `None` for no limit.
        most: Option<u32>,
    },
    /// The keys have changed: list them now, and start the new ones.
    RefreshKeys {},
    /// Replaces a fixed list.
    SetKeys {
        /// The new one.
        keys: Vec<Key>,
    },
}

/// The result of one step of a worker.
pub type Step = crate::base::Step<Action>;

/// Something for the host to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Action {
    /// Call the store, and answer with [`Input::Replied`]. The worker times the call out by itself.
    Send {
        /// Names the reply.
        id: Id,
        /// The call.
        request: Request,
    },
    /// The worker no longer waits for a reply or a listing. Abort the call if you can.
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
    /// Every hold that has not ended has a new deadline. It comes only to a worker with heartbeats.
    ExtendAll {
        /// Each hold is valid while both clocks are before this.
        until: Now,
        /// The holds that it is not for.
        except: Vec<Id>,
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
    /// The answer to a hold's oldest [`Input::Transact`] that has none yet.
    Linked {
        /// The hold.
        hold: Id,
        /// What to put into the transaction, or why the cursor is refused. Then make the transaction fail.
        link: Result<Link, String>,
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
    /// Nothing is left to run but keys that have used up their attempts, so the worker is stopping. End with an error.
    GaveUp {
        /// Those keys.
        keys: Vec<String>,
        /// The same in words, with their last errors.
        message: String,
    },
    /// A handler has failed, so the worker is stopping. End with that error. It comes once, and only with `stop_on_error`.
    HandlerFailed {
        /// The handler's key.
        key: String,
        /// The failure in words.
        message: String,
    },
    /// The worker is done, and this is its last action. Abandon any handler that still runs.
    Stopped {
        /// Why it could not work at all, if that is the reason.
        error: Option<StoreError>,
    },
}

impl Action {
    /// The [`Action::HandlerFailed`] for a report that a handler has failed.
    pub(crate) fn failure(&self) -> Option<Action> {
        let Action::Report { event: Event::HandlerFailed { key, .. }, message, .. } = self else { return None };
        Some(Action::HandlerFailed { key: key.clone(), message: message.clone() })
    }
}
