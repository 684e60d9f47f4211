//! A status, as people read it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use anstyle::Style;
use leasekit::operate::{LeaseState, LeaseStatus, LockState, LockStatus, Status, WorkerStatus};
use leasekit_core::scheduler::epoch_ms;

use super::{
    screen::{BAD, BOLD, Cell, DIM, DOUBTFUL, GOOD, PLAIN, Screen, count, escape, relative, shorten, span, time, word},
    streams::Listing,
};

const BAR_WIDTH: f64 = 20.0;
/// A cursor can have 64 KiB. The JSON has all of it.
const LONGEST_CHECKPOINT: usize = 80;
/// What needs attention comes first.
const STATES: [(LeaseState, Style); 7] = [
    (LeaseState::Expired, BAD),
    (LeaseState::Unowned, DOUBTFUL),
    (LeaseState::Handoff, DOUBTFUL),
    (LeaseState::Held, GOOD),
    (LeaseState::Paused, PLAIN),
    (LeaseState::Blocked, PLAIN),
    (LeaseState::Finished, DIM),
];

pub struct View<'a> {
    pub screen: Screen,
    pub status: &'a Status,
    pub listings: &'a [Listing],
}

fn urgency(state: LeaseState) -> usize {
    STATES.iter().position(|(known, _)| *known == state).unwrap_or(0)
}

pub fn checkpoint(text: Option<&str>) -> String {
    text.map_or("-".into(), |text| shorten(&escape(text), LONGEST_CHECKPOINT))
}

