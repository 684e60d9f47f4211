//! How a scheduler is doing. It reads only the index, and of that only the keys that are not asleep.

use serde::Serialize;

use crate::{
    Millis,
    base::{Id, text::count},
    scheduler::{
        port::{Port, Purpose},
        row::{Lane, NEVER, Sleeper},
        timer::time_text,
    },
    store::{Listed, Listing, Request},
};

const MOST_SHOWN: u32 = 20;
/// A key that has waited for longer, or a run that is so far past its renewal, is a finding.
const PATIENCE_MS: Millis = 60_000;

/// A scheduler at one moment. Keys that sleep are not counted, since that would cost a pass over all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "SchedulerStatus"),
    schemars(rename = "SchedulerStatus")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// The store's time, in milliseconds from the Unix epoch, as all times here are.
    pub time_ms: Millis,
    /// The keys that wait for a worker. The first is the oldest.
    pub due: Group,
    /// Those that a worker holds.
    pub running: Group,
    /// Those that back off.
    pub retrying: Group,
    /// Those that are given up.
    pub failed: Group,
    /// Those that are paused.
    pub paused: Group,
    /// The sleeping key that is due next.
    pub next: Option<Entry>,
    /// What is wrong, the worst first.
    pub findings: Vec<Finding>,
}

/// The keys in one state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "SchedulerGroup"),
    schemars(rename = "SchedulerGroup")
)]
#[non_exhaustive]
pub struct Group {
    /// How many there are.
    pub count: u64,
    /// The first 20.
    pub keys: Vec<Entry>,
}

/// One key in a [`Status`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "SchedulerEntry"),
    schemars(rename = "SchedulerEntry")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Entry {
    /// Its name.
    pub key: String,
    /// When it is due or will be retried, since when it is given up or paused, or by when its holder should renew.
    pub at_ms: Millis,
    /// The runs that have begun since one completed.
    pub attempts: u64,
    /// The id of the worker that runs it.
    pub holder: Option<String>,
    /// Why its last run failed.
    pub error: Option<String>,
}

/// Something that is wrong with a scheduler.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "SchedulerFinding"),
    schemars(rename = "SchedulerFinding")
)]
#[non_exhaustive]
pub struct Finding {
    /// `unserved`, `expired`, `failed`, `backlog`, `failing` or `paused`.
    pub kind: &'static str,
    /// `error` if some work is not being done, `warning` or `note`.
    #[cfg_attr(test, ts(type = "'error' | 'warning' | 'note'"))]
    pub severity: &'static str,
    /// What is wrong.
    pub message: String,
    /// What to do.
    pub remedy: &'static str,
    /// Some of the keys concerned.
    pub keys: Vec<String>,
}

/// The listings that make up a status.
#[derive(Debug)]
pub(super) struct Survey {
    call: Id,
    /// Each with its lane, or with none for the keys that are due later.
    questions: Vec<(Option<Lane>, Listing)>,
    unanswered: usize,
    status: Status,
}

impl Survey {
    pub fn start(call: Id, port: &mut Port) -> Survey {
        let (now, shards) = (port.time_bounds().1, port.shards());
        let mut questions = Vec::new();
        for lane in [Lane::Waiting, Lane::Running, Lane::Retrying, Lane::Failed, Lane::Paused] {
            let until = if lane == Lane::Waiting { now } else { NEVER };
            for name in lane.names(shards) {
                let listings = [None, Some(MOST_SHOWN)].map(|limit| Listing::new(name.clone(), 0, until, limit));
                questions.extend(listings.map(|listing| (Some(lane), listing)));
            }
        }
        let later = |name| (None, Listing::new(name, now + 1, NEVER, Some(MOST_SHOWN)));
        questions.extend(Lane::Waiting.names(shards).into_iter().map(later));
        for (index, (_, listing)) in questions.iter().enumerate() {
            port.send(Purpose::Order(call, index), Request::List(listing.clone()));
        }
        Survey { call, unanswered: questions.len(), questions, status: Status { time_ms: now, ..Status::default() } }
    }

    /// Returns the status once it is whole.
    pub fn receive(&mut self, index: usize, listed: Listed, port: &mut Port) -> Option<Status> {
        let (lane, listing) = &self.questions[index];
        let rows = listed.rows.iter().filter_map(|row| Sleeper::decode(row).ok());
        let entries = rows.filter(|row| row.reap_at.is_none()).map(|row| Entry {
            at_ms: if row.wakes.is_some() { row.owed_at } else { row.look_at }.unwrap_or(0),
            key: row.wakes.unwrap_or(row.key),
            attempts: row.attempts,
            holder: row.holder,
            error: row.last_error,
        });
        match lane {
            Some(lane) => {
                let group = self.status.group(*lane);
                group.count += if listing.limit.is_none() { listed.count } else { 0 };
                group.keys.extend(entries);
                group.keys.sort_by_key(|entry| entry.at_ms);
                group.keys.truncate(MOST_SHOWN as usize);
            }
            None => self.status.next = entries.chain(self.status.next.take()).min_by_key(|entry| entry.at_ms),
        }
        if listing.limit.is_none() && listed.next.is_some() {
            port.send(
                Purpose::Order(self.call, index),
                Request::List(Listing { after: listed.next, ..listing.clone() }),
            );
            return None;
        }
        self.unanswered -= 1;
        (self.unanswered == 0).then(|| Status { findings: self.status.diagnose(), ..std::mem::take(&mut self.status) })
    }
}

impl Status {
    fn group(&mut self, lane: Lane) -> &mut Group {
        match lane {
            Lane::Waiting => &mut self.due,
            Lane::Running => &mut self.running,
            Lane::Retrying => &mut self.retrying,
            Lane::Failed => &mut self.failed,
            Lane::Paused => &mut self.paused,
        }
    }

    fn diagnose(&self) -> Vec<Finding> {
        let late = |group: &'_ Group| -> Vec<Entry> {
            group.keys.iter().filter(|entry| entry.at_ms + PATIENCE_MS < self.time_ms).cloned().collect()
        };
        let (waiting, expired) = ([late(&self.due), late(&self.retrying)].concat(), late(&self.running));
        let is_served = self.running.count > expired.len() as u64;
        let since = time_text(waiting.iter().map(|entry| entry.at_ms).min().unwrap_or(0));
        let number = |group: &Group| count(group.count as usize, "key");
        let mut findings = Vec::new();
        let mut find = |kind, severity, entries: &[Entry], message: String, remedy| {
            let keys: Vec<String> = entries.iter().map(|entry| entry.key.clone()).collect();
            findings.extend((!keys.is_empty()).then_some(Finding { kind, severity, message, remedy, keys }));
        };
        let start = "Start a worker, with this scheduler's name and this store's scope.";
        if !is_served {
            find("unserved", "error", &waiting, format!("nothing runs, and keys have been due since {since}"), start);
        }
        find("expired", "error", &expired, "runs have lost their worker, and nobody has taken over".into(), start);
        let resume = "Mend the cause, and then resume each key.";
        find("failed", "error", &self.failed.keys, format!("given up: {}", number(&self.failed)), resume);
        if is_served {
            let remedy = "Add workers, or raise their concurrency.";
            find("backlog", "warning", &waiting, format!("keys have been due since {since}"), remedy);
        }
        let remedy = "Look at each key's last error. Resuming a key tries it again at once.";
        find("failing", "warning", &self.retrying.keys, format!("backing off: {}", number(&self.retrying)), remedy);
        let remedy = "Resume each key when it should run again.";
        find("paused", "note", &self.paused.keys, format!("paused: {}", number(&self.paused)), remedy);
        findings
    }
}
