//! Carrying out many tasks at once, in rounds of requests.

use super::{
    Change, ChangeOutcome, Changes, Step,
    table::judge,
    task::{Goal, Move, Task},
    undo,
    watch::TableWatch,
};
use crate::{
    Millis,
    base::{
        text::{Escaped, count},
        time::{Exchange, Timing, back_off},
    },
    fleet::view::Source,
    lease::decode::decode_text,
    store::{Outcome, Reply, Request, Row},
};

/// The most leases that are asked for at once. A yielded lease stands idle until its turn comes.
const MAX_ACTIVE: usize = 512;
const MAX_REQUESTS: usize = 64;
/// In lease durations. It is longer than KCL 2 is given to yield.
const DEFAULT_TIMEOUT_DURATIONS: Millis = 10;
const LEAST_REQUEST_TIMEOUT_MS: Millis = 3_000;
/// How many more requests a task that has given up may spend on taking the operator's name off its row.
const CLEANUP_REQUESTS: u32 = 6;
const CANCELLED: &str = "the job was cancelled";

/// A task under way.
struct Active {
    index: usize,
    task: Task,
    timing: Timing,
    due_at: Millis,
    deadline: Millis,
    failures: u32,
    cleanup_requests: u32,
    last_error: Option<String>,
    /// The counter and the checkpoint of the row whose values are in the undo record.
    saved: Option<(u64, Option<String>)>,
    is_over: bool,
}

impl TableWatch {
    /// What the tasks would do, judging by the last scan.
    pub fn preview(&self, tasks: Vec<Task>) -> Vec<Change> {
        let judge = |mut task: Task| {
            if let Some(outcome) = task.outcome(None, &self.table.leases[&task.change.key], &self.me) {
                task.settle(outcome);
            }
            task.change
        };
        tasks.into_iter().map(judge).collect()
    }

    /// Carries the tasks out. Without `execute` it reads their rows, and stops there.
    pub async fn apply_changes(&mut self, tasks: Vec<Task>) -> Vec<Change> {
        let mut changes: Vec<Change> = tasks.iter().map(|task| task.change.clone()).collect();
        let timing = self.timing();
        let timeout_ms = timing.request_timeout().max(LEAST_REQUEST_TIMEOUT_MS);
        let (mut waiting, mut active) = (tasks.into_iter().enumerate(), Vec::new());
        let mut tell_at = 0;
        loop {
            active.retain(|run: &Active| {
                if run.is_over {
                    changes[run.index] = run.task.change.clone();
                    self.committed = run.task.committed;
                }
                !run.is_over
            });
            let room = MAX_ACTIVE - active.len();
            active.extend(waiting.by_ref().take(room).map(|(index, task)| self.activate(index, task)));
            if self.settings.execute && !active.is_empty() && !self.host.is_cancelled() {
                self.follow_workers(timing).await;
            }
            let now = self.host.now();
            for run in active.iter_mut() {
                run.check_deadline(now, self.host.is_cancelled());
            }
            // Whoever has just seen its row goes first, before the row changes again.
            active.sort_by_key(|run| (run.due_at > now, run.task.row.is_none(), run.due_at));
            let Some(first) = active.iter().map(|run| run.due_at).min() else { return changes };
            if first > now {
                if now >= tell_at && self.settings.execute {
                    tell_at = now + 2_000;
                    let leases = count(active.len() + waiting.len(), "lease");
                    self.host.tell(format!("waiting for {leases} to be handed over, or to expire")).await;
                }
                _ = self.host.wait_until(first).await;
                continue;
            }
            let due = active.iter().take(MAX_REQUESTS).take_while(|run| run.due_at <= now).count();
            self.round(&mut active[..due], timeout_ms).await;
        }
    }

    /// When to give up on a change that starts now.
    pub fn deadline(&self, timing: Timing) -> Millis {
        let timeout = (DEFAULT_TIMEOUT_DURATIONS * timing.duration).max(10 * LEAST_REQUEST_TIMEOUT_MS);
        self.host.now() + self.settings.timeout_ms.unwrap_or(timeout)
    }

    /// Carries the tasks out, or without `execute` says what they would do.
    pub async fn apply_or_preview(&mut self, tasks: Vec<Task>) -> Vec<Change> {
        if self.settings.execute { self.apply_changes(tasks).await } else { self.preview(tasks) }
    }

    pub fn sum_up(&self, changes: Vec<Change>, notes: Vec<String>) -> Changes {
        let complete = changes.iter().all(|change| change.outcome != ChangeOutcome::Failed);
        Changes {
            executed: self.settings.execute,
            complete,
            changes,
            workers: Vec::new(),
            notes,
            undo: self.undo.clone(),
        }
    }

    fn activate(&self, index: usize, task: Task) -> Active {
        let timing = self.table.leases.get(&task.change.key).map_or_else(|| self.timing(), |row| self.timing_of(row));
        let deadline = self.deadline(timing);
        let mut run = Active {
            index,
            task,
            timing,
            due_at: 0,
            deadline,
            failures: 0,
            cleanup_requests: 0,
            last_error: None,
            saved: None,
            is_over: false,
        };
        if self.host.is_cancelled() {
            run.fail(CANCELLED.into());
        }
        run
    }

    async fn round(&mut self, runs: &mut [Active], timeout_ms: Millis) {
        let mut lines = String::new();
        let (mut sent, mut requests) = (Vec::new(), Vec::new());
        for run in runs.iter_mut().filter(|run| !run.is_over) {
            if let Some(request) = run.request(self, &mut lines) {
                sent.push(run);
                requests.push(request);
            }
        }
        if !lines.is_empty() {
            self.undo.get_or_insert_default().push_str(&lines);
            self.host.ask(Step::Save { lines }).await;
            // The lines may not be safe, so nothing of this round leaves.
            if self.host.is_cancelled() {
                return;
            }
        }
        if !requests.is_empty() {
            let key_written =
                |request: &Request| if let Request::Write(write) = request { Some(write.key.clone()) } else { None };
            let written = requests.iter().filter_map(key_written).collect();
            let (replies, exchange) = self.host.send(requests, timeout_ms).await;
            for (run, reply) in sent.into_iter().zip(replies) {
                run.receive(reply, exchange, self);
            }
            self.announce(written).await;
        }
    }
}