impl View<'_> {
    /// Everything, with the summary last, where a long table leaves it in sight.
    pub fn whole(&self) -> Vec<String> {
        let mut sections = vec![self.leases(self.status.leases.iter())];
        sections.extend(self.listings.iter().map(|listing| self.tree(listing)));
        sections.extend([
            self.locks(usize::MAX),
            self.problems(usize::MAX),
            self.workers(usize::MAX),
            vec![self.summary()],
        ]);
        if let (None, Some(last)) = (self.status.watched_ms, sections.last_mut()) {
            last.push("One scan cannot show that a holder is dead.".into());
        }
        join(sections)
    }

    /// At most `height` lines, with what needs attention first.
    pub fn frame(&self, height: usize) -> Vec<String> {
        let mut lines = join(vec![
            vec![self.summary()],
            self.workers((height / 4).max(2)),
            self.locks((height / 8).max(1)),
            self.problems(2),
        ]);
        let mut leases: Vec<&LeaseStatus> = self.status.leases.iter().collect();
        let room = height.saturating_sub(lines.len() + 2);
        let hidden = if leases.len() > room {
            leases.sort_by_key(|lease| (lease.failures == 0, urgency(lease.state), std::cmp::Reverse(lease.lag_ms)));
            leases.split_off(room.saturating_sub(1))
        } else {
            Vec::new()
        };
        lines.push(String::new());
        lines.extend(self.leases(leases.into_iter()));
        if !hidden.is_empty() {
            lines.push(format!("… and {} more: {}", hidden.len(), self.tally(&hidden)));
        }
        lines.truncate(height);
        lines
    }

    fn tally(&self, leases: &[&LeaseStatus]) -> String {
        let counted = STATES.iter().filter_map(|(state, style)| {
            let number = leases.iter().filter(|lease| lease.state == *state).count();
            (number > 0).then(|| self.screen.paint(&format!("{number} {}", word(state)), *style))
        });
        counted.collect::<Vec<_>>().join(", ")
    }

    fn summary(&self) -> String {
        let Status { leases, workers, locks, problems, .. } = self.status;
        let mut line = format!("{} on {}", count(leases.len(), "lease"), count(workers.len(), "worker"));
        if !leases.is_empty() {
            line += &format!(": {}", self.tally(&leases.iter().collect::<Vec<_>>()));
        }
        if !locks.is_empty() {
            line += &format!("; {} held", count(locks.iter().filter(|it| it.state == LockState::Held).count(), "lock"));
        }
        if !problems.is_empty() {
            line += &format!("; {}", self.screen.paint(&count(problems.len(), "damaged row"), BAD));
        }
        line
    }

    fn leases<'a>(&self, leases: impl Iterator<Item = &'a LeaseStatus>) -> Vec<String> {
        let has_weights = self.status.leases.iter().any(|lease| lease.weight != 1);
        let now = epoch_ms(SystemTime::now()).unsigned_abs();
        let row = |lease: &LeaseStatus| -> Vec<Cell> {
            vec![
                (escape(&lease.key), PLAIN),
                (lease.holder.as_deref().map_or("-".into(), escape), PLAIN),
                (word(&lease.state), STATES[urgency(lease.state)].1),
                (if has_weights { lease.weight.to_string() } else { String::new() }, PLAIN),
                (checkpoint(lease.checkpoint.as_deref()), PLAIN),
                (lease.progress_at_ms.map(|at| relative(at.min(now), now)).unwrap_or_default(), PLAIN),
                (lease.lag_ms.map(span).unwrap_or_default(), PLAIN),
                (waits_for(lease), PLAIN),
                (failures(lease), BAD),
            ]
        };
        self.screen.table(
            &["KEY", "HOLDER", "STATE", "WEIGHT", "CHECKPOINT", "PROGRESS", "LAG", "WAITS FOR", "FAILURES"],
            &leases.map(row).collect::<Vec<_>>(),
        )
    }

    fn workers(&self, most: usize) -> Vec<String> {
        let mut workers: Vec<&WorkerStatus> = self.status.workers.iter().collect();
        let has_weights = workers.iter().any(|worker| worker.load != worker.held as u64 || worker.capacity != 1);
        let level = |load: u64, worker: &WorkerStatus| load as f64 / f64::from(worker.capacity);
        let busiest = workers.iter().map(|it| level(it.load + it.expired as u64, it)).fold(f64::MIN_POSITIVE, f64::max);
        let width = if has_weights { BAR_WIDTH } else { BAR_WIDTH.min(busiest) };
        let digits = workers.iter().map(|worker| worker.load).max().unwrap_or(0).to_string().len();
        if workers.len() > most {
            workers.sort_by_key(|worker| std::cmp::Reverse((worker.expired, worker.held)));
        }
        let hidden = workers.split_off(most.min(workers.len()));
        let row = |worker: &&WorkerStatus| -> Vec<Cell> {
            let bar = |mark: &str, load: u64| mark.repeat((level(load, worker) * width / busiest).ceil() as usize);
            let load = if has_weights { format!("{:>digits$} ", worker.load) } else { String::new() };
            let counts = [(worker.expired, "expired"), (worker.incoming, "incoming"), (worker.outgoing, "outgoing")];
            let notes =
                counts.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!("{number} {what}"));
            let beats = if worker.live == Some(false) { "heartbeats stopped" } else { "heartbeats" };
            let signs = [
                worker.leaving.then_some("leaving"),
                worker.draining.then_some("draining"),
                worker.heartbeats.then_some(beats),
            ];
            let notes: Vec<String> = notes.chain(signs.into_iter().flatten().map(String::from)).collect();
            vec![
                (escape(&worker.id), PLAIN),
                (worker.held.to_string(), PLAIN),
                (
                    load + &bar("█", worker.load) + &bar("░", worker.expired as u64),
                    if worker.expired > 0 { BAD } else { GOOD },
                ),
                (if has_weights { worker.capacity.to_string() } else { String::new() }, PLAIN),
                (worker.address.as_deref().map(escape).unwrap_or_default(), PLAIN),
                (notes.join(", "), PLAIN),
            ]
        };
        let mut lines = self.screen.table(
            &["WORKER", "HELD", "LOAD", "CAPACITY", "ADDRESS", ""],
            &workers.iter().map(row).collect::<Vec<_>>(),
        );
        let held = || hidden.iter().map(|worker| worker.held);
        if let Some((least, most)) = held().min().zip(held().max()) {
            lines.push(format!("… and {} more, with {least} to {most} each", hidden.len()));
        }
        lines
    }

    fn locks(&self, most: usize) -> Vec<String> {
        let row = |lock: &LockStatus| -> Vec<Cell> {
            let style = match lock.state {
                LockState::Held => GOOD,
                LockState::Expired => BAD,
                _ => DIM,
            };
            vec![
                (escape(&lock.name), PLAIN),
                (lock.holder.as_deref().map_or("-".into(), escape), PLAIN),
                (word(&lock.state), style),
                (lock.value.as_deref().map(|value| checkpoint(Some(value))).unwrap_or_default(), PLAIN),
                last_run(lock),
            ]
        };
        let rows: Vec<_> = self.status.locks.iter().take(most).map(row).collect();
        self.screen.table(&["LOCK OR ELECTION", "HOLDER", "STATE", "VALUE", "LAST RUN"], &rows)
    }

    fn problems(&self, most: usize) -> Vec<String> {
        let problems = self.status.problems.iter().take(most);
        let rows: Vec<_> = problems.map(|it| vec![(escape(&it.key), BAD), (escape(&it.message), PLAIN)]).collect();
        self.screen.table(&["DAMAGED ROW", "FAULT"], &rows)
    }

    /// Each shard under its first parent, whether or not it has a lease.
    fn tree(&self, (stream, shards): &Listing) -> Vec<String> {
        let leases: BTreeMap<&str, &LeaseStatus> =
            self.status.leases.iter().filter_map(|lease| Some((lease.shard_of(stream)?, lease))).collect();
        let listed: BTreeSet<&String> = shards.iter().map(|shard| &shard.id).collect();
        let mut children: BTreeMap<Option<&String>, Vec<_>> = BTreeMap::new();
        for shard in shards {
            children.entry(shard.parents.iter().find(|parent| listed.contains(parent))).or_default().push(shard);
        }
        let mut below = |parent, stem: &str| {
            let shards = children.remove(&parent).unwrap_or_default().into_iter().rev().enumerate();
            shards.map(|(from_end, shard)| (shard, stem.to_owned(), from_end == 0)).collect::<Vec<_>>()
        };
        let mut lines = vec![self.screen.paint(&escape(stream), BOLD)];
        let mut open = below(None, "");
        while let Some((shard, stem, is_last)) = open.pop() {
            let lease = leases.get(&*shard.id);
            let mut facts = vec![lease.map_or("no lease".into(), |lease| word(&lease.state))];
            facts.extend(lease.and_then(|lease| lease.lag_ms).map(|lag| format!("{} behind", span(lag))));
            if !shard.is_open {
                facts.push("closed".into());
            }
            if shard.parents.len() > 1 {
                facts.push(format!("merges {}", escape(&shard.parents.join(" and "))));
            }
            let (branch, trunk) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            lines.push(format!("{stem}{branch}{}  {}", escape(&shard.id), facts.join(", ")));
            open.extend(below(Some(&shard.id), &(stem + trunk)));
        }
        lines
    }
}

