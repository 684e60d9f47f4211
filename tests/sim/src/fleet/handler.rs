//! The application: it processes numbered records, checkpoints them, and sometimes misbehaves.

use leasekit_core::{
    Millis, Now,
    base::{EndReason, Id, SaveError},
    hold::{Grant, Progress},
    worker::Input,
};

use super::{Core, Fate, Fleet, Pid, Scheduled, Sickness};
use crate::checker::{Hold, record_number};

/// How handlers behave. Chances are per thousand.
#[derive(Clone, Copy, Debug, Default)]
pub struct Behaviour {
    /// How often a handler processes a record and checkpoints it. With `None` it does so only when it winds up.
    pub checkpoint_every: Option<Millis>,
    /// The longest that a handler takes to react to its signal.
    pub reaction: Millis,
    /// The chance that it ignores its signal, and for how long at most.
    pub hangs: (u32, Millis),
    /// The chance, at each record, that it throws.
    pub throws: u32,
    /// The chance, at each record, that it returns.
    pub returns: u32,
    /// The chance, at each record, that it finishes the lease.
    pub finishes: u32,
    /// The chance, at each record, that it prepares first, or that it does not wait for its last checkpoint.
    pub improvises: u32,
    /// If its key is a job: how long that takes, and whether the handler then finishes the lease or only returns.
    pub job: Option<(Millis, bool)>,
    /// A key whose handler always throws, after 100 ms.
    pub broken_key: Option<&'static str>,
}

#[derive(Debug)]
pub(crate) struct Handler {
    /// Its place among the checker's holds.
    pub index: usize,
    pub is_shard: bool,
    /// The fate of the transaction that waits for its link, and whether the last one is to be tried again.
    pub asked: Option<Option<Fate>>,
    pub is_retrying: bool,
    is_told: bool,
    /// The save after which it returns.
    last_call: Option<Id>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum HandlerStep {
    Work,
    WindUp,
    Throw,
    EndJob { finishes: bool },
    Return,
}

impl Fleet {
    pub(crate) fn is_valid(processes: &[super::Process], time: Millis, hold: &Hold) -> bool {
        hold.ended_at.is_none() && processes[hold.pid].clock.read(time).is_before(hold.until)
    }

    pub(super) fn happens(&mut self, per_mille: u32) -> bool {
        per_mille > 0 && self.rng.u32(..1000) < per_mille
    }

    pub(super) fn start_handler(&mut self, pid: Pid, grant: Grant) {
        let resumed_from = grant.cursor.as_deref().map_or(0, record_number);
        let is_broken = self.behaviour.broken_key == Some(&grant.key);
        let is_released = matches!(self.processes[pid].worker, Some(Core::Released(_)));
        if self.table.lease(&grant.key).is_some_and(|lease| lease.is_paused()) {
            self.checker.fail(4, &grant.key, format!("a hold on {} starts while it is paused", grant.key));
        }
        if !is_released && !grant.is_shard {
            self.checker.check_parents(&grant.key);
        }
        if let Some(&load) = self.loads.get(&grant.key).filter(|_| self.processes[pid].has_heartbeats) {
            self.schedule(0, Scheduled::Deliver(pid, Input::ReportLoad { hold: grant.hold, load }));
        }
        let hold = Hold::new(grant.key, pid, grant.token, self.time, resumed_from, grant.until);
        let index = self.checker.started(hold, |hold| Fleet::is_valid(&self.processes, self.time, hold));
        let handler = Handler {
            index,
            is_shard: grant.is_shard,
            asked: None,
            is_retrying: false,
            is_told: false,
            last_call: None,
        };
        self.processes[pid].handlers.insert(grant.hold, handler);
        let (delay, step) = match (self.processes[pid].sickness, self.behaviour.job, self.behaviour.checkpoint_every) {
            (Some(Sickness::Handlers(after)), ..) => (after, HandlerStep::Throw),
            _ if is_broken => (100, HandlerStep::Throw),
            (_, Some((takes, finishes)), _) => (takes, HandlerStep::EndJob { finishes }),
            (.., Some(every)) => (self.rng.u64(1..=every), HandlerStep::Work),
            _ => return,
        };
        self.schedule(delay, Scheduled::HandlerStep(pid, grant.hold, step));
    }

    pub(super) fn extend_hold(&mut self, pid: Pid, hold: Id, until: Now) {
        let index = self.processes[pid].handlers[&hold].index;
        self.checker.extended(index, until, |hold| Fleet::is_valid(&self.processes, self.time, hold));
    }

