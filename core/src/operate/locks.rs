//! The locks and elections in a store: how they stand, and ending a turn.

use serde::Serialize;

use super::{
    Change, ChangeOutcome, Error,
    table::judge,
    task::{ownership, seize},
    watch::TableWatch,
};
use crate::{
    Millis,
    base::{
        json::{RawObject, Text},
        text::{Escaped, seconds},
    },
    lease::{
        Lease, Problem,
        attribute::{ENTITY_TYPE, KEY, LOCK_PREFIX, OWNER, STAMP},
        decode::decode_item,
        lock::{DONE_AT, ENTITY, PERIOD, SERVICES, STARTED_AT, TOKEN, VALUE, WANTED},
    },
    store::{Edit, Request, Value, item},
};

/// A lock's or an election's row.
#[derive(Debug)]
pub(super) struct Lock {
    pub lease: Lease,
    token: Option<u64>,
    value: Option<String>,
    is_wanted: bool,
    last_run: Option<LastRun>,
}

/// What a lock or an election is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum LockState {
    /// Nobody has it.
    Free,
    /// It has a holder.
    Held,
    /// Its holder has not renewed it for a whole lease duration.
    Expired,
}

/// One lock or election.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LockStatus {
    /// As its contenders give it.
    pub name: String,
    /// The key of its row.
    pub key: String,
    /// Who has the turn, if that is alive.
    pub holder: Option<String>,
    /// What it is doing.
    pub state: LockState,
    /// The turn's fencing token, in decimal.
    pub token: Option<String>,
    /// What an election's leader announces.
    pub value: Option<String>,
    /// Whether someone has waited for it during this turn.
    pub wanted: bool,
    /// Whether its holder was seen to renew it or to let it expire. `None` if neither.
    pub live: Option<bool>,
    /// What `once` last ran under this name.
    pub last_run: Option<LastRun>,
}

/// A run of `once`. Its times are in milliseconds from the Unix epoch, by its own machine's clock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LastRun {
    /// The period's name, or the time at which it began.
    pub period: String,
    /// When the run began.
    pub started_at_ms: Millis,
    /// When it succeeded. Without that it is running while the lock is held, and has otherwise failed or died.
    pub done_at_ms: Option<Millis>,
}

impl Lock {
    /// `None` for any other row.
    pub fn decode(row: &RawObject<'_>) -> Option<Result<Lock, Problem>> {
        let text = |name| row.get(name).and_then(item::text);
        text(ENTITY_TYPE).filter(|entity| entity == ENTITY)?;
        text(KEY).filter(|key| key != LOCK_PREFIX)?;
        let others = row.iter().filter(|(name, _)| *name != ENTITY_TYPE).map(|(name, json)| (Text(name.into()), json));
        // Whoever gives no value announces its own id.
        let value = text(VALUE).filter(|value| !value.is_empty() && Some(value) != text(OWNER).as_ref());
        let time = |name| row.get(name).and_then(item::whole_number);
        let last_run = text(PERIOD).zip(time(STARTED_AT));
        let last_run = last_run.map(|(period, at)| LastRun {
            period: period.into(),
            started_at_ms: at,
            done_at_ms: time(DONE_AT),
        });
        Some(judge(decode_item(&RawObject(others.collect())))?.map(|lease| Lock {
            lease,
            token: row.get(TOKEN).and_then(item::whole_number),
            value: value.map(Into::into),
            is_wanted: row.get(WANTED).is_some(),
            last_run,
        }))
    }

    pub fn status(&self) -> LockStatus {
        let (key, holder) = (&self.lease.key, self.lease.holder());
        LockStatus {
            name: key.strip_prefix(LOCK_PREFIX).unwrap_or(key).to_owned(),
            key: key.clone(),
            holder: holder.map(Into::into),
            state: if holder.is_some() { LockState::Held } else { LockState::Free },
            token: holder.and(self.token).map(|token| token.to_string()),
            value: self.value.clone(),
            wanted: self.is_wanted && holder.is_some(),
            live: None,
            last_run: self.last_run.clone(),
        }
    }
}

impl LockStatus {
    pub(super) fn is_undecided(&self) -> bool {
        self.holder.is_some() && self.live.is_none()
    }

    pub(super) fn set_live(&mut self, live: Option<bool>) {
        self.live = live;
        if live == Some(false) {
            self.state = LockState::Expired;
        }
    }
}

impl TableWatch {
    /// A turn has no wind-up, so its holder is not asked. The operator takes the row, and keeps it until the turn is
    /// surely over. If the operator dies meanwhile, the row expires at that same time.
    pub async fn evict_locks(&mut self, keys: &[String]) -> Vec<Change> {
        let (mut changes, mut taken) = (Vec::new(), Vec::new());
        for lock in keys.iter().map(|key| &self.table.locks[key]) {
            let mut change = Change::of(&lock.lease);
            let unchanged = |why: &str| (ChangeOutcome::Unchanged, Some(why.into()));
            if change.holder.is_none() {
                (change.outcome, change.message) = unchanged("nobody holds it");
            } else if self.settings.execute {
                match self.take_turn(lock).await {
                    Ok(Some(lease)) => {
                        change.outcome = ChangeOutcome::Changed;
                        taken.push(lease);
                    }
                    Ok(None) => (change.outcome, change.message) = unchanged("that turn has ended meanwhile"),
                    Err(error) => change.fail(Escaped(error)),
                }
            }
            changes.push(change);
        }
        let Some(wait) = taken.iter().map(|lease| self.timing_of(lease).duration).max() else { return changes };
        let over_at = self.host.now() + wait;
        self.host.tell(format!("waiting {} for the turn to be surely over", seconds(wait))).await;
        if self.host.wait_until(over_at).await.is_ok() {
            for lease in &taken {
                _ = self.ask(Request::Write(ownership(lease).release()), true).await;
            }
        }
        changes
    }

    /// Returns the row if it is now the operator's.
    async fn take_turn(&self, lock: &Lock) -> Result<Option<Lease>, Error> {
        if self.host.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let write = seize(ownership(&lock.lease), &self.me).expecting(TOKEN, lock.token.map(Value::number));
        let write = write.edit(STAMP, Edit::Increment).remove(TOKEN).remove(VALUE).remove(SERVICES);
        self.ask(Request::Write(write), true).await?;
        let row = self.get(Request::Get { key: lock.lease.key.clone() }).await?;
        let lock = row.and_then(|row| Lock::decode(&RawObject::parse(row.as_str()).ok()?)?.ok());
        Ok(lock.map(|lock| lock.lease).filter(|lease| lease.holder() == Some(&self.me)))
    }
}
