//! What a handler is given. It may use `base`.

#[cfg(feature = "postgres")]
mod links;
mod validity;

use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use leasekit_core::{
    base::{InvalidSetting, WindUpReason},
    hold::{Grant, Prepared, Progress},
    lease::Position,
    worker::{Input, check_load},
};
use tokio_util::sync::CancellationToken;
pub(crate) use validity::SharedDeadline;
use validity::Validity;

use crate::base::{
    clock::Clock,
    driver::Inbox,
    error::{CheckpointError, LeaseLost},
};

/// One worker's hold on one key, from the claim until it ends. An ended hold never resumes.
///
/// Clones refer to the same hold, and do not keep it alive: it is released when the handler returns.
#[derive(Clone)]
pub struct Hold(Arc<Inner>);

struct Inner {
    grant: Grant,
    has_heartbeats: bool,
    scheduler: OnceLock<Arc<str>>,
    #[cfg(feature = "postgres")]
    links: links::Waiting,
    validity: Validity,
    inbox: Arc<Inbox<Input>>,
}

impl Hold {
    pub(crate) fn new(grant: Grant, has_heartbeats: bool, clock: Clock, inbox: Inbox<Input>) -> Hold {
        let inbox = Arc::new(inbox);
        let (hold, lapses) = (grant.hold, inbox.clone());
        let on_lapse = move || lapses.send(Input::Lapsed { hold });
        Hold(Arc::new(Inner {
            validity: Validity::new(grant.key.clone(), clock, grant.until, on_lapse),
            grant,
            has_heartbeats,
            scheduler: OnceLock::new(),
            #[cfg(feature = "postgres")]
            links: links::Waiting::default(),
            inbox,
        }))
    }

    /// A test's hold has no row, so it takes a transaction's checkpoint itself.
    #[cfg(feature = "postgres")]
    pub(crate) fn is_of_test(&self) -> bool {
        self.0.grant.hold == leasekit_core::testing::TEST_HOLD
    }

    pub(crate) fn validity(&self) -> &Validity {
        &self.0.validity
    }

    /// For a run, the name of its scheduler.
    pub(crate) fn scheduler(&self) -> &OnceLock<Arc<str>> {
        &self.0.scheduler
    }

    /// Tells the worker that the transaction of the record at `position` counts as rolled back.
    #[cfg(feature = "_streams")]
    pub(crate) fn retract(&self, position: Position) {
        self.0.inbox.send(Input::Retract { hold: self.0.grant.hold, position });
    }

    /// The unit of work.
    pub fn key(&self) -> &str {
        self.0.validity.key()
    }

    /// The fencing token: larger than that of every earlier hold on this key.
    ///
    /// A process can pause just after it checks [`is_held`](Hold::is_held). Only a sink that refuses a token
    /// smaller than one it has seen is safe from that.
    pub fn token(&self) -> u64 {
        self.0.grant.token
    }

    /// The last checkpoint when this hold began: where to resume. Later checkpoints do not change it.
    pub fn cursor(&self) -> Option<&str> {
        self.0.grant.cursor.as_deref()
    }

    /// The cursor as a position, if the lease is a Kinesis shard.
    pub fn position(&self) -> Option<Position> {
        self.cursor().filter(|_| self.0.grant.is_shard)?.parse().ok()
    }

    /// A checkpoint that an earlier holder [prepared](Hold::prepare) and did not commit.
    pub fn prepared(&self) -> Option<&Prepared> {
        self.0.grant.prepared.as_ref()
    }

    /// Whether the hold is valid now. It reads the clocks at each call, and once false it stays false.
    pub fn is_held(&self) -> bool {
        self.check().is_ok()
    }

    /// Like [`is_held`](Hold::is_held), but says why the hold is over.
    pub fn check(&self) -> Result<(), LeaseLost> {
        self.0.validity.check().map(drop)
    }

