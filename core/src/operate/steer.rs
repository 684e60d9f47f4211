//! Pausing, resuming and moving a key, and finding the workers that would ignore such an order.

use super::{
    ChangeOutcome, Changes, Error, LeaseState, WorkerStatus,
    evict::is_named,
    task::{Goal, Task},
    watch::{TableWatch, refuse},
};
use crate::{
    Millis,
    base::text::{Escaped, count, excerpt},
    lease::{Lease, marked},
};

pub(super) const NO_HEARTBEATS: &str = "sends no heartbeats, so it may be KCL or an earlier leasekit, which would \
    ignore the order; turn heartbeats on, or stop it";

impl TableWatch {
    /// A holder that `applies` to, and that is not seen to be dead. It watches only if there may be one.
    pub async fn live_holder(&mut self, applies: impl Fn(&Lease, &str) -> bool) -> Result<Option<String>, Error> {
        let find = |watch: &TableWatch| {
            let open = watch.table.leases.values().filter(|it| !it.is_finished() && !watch.is_expired(&it.key));
            open.filter_map(|lease| lease.holder().filter(|id| applies(lease, id))).next().map(str::to_owned)
        };
        if find(self).is_some() {
            self.status().await?;
        }
        Ok(find(self))
    }

    async fn refuse_beside_strangers(&mut self, key: &str) -> Result<(), Error> {
        match self.live_holder(|_, id| marked::is_stranger(id)).await? {
            Some(id) => refuse(key, &format!("the worker {id:?} {NO_HEARTBEATS}")),
            None => Ok(()),
        }
    }

    /// Reads a row again and again, until `has_come` or for `wait`. Returns whether it has.
    pub async fn await_row(&self, key: &str, wait: Millis, has_come: impl Fn(&Lease) -> bool) -> Result<bool, Error> {
        let end = self.host.now() + wait;
        while !self.read_lease(key).await?.is_some_and(|lease| has_come(&lease)) {
            if self.host.now() >= end {
                return Ok(false);
            }
            self.host.wait_until(self.host.now() + wait / 25).await?;
        }
        Ok(true)
    }

    pub async fn pause(&mut self, key: &str) -> Result<Changes, Error> {
        self.find(key)?;
        self.refuse_beside_strangers(key).await?;
        let changes = self.apply_or_preview(vec![Task::new(self.find(key)?, Goal::Pause)]).await;
        let mut notes =
            vec!["A paused key keeps its checkpoint, and no worker takes it until it is resumed.".to_owned()];
        notes.extend(self.waiting_for(key).map(|leases| format!("That holds up {leases}, of which it is a parent.")));
        Ok(self.sum_up(changes, notes))
    }

    pub async fn resume(&mut self, key: &str) -> Result<Changes, Error> {
        let changes = self.apply_or_preview(vec![Task::new(self.find(key)?, Goal::Resume)]).await;
        Ok(self.sum_up(changes, Vec::new()))
    }

    /// How many leases wait for this one, in words, if any do.
    pub fn waiting_for(&self, key: &str) -> Option<String> {
        self.table.leases.get(key).filter(|lease| !lease.is_finished())?;
        let waits = |lease: &&Lease| !lease.is_finished() && lease.parent_keys().iter().any(|parent| parent == key);
        Some(self.table.leases.values().filter(waits).count()).filter(|it| *it > 0).map(|it| count(it, "lease"))
    }

    pub async fn move_key(&mut self, key: &str, to: &str) -> Result<Changes, Error> {
        self.find(key)?;
        self.refuse_beside_strangers(key).await?;
        let target = self.receiver(key, to).await?;
        let task = Task::new(self.find(key)?, Goal::Move(target.clone()));
        let mut changes = self.apply_or_preview(vec![task]).await;
        if changes[0].outcome == ChangeOutcome::Changed {
            let wait = 2 * marked::duration_of(&target).unwrap_or_default();
            // The commit left the row naming the worker. Its claim raises the counter once more.
            let given_at = self.committed.map_or(0, |counter| counter + 1);
            let has_taken = |lease: &Lease| lease.holder() == Some(&target) && lease.counter > given_at;
            match self.await_row(key, wait, has_taken).await {
                Ok(true) => {}
                Ok(false) => changes[0].fail(format_args!("{target:?} did not take it; check that it lists the key")),
                Err(error) => changes[0].fail(format_args!("it was given to {target:?}, and then: {}", Escaped(error))),
            }
        }
        let note = format!("Balancing leaves it with {target:?}, until that drains or stops, or the key is evicted.");
        Ok(self.sum_up(changes, vec![note]))
    }

    /// The id of the one live worker that `to` names, if that could run the key.
    async fn receiver(&mut self, key: &str, to: &str) -> Result<String, Error> {
        let status = self.status().await?;
        let lease = status.leases.iter().find(|lease| lease.key == key);
        match lease.map(|lease| lease.state) {
            Some(LeaseState::Finished) => return refuse(key, "it is finished"),
            Some(LeaseState::Blocked) => return refuse(key, "it waits for a parent"),
            Some(LeaseState::Paused) => return refuse(key, "it is paused; resume it first"),
            _ => {}
        }
        let is_it =
            |worker: &&WorkerStatus| worker.heartbeats && worker.live != Some(false) && is_named(&worker.id, to);
        let worker = match status.workers.iter().filter(is_it).collect::<Vec<_>>()[..] {
            [] => {
                return refuse(
                    key,
                    &format!("no live worker {:?} sends heartbeats; the status lists them", excerpt(to)),
                );
            }
            [worker] => worker,
            [first, second, ..] => {
                return refuse(key, &format!("{:?} and {:?} have that name; give an id", first.id, second.id));
            }
        };
        let has_it = lease.is_some_and(|lease| lease.holder.as_ref() == Some(&worker.id));
        let fault = match worker.max_leases {
            _ if worker.leaving => "is stopping",
            _ if worker.draining => "is draining; undrain it first",
            Some(most) if worker.held + worker.incoming >= most as usize && !has_it => "is at its max leases",
            _ => return Ok(worker.id.clone()),
        };
        refuse(key, &format!("{:?} {fault}", worker.id))
    }
}