fn last_run(lock: &LockStatus) -> Cell {
    let Some(run) = &lock.last_run else { return (String::new(), PLAIN) };
    let (state, at_ms, style) = match run.done_at_ms {
        Some(at_ms) => ("done at", at_ms, PLAIN),
        None if lock.state == LockState::Held => ("running since", run.started_at_ms, GOOD),
        None => ("not done, begun at", run.started_at_ms, BAD),
    };
    (format!("{}: {state} {}", escape(&run.period), time(at_ms)), style)
}

fn failures(lease: &LeaseStatus) -> String {
    match (lease.failures, &lease.last_error) {
        (1.., Some(error)) => format!("{}: {}", lease.failures, shorten(&escape(error), LONGEST_CHECKPOINT)),
        _ => String::new(),
    }
}

fn waits_for(lease: &LeaseStatus) -> String {
    match (lease.state, &lease.successor) {
        (LeaseState::Blocked, _) => escape(&lease.waits_for.join(", ")),
        (LeaseState::Handoff, Some(successor)) => format!("yield to {}", escape(successor)),
        (LeaseState::Unowned, _) if lease.retry_at_ms.is_some() => "a retry".into(),
        (LeaseState::Unowned | LeaseState::Expired, _) => "a worker".into(),
        (LeaseState::Paused, _) => "a resume".into(),
        (LeaseState::Held, _) if lease.leaving => "a successor".into(),
        (LeaseState::Held, _) if lease.pending_checkpoint.is_some() => "a commit".into(),
        _ => String::new(),
    }
}

/// With a blank line between the sections that are not empty.
pub fn join(mut sections: Vec<Vec<String>>) -> Vec<String> {
    sections.retain(|section| !section.is_empty());
    sections.join(&String::new())
}
