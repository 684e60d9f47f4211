//! What a lock and an election have in common: their settings, and the line of callers in this process.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use leasekit_core::recipes::{Contender, Outcome, Role, Settings};
use tokio::sync::{OwnedMutexGuard, mpsc, watch};

use super::{
    Backend, ConnectionState, Turn, WaitError,
    cell::{Cell, State},
    pump::{Findings, Pump},
};
use crate::{
    EndReason, LeaseLost,
    clock::{Clock, millis, random_seed},
    panics::locked,
};

pub(super) type Listener = Arc<dyn Fn(ConnectionState) + Send + Sync>;

/// What the clones of a handle share.
pub(super) struct Shared {
    clock: Clock,
    line: Arc<tokio::sync::Mutex<()>>,
    pub memo: Mutex<String>,
    /// The latest turn that was won, until it is released.
    current: Mutex<Option<Arc<Cell>>>,
}

#[derive(Clone)]
pub(super) struct Venue {
    backend: Backend,
    pub settings: Settings,
    pub listener: Option<Listener>,
    shared: Arc<Shared>,
}

impl Venue {
    pub fn new(backend: Backend, name: String, role: Role) -> Venue {
        let mut settings = Settings::new(name, role);
        (settings.backend, settings.worker) = (backend.0.protocol(), crate::name::host_name());
        let shared =
            Shared { clock: Clock::start(), line: Arc::default(), memo: Mutex::default(), current: Mutex::default() };
        Venue { backend, settings, listener: None, shared: Arc::new(shared) }
    }

    /// Starts a contender. Dropping the result stops it.
    pub async fn start(
        &self,
        mut settings: Settings,
        place: Option<OwnedMutexGuard<()>>,
        findings: Findings,
    ) -> Result<Turn, WaitError> {
        settings.memo.clone_from(&locked(&self.shared.memo));
        let (contender, link) = (Contender::new(settings, random_seed())?, self.backend.0.clone().link().await?);
        let (pump, inbox) = mpsc::unbounded_channel();
        let (name, clock, state) =
            (self.settings.name.clone(), self.shared.clock, watch::Sender::new(State::default()));
        let cell = Arc::new(Cell { name, clock, grant: Default::default(), state, pump, on_lost: Mutex::default() });
        let (shared, listener) = (self.shared.clone(), self.listener.clone());
        tokio::spawn(Pump { contender, link, cell: cell.clone(), shared, listener, findings, place }.run(inbox));
        Ok(Turn::new(cell))
    }

    /// Waits behind this process's other callers, and then for the back end.
    pub async fn take_turn(&self, limit: Option<Duration>) -> Result<Turn, WaitError> {
        self.settings.check()?;
        // A try straight after a drop must not find the dropped turn in its way.
        if let Some(dropped) = self.current().filter(|cell| cell.state.borrow().stopped) {
            _ = dropped.release().await;
        }
        let (started, line) = (tokio::time::Instant::now(), self.shared.line.clone().lock_owned());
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
        let turn = self.start(settings, Some(place), Findings::default()).await?;
        let cell = turn.cell();
        let find =
            |state: &State| cell.grant.get().map(|_| Ok(())).or_else(|| state.outcome.clone().map(refusal).map(Err));
        cell.when(find).await?;
        *locked(&self.shared.current) = Some(cell.clone());
        Ok(turn)
    }

    /// Waits until every caller before this one has had its answer and cleaned up.
    pub async fn idle(&self) {
        drop(self.shared.line.lock().await);
    }

    pub fn current(&self) -> Option<Arc<Cell>> {
        locked(&self.shared.current).clone()
    }

    pub fn is_held(&self) -> bool {
        self.current().is_some_and(|cell| cell.is_held())
    }

    pub async fn release(&self) -> Result<(), LeaseLost> {
        match self.current().filter(|cell| !cell.state.borrow().stopped) {
            Some(cell) => cell.release().await,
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
        Outcome::Failed { error } => error.into(),
        Outcome::Done | Outcome::Lost { .. } => WaitError::Closed,
    }
}

/// The settings, as methods of a handle that has a `venue`.
macro_rules! settings {
    ($($(#[$doc:meta])* $method:ident => $field:ident;)*) => {
        $($(#[$doc])*
        pub fn $method(mut self, duration: std::time::Duration) -> Self {
            self.venue.settings.$field = Some(crate::clock::millis(duration));
            self
        })*
    };
    (all) => {
        /// The name that it was made with.
        pub fn name(&self) -> &str {
            &self.venue.settings.name
        }

        /// A name for people to read; the host name by default. Each turn adds a nonce, so it need not be unique.
        pub fn worker(mut self, name: impl Into<String>) -> Self {
            self.venue.settings.worker = Some(name.into());
            self
        }

        /// Calls `listener` when the connection is suspended or back, and when a turn is lost. It must not block.
        pub fn on_connection(mut self, listener: impl Fn(super::ConnectionState) + Send + Sync + 'static) -> Self {
            self.venue.listener = Some(std::sync::Arc::new(listener));
            self
        }

        super::venue::settings! {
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
