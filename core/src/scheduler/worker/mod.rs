//! The machine that runs a scheduler's keys. It claims only what it can start now, so a fleet needs no balancing.

mod census;
mod context;
mod leaving;
mod line;
mod message;
mod questions;
mod run;
mod runs;
mod settings;
mod sweeper;

use census::Census;
use context::Context;
use leaving::Leaving;
use line::Line;
pub use message::{Action, Input, Tally};
pub(crate) use run::NO_FINISH;
use runs::Runs;
pub use settings::{DEFAULT_FOR_MS, LEAST_FOR_MS, Settings};
use sweeper::Sweeper;

pub use super::timer::check_time;
use super::{
    Answer,
    editor::{Edit, Edited, Editor},
    port::{Port, Purpose, Receipt},
};
use crate::{
    Millis, Now,
    base::{
        EndReason, Id, InvalidSetting, Machine, SaveError, Step,
        hash::{Map, Rng},
    },
    hold::plain_kind,
    store::{Reply, StoreError, StoreErrorKind},
    worker::{self, Event, Health, new_id},
};

/// One worker of a scheduler.
#[derive(Debug)]
pub struct Worker {
    cx: Context,
    runs: Runs,
    line: Line,
    sweeper: Sweeper,
    census: Census,
    editor: Editor,
    leaving: Leaving,
    health: Health,
    /// The most runs at a time, which a monitor can lower.
    cap: usize,
    /// The rows that are wakes, by the edit that passes each on.
    letters: Map<Id, String>,
    /// Whether the runs have been wound up since it began to leave.
    has_wound_up: bool,
    answered_at: Option<Millis>,
    /// Since when every request has failed, and how the last did.
    failing: Option<(Millis, StoreError)>,
    failed_at: Millis,
    /// Why it cannot work at all.
    fault: Option<StoreError>,
    has_failed_handler: bool,
    /// `None` before the first step.
    wake_at: Option<Millis>,
    is_stopped: bool,
}

impl Worker {
    /// `seed` must be random, and new at every start.
    pub fn new(settings: Settings, seed: u64) -> Result<Worker, InvalidSetting> {
        let (wind_up_timeout, timing, mut rng) =
            (settings.check()?.wind_up_timeout_ms, settings.worker.timing(), Rng(seed));
        let cx = Context {
            me: new_id(settings.worker.worker.as_deref().unwrap_or("worker"), &mut rng),
            port: Port::new(settings.store, timing.request_timeout(), line::TAKES_AT_ONCE, rng),
            timing,
            wind_up_timeout,
            actions: Vec::new(),
            counts: Default::default(),
            tally: Tally::default(),
            has_news: false,
            lag_ms: None,
            streak: None,
            settings,
        };
        Ok(Worker {
            cap: cx.settings.concurrency(),
            cx,
            runs: Runs::default(),
            line: Line::default(),
            sweeper: Sweeper::default(),
            census: Census::default(),
            editor: Editor::default(),
            leaving: Leaving::default(),
            health: Health::default(),
            letters: Map::default(),
            has_wound_up: false,
            answered_at: None,
            failing: None,
            failed_at: 0,
            fault: None,
            has_failed_handler: false,
            wake_at: None,
            is_stopped: false,
        })
    }

    fn handle(&mut self, input: Input) {
        let (runs, cx) = (&mut self.runs, &mut self.cx);
        match input {
            Input::Tick => {}
            Input::Worker(input) => self.handle_common(input),
            Input::Answered { id, answer } => {
                let is_zone = matches!(answer, Answer::Zone(_));
                let receipts = cx.port.receive(id, answer);
                if is_zone {
                    runs.update_all(cx, |_, _| ());
                }
                receipts.into_iter().for_each(|receipt| self.receive(receipt));
            }
            Input::Nudged => cx.has_news = true,
            Input::RunAgainAt { hold, time_ms } => _ = runs.update(hold, cx, |run, _| run.again_at = Some(time_ms)),
            Input::Remove { hold } => _ = runs.update(hold, cx, |run, _| run.removes = true),
        }
    }