    /// Raises the handler's signal. With a reason, the hold is over too.
    pub(super) fn tell_handler(&mut self, pid: Pid, hold: Id, ended: Option<EndReason>) {
        let Some(handler) = self.processes[pid].handlers.get_mut(&hold) else { return };
        if ended.is_some() {
            let record = &mut self.checker.holds[handler.index];
            assert!(record.ended_at.is_none(), "a hold ends once");
            (record.ended_at, record.reason) = (Some(self.time), ended);
        }
        if !std::mem::replace(&mut handler.is_told, true) {
            let (chance, longest) = self.behaviour.hangs;
            let longest = if self.happens(chance) { longest } else { self.behaviour.reaction };
            let delay = self.rng.u64(..=longest);
            self.schedule(delay, Scheduled::HandlerStep(pid, hold, HandlerStep::WindUp));
        }
    }

    pub(super) fn run_handler_step(&mut self, pid: Pid, hold: Id, handler_step: HandlerStep) {
        let Some(handler) = self.processes[pid].handlers.get(&hold) else { return };
        let (behaviour, is_busy) = (self.behaviour, handler.is_told || handler.last_call.is_some());
        // A real handler that looks at its hold after a stall makes the host report the lapse.
        let record = &self.checker.holds[handler.index];
        if record.ended_at.is_none() && !Fleet::is_valid(&self.processes, self.time, record) && self.rng.bool() {
            self.step(pid, Input::Lapsed { hold });
            return self.run_handler_step(pid, hold, handler_step);
        }
        let Some(handler) = self.processes[pid].handlers.get(&hold) else { return };
        match handler_step {
            HandlerStep::Return => self.return_from(pid, hold, None),
            HandlerStep::WindUp if handler.last_call.is_some() => {}
            HandlerStep::WindUp if self.happens(behaviour.improvises) => {
                self.process_record(pid, hold, false);
                self.return_from(pid, hold, None);
            }
            HandlerStep::WindUp => self.process_record(pid, hold, true),
            _ if is_busy => {}
            HandlerStep::Throw => {
                self.return_from(pid, hold, Some("the password is wrong".into()));
                if self.processes[pid].sickness.is_some() {
                    self.suffer(pid);
                }
            }
            HandlerStep::EndJob { finishes: true } => self.save(pid, hold, Progress::Finish, 0, true),
            HandlerStep::EndJob { finishes: false } => self.return_from(pid, hold, None),
            HandlerStep::Work if self.happens(behaviour.throws) => self.return_from(pid, hold, Some("a bug".into())),
            HandlerStep::Work if self.happens(behaviour.returns) => self.process_record(pid, hold, true),
            HandlerStep::Work if self.happens(behaviour.finishes) => self.save(pid, hold, Progress::Finish, 0, true),
            HandlerStep::Work => {
                if self.happens(behaviour.improvises) {
                    let (cursor, _) = self.cursor_ahead(pid, hold, 1);
                    self.save(pid, hold, Progress::Prepare { cursor, state: Some(vec![0, 255]) }, 0, false);
                }
                self.process_record(pid, hold, false);
                if let Some(every) = behaviour.checkpoint_every {
                    self.schedule(every, Scheduled::HandlerStep(pid, hold, HandlerStep::Work));
                }
            }
        }
    }

    /// The cursor of the record that is so many after the last one processed.
    pub(super) fn cursor_ahead(&self, pid: Pid, hold: Id, records: u64) -> (String, u64) {
        let handler = &self.processes[pid].handlers[&hold];
        let record = self.checker.holds[handler.index].processed + records;
        (if handler.is_shard { crate::kcl::sequence_number(record) } else { record.to_string() }, record)
    }

    /// It does not look whether it still holds the lease, so that stale checkpoints are tried.
    fn process_record(&mut self, pid: Pid, hold: Id, is_last: bool) {
        let Some(handler) = self.processes[pid].handlers.get(&hold) else { return };
        let (index, is_waiting) = (handler.index, handler.asked.is_some());
        let (cursor, record) = self.cursor_ahead(pid, hold, self.table.transactions.is_none().into());
        let transactions = self.table.transactions;
        match transactions {
            Some(mishaps) if !is_last && !self.happens(200) => self.transact_at_random(pid, hold, mishaps),
            Some(_) if is_last && (record == 0 || is_waiting) => {
                self.schedule(0, Scheduled::HandlerStep(pid, hold, HandlerStep::Return));
            }
            Some(_) if record == 0 || is_waiting => {}
            _ => {
                self.checker.holds[index].processed = record;
                self.save(pid, hold, Progress::Checkpoint(cursor), record, is_last);
            }
        }
    }