impl Task {
    fn settle(&mut self, (outcome, why): (ChangeOutcome, &str)) {
        self.change.outcome = outcome;
        if outcome == ChangeOutcome::Unchanged {
            self.change.to = self.change.from.clone();
            self.change.reopens = false;
            self.change.message = Some(why.into());
        } else if outcome == ChangeOutcome::Failed {
            self.change.fail(why);
        } else if self.is_seized {
            self.change.message = Some("taken by force from KCL; it runs again after one lease duration".into());
        }
    }
}

impl Active {
    fn check_deadline(&mut self, now: Millis, is_cancelled: bool) {
        if is_cancelled {
            self.due_at = 0;
            self.task.given_up.get_or_insert_with(|| CANCELLED.into());
        } else if now >= self.deadline {
            let late = "it was not handed over in time; try again with a longer timeout";
            self.task.given_up.get_or_insert_with(|| self.last_error.take().unwrap_or_else(|| late.into()));
        }
    }

    fn fail(&mut self, why: String) {
        self.is_over = true;
        if self.task.change.outcome == ChangeOutcome::Planned {
            let doubt = if self.task.committed.is_some() { "; the change may have been made all the same" } else { "" };
            self.task.change.fail(why + doubt);
        }
    }

    fn request(&mut self, watch: &TableWatch, lines: &mut String) -> Option<Request> {
        let key = self.task.change.key.clone();
        let Some((row, lease)) = self.task.row.take() else { return self.spend(Request::Get { key }) };
        if self.task.committed.is_none() && self.task.change.outcome == ChangeOutcome::Planned {
            self.task.describe(&lease);
        }
        if let Some(outcome) = self.task.outcome(Some(&row), &lease, &watch.me) {
            self.task.settle(outcome);
        } else {
            self.task.change.outcome = ChangeOutcome::Planned;
            self.task.change.message = None;
            // The row has moved on without the commit, which therefore cannot land any more.
            self.task.committed.take_if(|counter| lease.counter > *counter);
        }
        if !watch.settings.execute {
            self.is_over = true;
            return None;
        }
        let write = match self.task.next_move(&row, &lease, watch) {
            Move::Prepare(write) => write,
            Move::Seize(write) => {
                self.task.is_seized = true;
                write
            }
            Move::Commit(write) => {
                self.task.describe(&lease);
                self.task.committed = Some(lease.counter);
                let line = match self.task.goal {
                    Goal::Rewind(_) => undo::line(&watch.me, &key, &row),
                    Goal::Remove => undo::removal_line(&watch.me, &row),
                    _ => return self.spend(Request::Write(write)),
                };
                let version = Some((lease.counter, lease.checkpoint()));
                if self.saved != version {
                    self.saved = version;
                    lines.push_str(&line);
                }
                undo::expecting_saved(write, &row)
            }
            Move::Await => {
                self.due_at = watch.host.now() + self.timing.handoff_poll_interval();
                return None;
            }
            Move::Done => {
                let why = self.task.given_up.take().unwrap_or_default();
                self.fail(why);
                return None;
            }
        };
        self.spend(Request::Write(write))
    }

    fn spend(&mut self, request: Request) -> Option<Request> {
        self.cleanup_requests += u32::from(self.task.given_up.is_some());
        if let Some(why) = self.task.given_up.take_if(|_| self.cleanup_requests > CLEANUP_REQUESTS) {
            self.fail(why);
            return None;
        }
        Some(request)
    }

    fn receive(&mut self, reply: Reply, exchange: Exchange, watch: &mut TableWatch) {
        let has_failed = !matches!(reply, Reply::Found(_) | Reply::Written(Outcome::Applied(_)));
        self.failures = if has_failed { self.failures + 1 } else { self.failures.saturating_sub(1) };
        self.due_at = exchange.received_at;
        if has_failed && self.failures > 1 {
            self.due_at +=
                back_off(self.timing.handoff_poll_interval() / 4, self.failures - 1, self.timing.short_interval());
        }
        match reply {
            Reply::Found(row) | Reply::Written(Outcome::Applied(Some(row)) | Outcome::Rejected(Some(row))) => {
                self.see(row, exchange, watch);
            }
            Reply::Missing | Reply::Written(Outcome::Applied(None)) if self.task.is_removing() => {
                self.task.settle((ChangeOutcome::Changed, ""));
                self.is_over = true;
            }
            Reply::Missing => self.fail("its row is gone".into()),
            Reply::Failed(error) => {
                // A lost write is retried after a read, which succeeds and must not reset the back-off.
                self.failures += 1;
                let why = if error.is_transient() { &mut self.last_error } else { &mut self.task.given_up };
                *why = Some(Escaped(&error).to_string());
            }
            _ => {}
        }
    }

    fn see(&mut self, row: Row, exchange: Exchange, watch: &mut TableWatch) {
        match judge(decode_text(row.as_str())) {
            Some(Ok(lease)) if lease.key == self.task.change.key => {
                watch.observe(&lease, exchange, Source::Consistent);
                self.task.row = Some((row, lease));
            }
            Some(Err(problem)) => self.fail(format!("its row is damaged: {}", Escaped(&problem.message))),
            _ => self.fail("its row is not a lease".into()),
        }
    }
}
