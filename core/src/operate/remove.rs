//! Deleting keys' rows on a running fleet, and bringing them back.

use std::collections::BTreeSet;

use super::{
    Change, ChangeOutcome, Changes, Error,
    task::{Goal, Task},
    undo::{Saved, rewind_of},
    watch::{TableWatch, refuse},
};
use crate::{
    base::text::{Escaped, count, excerpt, seconds},
    lease::Lease,
    store::Request,
};

const REMEDY: &str = "Take it off the list first, or pause it instead.";

impl TableWatch {
    pub async fn remove(&mut self, key: &str) -> Result<Changes, Error> {
        self.find(key)?;
        self.remove_many(vec![key.into()]).await
    }

    /// A key without a row is no error, so that the same call can finish one that was cut short.
    pub async fn remove_many(&mut self, keys: Vec<String>) -> Result<Changes, Error> {
        let has_row = |key: &String| self.table.leases.contains_key(key) || self.table.problems.contains_key(key);
        let (keys, missing): (BTreeSet<String>, BTreeSet<String>) = keys.into_iter().partition(has_row);
        if let Some(key) = keys.first()
            && let Some(id) = self.live_holder(|lease, _| !lease.written_by_leasekit).await?
        {
            return refuse(key, &format!("the worker {id:?} is KCL, which would create the row again; stop it first"));
        }
        let leases = keys.iter().map(|key| self.find(key)).collect::<Result<Vec<_>, _>>()?;
        self.refuse_orphans(&keys)?;
        let mut notes = self.describe_children(&keys);
        let (has_shard, has_other) = (leases.iter().any(|it| it.is_shard), leases.iter().any(|it| !it.is_shard));
        // No row says what a worker lists. But a key that is held is listed, unless its worker shares the rows that exist.
        let held = || leases.iter().filter(|lease| !lease.is_shard && lease.holder().is_some());
        let has_list = |id| self.workers.alive().any(|(other, member)| other == id && member.presence.has_list);
        let listed = held().find(|lease| lease.holder().is_some_and(has_list)).map(|lease| lease.key.clone());
        let suspect = held().next().map(|lease| lease.key.clone());
        let tasks = leases.iter().map(|lease| Task::new(lease, Goal::Remove)).collect();
        let mut changes = self.apply_or_preview(tasks).await;

        let is_gone = |key: &String| changes.iter().any(|it| it.key == *key && it.outcome == ChangeOutcome::Changed);
        let mut verdict = listed.map(|key| (key, true));
        if let Some(key) = suspect.filter(|key| verdict.is_none() && is_gone(key)) {
            let wait = self.timing().duration;
            self.host.tell(format!("watching for {}, in case a worker still lists the key", seconds(wait))).await;
            verdict = self.await_row(&key, wait, |_| true).await.ok().map(|is_back| (key, is_back));
        }
        notes.extend(has_shard.then(|| "While the stream has this shard, a consumer can create its row again.".into()));
        notes.extend(match verdict {
            Some((key, true)) => Some(format!(
                "Warning: {:?} is still listed, so a worker creates it again, without its checkpoint. {REMEDY}",
                excerpt(&key)
            )),
            Some(_) if keys.len() == 1 => None,
            _ => has_other.then(|| {
                format!("A worker that still lists the key creates it again, without its checkpoint. {REMEDY}")
            }),
        });
        changes.extend(missing.into_iter().map(|key| Change {
            key,
            holder: None,
            from: None,
            to: None,
            reopens: false,
            outcome: ChangeOutcome::Unchanged,
            message: Some("it has no row".into()),
        }));
        Ok(self.sum_up(changes, notes))
    }

    /// The unfinished leases that stay, each with a parent that goes.
    fn orphans<'a>(&'a self, keys: &'a BTreeSet<String>) -> impl Iterator<Item = (&'a Lease, &'a Lease)> {
        let staying = self.table.leases.values().filter(|lease| !lease.is_finished() && !keys.contains(&lease.key));
        staying.flat_map(move |child| {
            let parents = child.parent_keys().into_iter().filter(|parent| keys.contains(parent));
            parents.filter_map(move |parent| Some((child, self.table.leases.get(&parent)?)))
        })
    }

    fn refuse_orphans(&self, keys: &BTreeSet<String>) -> Result<(), Error> {
        let Some((child, parent)) = self.orphans(keys).find(|(_, parent)| parent.is_finished() && !parent.is_shard)
        else {
            return Ok(());
        };
        let why = format!(
            "only its row says that it is finished, and its child {:?} is not; it would run again beside that, or hold it \
             up for ever. Wait until the child is finished, or remove that first",
            excerpt(&child.key)
        );
        refuse(&parent.key, &why)
    }

    fn describe_children(&self, keys: &BTreeSet<String>) -> Vec<String> {
        let note = |of_shards: bool| {
            let waiting =
                self.orphans(keys).filter(|(_, parent)| !parent.is_finished() && parent.is_shard == of_shards);
            let children: BTreeSet<&str> = waiting.map(|(child, _)| &*child.key).collect();
            let leases = count(children.len(), "lease");
            (!children.is_empty()).then(|| match of_shards {
                true => format!("A shard without a row counts as finished, so {leases} can start."),
                false => {
                    format!("It is a parent of {leases}. Those without a checkpoint wait while their list names it.")
                }
            })
        };
        [true, false].into_iter().filter_map(note).collect()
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
