//! The leader election.

use std::{fmt, ops::Deref, time::Duration};

use leasekit_core::{
    base::SaveError,
    lock::{Input, Role},
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    Backend, Leader, PublishError, Turn, WaitError,
    handle::{Handle, refusal},
    host::Findings,
};
use crate::base::{
    error::{BoxError, LeaseLost},
    panics::locked,
};

/// The election with this name. Nothing is sent before it is first used.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasekit::BoxError> {
/// let election = leasekit::election(leasekit::memory(), "scheduler").value("web-1");
/// let leadership = election.campaign().await?;
/// leadership.register("api", "10.0.0.7:8080").await?;
/// assert_eq!(election.resolve("api").await?.as_deref(), Some("10.0.0.7:8080"));
/// leadership.resign().await?;
/// assert_eq!(election.leader().await?, None);
/// # Ok(())
/// # }
/// ```
pub fn election(backend: impl Into<Backend>, name: impl Into<String>) -> Election {
    Election { handle: Handle::new(backend.into(), name.into(), Role::Candidate), closed: CancellationToken::new() }
}

/// The election from [`election`]. A handle and its clones are one candidate, and anyone can observe with one.
#[derive(Clone)]
#[must_use = "an election does nothing until it is used"]
pub struct Election {
    handle: Handle,
    closed: CancellationToken,
}

impl Election {
    super::handle::settings!(all);

    /// What observers see while this candidate leads; its name and a nonce by default.
    pub fn value(mut self, value: impl Into<String>) -> Election {
        self.handle.settings.value = Some(value.into());
        self
    }

    /// Registers a service's address whenever this candidate leads, so that no observer sees it lead without.
    pub fn service(mut self, service: impl Into<String>, address: impl Into<String>) -> Election {
        self.handle.settings.services.push((service.into(), address.into()));
        self
    }

    /// Waits until this candidate leads. Dropping the future withdraws it.
    ///
    /// # Errors
    ///
    /// An impossible setting, a closed election, or a back end that refuses or stays away without ever answering.
    pub async fn campaign(&self) -> Result<Leadership, WaitError> {
        self.unless_closed(self.handle.take_turn(None)).await.map(Leadership)
    }

    /// Like [`campaign`](Election::campaign), but fails with [`WaitError::TimedOut`] after `limit`. Zero is a try.
    pub async fn campaign_within(&self, limit: Duration) -> Result<Leadership, WaitError> {
        self.unless_closed(self.handle.take_turn(Some(limit))).await.map(Leadership)
    }

    async fn unless_closed<T>(&self, wait: impl Future<Output = Result<T, WaitError>>) -> Result<T, WaitError> {
        let result = self.closed.run_until_cancelled(wait).await;
        result.filter(|_| !self.closed.is_cancelled()).unwrap_or(Err(WaitError::Closed))
    }

    /// Runs `work` whenever this candidate leads, and campaigns again each time that it is interrupted.
    ///
    /// `work` should return when the leadership's [`signal`](Turn::signal) is cancelled. This returns when `work`
    /// ends without that, or once the election is closed and `work` has returned. It resigns each time that
    /// `work` returns, and dropping the leadership that `work` was given does nothing.
    pub async fn lead<F>(&self, mut work: impl FnMut(Leadership) -> F) -> Result<(), BoxError>
    where
        F: Future<Output = Result<(), BoxError>>,
    {
        loop {
            let leadership = match self.campaign().await {
                Err(WaitError::Closed) => return Ok(()),
                leadership => leadership?,
            };
            leadership.turn_state().state.send_modify(|state| state.scoped = true);
            let signal = leadership.signal();
            let interrupt = async {
                self.closed.cancelled().await;
                signal.cancel();
                std::future::pending().await
            };
            let result = tokio::select! {
                result = work(Leadership(leadership.detached())) => result,
                never = interrupt => never,
            };
            let was_interrupted = signal.is_cancelled() || !leadership.is_held();
            if leadership.resign().await.is_ok() && !was_interrupted {
                return result;
            }
        }
    }

    /// Whether this candidate leads now. It reads the clocks at each call.
    pub fn is_leader(&self) -> bool {
        self.handle.is_held()
    }

    /// Resigns, whichever task campaigned.
    ///
    /// # Errors
    ///
    /// Leadership was lost while it was held, or there is none.
    pub async fn resign(&self) -> Result<(), LeaseLost> {
        self.handle.release().await
    }

