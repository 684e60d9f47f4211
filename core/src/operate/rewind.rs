//! Which leases a rewind or an undo changes, and in what order.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Change, ChangeOutcome, Changes, Error, Target,
    task::{Goal, Place, Task},
    undo,
    watch::{TableWatch, refuse},
};
use crate::{
    base::text::{count, seconds},
    lease::{LEAST_DATED_COUNTER, Lease, sibling_key},
};

type Plan = BTreeMap<String, Task>;

impl TableWatch {
    pub async fn rewind(&mut self, key: Option<&str>, to: Target) -> Result<Changes, Error> {
        let chosen: Vec<&Lease> = match key {
            Some(key) => vec![self.find(key)?],
            None => self.table.leases.values().collect(),
        };
        let has_shards = chosen.iter().any(|lease| lease.is_shard);
        let to = match &to {
            Target::Checkpoint(text) if has_shards && text == "TRIM_HORIZON" => Target::Oldest,
            Target::Checkpoint(text) if has_shards && text == "LATEST" => Target::Latest,
            Target::Checkpoint(_) if has_shards && key.is_none() => {
                return Err(Error::Refused("a sequence number belongs to one shard; name its key".into()));
            }
            _ => to,
        };
        let mut notes = Vec::new();
        let keys = self.with_ancestors(chosen, key.is_none(), &to, &mut notes)?;
        let mut plan = Plan::new();
        // A time may lie beyond a checkpoint, and only the leases that were named may skip records.
        for related in &keys {
            let could_skip = key.is_some_and(|key| key != related) && !self.find(related)?.is_finished();
            self.include(&mut plan, related, if could_skip { &Target::Oldest } else { &to })?;
        }
        let follow_up = match to {
            Target::Latest => None,
            Target::Time(_) if key.is_none() => Some(to.clone()),
            _ => Some(Target::Oldest),
        };
        if let Some(to) = &follow_up {
            for key in self.table.descendants(keys.iter()).difference(&keys) {
                self.include(&mut plan, key, to)?;
            }
            self.check_children(&plan)?;
        }
        if matches!(to, Target::Time(_)) {
            self.check_for_kcl()?;
        }
        if plan.len() > 1 && key.is_some() {
            notes.push("Related leases are rewound too, so that the work is replayed in order.".into());
        }
        if key.is_none() && !self.table.problems.is_empty() {
            notes.push(format!("This leaves out {}.", count(self.table.problems.len(), "damaged row")));
        }
        let changes = self.carry_out(plan, true, follow_up.as_ref()).await;
        Ok(self.sum_up(changes, notes))
    }

    fn include(&self, plan: &mut Plan, key: &str, to: &Target) -> Result<(), Error> {
        let lease = self.find(key)?;
        let place = Place::new(lease, to, self.host.wall()).or_else(|why| refuse(key, &why))?;
        plan.insert(key.into(), Task::new(lease, Goal::Rewind(place)));
        Ok(())
    }

