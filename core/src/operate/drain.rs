//! Telling workers, through their rows, to hand everything over or to take their share again.

use super::{
    Change, ChangeOutcome, Changes, Error, WorkerChange, evict::is_named, steer::NO_HEARTBEATS, watch::TableWatch,
};
use crate::{
    Millis,
    base::{
        text::{Escaped, count, excerpt},
        time::Timing,
    },
    fleet::roster::{Member, row},
    lease::{Lease, marked},
    store::Request,
};

const LATE: &str = "it did not happen in time; the order stands, so look at the status later";

/// Whether the worker has taken in every order so far.
fn is_up_to_date(member: &Member) -> bool {
    member.presence.obeyed >= member.order.number
}

impl TableWatch {
    pub async fn drain(&mut self, worker: &str, on: bool) -> Result<Changes, Error> {
        if let Some(id) = self.live_holder(|_, id| marked::is_stranger(id) && is_named(id, worker)).await? {
            return Err(Error::Refused(format!("the worker {id:?} {NO_HEARTBEATS}")));
        }
        let (named, others): (Vec<_>, Vec<_>) = self.workers.alive().partition(|(id, _)| is_named(id, worker));
        let Some(duration) = named.iter().map(|(_, member)| member.wait).max() else {
            let worker = excerpt(worker);
            return Err(Error::Refused(format!("no live worker {worker:?} sends heartbeats; the status lists them")));
        };
        let plan = |(id, member): &(&str, &Member)| {
            let (outcome, message) = match is_up_to_date(member) && member.presence.is_draining == on {
                true => {
                    (ChangeOutcome::Unchanged, Some(if on { "it is draining already" } else { "it is not draining" }))
                }
                false => (ChangeOutcome::Planned, None),
            };
            WorkerChange { id: (*id).to_owned(), outcome, message: message.map(Into::into) }
        };
        let mut workers: Vec<WorkerChange> = named.iter().map(plan).collect();
        let is_held = |lease: &&Lease| on && !lease.is_finished() && is_with(lease, &workers);
        let mut changes: Vec<Change> = self.table.leases.values().filter(is_held).map(Change::of).collect();

        let mut notes =
            Vec::from_iter(on.then(|| "A drain lasts until an undrain, or until the process ends.".to_owned()));
        let has_peer = others.iter().any(|(_, member)| member.presence.is_available)
            || self.table.leases.values().any(|lease| lease.holder().is_some_and(marked::is_stranger));
        if !has_peer && !changes.is_empty() {
            notes.push(format!(
                "Warning: no other worker is there, so nobody will run {}.",
                count(changes.len(), "lease")
            ));
        }
        if self.settings.execute {
            let timing = Timing { duration };
            let deadline = self.deadline(timing);
            let mut result = self.give_orders(&mut workers, on, timing, deadline).await;
            if result.is_ok() {
                result = self.await_handoffs(&mut changes, &workers, timing, deadline).await;
            }
            let why = result.err().map_or(LATE.into(), |error| format!("{}; the order may stand", Escaped(error)));
            for worker in workers.iter_mut().filter(|worker| worker.outcome == ChangeOutcome::Planned) {
                (worker.outcome, worker.message) = (ChangeOutcome::Failed, Some(why.clone()));
            }
            for change in changes.iter_mut().filter(|change| change.outcome == ChangeOutcome::Planned) {
                change.fail(&why);
            }
        }
        let mut report = self.sum_up(changes, notes);
        report.complete &= workers.iter().all(|worker| worker.outcome != ChangeOutcome::Failed);
        Ok(Changes { workers, ..report })
    }

    /// Each move follows from the worker's row as last read, so lost replies and other operators do no harm.
    async fn give_orders(
        &mut self,
        workers: &mut [WorkerChange],
        on: bool,
        timing: Timing,
        deadline: Millis,
    ) -> Result<(), Error> {
        loop {
            let has_survivor = workers.iter().any(|worker| self.workers.is_live(&worker.id) != Some(false));
            for worker in workers.iter_mut().filter(|worker| worker.outcome == ChangeOutcome::Planned) {
                match self.workers.alive().find(|(id, _)| *id == worker.id).map(|(_, member)| member) {
                    // Beside a live one of the same name, it is most likely that one's former process.
                    None => {
                        worker.outcome = if has_survivor { ChangeOutcome::Unchanged } else { ChangeOutcome::Failed };
                        worker.message = Some("its heartbeats have stopped; if it still runs, it has a new id".into());
                    }
                    Some(member) if is_up_to_date(member) && member.presence.is_draining == on => {
                        worker.outcome = ChangeOutcome::Changed;
                    }
                    Some(member) if is_up_to_date(member) || member.order.drains != on => {
                        self.ask(Request::Write(row::order(&worker.id, member.order, on)).on_workers(), true).await?;
                    }
                    Some(_) => {}
                }
            }
            if workers.iter().all(|worker| worker.outcome != ChangeOutcome::Planned) || self.host.now() >= deadline {
                return Ok(());
            }
            self.host.wait_until(self.host.now() + timing.short_interval()).await?;
            self.read_workers().await?;
        }
    }

    async fn await_handoffs(
        &mut self,
        changes: &mut [Change],
        workers: &[WorkerChange],
        timing: Timing,
        deadline: Millis,
    ) -> Result<(), Error> {
        let (mut left, mut told) = (changes.len(), 0);
        while left > 0 && self.host.now() < deadline {
            if std::mem::replace(&mut told, left) != left {
                self.host.tell(format!("waiting for {} to be handed over", count(left, "lease"))).await;
            }
            self.host.wait_until(self.host.now() + timing.watch_interval()).await?;
            self.scan().await?;
            for change in changes.iter_mut().filter(|change| change.outcome == ChangeOutcome::Planned) {
                if !self.table.leases.get(&change.key).is_some_and(|lease| is_with(lease, workers)) {
                    change.outcome = ChangeOutcome::Changed;
                    left -= 1;
                }
            }
        }
        Ok(())
    }
}

fn is_with(lease: &Lease, workers: &[WorkerChange]) -> bool {
    workers.iter().any(|worker| lease.holder() == Some(&worker.id))
}
