//! An operator at work on the simulated table, in the same fault rates as the workers.

use leasekit_core::{
    Millis, Now,
    operate::{Error, Job, Operator, Report, Settings, Step},
    store::{Outcome, Procedure, Reply, Request, Write},
};

use super::Fleet;
use crate::{
    Clock,
    network::{CALL_MS, CallFaults},
    timeline::describe_request,
};

/// When something goes wrong with the operator itself, counted in its steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// Nothing does.
    None,
    /// It is asked to stop.
    CancelledAt(u32),
    /// It is killed.
    KilledAt(u32),
}

/// What came of a job.
#[derive(Debug, Default)]
pub struct Operation {
    /// `None` if the operator was killed.
    pub result: Option<Result<Report, Error>>,
    /// What it had saved.
    pub undo: String,
    /// Each write that changed a checkpoint: the key, the checkpoint before, and how many holds had started by then.
    pub rewrites: Vec<(String, Option<String>, usize)>,
    /// Copies of writes that are still on their way, each with when it lands.
    ghosts: Vec<(Millis, Write)>,
}

impl Fleet {
    /// Runs a job to its end, while the fleet goes on. The operator may take no row from a valid hold.
    pub fn operate(&mut self, job: Job, mut settings: Settings, mishap: Mishap) -> Operation {
        settings.worker_rows = true;
        let mut run = Operation::default();
        let mut operator = Operator::new(job, settings, self.rng.u64(..)).expect("the settings are possible");
        let mut replies = Vec::new();
        for step in (0..).take_while(|step| mishap != Mishap::KilledAt(*step)) {
            if mishap == Mishap::CancelledAt(step) {
                operator.cancel();
            }
            let now: Now = Clock::default().read(self.time);
            match operator.advance(now, std::mem::take(&mut replies)) {
                Ok(Step::Wait { duration_ms }) => self.pass(duration_ms, &mut run),
                Ok(Step::Send { requests, timeout_ms }) => replies = self.round(&requests, timeout_ms, &mut run),
                Ok(Step::Save { lines }) => run.undo.push_str(&lines),
                Ok(Step::Progress { .. } | Step::Frame { .. }) => {}
                Ok(Step::Done { report }) => run.result = Some(Ok(report)),
                Err(error) => run.result = Some(Err(error)),
            }
            if run.result.is_some() {
                break;
            }
        }
        while let Some(last) = run.ghosts.iter().map(|(at, _)| *at).max() {
            self.pass(last.saturating_sub(self.time), &mut run);
        }
        run
    }

    fn pass(&mut self, duration: Millis, run: &mut Operation) {
        self.run_for(duration);
        for (_, write) in run.ghosts.extract_if(.., |(at, _)| *at <= self.time).collect::<Vec<_>>() {
            self.operator_writes(&write, run);
        }
    }

    fn round(&mut self, requests: &[Request], timeout_ms: Millis, run: &mut Operation) -> Vec<Option<Reply>> {
        let faults: Vec<CallFaults> = requests.iter().map(|_| self.fault_rates.draw(&mut self.rng)).collect();
        self.pass(CALL_MS / 2, run);
        let mut took = CALL_MS / 2;
        let mut replies = Vec::new();
        for (request, faults) in requests.iter().zip(faults) {
            let reply = match request {
                _ if faults.lose_request || faults.throttle => None,
                Request::Scan { after } => {
                    Some(Reply::Page(self.table.scan(after, self.time, faults.staleness, &mut self.rng).0))
                }
                Request::List(_) => unreachable!("only a scheduler has an index"),
                Request::Get { key } => Some(self.table.row(key).cloned().map_or(Reply::Missing, Reply::Found)),
                Request::Write(write) if faults.request_delay > 0 => {
                    run.ghosts.push((self.time + faults.request_delay, write.clone()));
                    None
                }
                Request::Write(write) => {
                    run.ghosts.extend(faults.ghost_after.map(|after| (self.time + after, write.clone())));
                    faults.retry_after.map(|_| self.operator_writes(write, run));
                    Some(Reply::Written(match self.operator_writes(write, run) {
                        Outcome::Rejected(row) => Outcome::Rejected(row.filter(|_| !faults.hide_row)),
                        applied => applied,
                    }))
                }
                Request::Workers(request) => Some(self.call_workers(request, faults)),
                Request::Direct(_) => Some(Reply::Missing),
            };
            took = took.max(faults.reply_delay.min(timeout_ms));
            replies.push(reply.filter(|_| !faults.lose_reply && faults.reply_delay < timeout_ms));
        }
        self.pass(took, run);
        replies
    }

    fn operator_writes(&mut self, write: &Write, run: &mut Operation) -> Outcome {
        let key = &*write.key;
        let before = self.table.lease(key).and_then(|lease| lease.checkpoint());
        let outcome = self.table.write(write, self.time);
        if let Outcome::Rejected(_) = outcome {
            return outcome;
        }
        self.timeline.note(self.time, "operator", Some(key), || describe_request(&Request::Write(write.clone())));
        let changes = |name: &str| write.patch.iter().any(|change| change.attribute == name);
        if write.delete || changes("leaseCounter") {
            self.checker.operator_took(key, |hold| Fleet::is_valid(&self.processes, self.time, hold));
        }
        if write.delete {
            self.checker.deleted(key);
        }
        if changes("checkpoint") {
            run.rewrites.push((key.to_owned(), before, self.starts()));
            // What was acknowledged before is given up on purpose.
            self.checker.deleted(key);
            self.checker.applied(None, write, false);
        }
        outcome
    }
}