    fn save(&mut self, pid: Pid, hold: Id, progress: Progress, record: u64, is_last: bool) {
        self.sequence += 1;
        let (call, process) = (self.sequence, &mut self.processes[pid]);
        let Some(handler) = process.handlers.get_mut(&hold) else { return };
        handler.last_call = is_last.then_some(call);
        // A handler that is wound up before it has thrown does make progress.
        if matches!((process.sickness, &progress), (Some(Sickness::Handlers(_)), Progress::Checkpoint(_))) {
            process.setbacks = None;
        }
        let Hold { key, token, processed, .. } = &self.checker.holds[handler.index];
        if let Some(ledger) = self.table.ledgers.get_mut(key).filter(|it| it.token == *token) {
            // One that gives up its retries, and finishes, may or may not have had that record.
            ledger.finishes_after = Some(*processed).filter(|_| progress == Progress::Finish && !handler.is_retrying);
        }
        process.saves.insert(call, (handler.index, record));
        self.step(pid, Input::Save { hold, call, progress });
    }

    pub(super) fn saved(&mut self, pid: Pid, call: Id, error: Option<SaveError>) {
        let (index, record) = self.processes[pid].saves.remove(&call).expect("a save is answered once");
        match error {
            None => self.checker.acknowledged(index, record),
            Some(error) => assert!(error.lost.is_some(), "sound progress was refused: {}", error.message),
        }
        let waiting = self.processes[pid].handlers.iter().find(|(_, handler)| handler.last_call == Some(call));
        if let Some((&hold, _)) = waiting {
            self.schedule(0, Scheduled::HandlerStep(pid, hold, HandlerStep::Return));
        }
    }

    fn return_from(&mut self, pid: Pid, hold: Id, error: Option<String>) {
        let Some(handler) = self.processes[pid].handlers.get_mut(&hold) else { return };
        handler.is_told = true;
        let index = handler.index;
        self.checker.holds[index].returned_at = Some(self.time);
        self.step(pid, Input::Returned { hold, error });
        assert!(self.checker.holds[index].ended_at.is_some(), "a hold ends when its handler returns");
        self.processes[pid].handlers.remove(&hold);
    }

    /// Makes the handler that holds `key` throw.
    pub fn throw(&mut self, key: &str) {
        let (pid, hold) = self.running(key);
        self.return_from(pid, hold, Some("a bug".into()));
    }

    /// Makes the handler that holds `key` finish its lease and return.
    pub fn finish(&mut self, key: &str) {
        let (pid, hold) = self.running(key);
        self.save(pid, hold, Progress::Finish, 0, true);
    }

    /// Makes the handler that holds `key` process up to `record`, and checkpoint that if asked to.
    pub fn process(&mut self, key: &str, record: u64, checkpoints: bool) {
        let (pid, hold) = self.running(key);
        self.checker.holds[self.processes[pid].handlers[&hold].index].processed = record - u64::from(checkpoints);
        if checkpoints {
            self.process_record(pid, hold, false);
        }
    }

    /// Makes every handler report its key's load, off by a random part of up to `noise`.
    pub fn report_loads(&mut self, noise: f64) {
        let mut reports = Vec::new();
        for (pid, process) in self.processes.iter().enumerate().filter(|(_, process)| process.has_heartbeats) {
            for (&hold, handler) in &process.handlers {
                let load = self.loads.get(&self.checker.holds[handler.index].key);
                reports.extend(load.map(|load| (pid, hold, load * (1.0 + noise * (2.0 * self.rng.f64() - 1.0)))));
            }
        }
        for (pid, hold, load) in reports {
            self.schedule(0, Scheduled::Deliver(pid, Input::ReportLoad { hold, load }));
        }
    }

    /// Makes the handler of `key` ask for `progress`, outside any transaction.
    pub fn ask_to_save(&mut self, key: &str, progress: Progress) {
        let (pid, hold) = self.running(key);
        self.save(pid, hold, progress, 0, false);
    }

    pub(super) fn running(&self, key: &str) -> (Pid, Id) {
        let pid = self.holder(key).expect("somebody holds the key");
        let is_it = |(_, handler): &(&Id, &Handler)| self.checker.holds[handler.index].key == key;
        (pid, *self.processes[pid].handlers.iter().find(is_it).expect("its handler runs").0)
    }
}
