//! The table as a worker would know it by now, rebuilt from one scan and a memo.
//!
//! Whatever a plan sees is dated at the latest that the true time can be, and judged at the earliest that it can
//! be. So machines whose clocks differ, and even callers that state different bounds, can share one memo.

use super::{
    MemoStatus, Page, PlanError, Planner, Settings, WaitReason,
    memo::{Memo, Sight, digest},
    scan::Scan,
    workers,
};
use crate::{
    Millis,
    base::{
        hash::{Map, mix},
        limits::MAX_DURATION_MS,
        time::Exchange,
    },
    fleet::{
        roster::{Roster, Standing, row::WorkerRow},
        view::{Listed, Source, State, TableView},
    },
    lease::{compact::Item, sighting::Seen},
};

/// Added to every time, so that a clock that starts at 0 has room for the skew and for KCL's "very old".
const EPOCH: Millis = 5 * MAX_DURATION_MS;

const LINEAGE_NOTE: u64 = 1;
const HANDOFF_NOTE: u64 = 2;

/// How a row compares with the memo.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Motion {
    #[default]
    Unknown,
    Still,
    Moved,
}

/// What the memo adds to one of the view's entries.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Past {
    pub motion: Motion,
    /// When this version was first seen. It can be after `now`, by twice the skew.
    pub since: Millis,
    /// How long a handoff has been under way.
    pub handoff_for: Millis,
    /// How long until the holder of a deleted row with this key has surely stopped.
    pub safe_in: Millis,
}

#[derive(Debug)]
pub(super) struct View {
    pub table: TableView,
    /// The earliest that it can be.
    pub now: Millis,
    /// The caller's own reading.
    pub wall: Millis,
    /// One for each of the view's entries.
    pub past: Vec<Past>,
    /// Why the long rows of each holder wait, if the scan had worker rows.
    pub holders: Option<Map<String, WaitReason>>,
    pub awaits_parent_check: bool,
    pub memo_status: MemoStatus,
    pub next: Memo,
}

/// A view whose scan is still being read.
#[derive(Debug)]
pub(super) struct Reading {
    table: TableView,
    roster: Roster,
    scan: Scan,
    wall: Millis,
    /// The earliest and the latest that it can be.
    now: Millis,
    latest: Millis,
    memo: Result<Memo, MemoStatus>,
}

impl Reading {
    pub fn new(settings: &Settings, wall: Millis, memo: Option<&str>) -> Result<Reading, PlanError> {
        settings.check(wall)?;
        let (now, latest) = (EPOCH + wall - settings.skew(), EPOCH + wall + settings.skew());
        let memo = Memo::decode(memo.unwrap_or_default(), &settings.table, latest);
        let mut table = TableView::new(&settings.worker, settings.timing(), settings.keys.is_none());
        table.lists_parents = false;
        table.reserve(memo.as_ref().map_or(0, |memo| memo.rows.len()));
        table.list(settings.keys.iter().flatten().map(|key| (&**key, Listed::default())), now);
        Ok(Reading { table, roster: Roster::new(0), scan: Scan::default(), wall, now, latest, memo })
    }

    pub fn read(&mut self, page: &Page) -> Result<(), PlanError> {
        let exchange = Exchange { sent_at: self.now, received_at: self.now };
        let mut observe = |row: Seen<'_>, item: Option<&Item<'_>>| {
            let other = item.filter(|_| matches!(row, Seen::Other(_)));
            let worker = other.and_then(|item| WorkerRow::decode(&item.object));
            match &worker {
                Some(worker) => self.roster.observe(worker, exchange, false),
                None => self.table.observe(row, exchange, Source::Scan),
            }
            worker.is_some()
        };
        self.scan.read(page, &mut |item| match item {
            Ok(item) => item.show(|row| observe(row, Some(item))),
            Err(problem) => observe(Seen::Bad(problem), None),
        })
    }
}

