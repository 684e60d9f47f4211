//! KCL's lease manager, on any store.

use std::{fmt, ops::ControlFlow, sync::Arc, time::Duration};

use leasekit_core::{
    kcl::{Answer, Job, Task},
    store::{Procedure, Rounds},
};
use tokio::sync::OnceCell;

use super::{Capacity, Lease, LeasingError};
use crate::{
    base::{
        clock::{Clock, millis, random_seed},
        driver::Driver,
    },
    store::{Store, rounds::run_with},
};

/// Reads and writes single leases, as KCL's `LeaseManager` does. Clones share the store.
///
/// A change returns `false` when its condition fails, and leaves the lease alone. When it returns `true` it has
/// brought the lease's counter and owners up to date. After an error the write may or may not have been stored.
///
/// A worker that holds the row loses its hold at its next write, and may work on until then.
#[derive(Clone)]
pub struct LeaseManager {
    store: Arc<dyn Store>,
    opened: Arc<OnceCell<()>>,
    pub(super) consistent_reads: bool,
}

impl LeaseManager {
    /// A manager for `store`. Unlike a worker, it creates a DynamoDB table only when asked to.
    pub fn new(store: impl Store) -> LeaseManager {
        LeaseManager { store: Arc::new(store), opened: Arc::default(), consistent_reads: false }
    }

    /// Whether listings see every acknowledged write, at twice DynamoDB's price. Reads of one lease always do.
    #[must_use]
    pub fn consistent_reads(self, consistent_reads: bool) -> LeaseManager {
        LeaseManager { consistent_reads, ..self }
    }

    /// Starts to create the DynamoDB table, billed per request unless it has a capacity.
    ///
    /// Returns whether it was missing. Other stores always have their table.
    pub async fn create_lease_table_if_not_exists(&self, capacity: Option<Capacity>) -> Result<bool, LeasingError> {
        Ok(self.run(Task::CreateTable(capacity)).await?.ok)
    }

    /// Whether the table exists and is usable.
    pub async fn lease_table_exists(&self) -> Result<bool, LeasingError> {
        self.wait_until_lease_table_exists(Duration::MAX, Duration::ZERO).await
    }

    /// Looks every `poll` until the table is usable. Returns `false` once `timeout` has passed.
    pub async fn wait_until_lease_table_exists(&self, poll: Duration, timeout: Duration) -> Result<bool, LeasingError> {
        Ok(self.run(Task::AwaitTable { poll_ms: millis(poll), timeout_ms: millis(timeout) }).await?.ok)
    }

    /// Every lease. A damaged row is skipped, with a warning through `tracing`.
    pub async fn list_leases(&self) -> Result<Vec<Lease>, LeasingError> {
        Ok(self.run(Task::List { consistent: self.consistent_reads }).await?.leases)
    }

    /// The lease with this key. A damaged row is [`LeasingError::InvalidState`].
    pub async fn get_lease(&self, key: &str) -> Result<Option<Lease>, LeasingError> {
        Ok(self.run(Task::Get(key.to_owned())).await?.leases.pop())
    }

    /// Stores a new lease, unless its key has a row.
    pub async fn create_lease_if_not_exists(&self, lease: &Lease) -> Result<bool, LeasingError> {
        Ok(self.run(Task::Create(lease.clone())).await?.ok)
    }

    /// Moves the counter, unless it has moved already.
    ///
    /// This is how a holder learns of a handoff: [`Lease::shutdown_requested`] is true afterwards.
    pub async fn renew_lease(&self, lease: &mut Lease) -> Result<bool, LeasingError> {
        self.change(lease, Task::Renew).await
    }

    /// Makes `owner` the owner, unless the counter has moved. It asks nobody, and ends any pending handoff.
    pub async fn take_lease(&self, lease: &mut Lease, owner: &str) -> Result<bool, LeasingError> {
        self.change(lease, |lease| Task::Take { lease, owner: owner.to_owned() }).await
    }

    /// Removes the actual owner, unless either owner has changed. During a handoff that leaves the next owner.
    pub async fn evict_lease(&self, lease: &mut Lease) -> Result<bool, LeasingError> {
        self.change(lease, Task::Evict).await
    }

    /// Stores the application's part of the lease, unless the counter has moved.
    ///
    /// That is the checkpoints, cursors, pending state, owner switches, children, hash range, stream, shard id and
    /// attributes. Nothing stops a checkpoint from moving back.
    pub async fn update_lease(&self, lease: &mut Lease) -> Result<bool, LeasingError> {
        self.change(lease, Task::Update).await
    }

    /// Deletes the lease's row, whoever holds it. A missing row is no error.
    pub async fn delete_lease(&self, lease: &Lease) -> Result<(), LeasingError> {
        self.run(Task::Delete(lease.key().to_owned())).await.map(drop)
    }

    /// Deletes every lease, one by one. Damaged rows, and rows that are not leases, stay.
    pub async fn delete_all(&self) -> Result<(), LeasingError> {
        self.run(Task::DeleteAll).await.map(drop)
    }

    async fn change(&self, lease: &mut Lease, task: impl FnOnce(Lease) -> Task) -> Result<bool, LeasingError> {
        let changed = self.run(task(lease.clone())).await?.leases.pop();
        Ok(changed.map(|changed| *lease = changed).is_some())
    }

    async fn run(&self, task: Task) -> Result<Answer, LeasingError> {
        self.drive(&mut Rounds::new(Job::new(task, random_seed())), Clock::start()).await
    }

    pub(super) async fn drive<P>(&self, rounds: &mut Rounds<P>, clock: Clock) -> Result<Answer, LeasingError>
    where
        P: Procedure<Output = Answer, Error = LeasingError>,
    {
        crate::store::require_scope(&*self.store)?;
        // As in KCL, a missing DynamoDB table is created only on request.
        let open = || if self.store.as_dynamodb().is_some() { self.store.open_existing() } else { self.store.open() };
        self.opened.get_or_try_init(open).await?;
        let answer =
            run_with(rounds, Driver::new(clock), self.store.clone().into(), |_| ControlFlow::Continue(())).await?;
        for problem in &answer.problems {
            tracing::warn!(target: "leasekit", "{problem}");
        }
        Ok(answer)
    }
}

impl fmt::Debug for LeaseManager {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("LeaseManager").field("consistent_reads", &self.consistent_reads).finish_non_exhaustive()
    }
}
