//! The hold on a lock, or on the lead of an election.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use leasekit_core::base::EndReason;
use tokio_util::sync::CancellationToken;

use super::state::{Grant, TurnState};
use crate::base::error::LeaseLost;

/// One turn at a lock. Dropping it releases the lock in the background; [`release`](Turn::release) waits for that.
///
/// When contact with the back end is in doubt the turn is suspended: it is not held, and its signal is cancelled.
/// If contact returns in time it is held again, with the same token. A turn that has ended never resumes.
#[must_use = "dropping a turn releases it"]
pub struct Turn {
    turn_state: Arc<TurnState>,
    is_detached: AtomicBool,
}

impl Turn {
    pub(super) fn new(turn_state: Arc<TurnState>) -> Turn {
        Turn { turn_state, is_detached: false.into() }
    }

    /// The same turn, which dropping leaves alone.
    #[doc(hidden)]
    pub fn detached(&self) -> Turn {
        Turn { turn_state: self.turn_state.clone(), is_detached: true.into() }
    }

    pub(super) fn turn_state(&self) -> &Arc<TurnState> {
        &self.turn_state
    }

    fn grant(&self) -> &Grant {
        self.turn_state.grant.get().expect("the application gets only turns that were won")
    }

    /// The fencing token: larger than that of every earlier turn on this name.
    ///
    /// A process can pause just after it checks [`is_held`](Turn::is_held). Only a sink that refuses a token
    /// smaller than one it has seen is safe from that.
    pub fn token(&self) -> u64 {
        self.grant().token
    }

    /// What stands for this turn in the back end, for conditional writes: an etcd key whose create revision is the
    /// token, a ZooKeeper node that exists only during the turn, or the key of a store's row.
    pub fn key(&self) -> &str {
        &self.grant().key
    }

    /// Whether work may go on now. It reads the clocks at each call.
    pub fn is_held(&self) -> bool {
        self.turn_state.look()
    }

    /// Cancelled when work must stop: at a suspension, a loss or a release. After a reconnection there is a new one.
    pub fn signal(&self) -> CancellationToken {
        self.turn_state.listen().state.borrow().signal.clone()
    }

    /// Waits until the turn is over, and says why.
    pub async fn ended(&self) -> LeaseLost {
        self.turn_state.listen().when(|state| state.ended.clone()).await
    }

    /// How long until the turn is lost, if no further renewal is confirmed. Work must have stopped by then.
    pub fn remaining(&self) -> Duration {
        self.turn_state.look();
        self.turn_state.remaining()
    }

    /// When [`remaining`](Turn::remaining) runs out, on the monotonic clock.
    pub fn deadline(&self) -> Instant {
        self.turn_state.look();
        self.turn_state.deadline(&self.turn_state.state.borrow())
    }

    /// Waits until the [`deadline`](Turn::deadline) differs from `known`, or the turn is over.
    pub async fn deadline_changed(&self, known: Instant) {
        self.turn_state
            .listen()
            .when(|state| (state.ended.is_some() || self.turn_state.deadline(state) != known).then_some(()))
            .await;
    }

    /// A check for your own DynamoDB transaction, which passes only while the lock's row in `table` names this turn.
    #[cfg(feature = "dynamodb")]
    pub fn condition_check(&self, table: impl Into<String>) -> aws_sdk_dynamodb::types::ConditionCheck {
        use aws_sdk_dynamodb::types::{AttributeValue, ConditionCheck};
        use leasekit_core::lock::{CONDITION, KEY_ATTRIBUTE};
        ConditionCheck::builder()
            .table_name(table)
            .key(KEY_ATTRIBUTE, AttributeValue::S(self.key().to_owned()))
            .condition_expression(CONDITION)
            .expression_attribute_values(":holder", AttributeValue::S(self.grant().holder.clone()))
            .expression_attribute_values(":token", AttributeValue::N(self.token().to_string()))
            .build()
            .expect("the table, the key and the expression are all set")
    }

    /// Ends the turn, and waits until the back end has freed it, or for two seconds if it does not answer.
    ///
    /// # Errors
    ///
    /// The turn was lost while it was held, so the work may not have been alone.
    pub async fn release(self) -> Result<(), LeaseLost> {
        self.turn_state.release().await
    }

    /// Keeps the lock without this value, until some task calls [`Lock::release`](super::Lock::release).
    pub fn detach(self) {
        self.keep();
    }

    /// The same for the Python package, which goes on using this value.
    #[doc(hidden)]
    pub fn keep(&self) {
        self.is_detached.store(true, SeqCst);
    }

    /// Waits until the turn is over, and says why unless it was released. Unlike `ended`, it hears of no suspension.
    #[doc(hidden)]
    pub async fn lost(&self) -> Option<LeaseLost> {
        let lost = self.turn_state.when(|state| state.ended.clone()).await;
        (lost.reason() != EndReason::Released && !self.turn_state.look()).then_some(lost)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if !self.is_detached.load(SeqCst) {
            self.turn_state.stop();
        }
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Turn").field("key", &self.key()).field("token", &self.token()).finish_non_exhaustive()
    }
}
