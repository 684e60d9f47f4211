//! Changing rows that this process does not hold: one request at a time for each key, and in the order of the calls.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use super::{
    port::{Letter, Port, Purpose},
    row::Sleeper,
    rules::{Ending, Retries, wake_sleeper},
};
use crate::{
    Millis,
    base::{
        Id,
        hash::Map,
        time::{DEFAULT_LEASE_DURATION_MS, Timing, back_off},
    },
    hold::failure_note,
    store::{Outcome, Reply, Request, Row, StoreError, StoreErrorKind, Write},
};

/// How many keys are worked on at a time, one by one and in bulk.
const MOST_IN_FLIGHT: usize = 64;
const MOST_IN_BULK: usize = 500;
const MOST_FAILURES: u32 = 12;
/// Each means that someone else has got on.
const MOST_REJECTIONS: u32 = 200;
const LONGEST_POLL_MS: Millis = 400;

#[derive(Clone, Debug)]
pub(super) enum Edit {
    Get,
    Wake,
    /// The timer as it is stored, and its first occurrence.
    Schedule(Arc<str>, Millis),
    Unschedule,
    Remove,
    Pause,
    Resume,
    Rewind(Option<String>),
    /// Moves a row to where it now belongs in the index.
    Place,
    /// Ends the hold that has stood still at this counter. Without `Retries` it was never used.
    Recover(u64, Option<Retries>),
    /// Deletes a row that was a wake.
    Discard,
}

/// An order that waits for a run to end, and what it has seen of that.
#[derive(Clone, Copy, Debug)]
struct Watch {
    counter: u64,
    since: Millis,
}

#[derive(Debug)]
struct Job {
    edit: Edit,
    /// Several, if wakes have merged.
    calls: Vec<Id>,
    is_urgent: bool,
    failures: u32,
    rejections: u32,
    /// What the write under way leaves, if it was made from a row.
    leaves: Option<Sleeper>,
    /// Whether the key existed, once that is known.
    was_found: Option<bool>,
    watch: Option<Watch>,
}

/// What has come of an edit.
#[derive(Debug)]
pub(super) struct Edited {
    pub calls: Vec<Id>,
    pub edit: Edit,
    pub was_found: bool,
    /// The row that it left, if that is known.
    pub result: Result<Option<Sleeper>, StoreError>,
}

#[derive(Debug, Default)]
pub(super) struct Editor {
    /// Each key's first job is in line, under way, or waits to be tried again.
    jobs: Map<Arc<str>, VecDeque<Job>>,
    /// Those of small calls, and those of large ones.
    lines: [VecDeque<Arc<str>>; 2],
    in_flight: usize,
    /// A key's first job, or one that has stepped aside while it waits for a run to end.
    later: BTreeMap<(Millis, Id), (Arc<str>, Option<Job>)>,
    /// For the machine to take.
    pub done: Vec<Edited>,
}

impl Editor {
    pub fn is_idle(&self) -> bool {
        self.jobs.is_empty() && self.later.is_empty()
    }

    pub fn is_busy_with(&self, key: &str) -> bool {
        self.jobs.contains_key(key)
    }

    pub fn add(&mut self, key: &str, edit: Edit, call: Id, is_urgent: bool) {
        // The first job may have been sent before this wake was asked for.
        let last = self.jobs.get_mut(key).filter(|jobs| jobs.len() > 1).and_then(VecDeque::back_mut);
        if let (Some(Job { edit: Edit::Wake, calls, .. }), Edit::Wake) = (last, &edit) {
            return calls.push(call);
        }
        let (failures, rejections, leaves, was_found, watch) = (0, 0, None, None, None);
        self.push(
            key.into(),
            Job { edit, calls: vec![call], is_urgent, failures, rejections, leaves, was_found, watch },
        );
    }

    fn push(&mut self, key: Arc<str>, job: Job) {
        let jobs = self.jobs.entry(key.clone()).or_default();
        if jobs.is_empty() {
            self.lines[usize::from(!job.is_urgent)].push_back(key);
        }
        jobs.push_back(job);
    }

