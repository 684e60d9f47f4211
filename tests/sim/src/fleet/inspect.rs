//! What a test can ask of a fleet.

use leasekit_core::{
    Now,
    base::limits::MAX_DURATION_MS,
    lease::Lease,
    store::{Request, StoreError, Write},
    worker::{Event, Keys, Worker},
};

use super::{Core, Fleet, Pid, Scheduled};
use crate::{checker::Hold, trace::Trace};

impl Fleet {
    /// The worker's id, as of its last join.
    pub fn id(&self, pid: Pid) -> &str {
        &self.processes[pid].id
    }

    /// Whether the worker has neither stopped nor crashed.
    pub fn is_alive(&self, pid: Pid) -> bool {
        self.processes[pid].worker.is_some()
    }

    /// The workers that are alive and have not been asked to stop.
    pub fn members(&self) -> Vec<Pid> {
        (0..self.processes.len()).filter(|&pid| self.is_alive(pid) && !self.processes[pid].stopping).collect()
    }

    /// Whether a worker that was asked to stop is still running.
    pub fn is_anyone_stopping(&self) -> bool {
        self.processes.iter().any(|process| process.stopping && process.worker.is_some())
    }

    pub(crate) fn is_create_under_way(&self, key: &str) -> bool {
        self.agenda.values().any(|scheduled| match scheduled {
            Scheduled::Arrive(_, _, Request::Write(write), _) => {
                write.key == key && write.expect[0].attribute == "leaseKey"
            }
            _ => false,
        })
    }

    pub(crate) fn is_join_under_way(&self, pid: Pid) -> bool {
        let is_join = |write: &Write| write.key == self.id(pid) && write.expect.iter().all(|it| it.equals.is_none());
        self.agenda.values().any(|scheduled| match scheduled {
            Scheduled::Arrive(_, _, Request::Workers(request), _) => {
                matches!(&**request, Request::Write(write) if is_join(write))
            }
            _ => false,
        })
    }

    /// Whether the worker sends heartbeats.
    pub fn has_heartbeats(&self, pid: Pid) -> bool {
        self.processes[pid].has_heartbeats
    }

    /// How many rows are held, and kept by heartbeats.
    pub fn long_rows(&self) -> usize {
        let is_long = |lease: &Lease| {
            let is_marked = lease.holder().is_some_and(|id| id.contains('~'));
            is_marked && lease.written_by_leasekit && lease.duration_ms == Some(MAX_DURATION_MS)
        };
        self.table.leases().filter(is_long).count()
    }

    /// Whether long rows are left, and no worker that would free them.
    pub fn is_stranded(&self) -> bool {
        let mut with_heartbeats = self.processes.iter().filter(|process| process.has_heartbeats).peekable();
        with_heartbeats.peek().is_some() && with_heartbeats.all(|it| it.worker.is_none()) && self.long_rows() > 0
    }

    /// The error with which the worker stopped.
    pub fn failure(&self, pid: Pid) -> Option<&StoreError> {
        self.processes[pid].failure.as_ref()
    }

    /// The keys whose failure ended the worker.
    pub fn gave_up(&self, pid: Pid) -> &[String] {
        &self.processes[pid].gave_up
    }

    /// What the worker has reported.
    pub fn events(&self, pid: Pid) -> &[Event] {
        &self.processes[pid].events
    }

    /// The hold on `key` that is valid now.
    pub fn hold(&self, key: &str) -> Option<&Hold> {
        self.checker.holds_of(key).rev().find(|hold| Fleet::is_valid(&self.processes, self.time, hold))
    }

    /// The worker whose hold on `key` is valid now.
    pub fn holder(&self, key: &str) -> Option<Pid> {
        self.hold(key).map(|hold| hold.pid)
    }

    /// How many valid holds the worker has.
    pub fn count(&self, pid: Pid) -> usize {
        let holds = self.processes[pid].handlers.values().map(|handler| &self.checker.holds[handler.index]);
        holds.filter(|hold| Fleet::is_valid(&self.processes, self.time, hold)).count()
    }

    /// The members' counts, lowest first.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts: Vec<usize> = self.members().into_iter().map(|pid| self.count(pid)).collect();
        counts.sort_unstable();
        counts
    }

    /// Asks the core of a live worker something.
    pub fn ask<T>(&self, pid: Pid, question: impl FnOnce(&Worker, Now) -> T) -> T {
        let Some(Core::Current(worker)) = &self.processes[pid].worker else { panic!("worker {pid} cannot be asked") };
        question(worker, self.processes[pid].clock.read(self.time))
    }

    /// How many holds have started so far.
    pub fn starts(&self) -> usize {
        self.checker.holds.len()
    }

    /// The keys that should be held: wanted, neither finished nor paused, and not waiting for a parent.
    pub fn runnable(&self) -> Vec<String> {
        let listed = match &self.settings.keys {
            Keys::Existing | Keys::Prefixed(_) => None,
            Keys::Fixed(keys) => Some(keys),
            Keys::Polled => self.listing.as_ref(),
        };
        let is_done = |key: &String, may_be_gone: bool| match self.table.row(key) {
            Some(_) => self.table.lease(key).is_some_and(|lease| lease.is_finished()),
            None => may_be_gone && listed.is_none_or(|listed| listed.iter().all(|other| other.key != *key)),
        };
        let can_run = |lease: &Lease| {
            let may_be_gone = lease.is_shard || lease.cursor.is_some() || listed.is_some();
            !lease.is_finished() && !lease.is_paused() && lease.parent_keys().iter().all(|it| is_done(it, may_be_gone))
        };
        let is_wanted = |key: &String| match &self.settings.keys {
            Keys::Prefixed(prefixes) => prefixes.iter().any(|prefix| key.starts_with(prefix)),
            _ => true,
        };
        let Some(listed) = listed else {
            return self.table.leases().filter(can_run).map(|lease| lease.key).filter(is_wanted).collect();
        };
        let keys = listed.iter().filter(|key| {
            let lease = self.table.lease(&key.key);
            let has_started = lease.as_ref().is_some_and(|lease| lease.cursor.is_some());
            let is_sound = lease.map_or(self.table.row(&key.key).is_none(), |lease| can_run(&lease));
            is_sound && key.parents.iter().all(|parent| is_done(parent, has_started))
        });
        keys.map(|key| key.key.clone()).collect()
    }

    /// The broken promise, if there is one, after the timeline that led to it.
    pub fn story(&self) -> Option<String> {
        let violation = self.checker.violation.as_ref()?;
        Some(format!("{}\n{violation}", self.tell(violation.key.as_deref(), 120)))
    }

    /// The last lines of the timeline, of one key or of all.
    pub fn tell(&self, key: Option<&str>, lines: usize) -> String {
        self.timeline.tell(key, lines)
    }

    /// Every worker's recorded steps.
    pub fn into_traces(self) -> Vec<Trace> {
        self.processes.into_iter().filter_map(|process| process.trace).collect()
    }
}
