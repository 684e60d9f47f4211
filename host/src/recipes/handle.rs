//! What a lock and an election have in common: their settings, and the line of callers in this process.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use leasekit_core::{
    base::EndReason,
    lock::{Contender, Outcome, Role, Settings},
    store::FIRST_OPENING_MS,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::{
    Backend, ConnectionState, Turn, WaitError,
    host::{Findings, Host},
    state::{State, TurnState},
};
use crate::base::{
    clock::{Clock, millis, random_seed},
    driver::Driver,
    error::LeaseLost,
    panics::locked,
};

pub(super) type Listener = Arc<dyn Fn(ConnectionState) + Send + Sync>;

/// What the clones of a handle share.
pub(super) struct Shared {
    clock: Clock,
    line: Arc<Semaphore>,
    pub memo: Mutex<String>,
    /// The turns that were won and have not settled, and always the latest. The oldest is first.
    turns: Mutex<Vec<Arc<TurnState>>>,
}

impl Shared {
    fn new(permits: u32) -> Arc<Shared> {
        let line = Arc::new(Semaphore::new(permits as usize));
        Arc::new(Shared { clock: Clock::start(), line, memo: Mutex::default(), turns: Mutex::default() })
    }
}

#[derive(Clone)]
pub(super) struct Handle {
    backend: Backend,
    pub settings: Settings,
    pub listener: Option<Listener>,
    shared: Arc<Shared>,
}

impl Handle {
    pub fn new(backend: Backend, name: String, role: Role) -> Handle {
        let mut settings = Settings::new(name, role);
        settings.backend = backend.0.protocol();
        settings.worker = crate::base::name::host_name();
        settings.can_listen = backend.0.can_listen();
        Handle { backend, settings, listener: None, shared: Shared::new(1) }
    }

    pub fn with_permits(mut self, permits: u32) -> Handle {
        self.settings.permits = Some(permits);
        Handle { shared: Shared::new(permits), ..self }
    }

    /// Starts a contender. Dropping the result stops it.
    pub async fn start(
        &self,
        mut settings: Settings,
        place: Option<OwnedSemaphorePermit>,
        findings: Findings,
    ) -> Result<Turn, WaitError> {
        settings.check()?;
        let started = tokio::time::Instant::now();
        self.backend.0.open(Duration::from_millis(settings.wait_ms.unwrap_or(FIRST_OPENING_MS))).await?;
        settings.wait_ms = settings.wait_ms.map(|ms| ms.saturating_sub(millis(started.elapsed())).max(ms.min(1)));
        settings.memo.clone_from(&locked(&self.shared.memo));
        let (contender, connection) =
            (Contender::new(settings, random_seed())?, self.backend.0.clone().connect().await?);
        let driver = Driver::new(self.shared.clock);
        let (name, clock, state) =
            (self.settings.name.clone(), self.shared.clock, watch::Sender::new(State::default()));
        let turn_state = Arc::new(TurnState {
            name,
            clock,
            grant: Default::default(),
            state,
            inbox: driver.inbox(),
            on_lost: Mutex::default(),
            is_listened_to: self.listener.is_some().into(),
            has_been_seen_unheld: false.into(),
            is_work_untouched: false.into(),
        });
        let (shared, listener) = (self.shared.clone(), self.listener.clone());
        let protocol = self.backend.0.protocol();
        tokio::spawn(
            Host { connection, protocol, turn_state: turn_state.clone(), shared, listener, findings, place }
                .run(contender, driver),
        );
        Ok(Turn::new(turn_state))
    }

    /// Waits behind this process's other callers, and then for the back end.
    pub async fn take_turn(&self, limit: Option<Duration>) -> Result<Turn, WaitError> {
        self.settings.check()?;
        // A try straight after a drop must not find the dropped turn in its way.
        if let Some(dropped) = self
            .find(|state| state.stopped && state.outcome.is_none())
            .filter(|_| self.shared.line.available_permits() == 0)
        {
            _ = dropped.release().await;
        }
        let (started, line) = (tokio::time::Instant::now(), self.shared.line.clone().acquire_owned());
        let place = match limit {
            None => line.await,
            Some(limit) => tokio::time::timeout(limit, line).await.map_err(|_| WaitError::TimedOut {
                undecided: false,
                message: format!("{:?} is in use in this process, and the wait ran out", self.settings.name),
            })?,
        };
        let mut settings = self.settings.clone();
        // A limit that has run out stays a limit: 0 would make it a try, which can wait for proof.
        settings.wait_ms =
            limit.map(|limit| millis(limit.saturating_sub(started.elapsed())).max((!limit.is_zero()).into()));
        let turn = self.start(settings, place.ok(), Findings::default()).await?;
        let turn_state = turn.turn_state();
        let find = |state: &State| {
            turn_state.grant.get().map(|_| Ok(())).or_else(|| state.outcome.clone().map(refusal).map(Err))
        };
        turn_state.when(find).await?;
        let mut turns = locked(&self.shared.turns);
        turns.retain(|former| former.state.borrow().outcome.is_none());
        turns.push(turn_state.clone());
        Ok(turn)
    }

