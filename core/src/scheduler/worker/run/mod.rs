//! One hold on a scheduler's key, from the confirmed claim to the release. It keeps the rules of `hold/held.rs`.

mod requests;

use super::{Action, Context};
use crate::{
    Millis, Now,
    base::{EndReason, Id, SaveError, WindUpReason},
    hold::{
        Grant, Progress, failure_note,
        progress::{PendingProgress, refusal},
    },
    scheduler::{
        row::Sleeper,
        rules::{Ending, Served},
        timer::Timer,
    },
    worker::{self, Event},
};

pub(crate) const NO_FINISH: &str = "a scheduler's key is never finished; return to complete the run, or remove the key";

#[derive(Debug)]
enum Phase {
    /// It waits for its timer's zone.
    Preparing,
    Working,
    WindingUp {
        deadline: Now,
        reason: WindUpReason,
    },
    /// The hold has run out under the handler. The row is left to expire, unless that returns first.
    Lapsed(Ending),
    /// Work has stopped, and the row is on its way back.
    Releasing(Ending),
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Asked {
    Read,
    Renewal,
    Release { leaves_due: bool },
}

#[derive(Debug)]
pub(super) struct Run {
    hold: Id,
    /// As last seen.
    pub row: Sleeper,
    phase: Phase,
    valid_until: Now,
    renew_at: Millis,
    times_out_at: Millis,
    in_flight: Option<Asked>,
    must_read: bool,
    /// Requests that made no progress since the last that did.
    setbacks: u32,
    retry_at: Millis,
    /// Whether the store has failed a request since it confirmed one.
    is_cut_off: bool,
    progress: PendingProgress,
    served: Option<Served>,
    ended: Option<EndReason>,
    pub has_handler: bool,
    started_at: Millis,
    /// When its hold ended, if its handler has not returned since.
    pub outlived_at: Option<Millis>,
    /// What the handler has said: when to run again, whether to remove the key, and what it is about to throw.
    pub again_at: Option<Millis>,
    pub removes: bool,
    pub error_kind: Option<String>,
}

impl Run {
    /// Starts from the row that this worker's claim returned.
    pub fn new(hold: Id, row: Sleeper, sent_at: Now, cx: &Context) -> Run {
        Run {
            hold,
            phase: Phase::Preparing,
            valid_until: sent_at.plus(cx.timing.validity()),
            renew_at: sent_at.monotonic + cx.timing.renewal(),
            times_out_at: Millis::MAX,
            in_flight: None,
            must_read: false,
            setbacks: 0,
            retry_at: 0,
            is_cut_off: false,
            progress: PendingProgress::from_cursor(row.cursor.as_deref()),
            served: None,
            ended: None,
            has_handler: false,
            started_at: 0,
            outlived_at: None,
            again_at: None,
            removes: false,
            error_kind: None,
            row,
        }
    }

    /// Whether it counts against the concurrency.
    pub fn is_load(&self) -> bool {
        self.has_handler || matches!(self.phase, Phase::Preparing)
    }

