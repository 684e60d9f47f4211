//! A copy of who holds what, for a process that only routes. It never writes.
//!
//! It reads the worker rows as a worker does, and then the keys that they announce. Workers without heartbeats
//! announce nothing, so beside one it scans the keys again and again.

use serde::Serialize;

use super::{Buckets, FIRST_BUCKET, Holder};
use crate::{
    Millis, Now,
    base::{
        hash::Map,
        limits::MIN_DURATION_MS,
        text::Escaped,
        time::{DEFAULT_LEASE_DURATION_MS, Exchange, Timing},
    },
    fleet::{
        roster::{Member, ROWS_PER_GET, Roster, Standing},
        view::{Source, State, TableView},
    },
    lease::{decode::decode_text, marked, page::read_page, sighting::Seen},
    store::{Procedure, Reply, Request, Round, StoreError, StoreErrorKind, advance},
};

const DEFAULT_TIMING: Timing = Timing { duration: DEFAULT_LEASE_DURATION_MS };
/// How often it looks while no row has told it the fleet's lease duration.
const FIRST_INTERVAL_MS: Millis = 500;
/// In lease durations: how often it scans although nothing was announced.
const AUDIT_DURATIONS: Millis = 30;
/// In lease durations: in a longer time between two watches, a worker and its row can come and go unseen.
const BLIND_DURATIONS: Millis = 5;
const MOST_GETS: usize = 64;

/// What a directory tells its host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "DirectoryReport"))]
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
    Watch,
    Scan,
    Get(Vec<String>),
}

/// It goes on until it is cancelled. It fails only if the store refuses it before the first scan.
#[derive(Debug)]
pub struct Directory {
    table: TableView,
    roster: Roster,
    stage: Stage,
    /// Where the stage's next page starts, when its first request left, and when its last did.
    after: Option<String>,
    started_at: Millis,
    sent_at: Millis,
    /// When the last complete watch began, and the last complete scan, and how long that took.
    watched_at: Option<Millis>,
    scanned_at: Option<Millis>,
    scan_took: Millis,
    /// The keys that were announced and are not read yet.
    changed: Map<String, ()>,
    /// A scan can lag, so what only a scan can show takes two.
    scans_due: u8,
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
            stage: Stage::Watch,
            after: None,
            started_at: 0,
            sent_at: 0,
            watched_at: None,
            scanned_at: None,
            scan_took: 0,
            changed: Map::default(),
            scans_due: 2,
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
        match marked::duration_of(id).and(self.watched_at) {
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
        member.standing == Standing::Alive && self.watched_at < Some(member.expires_at())
    }

    fn live_duration(&self) -> Option<Millis> {
        self.roster.iter().filter(|(_, member)| self.is_live(member)).map(|(_, member)| member.wait).min()
    }

    fn enter(&mut self, stage: Stage) {
        (self.stage, self.after) = (stage, None);
    }

    /// Takes in a page, and returns whether it was the last.
    fn read(&mut self, reply: Reply, exchange: Exchange) -> Result<bool, StoreError> {
        let next = match (reply, &self.stage) {
            (Reply::Page(page), Stage::Watch) => self.roster.read_page(&page, "", exchange)?,
            (Reply::Page(page), _) => read_page(&page, &mut |row| {
                if let Seen::Lease(lease) = row.seen() {
                    let stated = lease.duration_ms.filter(|it| lease.owner.is_some() && *it != marked::DAY);
                    self.scanned_duration = stated.into_iter().chain(self.scanned_duration).min();
                }
                self.table.observe(row.seen(), exchange, Source::Scan);
            })?,
            (other, _) => return Err(other.instead_of_page()),
        };
        self.after = advance(self.after.take(), next)?;
        Ok(self.after.is_none())
    }

    fn watched(&mut self) {
        let timing = self.timing();
        let has_missed_some = self
            .watched_at
            .replace(self.started_at)
            .is_some_and(|at| self.started_at > at + BLIND_DURATIONS * timing.duration);
        self.roster.forget_unseen_since(self.started_at.saturating_sub(timing.duration));
        self.duration = self
            .live_duration()
            .into_iter()
            .chain(self.duration.filter(|_| self.has_strangers))
            .min()
            .or(self.duration);
        let news = std::mem::take(&mut self.roster.news);
        self.changed.extend(news.keys.into_iter().map(|key| (key, ())));
        if has_missed_some || news.needs_scan || self.changed.len() * ROWS_PER_GET > self.table.len().max(ROWS_PER_GET)
        {
            self.scans_due = 2;
            self.changed.clear();
        }
    }

