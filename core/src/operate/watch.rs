//! Scanning a table again and again, and remembering how long each row has been as it is.

use std::collections::BTreeMap;

use super::{
    Diagnosis, Error, FindingKind, LeaseState, LeaseStatus, Settings, Status, Step,
    channel::HostChannel,
    table::{Table, stated_duration},
    workers::Workers,
};
use crate::{
    Millis,
    base::{
        json::RawObject,
        limits::MIN_DURATION_MS,
        text::{Escaped, count, excerpt, seconds},
        time::{DEFAULT_LEASE_DURATION_MS, Exchange, Timing, back_off},
    },
    fleet::view::{Entry, Source, TableView},
    lease::{
        Lease, Problem,
        decode::parse_row,
        page,
        sighting::{Seen, Sighting},
    },
    store::{Pager, Reply, Request, Row, StoreError, StoreErrorKind},
};

/// How often a page is asked for. A store that has never answered is more often a wrong setting than an outage.
const TRIES_AT_START: u32 = 2;
const TRIES: u32 = 8;

/// What the scans have shown of one lease.
#[derive(Clone, Copy, Debug)]
struct History {
    has_moved: bool,
    owners_since: Millis,
    checkpoint_since: Millis,
    has_progressed: bool,
}

pub(super) struct TableWatch {
    pub host: HostChannel,
    /// The id that the operator writes into rows.
    pub me: String,
    pub settings: Settings,
    pub table: Table,
    pub view: TableView,
    pub workers: Workers,
    /// Every line that has been saved.
    pub undo: Option<String>,
    /// The counter that the last commit expected.
    pub committed: Option<u64>,
    /// If it is set, a scan reads only this key and its parents.
    pub focus: Option<String>,
    histories: BTreeMap<String, History>,
    /// When the first scan ended, and when the last one began.
    span: Option<(Millis, Millis)>,
}

pub(super) fn refuse<T>(key: &str, why: &str) -> Result<T, Error> {
    Err(Error::Refused(format!("cannot change {:?}: {why}", excerpt(key))))
}

impl TableWatch {
    pub fn new(host: HostChannel, me: String, settings: Settings) -> TableWatch {
        let view = TableView::new(&me, Timing { duration: MIN_DURATION_MS }, true);
        TableWatch {
            host,
            me,
            workers: Workers::new(settings.lease_duration_ms.unwrap_or(0)),
            settings,
            table: Table::default(),
            view,
            undo: None,
            committed: None,
            focus: None,
            histories: BTreeMap::new(),
            span: None,
        }
    }

    /// A row's own duration counts only while leasekit writes it: KCL leaves the attribute as it finds it.
    pub fn timing_of(&self, lease: &Lease) -> Timing {
        // After a foreign write the holder may be KCL, or still the worker that stated its duration.
        let foreign = (!lease.written_by_leasekit).then_some(DEFAULT_LEASE_DURATION_MS);
        let duration = stated_duration(lease).max(self.settings.lease_duration_ms.or(foreign));
        Timing { duration: duration.unwrap_or(DEFAULT_LEASE_DURATION_MS).max(MIN_DURATION_MS) }
    }

    /// The pace of the slowest worker, as far as the rows tell.
    pub fn timing(&self) -> Timing {
        let used = self.table.leases.values().filter(|lease| lease.duration_ms.is_some() || lease.holder().is_some());
        let duration = |lease: &Lease| self.timing_of(lease).duration;
        let slowest = used.filter(|lease| !lease.is_finished()).map(duration).max();
        let slowest = slowest.or_else(|| self.table.locks.values().map(|lock| duration(&lock.lease)).max());
        Timing { duration: slowest.or(self.settings.lease_duration_ms).unwrap_or(DEFAULT_LEASE_DURATION_MS) }
    }

    pub fn observe(&mut self, lease: &Lease, exchange: Exchange, source: Source) {
        let duration_ms = if lease.is_long() { lease.duration_ms } else { Some(self.timing_of(lease).duration) };
        let sighting = Sighting { duration_ms, ..lease.into() };
        self.view.observe(Seen::Lease(sighting), exchange, source);
    }

    pub fn is_expired(&self, key: &str) -> bool {
        self.view.get(key).is_some_and(Entry::is_expired)
    }