    /// Whether it writes nothing more. Its handler may linger.
    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over)
    }

    fn is_held(&self) -> bool {
        matches!(self.phase, Phase::Working | Phase::WindingUp { .. })
    }

    pub fn is_held_at(&self, now: Now) -> bool {
        self.is_held() && now.is_before(self.until())
    }

    /// The deadline that the handler sees.
    fn until(&self) -> Now {
        match self.phase {
            Phase::WindingUp { deadline, .. } => self.valid_until.earliest(deadline),
            _ => self.valid_until,
        }
    }

    /// When the next request should leave.
    fn send_at(&self) -> Millis {
        match self.phase {
            Phase::Preparing | Phase::Lapsed(_) | Phase::Over => Millis::MAX,
            _ if self.in_flight.is_some() => Millis::MAX,
            Phase::Releasing(_) => self.retry_at,
            _ if self.must_read || self.progress.has_unsaved() => self.retry_at,
            _ => self.renew_at.max(self.retry_at),
        }
    }

    /// When it next has something to do, on either clock.
    pub fn due(&self) -> Now {
        let times_out_at = if matches!(self.phase, Phase::Working) { self.times_out_at } else { Millis::MAX };
        let timers = Now { monotonic: self.send_at().min(times_out_at), wall: Millis::MAX };
        if self.is_held() { timers.earliest(self.until()) } else { timers }
    }

    pub fn pass_time(&mut self, cx: &mut Context) {
        match self.phase {
            Phase::Preparing => self.start(cx),
            _ if self.is_held() && !cx.now().is_before(self.valid_until) => self.lapse(cx),
            Phase::WindingUp { deadline, .. } if !cx.now().is_before(deadline) => {
                let ending = self.interruption(cx);
                self.release(EndReason::WindUpTimeout, ending, cx);
            }
            Phase::Working if cx.now().monotonic >= self.times_out_at => self.wind_up(WindUpReason::TimedOut, cx),
            _ => {}
        }
    }

    fn start(&mut self, cx: &mut Context) {
        let now = cx.port.time();
        // A claim that took this long leaves no time to renew.
        let is_fresh = cx.now().plus(cx.timing.missed_renewal_after()).is_before(self.valid_until);
        let Some(scheduled_for_ms) = self.row.reason_at(now).filter(|_| is_fresh) else { return self.give_back(None) };
        let next_timer_at = match self.next_timer_at(now, cx) {
            None => return,
            Some(Ok(time)) => time,
            Some(Err(error)) => {
                cx.report(Event::HandlerFailed { key: self.row.key.clone(), error: error.clone() });
                return self.phase = Phase::Releasing(self.failure(&error, cx));
            }
        };
        let Sleeper { key, counter: token, timer, timer_at, attempts: attempt, .. } = &self.row;
        self.served = Some(Served { began_at: now, timer: (timer.clone(), *timer_at), next_timer_at });
        (self.phase, self.has_handler) = (Phase::Working, true);
        self.times_out_at = cx.settings.timeout_ms.map_or(Millis::MAX, |timeout| cx.now().monotonic + timeout);
        cx.counts.acquired += 1;
        self.started_at = cx.now().monotonic;
        cx.counts
            .run_lateness
            .add(*cx.lag_ms.insert(now.saturating_sub(scheduled_for_ms.max(self.row.retry_at.unwrap_or(0)))));
        cx.mention(|| Event::Acquired { key: key.clone(), token: *token });
        let (cursor, prepared, until) = (self.row.cursor.clone(), self.row.prepared.clone(), self.valid_until);
        let grant =
            Grant { hold: self.hold, key: key.clone(), token: *token, cursor, is_shard: false, prepared, until };
        cx.actions.push(Action::Run { grant, attempt: *attempt, scheduled_for_ms });
    }

    /// What a completion makes of the timer. It is found now, so that nothing can fail once the work is done.
    fn next_timer_at(&self, now: Millis, cx: &mut Context) -> Option<Result<Option<Millis>, String>> {
        let Some(text) = self.row.timer.as_deref().filter(|_| self.row.timer_at.is_some_and(|at| at <= now)) else {
            return Some(Ok(self.row.timer_at));
        };
        let found = match Timer::from_stored(text) {
            Ok(timer) => cx.port.with_zone(&timer, |zone| timer.next(&self.row.key, now, zone))?,
            Err(error) => Err(error),
        };
        Some(found.map_err(|error| error.to_string()))
    }

    /// Releases a row whose handler has not started.
    pub fn give_back(&mut self, until: Option<Millis>) {
        if let Phase::Preparing = self.phase {
            self.phase = Phase::Releasing(Ending::Unused { until });
        }
    }

    pub fn wind_up(&mut self, reason: WindUpReason, cx: &mut Context) {
        self.give_back(None);
        if let Phase::Working = self.phase {
            self.phase = Phase::WindingUp { deadline: cx.now().plus(cx.wind_up_timeout), reason };
            cx.act(worker::Action::Extend { hold: self.hold, until: self.until() });
            cx.act(worker::Action::WindUp { hold: self.hold, reason });
            cx.report(Event::WindingUp { key: self.row.key.clone(), reason });
        }
    }

    fn failure(&self, cause: &str, cx: &mut Context) -> Ending {
        let (now, attempts) = (cx.port.time(), self.row.attempts);
        let retry_at = cx.retries().after(attempts, now, &mut cx.port.rng).map(|at| self.again_at.unwrap_or(at));
        if retry_at.is_none() {
            cx.report(Event::GaveUp { key: self.row.key.clone(), attempts });
        }
        // A key that was failing before says nothing about this worker.
        if attempts <= 1 {
            let (count, since, _) = cx.streak.unwrap_or((0, cx.now().monotonic, 0));
            cx.streak = Some((count.saturating_add(1), since, cx.now().monotonic));
        }
        Ending::Failed { note: failure_note(cause, &cx.me, now), retry_at }
    }

    /// How a run ends whose handler was told to return.
    fn interruption(&self, cx: &mut Context) -> Ending {
        let Phase::WindingUp { reason: reason @ WindUpReason::TimedOut, .. } = self.phase else {
            return Ending::Interrupted;
        };
        cx.counts.failures.handler += 1;
        cx.report(Event::HandlerFailed { key: self.row.key.clone(), error: reason.to_string() });
        self.failure("it timed out", cx)
    }

    /// Takes in that the handler has returned, or has thrown `error`.
    pub fn returned(&mut self, error: Option<String>, cx: &mut Context) {
        (self.has_handler, self.outlived_at) = (false, None);
        cx.counts.run_durations.add(cx.now().monotonic - self.started_at);
        if let Some(error) = &error {
            cx.counts.failures.handler += 1;
            cx.report(Event::HandlerFailed { key: self.row.key.clone(), error: error.clone() });
        }
        let ending = match (&self.phase, error, self.served.take()) {
            (Phase::Lapsed(ending), ..) => return self.phase = Phase::Releasing(ending.clone()),
            (Phase::WindingUp { .. }, ..) => self.interruption(cx),
            (Phase::Working, None, Some(served)) => {
                Ending::Completed { served, again_at: self.again_at, removes: self.removes }
            }
            (Phase::Working, Some(error), _) => {
                let kind = self.error_kind.as_deref().unwrap_or("an error");
                self.failure(if cx.settings.worker.store_error_text { &error } else { kind }, cx)
            }
            _ => return,
        };
        self.release(EndReason::Released, ending, cx);
    }

    /// Stops work now. Only after that may the write that frees the row be sent.
    fn release(&mut self, reason: EndReason, ending: Ending, cx: &mut Context) {
        self.end_hold(reason, cx);
        self.phase = Phase::Releasing(ending);
    }

    /// Takes in that the deadline has passed. An outage uses up no attempt, and a handler that blocks its worker does.
    pub fn lapse(&mut self, cx: &mut Context) {
        if self.is_held() {
            let ending = match self.phase {
                Phase::Working if !self.is_cut_off => self.failure("its worker stalled", cx),
                _ => self.interruption(cx),
            };
            self.end_hold(EndReason::Expired, cx);
            self.refuse_saves(cx);
            self.phase = Phase::Lapsed(ending);
        }
    }

    /// Ends everything, and writes nothing more.
    pub fn lose(&mut self, reason: EndReason, cx: &mut Context) {
        if !self.is_over() && self.ended.is_some() | self.is_held() {
            cx.tally.interrupted += 1;
        }
        self.end_hold(reason, cx);
        self.refuse_saves(cx);
        self.phase = Phase::Over;
    }

    /// Takes in that this worker has claimed the key again. A release that is under way may be why it could.
    pub fn supersede(&mut self, cx: &mut Context) {
        if !matches!(self.in_flight, Some(Asked::Release { .. })) {
            self.lose(EndReason::Taken, cx);
        }
    }

    /// Ends a run that no longer knows what is stored. Only the next claim can tell.
    pub fn restart(&mut self, reason: EndReason, cx: &mut Context) {
        let is_completing = matches!(self.phase, Phase::Releasing(Ending::Completed { .. }));
        if is_completing {
            cx.counts.failures.handler += 1;
            cx.report(Event::HandlerFailed { key: self.row.key.clone(), error: reason.to_string() });
        }
        if self.is_held() || is_completing {
            let ending = self.failure(&format!("{reason:?}"), cx);
            self.release(reason, ending, cx);
        }
        self.refuse_saves(cx);
    }

    fn end_hold(&mut self, reason: EndReason, cx: &mut Context) {
        if !self.is_held() {
            return;
        }
        let key = &self.row.key;
        (self.ended, self.outlived_at) = (Some(reason), self.has_handler.then_some(cx.now().monotonic));
        cx.act(worker::Action::End { hold: self.hold, reason, message: reason.describe(key) });
        if reason == EndReason::Released {
            cx.mention(|| Event::Released { key: key.clone(), reason });
        } else {
            cx.counts.lost += 1;
            cx.report(Event::Lost { key: key.clone(), reason });
        }
    }

    fn lost_save(&self, call: Id) -> worker::Action {
        let reason = self.ended.unwrap_or(EndReason::Released);
        worker::Action::Saved {
            call,
            error: Some(SaveError { lost: Some(reason), message: reason.describe(&self.row.key) }),
        }
    }

    fn refuse_saves(&mut self, cx: &mut Context) {
        for call in self.progress.abandon() {
            cx.act(self.lost_save(call));
        }
    }

    pub fn save(&mut self, call: Id, progress: Progress, cx: &mut Context) {
        let fault = match progress {
            _ if !self.is_held() => return cx.act(self.lost_save(call)),
            Progress::Finish => NO_FINISH.into(),
            progress => match self.progress.record(call, progress) {
                Ok(_) => return,
                Err(fault) => fault,
            },
        };
        let message = refusal(&self.row.key, &fault);
        cx.act(worker::Action::Saved { call, error: Some(SaveError { lost: None, message }) });
    }

    /// Asks for the link of a checkpoint that goes into a transaction.
    pub fn transact(&mut self, cursor: String, cx: &mut Context) {
        self.progress.transact(cursor);
        self.link(cx);
    }

    fn link(&mut self, cx: &mut Context) {
        while self.is_held()
            && let Some(link) = self.progress.next_link(&self.row.key)
        {
            let is_refused = link.is_err();
            cx.act(worker::Action::Linked { hold: self.hold, link });
            if is_refused {
                self.restart(EndReason::OutOfStep, cx);
            }
        }
    }

    pub fn note_bare(&mut self, cursor: &str) {
        self.progress.note_bare(cursor);
    }

    pub fn renew_soon(&mut self) {
        self.renew_at = 0;
    }
}
