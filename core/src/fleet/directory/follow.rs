//! A copy of who holds what, for a process that only routes. It never writes.
//!
//! It reads the worker rows as a worker does, and then the keys that they announce. Workers without heartbeats
//! announce nothing, so beside one it scans the keys again and again.

use serde::Serialize;

use super::{Buckets, FIRST_BUCKET, Holder};
use crate::{
    Millis, Now,
    base::{
        limits::MIN_DURATION_MS,
        text::Escaped,
        time::{DEFAULT_LEASE_DURATION_MS, Exchange, Timing},
    },
    fleet::{
        Follower,
        roster::{Member, Roster, Standing},
        view::{Source, State, TableView},
    },
    lease::{marked, page::read_page, sighting::Seen},
    store::{Pager, Procedure, Reply, Request, Round, StoreError, StoreErrorKind},
};

const DEFAULT_TIMING: Timing = Timing { duration: DEFAULT_LEASE_DURATION_MS };
/// How often it looks while no row has told it the fleet's lease duration.
const FIRST_INTERVAL_MS: Millis = 500;
/// In lease durations: how often it scans although nothing was announced.
const AUDIT_DURATIONS: Millis = 30;
const MOST_GETS: usize = 64;

/// What a directory tells its host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "DirectoryReport"),
    schemars(rename = "DirectoryReport")
)]
#[serde(rename_all = "camelCase")]
pub enum Report {
    /// It has read the table once, and can answer.
    Ready,
    /// Words for the log. Text from the store is escaped.
    Warning(String),
}

/// What it asks for next, or has asked for.
#[derive(Debug)]
enum Stage {
    Workers,
    Keys,
    Get(Vec<String>),
}

/// It goes on until it is cancelled. It fails only if the store refuses it before the first scan.
#[derive(Debug)]
pub struct Directory {
    table: TableView,
    roster: Roster,
    stage: Stage,
    follower: Follower,
    pager: Pager,
    /// When the stage's first request left, and when its last did.
    started_at: Millis,
    sent_at: Millis,
    /// The shortest lease duration in the fleet when it was last known, and the same in the scan under way.
    duration: Option<Millis>,
    scanned_duration: Option<Millis>,
    has_strangers: bool,
    /// How each of the two tables is failing, if that has been said.
    failures: [Option<StoreErrorKind>; 2],
    reports: Vec<Report>,
    is_cancelled: bool,
}

impl Default for Directory {
    fn default() -> Directory {
        Directory {
            table: TableView::new("", DEFAULT_TIMING, true),
            roster: Roster::new(0),
            stage: Stage::Workers,
            follower: Follower::default(),
            pager: Pager::default(),
            started_at: 0,
            sent_at: 0,
            duration: None,
            scanned_duration: None,
            has_strangers: false,
            failures: [None; 2],
            reports: Vec::new(),
            is_cancelled: false,
        }
    }
}

impl Directory {
    /// As of the last reads. While the store is out of reach, the answers stay as they were.
    pub fn holder_of(&self, key: &str) -> Option<Holder> {
        let id = self.table.holder_of(key)?;
        match marked::duration_of(id).and(self.follower.workers_at) {
            Some(_) => self.roster.get(id).filter(|it| self.is_live(it)).map(|it| Holder::new(id, Some(&it.presence))),
            None => Some(Holder::new(id, None)),
        }
    }

    /// The same for the bucket of `text`. It refuses a number of buckets that is not the fleet's.
    pub fn holder_in(&self, buckets: Buckets, text: &str) -> Result<Option<Holder>, StoreError> {
        buckets.check(self.table.get(FIRST_BUCKET).map_or(0, |entry| entry.placement.buckets))?;
        Ok(self.holder_of(&buckets.key_of(text)))
    }

    fn is_live(&self, member: &Member) -> bool {
        member.standing == Standing::Alive && self.follower.workers_at < Some(member.expires_at())
    }

    fn live_duration(&self) -> Option<Millis> {
        self.roster.iter().filter(|(_, member)| self.is_live(member)).map(|(_, member)| member.wait).min()
    }

    fn enter(&mut self, stage: Stage) {
        (self.stage, self.pager) = (stage, Pager::default());
    }

    /// Takes in a page, and returns whether it was the last.
    fn read(&mut self, reply: Reply, exchange: Exchange) -> Result<bool, StoreError> {
        if let Stage::Workers = self.stage {
            return self.pager.receive(&reply, |page| self.roster.read_page(page, "", exchange));
        }
        self.pager.receive(&reply, |page| {
            read_page(page, &mut |row| {
                if let Seen::Lease(lease) = row {
                    let stated = lease.duration_ms.filter(|it| lease.owner.is_some() && *it != marked::DAY);
                    self.scanned_duration = stated.into_iter().chain(self.scanned_duration).min();
                }
                self.table.observe(row, exchange, Source::Scan);
            })
        })
    }

    fn workers_scanned(&mut self, now: Millis) {
        let timing = self.timing();
        self.follower.workers_scanned(self.started_at, now, timing);
        self.roster.forget_unseen_since(self.started_at.saturating_sub(timing.duration));
        self.duration = self
            .live_duration()
            .into_iter()
            .chain(self.duration.filter(|_| self.has_strangers))
            .min()
            .or(self.duration);
        self.follower.hear(std::mem::take(&mut self.roster.news), &self.table, now, timing);
    }

