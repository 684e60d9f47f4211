//! Careless handlers that checkpoint in transactions. Each record must have its effect once, and in order.

use leasekit_core::{
    base::Id,
    hold::Link,
    store::{Outcome, Write, apply},
    worker::Input,
};
use serde_json::json;

use super::{Fleet, Pid, Scheduled};
use crate::{checker::record_number, ledger::Admission, network::CALL_MS};

/// What becomes of a transaction, and what its handler makes of that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// It commits, and the handler hears so.
    Commits,
    /// An error is caught, so it is rolled back while the handler goes on.
    RolledBackInSilence,
    /// It fails, and is tried again.
    Fails,
    /// It commits, at once or late, and is tried again because no answer came.
    CommitsUnheard,
    /// It commits, and a failover loses it, perhaps with some before it.
    Lost,
}

#[derive(Debug)]
pub(crate) struct Transaction {
    key: String,
    token: u64,
    is_shard: bool,
    cursor: String,
    admission: Admission,
    /// A poller that has found nothing writes nothing.
    writes: bool,
    is_lost: bool,
}

impl Fleet {
    /// Makes the handler of `key` put its next record into a transaction with this fate.
    pub fn transact(&mut self, key: &str, fate: Fate) {
        let (pid, hold) = self.running(key);
        self.begin(pid, hold, Some(fate));
    }

    /// Makes it poll: the same cursor again, in a transaction that writes nothing else.
    pub fn poll(&mut self, key: &str) {
        let (pid, hold) = self.running(key);
        self.begin(pid, hold, None);
    }

    /// How many records of `key` have had their effect.
    pub fn effects(&self, key: &str) -> u64 {
        self.table.ledgers.get(key).map_or(0, |ledger| ledger.effects)
    }

    pub(super) fn transact_at_random(&mut self, pid: Pid, hold: Id, mishaps: u32) {
        let handler = &self.processes[pid].handlers[&hold];
        let can_poll = !handler.is_retrying && self.checker.holds[handler.index].processed > 0;
        let mishap = [Fate::RolledBackInSilence, Fate::Fails, Fate::CommitsUnheard, Fate::Lost][self.rng.usize(..4)];
        let fate = if self.happens(mishaps) { mishap } else { Fate::Commits };
        let polls = can_poll && self.happens(200);
        self.begin(pid, hold, Some(fate).filter(|_| !polls));
    }

    /// Without a fate it only polls.
    fn begin(&mut self, pid: Pid, hold: Id, fate: Option<Fate>) {
        let Some(handler) = self.processes[pid].handlers.get_mut(&hold).filter(|it| it.asked.is_none()) else { return };
        handler.asked = Some(fate);
        let (cursor, _) = self.cursor_ahead(pid, hold, fate.is_some().into());
        self.step(pid, Input::Transact { hold, cursor });
    }

    pub(super) fn linked(&mut self, pid: Pid, hold: Id, link: Link) {
        let handler = self.processes[pid].handlers.get_mut(&hold).expect("a hold that is linked has a handler");
        let fate = handler.asked.take().expect("only what was asked for is linked");
        let record = &mut self.checker.holds[handler.index];
        let (key, token, is_shard, writes) = (record.key.clone(), record.token, handler.is_shard, fate.is_some());
        let head = self.table.lease(&key).and_then(|lease| lease.checkpoint());
        let admission = self.table.ledgers.entry(key.clone()).or_default().admit(token, &link, head.clone(), writes);

        // The handler swallows a refusal too, unless it is one that retries.
        handler.is_retrying = matches!(fate, Some(Fate::Fails | Fate::CommitsUnheard));
        record.processed += u64::from(writes && !handler.is_retrying);
        self.note(pid, Some(&key), || format!("transacts {link:?}: {admission:?}, {fate:?}"));
        if admission == Admission::Refused {
            let is_retry = link.is_retry && head != link.follows;
            return self.schedule(CALL_MS, Scheduled::Deliver(pid, Input::Refused { hold, is_retry }));
        }
        let delay = match fate {
            Some(Fate::RolledBackInSilence | Fate::Fails) => return,
            Some(Fate::CommitsUnheard) if self.rng.bool() => self.rng.u64(..self.processes[pid].duration),
            _ => CALL_MS / 2,
        };
        let is_lost = fate == Some(Fate::Lost);
        let transaction = Transaction { key, token, is_shard, cursor: link.cursor, admission, writes, is_lost };
        self.schedule(delay, Scheduled::Commit(Box::new(transaction)));
    }

    pub(super) fn commit(&mut self, transaction: Transaction) {
        let Transaction { key, token, is_shard, cursor, admission, writes, is_lost } = transaction;
        let (Some(row), Some(lease)) = (self.table.row(&key).cloned(), self.table.lease(&key)) else { return };
        let ledger = self.table.ledgers.entry(key.clone()).or_default();
        let follows = match &admission {
            Admission::Follows(follows) => follows.clone(),
            _ => Some(cursor.clone()),
        };
        if admission == Admission::Stale || token != ledger.token || lease.checkpoint() != follows {
            return;
        }
        let (record, effects) = (record_number(&cursor), ledger.effects);
        ledger.unreplicated.push((row.clone(), effects, ledger.has_polled));
        (ledger.effects, ledger.has_polled) = (record, admission == Admission::Polls);
        if record != effects + u64::from(writes) {
            self.checker.fail(3, &key, format!("{key} committed the record {record} after {effects}"));
        }
        let attribute = if is_shard { "checkpoint" } else { "leasekitCursor" };
        let patch = json!([{ "attribute": attribute, "edit": { "set": { "text": cursor } } }]);
        let write = serde_json::from_value(json!({ "key": key, "expect": [], "patch": patch, "delete": false }));
        let Ok(Outcome::Applied(row)) = apply(Some(&row), &write.expect("it is a write")) else { return };
        self.table.put(&key, row, self.time);
        self.checker.transacted(&key, record);
        self.timeline.note(self.time, "table", Some(&key), || format!("commits {cursor}"));
        if is_lost {
            self.fail_over(&key);
        }
    }

    fn fail_over(&mut self, key: &str) {
        let ledger = self.table.ledgers.get_mut(key).expect("it has just had a commit");
        let kept = self.rng.usize(..ledger.unreplicated.len());
        let (row, effects, has_polled) = ledger.unreplicated.drain(kept..).next().expect("it is not empty");
        (ledger.effects, ledger.has_polled) = (effects, has_polled);
        self.timeline.note(self.time, "table", Some(key), || format!("LOSES the commits after {effects}"));
        self.table.put(key, Some(row), self.time);
        self.checker.transacted(key, effects);
    }

    /// A write of the worker's own must leave the checkpoint at the last effect.
    pub(super) fn check_effects(&mut self, write: &Write) {
        let (Some(lease), Some(ledger)) = (self.table.lease(&write.key), self.table.ledgers.get(&write.key)) else {
            return;
        };
        let stored = lease.checkpoint().map_or(0, |cursor| record_number(&cursor));
        let claimed = if lease.is_finished() { ledger.finishes_after.unwrap_or(ledger.effects) } else { stored };
        if claimed != ledger.effects {
            let (key, effects) = (&*write.key, ledger.effects);
            self.checker.fail(3, key, format!("{key} is stored as done up to {claimed}, but has {effects} effects"));
        }
    }
}