    pub fn wake_at(&self) -> Option<Millis> {
        self.later.first_key_value().map(|((at, _), _)| *at)
    }

    /// Starts what is due. A job is dropped if none of its calls `is_wanted` any more.
    pub fn send(&mut self, port: &mut Port, is_wanted: impl Fn(Id) -> bool) {
        while let Some(entry) = self.later.first_entry().filter(|entry| entry.key().0 <= port.now.monotonic) {
            match entry.remove() {
                (key, Some(job)) => self.push(key, job),
                (key, None) => self.lines[0].push_back(key),
            }
        }
        while self.in_flight < if port.has_bulk() { MOST_IN_BULK } else { MOST_IN_FLIGHT } {
            let Some(key) = self.lines.iter_mut().find_map(VecDeque::pop_front) else { return };
            let job = &self.jobs[&key][0];
            if job.calls.iter().any(|call| is_wanted(*call)) {
                self.in_flight += 1;
                job.start(key, port);
            } else {
                self.pop(&key);
            }
        }
    }

    fn pop(&mut self, key: &Arc<str>) -> Job {
        let jobs = &mut self.jobs[key];
        let job = jobs.pop_front().expect("a key with no job is forgotten");
        match jobs.front() {
            Some(next) => self.lines[usize::from(!next.is_urgent)].push_back(key.clone()),
            None => _ = self.jobs.swap_remove(key),
        }
        job
    }

    pub fn receive(&mut self, key: Arc<str>, reply: Reply, port: &mut Port) {
        let job = &mut self.jobs[&key][0];
        let (delay, steps_aside) = match job.receive(&key, reply, port) {
            Next::Send(request) => return port.send(Purpose::Edit(key), request),
            Next::Retry(delay) => (delay, false),
            Next::Wait(delay) => (delay, true),
            Next::Done(result) => {
                let Job { calls, edit, was_found, .. } = self.pop(&key);
                self.in_flight -= 1;
                return self.done.push(Edited { calls, edit, was_found: was_found != Some(false), result });
            }
        };
        let job = steps_aside.then(|| self.pop(&key));
        self.in_flight -= 1;
        self.later.insert((port.now.monotonic + delay, port.new_id()), (key, job));
    }
}

#[expect(clippy::large_enum_variant, reason = "it lives on the stack for one reply")]
enum Next {
    Send(Request),
    /// Start again after so long.
    Retry(Millis),
    /// The same, and let the key's other jobs go first.
    Wait(Millis),
    Done(Result<Option<Sleeper>, StoreError>),
}

impl Job {
    fn start(&self, key: Arc<str>, port: &mut Port) {
        let request = match &self.edit {
            Edit::Wake if port.has_bulk() => {
                return port.post(Purpose::Edit(key.clone()), Letter::new(&key, None, None), false);
            }
            Edit::Schedule(timer, at) if port.has_bulk() => {
                return port.post(Purpose::Edit(key.clone()), Letter::new(&key, Some(timer), Some(*at)), true);
            }
            Edit::Wake => Request::Write(wake_sleeper(&key, port.new_revision(), port.shards(), port.time())),
            Edit::Discard => Request::Write(Write { delete: true, ..Write::to(&key) }),
            _ => Request::Get { key: key.to_string() },
        };
        port.send(Purpose::Edit(key), request);
    }

    fn receive(&mut self, key: &str, reply: Reply, port: &mut Port) -> Next {
        match (reply, self.leaves.take()) {
            (Reply::Written(Outcome::Applied(_)), Some(row)) => self.written(row, port),
            // A wake without a read has put a key whose timer is overdue too far back.
            (Reply::Written(Outcome::Applied(Some(row))), None) => {
                self.edit = Edit::Place;
                self.read(key, Some(&row), port)
            }
            (Reply::Written(Outcome::Applied(None)), None) => Next::Done(Ok(None)),
            (Reply::Written(Outcome::Rejected(row)), _) => {
                self.rejections += 1;
                match row {
                    _ if self.rejections > MOST_REJECTIONS => Next::Done(Err(StoreError::new(
                        StoreErrorKind::Throttled,
                        format!("the key {key:?} is changed too often for this call to get through; try again"),
                    ))),
                    _ if self.rejections.is_multiple_of(4) => Next::Retry(port.rng.between(1, self.rejections.into())),
                    Some(row) => self.read(key, Some(&row), port),
                    None => Next::Send(Request::Get { key: key.into() }),
                }
            }
            (Reply::Found(row), _) => self.read(key, Some(&row), port),
            (Reply::Missing, _) => self.read(key, None, port),
            (Reply::Failed(error), _) if error.is_transient() && self.failures < MOST_FAILURES => {
                self.failures += 1;
                let delay = back_off(25, self.failures, 1000);
                Next::Retry(port.rng.between(delay / 2, delay))
            }
            (Reply::Failed(error), _) => Next::Done(Err(error)),
            _ => Next::Done(Err(StoreError::invalid("the store's reply does not fit the request"))),
        }
    }