    /// Waits until every caller before this one has had its answer and cleaned up.
    pub async fn idle(&self) {
        drop(self.shared.line.acquire_many(self.settings.permits.unwrap_or(1)).await);
    }

    pub fn current(&self) -> Option<Arc<TurnState>> {
        locked(&self.shared.turns).last().cloned()
    }

    fn find(&self, is_wanted: impl Fn(&State) -> bool) -> Option<Arc<TurnState>> {
        locked(&self.shared.turns).iter().find(|turn_state| is_wanted(&turn_state.state.borrow())).cloned()
    }

    pub fn is_held(&self) -> bool {
        locked(&self.shared.turns).iter().any(|turn_state| turn_state.is_held())
    }

    pub async fn release(&self) -> Result<(), LeaseLost> {
        if self.settings.permits > Some(1) {
            let words = "a semaphore cannot tell whose turn to release; call release on the turn itself";
            return Err(LeaseLost::new(EndReason::Released, words.into()));
        }
        match self.find(|state| !state.stopped) {
            Some(turn_state) => turn_state.release().await,
            None => {
                Err(LeaseLost::new(EndReason::Released, format!("this process does not hold {:?}", self.settings.name)))
            }
        }
    }
}

/// Why a contender settled without winning.
pub(super) fn refusal(outcome: Outcome) -> WaitError {
    match outcome {
        Outcome::TimedOut { undecided, message } => WaitError::TimedOut { undecided, message },
        Outcome::Busy { message } => WaitError::TimedOut { undecided: false, message },
        Outcome::Failed { error } => error.into(),
        Outcome::Done | Outcome::AlreadyDone | Outcome::Lost { .. } => WaitError::Closed,
    }
}

/// The settings, as methods of a handle that has a `handle`.
macro_rules! settings {
    ($($(#[$doc:meta])* $method:ident => $field:ident;)*) => {
        $($(#[$doc])*
        pub fn $method(mut self, duration: std::time::Duration) -> Self {
            self.handle.settings.$field = Some(crate::base::clock::millis(duration));
            self
        })*
    };
    (all) => {
        /// The name that it was made with.
        pub fn name(&self) -> &str {
            &self.handle.settings.name
        }

        /// A name for people to read; the host name by default. Each turn adds a nonce, so it need not be unique.
        pub fn worker(mut self, name: impl Into<String>) -> Self {
            self.handle.settings.worker = Some(name.into());
            self
        }

        /// Calls `listener` when the connection is suspended or back, and when a turn is lost. It must not block.
        pub fn on_connection(mut self, listener: impl Fn(super::ConnectionState) + Send + Sync + 'static) -> Self {
            self.handle.listener = Some(std::sync::Arc::new(listener));
            self
        }

        super::handle::settings! {
            /// D, how long a turn outlives its last renewal; 10 s by default. etcd and ZooKeeper may grant another.
            lease_duration => lease_duration_ms;
            /// The time from one renewal to the next; D/3 by default, and at most D/2.
            renew_interval => renew_interval_ms;
            /// The pause after a failed request. By default it grows from D/100 to D/10.
            retry_delay => retry_delay_ms;
            /// How long a holder waits for an answer; by default D/5, and D/3 after a failure.
            renew_timeout => renew_timeout_ms;
            /// How long anyone else waits for an answer; by default D/3, and at least 2 s.
            request_timeout => request_timeout_ms;
            /// How long an observer waits for an answer, and a waiter for a watch; the request timeout by default.
            observe_timeout => observe_timeout_ms;
            /// On a store: how far any machine's wall clock can be from the true time. With it, one read proves a
            /// holder dead. A bound that does not hold can let two turns overlap.
            max_clock_skew => max_clock_skew_ms;
        }
    };
}

pub(super) use settings;