    fn scanned(&mut self, now: Millis) {
        if self.scanned_at.replace(self.started_at).is_none() {
            self.reports.push(Report::Ready);
        }
        self.scan_took = now - self.started_at;
        self.scans_due = self.scans_due.saturating_sub(1);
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
            _ if self.scans_due > 0 => 0,
            duration if is_told_of_changes => AUDIT_DURATIONS * duration,
            duration => duration * 3 / 10,
        };
        // A large table is not read without pause.
        self.scanned_at.is_none_or(|at| now >= at + interval.max(2 * self.scan_took))
    }

    /// Goes on to the gets, or else to the next watch. Returns how long to wait.
    fn read_changes(&mut self) -> Millis {
        let keys: Vec<String> = std::iter::from_fn(|| Some(self.changed.pop()?.0)).take(MOST_GETS).collect();
        if keys.is_empty() {
            return self.rest();
        }
        self.enter(Stage::Get(keys));
        0
    }

    fn rest(&mut self) -> Millis {
        self.enter(Stage::Watch);
        if self.duration.is_some() { self.timing().watch_interval() } else { FIRST_INTERVAL_MS }
    }

    /// Says once that a table is failing. Most fleets have no worker rows, which is no fault.
    fn failed(&mut self, error: &StoreError, is_watch: bool) {
        let is_marked = |name| self.table.names.id(name).and_then(marked::duration_of).is_some();
        let matters = !is_watch || self.table.entries().any(|entry| is_marked(entry.owner));
        if matters && self.failures[usize::from(!is_watch)].replace(error.kind) != Some(error.kind) {
            let table = if is_watch { "the table of worker rows" } else { "the lease table" };
            self.reports.push(Report::Warning(format!("the directory waits for {table}: {}", Escaped(error))));
        }
    }

    /// Takes in a round's replies. Returns how long to wait before the next.
    fn receive(&mut self, mut replies: impl Iterator<Item = Reply>, now: Millis) -> Result<Millis, StoreError> {
        let exchange = Exchange { sent_at: self.sent_at, received_at: now };
        if let Stage::Get(keys) = &self.stage {
            for (key, reply) in keys.iter().zip(replies) {
                match reply {
                    Reply::Found(row) => {
                        self.table.observe(decode_text(row.as_str()).seen(), exchange, Source::Consistent)
                    }
                    Reply::Missing => self.table.observe_missing(key, now),
                    _ => self.scans_due = 2,
                }
            }
            self.look_for_strangers();
            return Ok(self.read_changes());
        }
        let is_watch = matches!(self.stage, Stage::Watch);
        match self.read(replies.next().unwrap_or_else(Reply::late), exchange) {
            Ok(false) => return Ok(0),
            Ok(true) => {
                self.failures[usize::from(!is_watch)] = None;
                if is_watch { self.watched() } else { self.scanned(now) }
            }
            Err(error) => {
                let can_pass = error.is_transient() || error.kind == StoreErrorKind::MissingTable;
                if !is_watch && !can_pass && self.scanned_at.is_none() {
                    return Err(error);
                }
                self.failed(&error, is_watch);
                // Starting again would only add to the load.
                if error.kind == StoreErrorKind::Throttled && self.after.is_some() {
                    return Ok(self.timing().short_interval());
                }
            }
        }
        if is_watch && self.is_scan_due(now) {
            self.enter(Stage::Scan);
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
        if self.after.is_none() {
            self.started_at = self.sent_at;
        }
        let scan = Request::Scan { after: self.after.clone() };
        let (requests, timeout_ms) = match &self.stage {
            Stage::Watch => (vec![scan.on_workers()], DEFAULT_TIMING.request_timeout()),
            Stage::Scan => (vec![scan], DEFAULT_TIMING.page_timeout()),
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