    /// How long the hold stays valid if no further renewal is confirmed. Zero once it is over.
    pub fn remaining(&self) -> Duration {
        self.0.validity.check().unwrap_or_default()
    }

    /// When the hold runs out, on the monotonic clock. Renewals move it later, and a wind-up can move it earlier.
    pub fn deadline(&self) -> Instant {
        self.0.validity.deadline()
    }

    /// Waits until the [`deadline`](Hold::deadline) differs from `known`, or the hold is over.
    ///
    /// It is for passing the deadline on to something that must stop in time by itself, such as a watchdog.
    pub async fn deadline_changed(&self, known: Instant) {
        self.0.validity.deadline_changed(known).await;
    }

    /// Cancelled when the handler should return: on a wind-up, during which checkpoints still work, or when the
    /// hold ends.
    pub fn signal(&self) -> &CancellationToken {
        self.0.validity.signal()
    }

    /// Why the handler was asked to wind up, if it was.
    pub fn wind_up_reason(&self) -> Option<WindUpReason> {
        self.0.validity.wind_up_reason()
    }

    /// Waits until the hold is over, and says why.
    pub async fn ended(&self) -> LeaseLost {
        self.0.validity.ended().await
    }

    /// Stores where to resume. On a Kinesis shard the text must be a [`Position`]; elsewhere it is any text.
    ///
    /// The future resolves once the store has acknowledged this checkpoint or a later one. The write is queued by
    /// the call itself, so several can be in flight in order, and dropping the future takes nothing back.
    pub fn checkpoint<T: Into<String>>(
        &self,
        cursor: T,
    ) -> impl Future<Output = Result<(), CheckpointError>> + Send + use<T> {
        self.save(Progress::Checkpoint(cursor.into()))
    }

    /// Stores the first phase of a checkpoint. [`checkpoint`](Hold::checkpoint) is the second.
    ///
    /// If the second never comes, the next holder finds `cursor` and `state` in [`prepared`](Hold::prepared).
    pub fn prepare<T: Into<String>>(
        &self,
        cursor: T,
        state: Option<Vec<u8>>,
    ) -> impl Future<Output = Result<(), CheckpointError>> + Send + use<T> {
        self.save(Progress::Prepare { cursor: cursor.into(), state })
    }

    /// Marks the work as done for good. This ends the hold, and lets the keys that wait for this one start.
    pub fn finish(&self) -> impl Future<Output = Result<(), CheckpointError>> + Send + use<> {
        self.save(Progress::Finish)
    }

    /// Says how much work this key is from now on, in a unit that all keys share, such as requests a minute.
    ///
    /// It makes no request. The worker smooths what it is told, and stores that as the key's weight when it has changed.
    ///
    /// # Errors
    ///
    /// If `load` is not from 0 to 1,000,000,000, or the worker has no heartbeats.
    pub fn report_load(&self, load: f64) -> Result<(), InvalidSetting> {
        check_load(load, self.0.has_heartbeats)?;
        self.0.inbox.send(Input::ReportLoad { hold: self.0.grant.hold, load });
        Ok(())
    }

    /// Says that the handler is alive, for the [progress timeout](crate::Share::progress_timeout). It makes no request.
    pub fn alive(&self) {
        self.0.inbox.send(Input::Alive { hold: self.0.grant.hold });
    }

    fn save(&self, progress: Progress) -> impl Future<Output = Result<(), CheckpointError>> + Send + use<> {
        let (hold, this) = (self.0.grant.hold, self.clone());
        let answered = self.is_held().then(|| self.0.inbox.ask(move |call| Input::Save { hold, call, progress }));
        async move {
            if let Some(answered) = answered
                && let Ok(error) = answered.await
            {
                return error.map(CheckpointError::from_core).map_or(Ok(()), Err);
            }
            // The driver drops an answer only when it has ended the hold, or is about to.
            Err(this.ended().await.into())
        }
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Hold").field("key", &self.key()).field("token", &self.token()).finish_non_exhaustive()
    }
}