    fn handle_common(&mut self, input: worker::Input) {
        use worker::Input::*;
        let (runs, cx) = (&mut self.runs, &mut self.cx);
        match input {
            Returned { hold, error } => {
                runs.update(hold, cx, |run, cx| run.returned(error, cx));
                self.line.doubt();
            }
            Save { hold, call, progress } => {
                let queued = runs.update(hold, cx, |run, cx| run.save(call, progress, cx));
                if queued.is_none() {
                    let (lost, message) = (Some(EndReason::Released), "the run is over".into());
                    cx.act(worker::Action::Saved { call, error: Some(SaveError { lost, message }) });
                }
            }
            Threw { hold, kind, retry_in_ms } => {
                let named = retry_in_ms.map(|delay| cx.port.time_bounds().1 + cx.retries().policy.named(delay));
                runs.update(hold, cx, |run, _| {
                    (run.error_kind, run.again_at) = (plain_kind(&kind), named.or(run.again_at))
                });
            }
            RefreshKeys {} => cx.has_news = true,
            Lapsed { hold } => _ = runs.update(hold, cx, |run, cx| run.lapse(cx)),
            Transact { hold, cursor } => _ = runs.update(hold, cx, |run, cx| run.transact(cursor, cx)),
            Bare { hold, cursor } => _ = runs.update(hold, cx, |run, _| run.note_bare(&cursor)),
            Refused { hold, is_retry } => {
                let reason = if is_retry { EndReason::Repeated } else { EndReason::OutOfStep };
                runs.update(hold, cx, |run, cx| run.restart(reason, cx));
            }
            Disowned { hold } => _ = runs.update(hold, cx, |run, _| run.renew_soon()),
            Stop { hurry } => self.leaving.stop(hurry, cx),
            Drain { on } if on != self.leaving.is_draining() => {
                self.leaving.drain(on, cx);
                cx.report(Event::Draining { on });
            }
            SetMaxLeases { most } if most != Some(0) => {
                self.cap = cx.settings.concurrency().min(most.map_or(usize::MAX, |most| most as usize));
            }
            _ => {}
        }
    }

    fn receive(&mut self, Receipt { purpose, sent_at, reply }: Receipt) {
        self.judge(&purpose, &reply, sent_at.monotonic);
        let cx = &mut self.cx;
        let claimed = match purpose {
            Purpose::Take(id) => self.line.taken(id, reply, cx),
            Purpose::Claim(key) => self.line.claimed(&key, reply, cx).into_iter().collect(),
            purpose => return self.receive_other(purpose, reply, sent_at),
        };
        for row in claimed {
            let is_wanted = self.leaving.takes_keys() && self.runs.load < self.cap;
            self.runs.add(row, sent_at, is_wanted, cx);
        }
    }

    fn receive_other(&mut self, purpose: Purpose, reply: Reply, sent_at: Now) {
        let cx = &mut self.cx;
        match purpose {
            Purpose::Run(hold) => _ = self.runs.update(hold, cx, |run, cx| run.receive(reply, sent_at, cx)),
            Purpose::Line => self.line.listed(reply, cx),
            Purpose::Overdue(shard) => self.sweeper.listed_overdue(shard, reply, cx),
            Purpose::Retries => self.sweeper.listed_retries(reply, &mut self.editor, cx),
            Purpose::Census(index) => self.census.receive(index, reply, cx),
            Purpose::Edit(key) => self.editor.receive(key, reply, &mut cx.port),
            _ => {}
        }
    }

    /// Tells a wrong setup, which stops the worker, from an outage, which it waits out.
    fn judge(&mut self, purpose: &Purpose, reply: &Reply, sent_at: Millis) {
        let (now, cx) = (self.cx.now().monotonic, &mut self.cx);
        let is_look = !matches!(purpose, Purpose::Run(_) | Purpose::Claim(_) | Purpose::Edit(_));
        let Reply::Failed(error) = reply else {
            match reply {
                Reply::Written(_) => self.health.write_answered(),
                _ if is_look => self.health.scan_answered(),
                _ => {}
            }
            return (self.answered_at, self.failing) = (Some(now), None);
        };
        self.failing = Some((self.failing.as_ref().map_or(sent_at, |(since, _)| *since), error.clone()));
        self.failed_at = now;
        let is_throttled = error.kind == StoreErrorKind::Throttled;
        *(if is_throttled { &mut cx.counts.throttled } else { &mut cx.counts.failed }) += 1;
        let (verdict, error) = (self.health.judge(error, is_look, now, cx.timing), error.clone());
        if verdict.is_fatal {
            self.fault.get_or_insert(error);
            self.leaving.stop(true, cx);
        } else if verdict.is_news {
            cx.report(if is_throttled { Event::Throttled { error } } else { Event::StoreFailed { error } });
        }
    }

    fn edited(&mut self, Edited { calls, edit, result, .. }: Edited) {
        // A letter goes only once its key is woken. If that has failed, a later listing brings it again.
        for letter in calls.iter().filter_map(|call| self.letters.swap_remove(call)) {
            match result {
                Ok(_) => self.editor.add(&letter, Edit::Discard, 0, true),
                Err(_) => self.line.list_again(&letter),
            }
        }
        if let (Edit::Recover(..), Ok(Some(row))) = (&edit, &result) {
            self.line.poll_soon();
            if row.is_given_up {
                self.cx.report(Event::GaveUp { key: row.key.clone(), attempts: row.attempts });
            }
        }
        self.cx.has_news = true;
    }

    fn pass_time(&mut self) {
        for receipt in self.cx.port.pass_time() {
            self.receive(receipt);
        }
        let reason = self.leaving.pass_time(&self.cx);
        if let Some(reason) = reason.filter(|_| !self.has_wound_up) {
            self.runs.update_all(&mut self.cx, |run, cx| run.wind_up(reason, cx));
        }
        self.has_wound_up = reason.is_some();
    }