    /// Adds the parents that have records from after the target, and drops the finished shards that have none.
    fn with_ancestors<'a>(
        &'a self,
        mut open: Vec<&'a Lease>,
        is_all: bool,
        to: &Target,
        notes: &mut Vec<String>,
    ) -> Result<BTreeSet<String>, Error> {
        if is_all && (self.settings.without_parents || matches!(to, Target::Time(_))) {
            let children = self.table.children();
            open.retain(|lease| !(lease.is_shard && lease.is_finished() && children.contains_key(&lease.key)));
        }
        let mut keys = BTreeSet::new();
        while let Some(lease) = open.pop() {
            if !keys.insert(lease.key.clone()) || !lease.is_shard || lease.parents.is_empty() {
                continue;
            }
            let crosses = match to {
                Target::Time(time) => lease.began_by().is_none_or(|began| began > *time),
                Target::Oldest if !is_all => {
                    let parents = lease.parent_keys();
                    notes.push(format!(
                        "Records from before this shard began are in {parents:?}, which stay as they are."
                    ));
                    false
                }
                to => *to == Target::Oldest,
            };
            for parent in lease.parent_keys().iter().filter(|_| crosses && !self.settings.without_parents) {
                if !self.table.leases.contains_key(parent) && !self.table.problems.contains_key(parent) {
                    let why = format!(
                        "the target may lie in its parent {parent:?}, whose row is gone and cannot be reopened; choose \
                         a later time, or rewind without parents to leave out the records from before the reshard"
                    );
                    return refuse(&lease.key, &why);
                }
                open.push(self.find(parent)?);
            }
        }
        Ok(keys)
    }

    /// A replay must not jump over a child that cannot be rewound.
    fn check_children(&self, plan: &Plan) -> Result<(), Error> {
        let children = self.table.children();
        for lease in plan.keys().map(|key| &self.table.leases[key]) {
            for child in lease.children.iter().map(|child| sibling_key(lease.stream.as_deref(), child)) {
                let has_run = children.contains_key(&child) || self.table.problems.contains_key(&child);
                if has_run && !self.table.leases.contains_key(&child) {
                    let why = format!("the row of its child {child:?} is gone or damaged, so a replay would skip it");
                    return refuse(&lease.key, &why);
                }
            }
        }
        Ok(())
    }

    fn check_for_kcl(&self) -> Result<(), Error> {
        let leases = || self.table.leases.values();
        let is_kcls = |lease: &Lease| !lease.written_by_leasekit && !lease.is_finished() && lease.holder().is_some();
        let knows_leasekit = |lease: &Lease| lease.duration_ms.is_some() || lease.counter >= LEAST_DATED_COUNTER;
        if leases().any(is_kcls) || (leases().next().is_some() && !leases().any(knows_leasekit)) {
            return Err(Error::Refused(
                "Java KCL runs this table, and it takes the time of AT_TIMESTAMP from its own configuration, not from \
                 the row; give each shard a sequence number instead"
                    .into(),
            ));
        }
        Ok(())
    }

    pub async fn undo(&mut self, record: &str) -> Result<Changes, Error> {
        let (mut plan, mut notes, mut recreated) = (Plan::new(), Vec::new(), Vec::new());
        for (key, saved) in undo::read(record)? {
            match self.find(&key) {
                Err(_) if saved.removed.is_some() => recreated.push(saved),
                Ok(lease) => _ = plan.insert(key, Task::new(lease, Goal::Restore(Box::new(saved)))),
                Err(_) => notes.push(format!("{key:?} is left out: its row is gone or damaged.")),
            }
        }
        if plan.is_empty() && recreated.is_empty() {
            return Err(Error::Refused("the table has none of the undo record's leases; check the store".into()));
        }
        let reopened: Vec<&String> = plan.iter().filter(|(_, task)| task.change.reopens).map(|(key, _)| key).collect();
        let must_wait = self.table.descendants(reopened.iter().copied());
        for key in self.table.descendants(plan.keys()).iter().filter(|key| !plan.contains_key(*key)) {
            let lease = &self.table.leases[key];
            let has_progress = lease.is_finished() || lease.position.is_record() || lease.cursor.is_some();
            let fate = match lease.position.sequence() {
                "AT_TIMESTAMP" => "has inherited a time",
                _ if must_wait.contains(key) && (has_progress || lease.holder().is_some()) => "has started",
                _ => continue,
            };
            let why = format!("it {fate} since the rewind, which saved nothing of it; rewind its parent instead");
            return refuse(key, &why);
        }
        // A parent that is finished again lets its children go, so they must be back in place first.
        let parents_first = !reopened.is_empty();
        let mut changes = self.carry_out(plan, parents_first, None).await;
        for saved in recreated {
            changes.push(self.recreate(&saved).await);
        }
        Ok(self.sum_up(changes, notes))
    }

    /// Works through the plan a generation at a time. Descendants that appear meanwhile go to `follow_up`.
    async fn carry_out(&mut self, mut plan: Plan, parents_first: bool, follow_up: Option<&Target>) -> Vec<Change> {
        let mut changes: Vec<Change> = Vec::new();
        let mut obstacle: Option<String> = None;
        loop {
            let mut order = self.table.in_order(plan.keys()).into_iter();
            let Some(keys) = (if parents_first { order.next() } else { order.next_back() }) else { return changes };
            let tasks: Vec<Task> = keys.iter().filter_map(|key| plan.remove(key)).collect();
            if let Some(why) = &obstacle {
                let fail =
                    |task: Task| Change { outcome: ChangeOutcome::Failed, message: Some(why.clone()), ..task.change };
                changes.extend(tasks.into_iter().map(fail));
                continue;
            }
            // Only a row itself tells whether an undo applies to it.
            let reads = self.settings.execute || tasks.iter().any(|task| matches!(task.goal, Goal::Restore(_)));
            let done = if reads { self.apply_changes(tasks).await } else { self.preview(tasks) };
            let has_reopened = done.iter().any(|change| change.reopens && change.outcome == ChangeOutcome::Changed);
            if done.iter().any(|change| change.outcome == ChangeOutcome::Failed) {
                obstacle = Some("a lease that has to be changed first was not".into());
            }
            changes.extend(done);
            if has_reopened && obstacle.is_none() {
                obstacle = self.let_fleet_see(&mut plan, &changes, follow_up).await.err().map(|why| why.to_string());
            }
        }
    }

    /// A worker that still thinks a parent finished would start its child at once.
    async fn let_fleet_see(
        &mut self,
        plan: &mut Plan,
        done: &[Change],
        follow_up: Option<&Target>,
    ) -> Result<(), Error> {
        let can_have_children = |change: &Change| self.table.leases.get(&change.key).is_some_and(|row| row.is_shard);
        if plan.is_empty() && !done.iter().any(can_have_children) {
            return Ok(());
        }
        self.scan().await?;
        if let Some(to) = follow_up {
            let known: BTreeSet<&String> = done.iter().map(|change| &change.key).collect();
            for key in self.table.descendants(known.iter().copied()) {
                if !known.contains(&key) && !plan.contains_key(&key) {
                    self.include(plan, &key, to)?;
                }
            }
        }
        if !plan.is_empty() {
            let duration = self.timing().duration;
            self.host.tell(format!("waiting {} for the fleet to see the reopened parents", seconds(duration))).await;
            self.host.wait_until(self.host.now() + duration).await?;
        }
        Ok(())
    }
}