impl View {
    pub fn new(reading: Reading, planner: Planner) -> Result<View, PlanError> {
        let Reading { table, roster, scan, wall, now, latest, memo } = reading;
        scan.check_whole()?;
        let (former, memo_status) = match memo {
            Ok(memo) => (memo, MemoStatus::Used),
            Err(status) => (Memo::default(), status),
        };
        let mut next = Memo { made_at: now, rows: Vec::with_capacity(table.len()), ..Memo::default() };
        let holders = roster.iter().next().map(|_| workers::judge(&roster, &former, &mut next, latest));
        let mut view =
            View { table, now, wall, past: Vec::new(), holders, awaits_parent_check: false, memo_status, next };
        view.recall(former, latest, planner);
        view.table.abandon(now, |id| roster.get(id).is_some_and(|member| member.standing == Standing::Gone));
        view.awaits_parent_check = view.table.sweep(now, now);
        Ok(view)
    }

    fn recall(&mut self, former: Memo, latest: Millis, planner: Planner) {
        let versions: Map<u64, Millis> = former.rows.iter().map(|row| (row.version, row.since)).collect();
        // Whether each key was held, and has not been seen in this scan.
        let mut keys: Map<u64, Millis> = former.rows.iter().map(|row| (row.key.into(), row.is_held.into())).collect();
        self.next.deletions = former.deletions;
        self.next.deletions.retain(|_, safe_to_start_at| *safe_to_start_at > self.now);
        self.next.full_peers = former.full_peers;
        self.past.reserve_exact(self.table.len());

        for index in 0..self.table.len() {
            let (name, entry) = self.table.at(index);
            let name = digest(0, name.as_bytes());
            let key = name as u32;
            if entry.state == State::Missing {
                self.past.push(Past::default());
                self.table.backdate(index, 0, self.now);
                continue;
            }
            let was_known = keys.get_mut(&u64::from(key)).map(|missed| *missed = 0).is_some();
            if entry.state == State::Unusable || (entry.state == State::Finished && planner != Planner::Kcl) {
                self.past.push(Past::default());
                continue;
            }
            let with_worker = |seed, worker| digest(seed, self.table.names.id(worker).unwrap_or_default().as_bytes());
            let holding = with_worker(name ^ u64::from(entry.is_free()), entry.holder());
            // `mix` is one-to-one, so a renewal is never mistaken for the version before it.
            let version = mix(holding ^ entry.counter);
            let (motion, since) = match versions.get(&version) {
                Some(&since) => (Motion::Still, since.min(latest)),
                None if was_known => (Motion::Moved, latest),
                None if planner == Planner::Kcl && entry.is_free() => (Motion::Unknown, 0),
                None => (Motion::Unknown, latest),
            };

            let mut note = |applies: bool, subject: u64| {
                let since = applies.then(|| former.notes.get(&subject).map_or(latest, |since| latest.min(*since)));
                self.next.notes.extend(since.map(|since| (subject, since)));
                since.map_or(self.now, |since| since.min(self.now))
            };
            let is_unstarted_child = entry.lineage.is_some() && !entry.started;
            let known_since = note(is_unstarted_child, name ^ LINEAGE_NOTE);
            let handoff_since = if entry.in_handoff() {
                note(true, with_worker(holding ^ HANDOFF_NOTE, entry.owner))
            } else {
                self.now
            };

            let is_held = entry.state == State::Open && !entry.is_free();
            self.next.rows.push(Sight { key, version, since, is_held });
            self.next.longest_wait = self.next.longest_wait.max(entry.wait.into());
            let safe_in =
                self.next.deletions.get(&u64::from(key)).map_or(0, |safe_to_start_at| safe_to_start_at - self.now);
            self.past.push(Past { motion, since, handoff_for: self.now - handoff_since, safe_in });
            self.table.backdate(index, since.min(self.now), known_since);
        }

        let vanished = keys.into_iter().filter(|(_, missed)| *missed == 1);
        self.next.deletions.extend(vanished.map(|(key, _)| (key, latest + former.longest_wait)));
        for (index, past) in
            self.past.iter_mut().enumerate().filter(|(at, _)| self.table.at(*at).1.state == State::Missing)
        {
            let key = u64::from(digest(0, self.table.at(index).0.as_bytes()) as u32);
            past.safe_in = self.next.deletions.get(&key).map_or(0, |safe_to_start_at| safe_to_start_at - self.now);
        }
    }
}
