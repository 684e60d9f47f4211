//! Work that is done once for each period.

use std::{fmt, ops::Deref, sync::atomic::Ordering, time::Duration};

use leasekit_core::lock::{self as core, Input, Outcome, Role};

use super::{
    Turn, WaitError,
    handle::{Handle, refusal},
    host::Findings,
    state::State,
};
use crate::{
    base::{
        clock::millis,
        error::BoxError,
        zone::{local_zone, open_zone},
    },
    store::Store,
};

/// Sets up work that one of any number of callers does for a period. Nothing happens until [`Once::run`].
///
/// ```
/// use std::time::Duration;
///
/// use leasekit::recipes::{OnceOutcome, Period};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasekit::BoxError> {
/// let daily = Period::every(Duration::from_secs(24 * 60 * 60));
/// let report = leasekit::once(leasekit::memory(), "nightly-report", daily);
/// let outcome = report.run(|run| async move { Ok(format!("the report for {}", run.period())) }).await?;
/// assert!(matches!(outcome, OnceOutcome::Ran { .. }));
/// # Ok(())
/// # }
/// ```
pub fn once(store: impl Store, name: impl Into<String>, period: Period) -> Once {
    let mut handle = Handle::new(store.into(), name.into(), Role::Lock);
    handle.settings.period = Some(period.0);
    Once { handle }
}

/// What work is done once for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Period(core::Period);

impl Period {
    /// The stretch of time of this length that a call falls in. Days begin at midnight and weeks on Monday, in the
    /// [time zone](Once::time_zone).
    pub fn every(length: Duration) -> Period {
        Period::every_with_offset(length, Duration::ZERO)
    }

    /// The same, with each period beginning `offset` later.
    pub fn every_with_offset(length: Duration, offset: Duration) -> Period {
        Period(core::Period::Fixed {
            every_ms: millis(length),
            offset_ms: millis(offset).try_into().unwrap_or(i64::MAX),
        })
    }

    /// From the latest time that `pattern` has matched in the [time zone](Once::time_zone), until the next. It has five
    /// fields, as in `0 9 * * MON-FRI`, or is a name such as `@monthly`.
    pub fn cron(pattern: impl Into<String>) -> Period {
        Period(core::Period::Cron(pattern.into()))
    }

    /// Whatever you mean by this name, such as a month or a release. One that is done is never forgotten.
    pub fn named(name: impl Into<String>) -> Period {
        Period(core::Period::Named(name.into()))
    }
}

/// The setup from [`once`].
#[derive(Clone)]
#[must_use = "it does nothing until `run` is awaited"]
pub struct Once {
    handle: Handle,
}

/// What came of a call. Each has the period's name, or the time at which it began.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant says what its fields are")]
pub enum OnceOutcome<T> {
    /// This call did the work, which returned `value`.
    #[non_exhaustive]
    Ran { period: String, value: T },
    /// Another call has done it.
    #[non_exhaustive]
    Done { period: String },
    /// Another call is at work on this period.
    #[non_exhaustive]
    Running { period: String },
}

/// The [`Turn`] under which the work runs. Dropping it does nothing.
#[derive(Debug)]
pub struct Run {
    turn: Turn,
    period: String,
}

impl Run {
    /// The period's name, or the time at which it began.
    pub fn period(&self) -> &str {
        &self.period
    }

    /// For the command, which hears of an interruption on behalf of work that may have ended before.
    #[doc(hidden)]
    pub fn ended_untouched(&self) {
        self.turn.turn_state().is_work_untouched.store(true, Ordering::SeqCst);
    }
}

impl Deref for Run {
    type Target = Turn;

    fn deref(&self) -> &Turn {
        &self.turn
    }
}

impl Once {
    super::handle::settings!(all);

    /// The zone whose clocks patterns and periods of over an hour follow, such as `Europe/London`. By default it is the one that the
    /// name has had since its first run: that caller's own.
    pub fn time_zone(mut self, name: impl Into<String>) -> Once {
        self.handle.settings.time_zone = Some(name.into());
        self
    }

    /// Waits this long for a run that is under way, and takes over if that fails.
    ///
    /// By default a call does not wait for a run of its own period, and does wait for another's. It fails with
    /// [`WaitError::TimedOut`] if that outlasts the limit.
    pub fn wait(mut self, limit: Duration) -> Once {
        self.handle.settings.wait_ms = Some(millis(limit));
        self
    }

    /// Runs `work` unless its period is done or someone is at it. The period is done once `work` has succeeded.
    ///
    /// # Errors
    ///
    /// A [`WaitError`], the error of `work`, or a [`LeaseLost`](crate::LeaseLost) if `work` may have
    /// returned early for a suspension or its success could not be stored. The next call then runs the work again.
    pub async fn run<T, F>(&self, work: impl FnOnce(Run) -> F) -> Result<OnceOutcome<T>, BoxError>
    where
        F: Future<Output = Result<T, BoxError>>,
    {
        let mut settings = self.handle.settings.clone();
        match (&settings.time_zone, &settings.period) {
            (Some(name), _) => _ = open_zone(name).map_err(WaitError::Setting)?,
            (None, Some(core::Period::Named(_))) => {}
            (None, _) => settings.local_time_zone = Some(local_zone()),
        }
        let turn = self.handle.start(settings, None, Findings::default()).await?;
        let turn_state = turn.turn_state().clone();
        let has_won = || turn_state.grant.get().is_some();
        let find = |state: &State| {
            (has_won() || state.outcome.is_some()).then(|| (state.period.clone(), state.outcome.clone()))
        };
        let (period, outcome) = turn_state.when(find).await;
        match outcome.filter(|_| !has_won()) {
            Some(Outcome::AlreadyDone) => return Ok(OnceOutcome::Done { period }),
            Some(Outcome::TimedOut { .. }) => return Ok(OnceOutcome::Running { period }),
            Some(outcome) => return Err(refusal(outcome).into()),
            None => {}
        }
        let result = async {
            let signal = turn_state.state.borrow().signal.clone();
            let value = work(Run { turn: turn.detached(), period: period.clone() }).await?;
            let unaware = turn_state.is_unaware(&signal);
            match turn_state.inbox.ask(move |call| Input::Succeeded { call, unaware }).await {
                Ok(None) => Ok(OnceOutcome::Ran { period, value }),
                _ => Err(turn.ended().await.into()),
            }
        };
        let result = result.await;
        // Once the success is stored, a loss takes nothing back.
        _ = turn.release().await;
        result
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Once").field("name", &self.name()).finish_non_exhaustive()
    }
}
