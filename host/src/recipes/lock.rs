//! The cluster lock.

use std::{fmt, time::Duration};

use leasekit_core::lock::Role;

use super::{Backend, Turn, WaitError, handle::Handle};
use crate::base::error::{BoxError, LeaseLost};

/// The lock with this name. Nothing is sent before it is first acquired.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasekit::BoxError> {
/// let lock = leasekit::lock(leasekit::memory(), "migration");
/// let turn = lock.acquire().await?;
/// println!("migrating, fenced by {}", turn.token());
/// assert!(lock.try_acquire().await?.is_none(), "it is not reentrant");
/// turn.release().await?;
/// # Ok(())
/// # }
/// ```
pub fn lock(backend: impl Into<Backend>, name: impl Into<String>) -> Lock {
    Lock { handle: Handle::new(backend.into(), name.into(), Role::Lock) }
}

/// The lock from [`lock`]. It is not reentrant. Callers on one handle and its clones are served in order.
#[derive(Clone)]
#[must_use = "a lock does nothing until it is acquired"]
pub struct Lock {
    handle: Handle,
}

impl Lock {
    super::handle::settings!(all);

    /// Makes it a semaphore, with up to so many turns at a time: 1 to 100. All callers must give the same number.
    ///
    /// Call it before you clone the handle.
    pub fn permits(self, permits: u32) -> Lock {
        Lock { handle: self.handle.with_permits(permits) }
    }

    /// Waits for the lock. Dropping the future gives the wait up, and leaves nothing behind.
    ///
    /// # Errors
    ///
    /// An impossible setting, or a back end that refuses. It rides out outages, but gives up on one that has
    /// never answered this handle, after a minute at most by default.
    pub async fn acquire(&self) -> Result<Turn, WaitError> {
        self.handle.take_turn(None).await
    }

    /// Like [`acquire`](Lock::acquire), but fails with [`WaitError::TimedOut`] after `limit`. Zero is a try.
    pub async fn acquire_within(&self, limit: Duration) -> Result<Turn, WaitError> {
        self.handle.take_turn(Some(limit)).await
    }

    /// Takes the lock unless someone has it.
    ///
    /// On a store, a holder that looks dead is first watched for one lease duration. An earlier sighting by this
    /// handle, or a [`max_clock_skew`](Lock::max_clock_skew), saves that wait.
    pub async fn try_acquire(&self) -> Result<Option<Turn>, WaitError> {
        match self.acquire_within(Duration::ZERO).await {
            Err(WaitError::TimedOut { .. }) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Acquires, runs `work` and releases. Dropping the turn that `work` is given does nothing.
    ///
    /// # Errors
    ///
    /// That of the wait, that of `work`, or else a [`LeaseLost`] if the turn was lost while it ran.
    pub async fn run<T, F>(&self, work: impl FnOnce(Turn) -> F) -> Result<T, BoxError>
    where
        F: Future<Output = Result<T, BoxError>>,
    {
        let turn = self.acquire().await?;
        let (result, released) = (work(turn.detached()).await, turn.release().await);
        result.and_then(|value| Ok(released.map(|()| value)?))
    }

    /// Whether this handle or one of its clones holds the lock now.
    pub fn is_held(&self) -> bool {
        self.handle.is_held()
    }

    /// Waits until this handle has no turn and no caller. Before the process exits, this lets a dropped turn or wait
    /// clean up; what is left behind keeps others waiting for a lease duration.
    pub async fn idle(&self) {
        self.handle.idle().await;
    }

    /// Releases the current turn, whichever task acquired it. Where tasks share a handle, release the turn itself.
    ///
    /// # Errors
    ///
    /// The turn was lost while it was held, there is none, or this is a semaphore.
    pub async fn release(&self) -> Result<(), LeaseLost> {
        self.handle.release().await
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Lock").field("name", &self.name()).finish_non_exhaustive()
    }
}
