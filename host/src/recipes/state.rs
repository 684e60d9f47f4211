//! The state of one turn. The host writes it, and the application reads it.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::{Duration, Instant},
};

use leasekit_core::{
    base::EndReason,
    lock::{Deadlines, Input, Outcome},
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::base::{
    clock::Clock,
    driver::Inbox,
    error::LeaseLost,
    panics::{catch_listener_panic, locked},
};

type OnLost = Box<dyn FnOnce(LeaseLost) + Send>;

pub(super) struct Grant {
    pub token: u64,
    pub key: String,
    #[cfg_attr(not(feature = "dynamodb"), allow(dead_code, reason = "only DynamoDB's condition names the holder"))]
    pub holder: String,
}

#[derive(Default)]
pub(super) struct State {
    pub window: Deadlines,
    pub suspended: bool,
    /// Set by a release before the host has heard of it, so that no reconnection can undo it.
    pub stopped: bool,
    /// Whether `lead` runs work under it, and will resign by itself.
    pub scoped: bool,
    /// Cancelled at a suspension, and replaced after it.
    pub signal: CancellationToken,
    pub ended: Option<LeaseLost>,
    pub outcome: Option<Outcome>,
    pub period: String,
}

pub(super) struct TurnState {
    pub name: String,
    pub clock: Clock,
    pub grant: std::sync::OnceLock<Grant>,
    pub state: watch::Sender<State>,
    pub inbox: Inbox<Input>,
    pub on_lost: std::sync::Mutex<Option<OnLost>>,
    /// The two ways in which work can learn of an interruption. `once` needs to know whether it may have.
    pub is_listened_to: AtomicBool,
    pub has_been_seen_unheld: AtomicBool,
    /// Whether the application has said that what it learnt never reached the work.
    pub is_work_untouched: AtomicBool,
}

impl TurnState {
    /// Reads the clocks, because a timer fires late after a stall.
    pub fn is_held(&self) -> bool {
        let state = self.state.borrow();
        state.ended.is_none() && !state.suspended && !state.stopped && self.clock.now().is_before(state.window.until)
    }

    /// Notes that the application will hear of an interruption.
    pub fn listen(&self) -> &TurnState {
        self.is_listened_to.store(true, SeqCst);
        self
    }

    /// Notes that the application looks at the turn, and returns whether that is held.
    pub fn look(&self) -> bool {
        let is_held = self.is_held();
        self.has_been_seen_unheld.fetch_or(!is_held, SeqCst);
        is_held
    }

    /// Whether the application cannot have learnt of an interruption since it could have had `signal`.
    pub fn is_unaware(&self, signal: &CancellationToken) -> bool {
        let has_heard = self.is_listened_to.load(SeqCst) && signal.is_cancelled();
        self.is_work_untouched.load(SeqCst) || !(has_heard || self.has_been_seen_unheld.load(SeqCst))
    }

    pub fn is_scoped(&self) -> bool {
        let state = self.state.borrow();
        state.scoped && !state.stopped
    }

    pub fn remaining(&self) -> Duration {
        let (state, now) = (self.state.borrow(), self.clock.now());
        let end = state.window.ends_at;
        let left = end.monotonic.saturating_sub(now.monotonic).min(end.wall.saturating_sub(now.wall));
        Duration::from_millis(if state.ended.is_some() { 0 } else { left })
    }

    pub fn deadline(&self, state: &State) -> Instant {
        self.clock.instant(state.window.ends_at.monotonic).into_std()
    }

    pub async fn when<T>(&self, find: impl Fn(&State) -> Option<T>) -> T {
        let mut changes = self.state.subscribe();
        let state = changes.wait_for(|state| find(state).is_some()).await.expect("the state holds the sender");
        find(&state).expect("it was found a moment ago, under the same lock")
    }

    /// Stops the work at once. The host frees the hold afterwards.
    pub fn stop(&self) {
        self.state.send_modify(|state| state.stopped = true);
        self.state.borrow().signal.cancel();
        self.inbox.send(Input::Stop);
    }

    pub async fn release(&self) -> Result<(), LeaseLost> {
        self.stop();
        match self.when(|state| state.outcome.clone()).await {
            Outcome::Lost { reason, message } => Err(LeaseLost::new(reason, message)),
            _ => Ok(()),
        }
    }

    /// Calls the callback, if there is one and the hold was lost.
    pub fn report_loss(&self) {
        let Some(lost) = self.state.borrow().ended.clone().filter(|lost| lost.reason() != EndReason::Released) else {
            return;
        };
        let callback = locked(&self.on_lost).take();
        if let Some(callback) = callback {
            catch_listener_panic("on_lost", || callback(lost));
        }
    }
}
