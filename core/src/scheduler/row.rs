//! A scheduler's row, decoded, and the write that turns one state of it into another. Its names are a stored format.

use serde::{Deserialize, Serialize};

use crate::{
    Millis,
    base::{hash::rank, json::RawObject, limits::MAX_COUNTER},
    hold::Prepared,
    lease::{Problem, attribute::*},
    store::{
        Row, Value, Write, item,
        listing::{LANE, LOOK_AT},
    },
};

pub(super) const REVISION: &str = "revision";
pub(super) const OWED_AT: &str = "owedAt";
pub(super) const WOKEN_AT: &str = "wokenAt";
const AGAIN_AT: &str = "againAt";
const TIMER: &str = "timer";
const TIMER_AT: &str = "timerAt";
pub(super) const ATTEMPTS: &str = "attempts";
pub(super) const RETRY_AT: &str = "retryAt";
pub(super) const GIVEN_UP: &str = "givenUp";
const REMOVING: &str = "removing";
pub(super) const REAP_AT: &str = "reapAt";
const REWIND_TO: &str = "rewindTo";
const LAST_RUN_AT: &str = "lastRunAt";
const LAST_OUTCOME: &str = "lastOutcome";
const LAST_RUN_ERROR: &str = "lastError";
pub(super) const WAKES: &str = "wakes";

/// Later than any time in a row, and exact in JavaScript.
pub(super) const NEVER: Millis = 1 << 52;

/// A part of the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lane {
    /// By when each is due.
    Waiting,
    /// By when each holder will have missed a renewal.
    Running,
    /// By the end of each back-off.
    Retrying,
    Failed,
    Paused,
}

const LANES: [(Lane, &str); 5] = [
    (Lane::Waiting, "waiting"),
    (Lane::Running, "running"),
    (Lane::Retrying, "retrying"),
    (Lane::Failed, "failed"),
    (Lane::Paused, "paused"),
];

impl Lane {
    /// Every run passes through two of the lanes, so a store can have those in several `shards`.
    fn parts(self, shards: u32) -> u32 {
        if matches!(self, Lane::Waiting | Lane::Running) { shards } else { 1 }
    }

    fn name(self, part: u32) -> String {
        let name = LANES[self as usize].1;
        if part == 0 { name.into() } else { format!("{name}.{part}") }
    }

    pub fn names(self, shards: u32) -> Vec<String> {
        (0..self.parts(shards)).map(|part| self.name(part)).collect()
    }

    pub fn value_for(self, key: &str, shards: u32) -> Value {
        Value::Text(self.name(rank(key) % self.parts(shards)))
    }

    fn parse(name: &str) -> Option<Lane> {
        LANES.iter().find(|(_, known)| name.split('.').next() == Some(known)).map(|(lane, _)| *lane)
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum RunOutcome {
    /// Its handler returned.
    Completed,
    /// Its handler failed or timed out, or its worker died.
    Failed,
    /// It was wound up, or its store was away. That is no attempt.
    Interrupted,
}

const OUTCOMES: [(RunOutcome, &str); 3] =
    [(RunOutcome::Completed, "completed"), (RunOutcome::Failed, "failed"), (RunOutcome::Interrupted, "interrupted")];

/// One key. Times are the store's, in milliseconds from the Unix epoch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Sleeper {
    pub key: String,
    /// Every write but a renewal replaces it with a new one, and every write that has read the row expects it.
    pub revision: Option<String>,
    pub counter: u64,
    pub holder: Option<String>,
    pub duration_ms: Option<Millis>,
    pub lane: Option<Lane>,
    pub look_at: Option<Millis>,
    /// The first wake that no completed run has served.
    pub owed_at: Option<Millis>,
    /// The first wake since the last claim. Further ones change nothing.
    pub woken_at: Option<Millis>,
    /// When a run has asked for another.
    pub again_at: Option<Millis>,
    pub timer: Option<String>,
    /// The first occurrence that no completed run has served.
    pub timer_at: Option<Millis>,
    /// The runs that have begun since one completed.
    pub attempts: u64,
    pub retry_at: Option<Millis>,
    pub is_paused: bool,
    pub is_given_up: bool,
    /// This and the next are orders that wait for the run to end.
    pub is_removing: bool,
    pub rewind_to: Option<Option<String>>,
    /// The key is removed, and from then on its row may be deleted.
    pub reap_at: Option<Millis>,
    pub last_run_at: Option<Millis>,
    pub last_outcome: Option<RunOutcome>,
    pub last_error: Option<String>,
    /// The last completion, if a later run has ended otherwise.
    pub succeeded_at: Option<Millis>,
    pub progress_at: Option<Millis>,
    pub cursor: Option<String>,
    pub prepared: Option<Prepared>,
    /// Whether `cursor` is to replace any progress, seen or not. It is not stored.
    pub is_rewound: bool,
    /// The row is no key, but a wake for this one from the application's transaction.
    pub wakes: Option<String>,
}

impl Sleeper {
    /// A key that has no row.
    pub fn missing(key: &str) -> Sleeper {
        Sleeper { key: key.into(), ..Sleeper::default() }
    }