    /// With `stop_on_error`, the first failure of a handler stops the worker.
    fn heed_failures(&mut self) {
        if !self.cx.settings.worker.stop_on_error || self.has_failed_handler {
            return;
        }
        let of = |action: &Action| if let Action::Worker(action) = action { action.failure() } else { None };
        if let Some(failure) = self.cx.actions.iter().find_map(of) {
            self.has_failed_handler = true;
            self.cx.act(failure);
            self.leaving.stop(true, &self.cx);
            self.pass_time();
        }
    }

    fn room(&self) -> usize {
        if self.leaving.takes_keys() { self.cap.saturating_sub(self.runs.load) } else { 0 }
    }

    fn send(&mut self) {
        for (letter, key) in std::mem::take(&mut self.line.letters) {
            let call = self.cx.port.new_id();
            self.letters.insert(call, letter);
            self.editor.add(&key, Edit::Wake, call, true);
        }
        for edited in std::mem::take(&mut self.editor.done) {
            self.edited(edited);
        }
        if std::mem::take(&mut self.cx.has_news) {
            self.line.nudge(self.cx.now().monotonic);
        }
        // Until the store has told its time, a listing can ask for the wrong one.
        if !self.leaving.is_stopping() && self.answered_at.is_some() {
            let may_be_running = |key: &str, time| self.runs.has(key) || self.line.may_have_claimed(key, time);
            self.sweeper.send(&mut self.editor, may_be_running, &mut self.cx);
            self.census.send(self.line.is_dry && self.room() > 0, &mut self.cx);
        }
        self.editor.send(&mut self.cx.port, |_| true);
        self.stop_if_dry();
        self.line.send(self.room(), &mut self.cx);
        self.cx.port.flush();
    }

    /// A worker with a limit of time stops when a look at the whole line, after all else has ended, finds nothing.
    fn stop_if_dry(&mut self) {
        let Some(stops_at) = self.leaving.stops_at() else { return };
        if !self.is_idle() || !self.editor.is_idle() || !self.sweeper.is_done_by(stops_at) {
            return;
        }
        if !self.line.is_dry {
            return self.line.poll_soon();
        }
        if self.sweeper.overdue() > 0 && !self.leaving.is_stopping() {
            let text = "runs that were cut off are left for a call with more time than a lease duration".into();
            self.cx.report(Event::Warning { key: String::new(), text });
        }
        self.leaving.stop(true, &self.cx);
    }

    /// Whether it has no hold and nothing to write for one. A handler that has outlived its hold is not waited for.
    fn is_idle(&self) -> bool {
        !self.line.is_claiming() && self.runs.iter().all(|run| run.is_over())
    }

    fn stop_if_gone(&mut self) {
        let Some(gone_at) = self.leaving.gone_at(&self.cx) else { return };
        if !self.is_idle() && self.cx.now().monotonic < gone_at {
            return;
        }
        self.runs.update_all(&mut self.cx, |run, cx| run.lose(EndReason::Expired, cx));
        self.cx.port.abandon();
        self.is_stopped = true;
    }
}

impl Machine for Worker {
    type Input = Input;
    type Action = Action;

    fn step(&mut self, now: Now, input: Input) -> Step<Action> {
        if self.is_stopped {
            return Step { actions: Vec::new(), wake_at: None };
        }
        self.cx.port.now = now;
        match (self.wake_at, self.cx.settings.for_ms) {
            (Some(due), _) if now.monotonic > due + self.cx.timing.scan_interval() => {
                self.cx.counts.stalls += 1;
                self.cx.report(Event::Stalled { late_ms: now.monotonic - due });
            }
            (None, Some(for_ms)) => self.leaving.limit_to(for_ms, &mut self.cx),
            _ => {}
        }
        self.runs.pass_time(&mut self.cx);
        self.handle(input);
        self.pass_time();
        self.heed_failures();
        self.send();
        self.stop_if_gone();

        // Calls come last, so that the end of a hold shows before its release leaves.
        let mut actions = std::mem::take(&mut self.cx.actions);
        actions.extend(self.cx.port.outgoing.drain(..).map(|(id, call)| match call {
            Some(call) => Action::Call { id, call },
            None => Action::Worker(worker::Action::Cancel { id }),
        }));
        if self.is_stopped {
            // A call that was to work off what is due has done nothing if it never reached the store.
            let never_answered = self.answered_at.is_none() && self.cx.settings.for_ms.is_some();
            let error = self.fault.take().or(self.failing.take().filter(|_| never_answered).map(|(_, error)| error));
            actions.extend([Action::Tally { tally: self.cx.tally }, Action::Worker(worker::Action::Stopped { error })]);
            return Step { actions, wake_at: None };
        }
        let timers = [
            self.cx.port.times_out_at(),
            self.editor.wake_at(),
            self.line.wake_at(self.room(), now.monotonic),
            self.sweeper.wake_at(now.monotonic),
            self.leaving.wake_at(&self.cx),
        ];
        let latest = self.runs.wake_at(now).min(now.monotonic + self.cx.timing.duration);
        self.wake_at = Some(timers.into_iter().flatten().fold(latest, Millis::min));
        Step { actions, wake_at: self.wake_at }
    }
}