    fn keys_scanned(&mut self, now: Millis) {
        if self.follower.keys_at.replace(self.started_at).is_none() {
            self.reports.push(Report::Ready);
        }
        self.follower.scan_took = now - self.started_at;
        self.duration = self.scanned_duration.take().into_iter().chain(self.live_duration()).min().or(self.duration);
        self.table.sweep(self.started_at, now);
        self.look_for_strangers();
    }

    fn look_for_strangers(&mut self) {
        let table = &self.table;
        let is_stranger = |name| table.names.id(name).is_some_and(marked::is_stranger);
        let strangers: Vec<bool> = (0..table.names.len() as u32).map(is_stranger).collect();
        self.has_strangers = table
            .entries()
            .any(|entry| entry.state == State::Open && strangers.get(entry.owner as usize) == Some(&true));
    }

    fn timing(&self) -> Timing {
        self.duration.map_or(DEFAULT_TIMING, |duration| Timing { duration: duration.max(MIN_DURATION_MS) })
    }

    fn is_scan_due(&self, now: Millis) -> bool {
        let is_told_of_changes = !self.has_strangers && self.failures[0].is_none() && self.live_duration().is_some();
        let interval = match self.timing().duration {
            _ if self.follower.needs_scan(self.timing()) => 0,
            duration if is_told_of_changes => AUDIT_DURATIONS * duration,
            duration => duration * 3 / 10,
        };
        // A large table is not read without pause.
        self.follower.keys_at.is_none_or(|at| now >= at + interval.max(2 * self.follower.scan_took))
    }

    /// Goes on to the gets, or else to the next scan of the workers. Returns how long to wait.
    fn read_changes(&mut self) -> Millis {
        let keys: Vec<String> = std::iter::from_fn(|| self.follower.next_key()).take(MOST_GETS).collect();
        if keys.is_empty() {
            return self.rest();
        }
        self.enter(Stage::Get(keys));
        0
    }

    fn rest(&mut self) -> Millis {
        self.enter(Stage::Workers);
        if self.duration.is_some() { self.timing().watch_interval() } else { FIRST_INTERVAL_MS }
    }

    /// Says once that a table is failing. Most fleets have no worker rows, which is no fault.
    fn failed(&mut self, error: &StoreError, is_of_workers: bool) {
        let is_marked = |name| self.table.names.id(name).and_then(marked::duration_of).is_some();
        let matters = !is_of_workers || self.table.entries().any(|entry| is_marked(entry.owner));
        if matters && self.failures[usize::from(!is_of_workers)].replace(error.kind) != Some(error.kind) {
            let table = if is_of_workers { "the table of worker rows" } else { "the lease table" };
            self.reports.push(Report::Warning(format!("the directory waits for {table}: {}", Escaped(error))));
        }
    }

    /// Takes in a round's replies. Returns how long to wait before the next.
    fn receive(&mut self, mut replies: impl Iterator<Item = Reply>, now: Millis) -> Result<Millis, StoreError> {
        let (exchange, timing) = (Exchange { sent_at: self.sent_at, received_at: now }, self.timing());
        if let Stage::Get(keys) = &self.stage {
            for (key, reply) in keys.iter().zip(replies) {
                self.follower.receive(key, &reply, exchange, &mut self.table, timing);
            }
            self.look_for_strangers();
            return Ok(self.read_changes());
        }
        let is_of_workers = matches!(self.stage, Stage::Workers);
        match self.read(replies.next().unwrap_or_else(Reply::late), exchange) {
            Ok(false) => return Ok(0),
            Ok(true) => {
                self.failures[usize::from(!is_of_workers)] = None;
                if is_of_workers { self.workers_scanned(now) } else { self.keys_scanned(now) }
            }
            Err(error) => {
                let can_pass = error.is_transient() || error.kind == StoreErrorKind::MissingTable;
                if !is_of_workers && !can_pass && self.follower.keys_at.is_none() {
                    return Err(error);
                }
                self.failed(&error, is_of_workers);
                // Starting again would only add to the load.
                if error.kind == StoreErrorKind::Throttled && !self.pager.is_at_start() {
                    return Ok(self.timing().short_interval());
                }
            }
        }
        if is_of_workers && self.is_scan_due(now) {
            self.enter(Stage::Keys);
            return Ok(0);
        }
        Ok(self.read_changes())
    }
}

impl Procedure for Directory {
    type Report = Report;
    type Output = ();
    type Error = StoreError;

    fn next(&mut self, now: Now, replies: Vec<Option<Reply>>) -> Result<Round<Report, ()>, StoreError> {
        let now = now.monotonic;
        if self.is_cancelled {
            return Ok(Round::Done(()));
        }
        if !replies.is_empty() {
            self.sent_at =
                now + self.receive(replies.into_iter().map(|reply| reply.unwrap_or_else(Reply::late)), now)?;
            self.table.findings.clear();
        }
        if let Some(report) = self.reports.pop() {
            return Ok(Round::Report(report));
        }
        self.sent_at = self.sent_at.max(now);
        if self.pager.is_at_start() {
            self.started_at = self.sent_at;
        }
        let scan = self.pager.request();
        let (requests, timeout_ms) = match &self.stage {
            Stage::Workers => (vec![scan.on_workers()], DEFAULT_TIMING.request_timeout()),
            Stage::Keys => (vec![scan], DEFAULT_TIMING.page_timeout()),
            Stage::Get(keys) => {
                (keys.iter().map(|key| Request::Get { key: key.clone() }).collect(), DEFAULT_TIMING.request_timeout())
            }
        };
        Ok(Round::Send { delay_ms: self.sent_at - now, timeout_ms, requests })
    }

    fn cancel(&mut self) {
        self.is_cancelled = true;
    }
}