    pub fn exists(&self) -> bool {
        self.revision.is_some() && self.reap_at.is_none()
    }

    /// A row from the index can lack attributes.
    pub fn decode(row: &Row) -> Result<Sleeper, Problem> {
        let item = RawObject::parse(row.as_str()).map_err(|_| Problem::new("", KEY, "is in no JSON object"))?;
        let key = item.get(KEY).and_then(item::text).ok_or_else(|| Problem::new("", KEY, "is missing"))?;
        let (mut it, mut state) = (Sleeper::missing(&key), None);
        for (name, json) in item.iter() {
            let bad = || Problem::new(&key, name, "has the wrong type");
            let text = || item::text(json).map(|text| Some(text.into_owned())).ok_or_else(bad);
            let text_or_null = || if item::is_null(json) { Ok(None) } else { text() };
            let number = || item::whole_number(json).filter(|number| *number < MAX_COUNTER).ok_or_else(bad);
            let time = || number().map(|time| Some(time.min(NEVER)));
            let flag = || item::boolean(json).ok_or_else(bad);
            match name {
                REVISION => it.revision = text()?,
                COUNTER => it.counter = number()?,
                OWNER => it.holder = text()?,
                DURATION => it.duration_ms = time()?,
                LANE => it.lane = item::text(json).and_then(|name| Lane::parse(&name)),
                LOOK_AT => it.look_at = time()?,
                OWED_AT => it.owed_at = time()?,
                WOKEN_AT => it.woken_at = time()?,
                AGAIN_AT => it.again_at = time()?,
                TIMER => it.timer = text()?,
                TIMER_AT => it.timer_at = time()?,
                ATTEMPTS => it.attempts = number()?.min(u32::MAX.into()),
                RETRY_AT => it.retry_at = time()?,
                PAUSED => it.is_paused = flag()?,
                GIVEN_UP => it.is_given_up = flag()?,
                REMOVING => it.is_removing = flag()?,
                REWIND_TO => it.rewind_to = Some(text_or_null()?),
                REAP_AT => it.reap_at = time()?,
                LAST_RUN_AT => it.last_run_at = time()?,
                LAST_OUTCOME => {
                    let name = item::text(json).unwrap_or_default();
                    it.last_outcome = OUTCOMES.iter().find(|(_, known)| *known == name).map(|(outcome, _)| *outcome);
                }
                LAST_RUN_ERROR => it.last_error = text()?,
                SUCCEEDED_AT => it.succeeded_at = time()?,
                PROGRESS_AT => it.progress_at = time()?,
                CURSOR => it.cursor = text_or_null()?,
                PENDING_CURSOR => it.prepared = text()?.map(|cursor| Prepared::new(cursor, None)),
                PENDING_STATE => state = Some(item::bytes(json).ok_or_else(bad)?),
                WAKES => it.wakes = text()?,
                _ => {}
            }
        }
        if let Some(prepared) = &mut it.prepared {
            prepared.state = state;
        }
        it.revision.is_some().then_some(it).ok_or_else(|| Problem::new(&key, REVISION, "is missing"))
    }