    /// Takes in the row as it really is.
    fn read(&mut self, key: &str, row: Option<&Row>, port: &mut Port) -> Next {
        let old = match row.map_or_else(|| Ok(Sleeper::missing(key)), Sleeper::decode) {
            Ok(old) => old,
            Err(problem) => return Next::Done(Err(StoreError::invalid(problem.to_string()))),
        };
        self.failures = 0;
        self.was_found.get_or_insert(old.exists());
        let (mut new, now) = (old.clone(), port.time());
        match self.watch {
            Some(watch) => self.recover_if_still(watch, &mut new, port),
            None => self.edit.apply(&mut new, port),
        }
        if !matches!(self.edit, Edit::Get) {
            new.place(now);
        }
        if new == old {
            return self.written(old, port);
        }
        let write = old.write_change(&new, Write::to(key), port.new_revision(), port.shards(), now);
        self.leaves = Some(new);
        Next::Send(Request::Write(write))
    }

    /// No worker may be left to notice that the holder has died.
    fn recover_if_still(&self, watch: Watch, row: &mut Sleeper, port: &mut Port) {
        let timing = timing_of(row);
        if row.counter == watch.counter && port.now.monotonic >= watch.since + timing.duration {
            Edit::Recover(watch.counter, Some(Retries::new(Default::default(), timing, None))).apply(row, port);
        }
    }

    fn written(&mut self, row: Sleeper, port: &Port) -> Next {
        let is_waiting = match self.edit {
            Edit::Remove => row.is_removing,
            Edit::Pause => row.is_paused && row.holder.is_some(),
            Edit::Rewind(_) => row.rewind_to.is_some(),
            _ => false,
        };
        if !is_waiting {
            return Next::Done(Ok(Some(row)));
        }
        let known = self.watch.filter(|watch| watch.counter == row.counter);
        self.watch = known.or(Some(Watch { counter: row.counter, since: port.now.monotonic }));
        Next::Wait(timing_of(&row).handoff_poll_interval().clamp(1, LONGEST_POLL_MS))
    }
}

fn timing_of(row: &Sleeper) -> Timing {
    Timing { duration: row.duration_ms.unwrap_or(DEFAULT_LEASE_DURATION_MS) }
}

impl Edit {
    fn apply(&self, row: &mut Sleeper, port: &mut Port) {
        let now = port.time();
        match self {
            Edit::Wake => row.wake(now),
            Edit::Schedule(timer, first_at) => row.set_timer(timer, *first_at, now),
            Edit::Recover(counter, retries) if row.counter == *counter => {
                let Some(holder) = row.holder.clone() else { return };
                let ending = retries.map_or(Ending::Unused { until: None }, |retries| Ending::Failed {
                    note: failure_note("its worker stopped renewing", &holder, now),
                    retry_at: retries.after_crash(row.attempts, now, &mut port.rng),
                });
                row.release(ending, now);
            }
            _ if !row.exists() => {}
            Edit::Unschedule => row.drop_timer(),
            Edit::Remove => row.remove(),
            Edit::Pause => row.is_paused = true,
            Edit::Resume => row.resume(),
            Edit::Rewind(cursor) => row.rewind(cursor.clone(), now),
            Edit::Get | Edit::Place | Edit::Recover(..) | Edit::Discard => {}
        }
    }
}
