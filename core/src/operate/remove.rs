//! Deleting a key's row on a running fleet, and bringing it back.

use super::{
    Change, ChangeOutcome, Changes, Error,
    rewind::refuse,
    task::{Goal, Task},
    undo::{Saved, rewind_of},
    watch::TableWatch,
};
use crate::{
    base::text::{Escaped, excerpt, seconds},
    lease::Lease,
    store::Request,
};

const REMEDY: &str = "Take it off the list first, or pause it instead.";

impl TableWatch {
    pub async fn remove(&mut self, key: &str) -> Result<Changes, Error> {
        self.find(key)?;
        if let Some(id) = self.live_holder(|lease, _| !lease.written_by_leasekit).await? {
            return refuse(key, &format!("the worker {id:?} is KCL, which would create the row again; stop it first"));
        }
        let (lease, wait) = (self.find(key)?, self.timing().duration);
        let is_open_child = |it: &&Lease| !it.is_finished() && it.parents.iter().any(|parent| parent == key);
        if lease.is_finished()
            && !lease.is_shard
            && let Some(child) = self.table.leases.values().find(is_open_child)
        {
            let why = format!(
                "only its row says that it is finished, and its child {:?} is not; it would run again beside that, or \
                 hold it up for ever. Wait until the child is finished, or remove that first",
                excerpt(&child.key)
            );
            return refuse(key, &why);
        }
        let (is_shard, task) = (lease.is_shard, Task::new(lease, Goal::Remove));
        let holder = self.workers.alive().find(|(id, _)| lease.holder() == Some(id));
        let mut is_listed = holder.is_some_and(|(_, member)| member.presence.has_list).then_some(true);
        let waiting = self.waiting_for(key);
        let mut notes = Vec::from_iter(waiting.map(|leases| match is_shard {
            true => format!("A shard without a row counts as finished, so {leases} can start."),
            false => format!("It is a parent of {leases}. Those without a checkpoint wait while their list names it."),
        }));
        let changes = self.apply_or_preview(vec![task]).await;

        // No row says what a worker lists, but a listed key is soon back.
        if is_listed.is_none() && !is_shard && changes[0].outcome == ChangeOutcome::Changed {
            self.host.tell(format!("watching for {}, in case a worker still lists the key", seconds(wait))).await;
            is_listed = self.await_row(key, wait, |_| true).await.ok();
        }
        notes.extend(match is_listed {
            _ if is_shard => Some("While the stream has this shard, a consumer can create its row again.".into()),
            Some(false) => None,
            Some(true) => Some(format!(
                "Warning: {:?} is still listed, so a worker creates it again, without its checkpoint. {REMEDY}",
                excerpt(key)
            )),
            None => {
                Some(format!("A worker that still lists the key creates it again, without its checkpoint. {REMEDY}"))
            }
        });
        Ok(self.sum_up(changes, notes))
    }

    /// Undoes a removal whose row is missing.
    pub async fn recreate(&mut self, saved: &Saved) -> Change {
        let key = &saved.lease.key;
        let mut change = Change { from: None, ..Change::of(&saved.lease) };
        let Some(write) = saved.recreate(self.host.wall()).filter(|_| self.settings.execute) else { return change };
        let row = match self.ask(Request::Write(write), true).await {
            Ok(_) => self.get(Request::Get { key: key.clone() }).await,
            Err(error) => Err(error),
        };
        match row.map(|row| row.as_ref().and_then(rewind_of)) {
            Ok(Some(id)) if id == saved.rewind => change.outcome = ChangeOutcome::Changed,
            Ok(_) => change.fail("it has another row by now; undo again, to put the checkpoint into that"),
            Err(error) => change.fail(Escaped(error)),
        }
        self.announce(vec![key.clone()]).await;
        change
    }
}