    /// Adds to `write` what turns this row into `new`, if it is still as it is here. A `new` that can go is deleted.
    pub fn write_change(&self, new: &Sleeper, write: Write, revision: String, shards: u32, now: Millis) -> Write {
        let mut write = write.expecting(REVISION, self.revision.as_deref().map(Value::text));
        if new.counter != self.counter {
            write = write.expecting(COUNTER, Some(Value::number(self.counter)));
        }
        if new.reap_at.is_some_and(|at| at <= now) && new.holder.is_none() {
            return Write { delete: true, patch: Vec::new(), ..write };
        }
        let mut patch = Patch(Some(write.set(REVISION, Value::Text(revision))));
        let number = |number: &Option<u64>| number.map(Value::number);
        let count = |count: &u64| (*count > 0).then(|| Value::number(*count));
        let text = |text: &Option<String>| text.as_deref().map(Value::text);
        let flag = |is_set: &bool| is_set.then_some(Value::Bool(true));
        patch.change(COUNTER, &self.counter, &new.counter, count);
        patch.change(OWNER, &self.holder, &new.holder, text);
        patch.change(DURATION, &self.duration_ms, &new.duration_ms, number);
        patch.change(LANE, &self.lane, &new.lane, |lane| lane.map(|lane| lane.value_for(&self.key, shards)));
        // A renewal moves the time, and leaves the revision.
        let known = Some(self.look_at).filter(|_| self.holder == new.holder);
        patch.change(LOOK_AT, &known, &Some(new.look_at), |time| number(&time.flatten()));
        patch.change(OWED_AT, &self.owed_at, &new.owed_at, number);
        patch.change(WOKEN_AT, &self.woken_at, &new.woken_at, number);
        patch.change(AGAIN_AT, &self.again_at, &new.again_at, number);
        patch.change(TIMER, &self.timer, &new.timer, text);
        patch.change(TIMER_AT, &self.timer_at, &new.timer_at, number);
        patch.change(ATTEMPTS, &self.attempts, &new.attempts, count);
        patch.change(RETRY_AT, &self.retry_at, &new.retry_at, number);
        patch.change(PAUSED, &self.is_paused, &new.is_paused, flag);
        patch.change(GIVEN_UP, &self.is_given_up, &new.is_given_up, flag);
        patch.change(REMOVING, &self.is_removing, &new.is_removing, flag);
        patch.change(REWIND_TO, &self.rewind_to, &new.rewind_to, |to| {
            to.as_ref().map(|to| text(to).unwrap_or(Value::Null))
        });
        patch.change(REAP_AT, &self.reap_at, &new.reap_at, number);
        patch.change(LAST_RUN_AT, &self.last_run_at, &new.last_run_at, number);
        patch.change(LAST_OUTCOME, &self.last_outcome, &new.last_outcome, |outcome| {
            outcome.map(|outcome| Value::text(OUTCOMES[outcome as usize].1))
        });
        patch.change(LAST_RUN_ERROR, &self.last_error, &new.last_error, text);
        patch.change(SUCCEEDED_AT, &self.succeeded_at, &new.succeeded_at, number);
        if new.is_rewound {
            patch.put(CURSOR, text(&new.cursor));
            patch.put(PROGRESS_AT, None);
            patch.put(PENDING_CURSOR, None);
            patch.put(PENDING_STATE, None);
        }
        patch.0.expect("each change puts the write back")
    }
}

struct Patch(Option<Write>);

impl Patch {
    fn change<T: PartialEq>(&mut self, name: &'static str, old: &T, new: &T, value: impl Fn(&T) -> Option<Value>) {
        if old != new {
            self.put(name, value(new));
        }
    }

    fn put(&mut self, name: &'static str, value: Option<Value>) {
        self.0 = self.0.take().map(|write| match value {
            Some(value) => write.set(name, value),
            None => write.remove(name),
        });
    }
}
