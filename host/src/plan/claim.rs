//! The calls that follow a take.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use leasekit_core::{
    plan::{self as core, Next, Order, Take},
    store::Request,
};

use crate::{
    base::{clock::Clock, error::CheckpointError, panics::locked},
    store::{Store, StoreError, carry_out_once, require_scope},
};

/// Sends a take's write, and returns the hold that it has begun. There is none if someone was quicker, or if the take
/// only asks for a handoff. Pass over a take for a key that you hold.
///
/// On a store whose rejections come without the row, any rejected write ends the hold.
pub async fn claim(store: impl Store, take: &Take) -> Result<Option<Claim>, StoreError> {
    require_scope(&store)?;
    let (store, clock) = (Arc::new(store), Clock::start());
    let sent_at = clock.now();
    let reply = carry_out_once(&*store, Request::Write(take.write.clone())).await;
    let begun = core::Claim::new(take.into(), sent_at, reply, clock.now())?;
    Ok(begun.map(|core| Claim { key: take.key.clone(), cursor: core.cursor(), store, clock, core: Mutex::new(core) }))
}

/// A hold that a take has begun. Nothing renews it but these methods, and dropping it leaves the lease to expire.
pub struct Claim {
    key: String,
    cursor: Option<String>,
    store: Arc<dyn Store>,
    clock: Clock,
    core: Mutex<core::Claim>,
}

/// Why an order was not carried out.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClaimError {
    /// The hold is over, or the checkpoint cannot be stored.
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
    /// The write may or may not have landed. The hold goes on until it runs out, so try again.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Claim {
    /// The lease.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The fencing token: larger than that of every earlier hold on this key.
    pub fn token(&self) -> u64 {
        locked(&self.core).token()
    }

    /// The last checkpoint when this hold began.
    pub fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref()
    }

    /// Whether work may go on now. It reads the clocks. Just after a steal it is false for the take's `work_after_ms`.
    pub fn is_held(&self) -> bool {
        locked(&self.core).is_held(self.clock.now())
    }

    /// Whether the last write showed that someone has asked for the lease. Then checkpoint, and release.
    pub fn is_wanted(&self) -> bool {
        locked(&self.core).is_wanted()
    }

    /// Extends the hold by the take's `valid_ms`. Call it about every third of that.
    pub async fn renew(&mut self) -> Result<(), ClaimError> {
        self.carry_out(Order::Renew).await
    }

    /// Stores where work resumes, and extends the hold likewise.
    pub async fn checkpoint(&mut self, cursor: impl Into<String>) -> Result<(), ClaimError> {
        self.carry_out(Order::Checkpoint(cursor.into())).await
    }

    /// Marks the key as done for good, and ends the hold.
    pub async fn finish(&mut self) -> Result<(), ClaimError> {
        self.carry_out(Order::Finish).await
    }

    /// Ends the hold, and gives the lease to whoever has asked for it. On a hold that is over it does nothing.
    pub async fn release(&mut self) -> Result<(), ClaimError> {
        self.carry_out(Order::Release).await
    }

    async fn carry_out(&mut self, order: Order) -> Result<(), ClaimError> {
        let mut next = locked(&self.core).order(order, self.clock.now());
        loop {
            let reply = match next {
                Next::Send(write) => carry_out_once(&*self.store, Request::Write(write)).await,
                Next::Done => return Ok(()),
                Next::Refused(error) => return Err(CheckpointError::from_core(error).into()),
                Next::Failed(error) => return Err(error.into()),
            };
            next = locked(&self.core).receive(reply, self.clock.now());
        }
    }
}

impl fmt::Debug for Claim {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Claim").field("key", &self.key).field("token", &self.token()).finish_non_exhaustive()
    }
}