    /// Resigns if this candidate leads, and ends every campaign and observer of this handle and its clones for good.
    ///
    /// Work that [`lead`](Election::lead) runs is only told to stop: `lead` resigns when it has.
    pub async fn close(&self) {
        self.closed.cancel();
        if !self.handle.current().is_some_and(|turn_state| turn_state.is_scoped()) {
            _ = self.resign().await;
            self.handle.idle().await;
        }
    }

    /// Who leads now, if anyone. It needs no campaign.
    pub async fn leader(&self) -> Result<Option<Leader>, WaitError> {
        self.observer(Some(0)).await?.next().await
    }

    /// The address that the current leader has registered for `service`.
    pub async fn resolve(&self, service: &str) -> Result<Option<String>, WaitError> {
        Ok(self.leader().await?.and_then(|leader| leader.address(service).map(str::to_owned)))
    }

    /// Follows who leads, until the result is dropped.
    pub async fn observe(&self) -> Result<Observer, WaitError> {
        self.observer(None).await
    }

    async fn observer(&self, wait_ms: Option<u64>) -> Result<Observer, WaitError> {
        let (mut settings, sender) = (self.handle.settings.clone(), Findings::default());
        settings.role = Role::Observer;
        settings.wait_ms = wait_ms;
        let findings = sender.subscribe();
        let contender = self.unless_closed(self.handle.start(settings, None, sender)).await?;
        Ok(Observer { election: self.clone(), contender, findings })
    }
}

impl fmt::Debug for Election {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Election").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// Follows the leader of an election.
pub struct Observer {
    election: Election,
    contender: Turn,
    findings: watch::Receiver<Option<Option<Leader>>>,
}

impl Observer {
    /// Who leads: at first as it is now, then after each change. A slow reader gets only the latest.
    pub async fn next(&mut self) -> Result<Option<Leader>, WaitError> {
        let turn_state = self.contender.turn_state();
        let found = async {
            match self.findings.changed().await {
                Ok(()) => Ok(self.findings.borrow_and_update().clone().flatten()),
                Err(_) => Err(refusal(turn_state.when(|state| state.outcome.clone()).await)),
            }
        };
        self.election.unless_closed(found).await.inspect_err(|_| turn_state.stop())
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Observer").field(&self.election).finish()
    }
}

/// A [`Turn`] as the leader. Dropping one from a campaign resigns in the background.
#[derive(Debug)]
#[must_use = "dropping it resigns"]
pub struct Leadership(Turn);

impl Deref for Leadership {
    type Target = Turn;

    fn deref(&self) -> &Turn {
        &self.0
    }
}

impl Leadership {
    /// Changes the value that observers see, on condition of still leading.
    pub async fn proclaim(&self, value: impl Into<String>) -> Result<(), PublishError> {
        self.publish(None, value.into()).await
    }

    /// Registers a service's address, on condition of still leading. It goes when this leadership does.
    pub async fn register(&self, service: impl Into<String>, address: impl Into<String>) -> Result<(), PublishError> {
        self.publish(Some(service.into()), address.into()).await
    }

    async fn publish(&self, service: Option<String>, text: String) -> Result<(), PublishError> {
        match self.turn_state().inbox.ask(|call| Input::Publish { call, service, text }).await {
            Ok(None) => Ok(()),
            Ok(Some(SaveError { lost: Some(reason), message })) => Err(LeaseLost::new(reason, message).into()),
            Ok(Some(SaveError { lost: None, message })) => Err(PublishError::Refused(message)),
            Err(_) => Err(self.ended().await.into()),
        }
    }

    /// Replaces the callback for a loss. If leadership is lost already it runs now; a resignation never runs it.
    ///
    /// It must not block. Work has to stop sooner, when the [`signal`](Turn::signal) is cancelled.
    pub fn on_lost(&self, callback: impl FnOnce(LeaseLost) + Send + 'static) {
        let former = locked(&self.turn_state().on_lost).replace(Box::new(callback));
        drop(former);
        self.turn_state().report_loss();
    }

    /// Steps down and removes the registrations, like [`Turn::release`].
    pub async fn resign(self) -> Result<(), LeaseLost> {
        self.0.release().await
    }
}