    async fn read_all(&mut self) -> Result<Table, Error> {
        let (mut table, mut pager) = (Table::default(), Pager::default());
        loop {
            let (reply, exchange) = self.ask(pager.request(), self.span.is_some() || !pager.is_at_start()).await?;
            let mut add = |item: Result<&RawObject<'_>, &Problem>| {
                if let Some(lease) = table.add(item) {
                    self.observe(lease, exchange, Source::Scan);
                }
            };
            if pager.receive(&reply, |page| page::read_items(page, &mut add))? {
                return Ok(table);
            }
        }
    }

    async fn read_with_parents(&mut self, key: String) -> Result<Table, Error> {
        let (mut table, mut unread) = (Table::default(), vec![key.clone()]);
        while let Some(next) = unread.pop() {
            let (reply, exchange) = self.ask(Request::Get { key: next }, self.span.is_some()).await?;
            if let Reply::Found(row) = reply
                && let Some(lease) = table.add(parse_row(row.as_str()).as_ref())
            {
                self.observe(lease, exchange, Source::Scan);
                unread.extend(lease.parent_keys().into_iter().filter(|parent| lease.key == key && *parent != key));
            }
        }
        Ok(table)
    }

    pub async fn scan(&mut self) -> Result<(), Error> {
        let started_at = self.host.now();
        let table = match self.focus.clone() {
            Some(key) => self.read_with_parents(key).await?,
            None => self.read_all().await?,
        };
        let now = self.host.now();
        self.histories = table.leases_and_locks().map(|lease| (lease.key.clone(), self.history(lease, now))).collect();
        self.table = table;
        self.span = Some((self.span.map_or(now, |(first, _)| first), started_at));
        self.view.sweep(started_at, now);
        self.view.findings.clear();
        self.read_workers().await
    }

    /// Reads one row.
    pub async fn get(&self, request: Request) -> Result<Option<Row>, Error> {
        match self.ask(request, self.span.is_some()).await?.0 {
            Reply::Found(row) => Ok(Some(row)),
            Reply::Missing => Ok(None),
            _ => Err(StoreError::invalid("the store answered a get with something other than a row").into()),
        }
    }

    /// Makes a request, and again while the store is out of reach.
    pub async fn ask(&self, request: Request, has_answered: bool) -> Result<(Reply, Exchange), Error> {
        let timeout_ms = Timing { duration: DEFAULT_LEASE_DURATION_MS }.page_timeout();
        let mut failures = 0;
        loop {
            let (mut replies, exchange) = self.host.send(vec![request.clone()], timeout_ms).await;
            let error = match replies.remove(0) {
                Reply::Failed(error) => error,
                reply => return Ok((reply, exchange)),
            };
            failures += 1;
            let has_answered = has_answered || error.kind == StoreErrorKind::Throttled;
            if !error.is_transient() || failures >= if has_answered { TRIES } else { TRIES_AT_START } {
                return Err(error.into());
            }
            self.host.wait_until(self.host.now() + back_off(100, failures, 2_000)).await?;
        }
    }

    fn history(&self, lease: &Lease, now: Millis) -> History {
        let new = History { has_moved: false, owners_since: now, checkpoint_since: now, has_progressed: false };
        let Some((former, old)) = self.table.lease_or_lock(&lease.key).zip(self.histories.get(&lease.key)) else {
            return new;
        };
        // A free row whose counter moves is being taken and released, as by a short job.
        let is_same_hold = (&former.owner, &former.checkpoint_owner) == (&lease.owner, &lease.checkpoint_owner)
            && (lease.holder().is_some() || former.counter == lease.counter);
        let progressed = former.position != lease.position || former.cursor != lease.cursor;
        History {
            has_moved: old.has_moved || former.counter != lease.counter,
            owners_since: if is_same_hold { old.owners_since } else { now },
            checkpoint_since: if progressed { now } else { old.checkpoint_since },
            has_progressed: old.has_progressed || progressed,
        }
    }

    pub fn report(&self) -> Status {
        let (first, last) = self.span.unwrap_or_default();
        let mut status = Status::new(&self.table, Some(last.saturating_sub(first)), |lease, status| {
            let history = self.histories[&lease.key];
            let is_expired = self.is_expired(&lease.key);
            status.live = match lease.holder() {
                Some(holder) if status.long && !is_expired => self.workers.is_live(holder),
                holder => (holder.is_some() && (is_expired || history.has_moved)).then_some(!is_expired),
            };
            status.retry_at_ms.take_if(|at| *at <= self.host.wall());
            status.progressed = history.has_progressed;
            status.owners_still_ms = last.saturating_sub(history.owners_since);
            status.checkpoint_still_ms = last.saturating_sub(history.checkpoint_since);
            let timing = if lease.holder().is_some() { self.timing_of(lease) } else { Timing { duration: 0 } };
            status.handoff_timeout_ms =
                if lease.written_by_leasekit { 2 * timing.duration } else { timing.foreign_handoff_timeout() };
        });
        self.workers.add_to(&mut status.workers);
        for lock in status.locks.iter_mut().filter(|lock| lock.holder.is_some()) {
            let is_expired = self.is_expired(&lock.key);
            lock.set_live((is_expired || self.histories[&lock.key].has_moved).then_some(!is_expired));
        }
        status
    }

    /// When to look again at the holders that are not known to be alive or dead, and how long they can take.
    fn undecided_leases(&self, status: &Status) -> Option<(usize, Millis, Millis)> {
        let now = self.host.now();
        let unknown = |lease: &&LeaseStatus| lease.live.is_none() && lease.is_at_work() && !lease.long;
        let locks = status.locks.iter().filter(|lock| lock.is_undecided()).map(|lock| &lock.key);
        let entries = status
            .leases
            .iter()
            .filter(unknown)
            .map(|lease| &lease.key)
            .chain(locks)
            .filter_map(|key| self.view.get(key));
        let rows = entries.map(|entry| (entry.first_seen, entry.wait.into()));
        let undecided = rows.chain(self.undecided_workers()).map(|(since, duration)| {
            let timing = Timing { duration };
            let look_at = (since + timing.missed_renewal_after()).max(now + timing.max_scan_lag());
            (1, look_at.min(since + duration), since + duration)
        });
        undecided.reduce(|a, b| (a.0 + b.0, a.1.min(b.1), a.2.max(b.2)))
    }

    pub async fn status(&mut self) -> Result<Status, Error> {
        let mut told = 0;
        // Leases that are made meanwhile must not keep it waiting for ever.
        let mut deadline = None;
        loop {
            let status = self.report();
            let Some((unknown, look_at, sure_at)) = self.undecided_leases(&status) else { return Ok(status) };
            if self.span.is_some_and(|(_, last)| last >= *deadline.get_or_insert(sure_at)) {
                return Ok(status);
            }
            if std::mem::replace(&mut told, unknown) != unknown {
                let (leases, time) = (count(unknown, "lease"), seconds(sure_at.saturating_sub(self.host.now()) + 99));
                self.host.tell(format!("watching {leases} for up to {time}, to tell live from expired")).await;
            }
            self.host.wait_until(look_at).await?;
            self.scan().await?;
        }
    }

    pub async fn watch(&mut self) -> Result<Status, Error> {
        loop {
            self.host.ask(Step::Frame { status: self.report() }).await;
            loop {
                // On a large table, it leaves the store alone for three quarters of the time.
                let took = self.span.map_or(0, |(_, began)| self.workers.read_at.saturating_sub(began));
                let interval = self.settings.interval_ms.unwrap_or(self.timing().max_scan_lag().max(3 * took));
                let waited = self.host.wait_until(self.host.now() + interval).await;
                match if waited.is_ok() { self.scan().await } else { waited } {
                    Ok(()) => break,
                    Err(Error::Cancelled) => return Ok(self.report()),
                    Err(error) => self.host.tell(format!("will try the store again: {}", Escaped(&error))).await,
                }
            }
        }
    }

    pub async fn diagnose(&mut self) -> Result<Diagnosis, Error> {
        let timing = self.timing();
        let is_idle = self.table.leases.values().all(Lease::is_finished);
        let window = self.settings.window_ms.unwrap_or(if is_idle { 0 } else { timing.duration });
        let end = self.host.now() + window;
        let longest = seconds(window.max(timing.duration));
        self.host.tell(format!("watching the table for {longest}, and longer if a handoff is under way")).await;
        let mut had_hole = false;
        loop {
            let status = self.report();
            let watched = status.watched_ms.unwrap_or(0);
            // Only what has been so from the start is waited for, or a busy fleet would never be judged.
            let is_open = |lease: &LeaseStatus| match lease.state {
                _ if lease.owners_still_ms < watched => false,
                LeaseState::Unowned => watched < timing.duration,
                LeaseState::Handoff => watched < lease.handoff_timeout_ms,
                _ => lease.is_at_work() && lease.live.is_none() && (!lease.long || watched < 2 * timing.duration),
            };
            let (first, _) = self.span.unwrap_or_default();
            let goes_on = watched < window
                || status.leases.iter().any(is_open)
                || (status
                    .locks
                    .iter()
                    .any(|lock| lock.is_undecided() && self.histories[&lock.key].owners_since <= first));
            let diagnosis = Diagnosis::new(status, self.settings.expect_progress);
            // One scan can show a parent finished and miss its new children.
            let has_hole = diagnosis.findings.iter().any(|finding| finding.kind == FindingKind::Hole);
            if !goes_on && (had_hole || !has_hole) {
                return Ok(diagnosis);
            }
            had_hole = has_hole;
            let (now, pace) = (self.host.now(), timing.scan_interval().max(window / 20));
            let next = if now < end { end.min(now + pace) } else { now + timing.max_scan_lag() };
            self.host.wait_until(next).await?;
            self.scan().await?;
        }
    }

    pub fn find(&self, key: &str) -> Result<&Lease, Error> {
        match (self.table.leases.get(key), self.table.problems.get(key)) {
            (Some(lease), _) => Ok(lease),
            (None, Some(problem)) => refuse(key, &format!("its row is damaged ({}); mend that first", problem.message)),
            (None, None) => refuse(key, "the table has no such lease; the status lists those that it has"),
        }
    }
}
