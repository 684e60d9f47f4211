//! One hold on a scheduler's key, from the confirmed claim to the release. It keeps the rules of `hold/held.rs`.

use super::{Action, Context};
use crate::{
    Millis, Now,
    base::{EndReason, Id, SaveError, WindUpReason, time::back_off},
    hold::{Grant, Progress, failure_note, progress::PendingProgress},
    lease::attribute::CURSOR,
    scheduler::{
        port::Purpose,
        row::{Lane, Sleeper},
        rules::{Ending, Served, renewal},
        timer::Timer,
    },
    store::{Outcome, Reply, Request, Row, StoreErrorKind, Value, Write},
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
    /// Checkpoints for transactions, which wait until the store has what was asked for before them.
    unlinked: Vec<String>,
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
            unlinked: Vec::new(),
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
        let message = format!("cannot checkpoint {:?}: {fault}", self.row.key);
        cx.act(worker::Action::Saved { call, error: Some(SaveError { lost: None, message }) });
    }

    /// Asks for the link of a checkpoint that goes into a transaction.
    pub fn transact(&mut self, cursor: String, cx: &mut Context) {
        self.unlinked.push(cursor);
        self.link(cx);
    }

    /// A write that is sent again could otherwise land after the transaction, and take its checkpoint back.
    fn link(&mut self, cx: &mut Context) {
        while self.is_held() && !self.unlinked.is_empty() && !self.progress.has_unsaved() {
            let link = self.progress.link(self.unlinked.remove(0));
            let link = link.map_err(|fault| format!("cannot checkpoint {:?}: {fault}", self.row.key));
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

    /// Sends the request that is due. It is built only now, so that it carries the newest progress.
    pub fn send(&mut self, cx: &mut Context) {
        if self.send_at() > cx.now().monotonic {
            return;
        }
        let (purpose, now) = (Purpose::Run(self.hold), cx.port.time());
        let Phase::Releasing(ending) = &self.phase else {
            let write = (!self.must_read).then(|| self.progress.add_dated_to(renewal(&self.row, cx.timing, now), now));
            return self.ask(purpose, write.map(|write| (write, Asked::Renewal)), cx);
        };
        if self.must_read {
            return self.ask(purpose, None, cx);
        }
        let mut new = self.row.clone();
        new.release(ending.clone(), now);
        let mut write = self.progress.add_dated_to(Write::to(&self.row.key), now);
        // A run whose last transaction was rolled back in silence has not done its work.
        let is_completing = matches!(ending, Ending::Completed { .. });
        if let Some(cursor) = self.progress.transacted().filter(|_| is_completing && write.expect.is_empty()) {
            write = write.expecting(CURSOR, Some(Value::text(cursor)));
        }
        let is_plain = is_completing && write.expect.is_empty() && write.patch.is_empty() && !new.is_rewound;
        let write = self.row.write_change(&new, write, cx.port.new_revision(), cx.port.shards(), now);
        let leaves_due = new.lane == Some(Lane::Waiting) && new.reason_at(now).is_some();
        if is_plain && !write.delete {
            self.in_flight = Some(Asked::Release { leaves_due });
            return cx.port.put(purpose, write);
        }
        self.ask(purpose, Some((write, Asked::Release { leaves_due })), cx);
    }

    fn ask(&mut self, purpose: Purpose, write: Option<(Write, Asked)>, cx: &mut Context) {
        let read = || (Request::Get { key: self.row.key.clone() }, Asked::Read);
        let (request, asked) = write.map_or_else(read, |(write, asked)| (Request::Write(write), asked));
        self.in_flight = Some(asked);
        cx.port.send(purpose, request);
    }

    pub fn receive(&mut self, reply: Reply, sent_at: Now, cx: &mut Context) {
        let Some(asked) = self.in_flight.take().filter(|_| !self.is_over()) else { return };
        let requests = &mut cx.counts.requests;
        *match asked {
            Asked::Read => &mut requests.get,
            Asked::Renewal => &mut requests.renew,
            Asked::Release { .. } => &mut requests.release,
        } += 1;
        match (reply, asked) {
            (Reply::Written(Outcome::Applied(_)), Asked::Release { leaves_due }) => {
                cx.has_news |= leaves_due;
                self.released(cx);
            }
            (Reply::Written(Outcome::Applied(Some(row))), Asked::Renewal) => self.confirm(&row, sent_at, cx),
            (Reply::Written(Outcome::Rejected(row)), _) => {
                // A wake during the run is a rejection, and a run of them must not become a tight loop.
                self.back_off(3, cx);
                self.must_read = row.is_none();
                if let Some(row) = row {
                    self.reconcile(Some(&row), cx);
                }
            }
            (Reply::Found(row), Asked::Read) => self.reconcile(Some(&row), cx),
            (Reply::Missing, Asked::Read) => self.reconcile(None, cx),
            // The row went with its table, and a new table knows nothing of this hold.
            (Reply::Failed(error), _) if error.kind == StoreErrorKind::MissingTable => {
                self.lose(EndReason::Deleted, cx)
            }
            // The outcome is unknown. The retry expects the same counter, so at most one of the tries can land.
            _ => {
                self.is_cut_off = true;
                self.back_off(0, cx);
            }
        }
    }

    fn back_off(&mut self, free_tries: u32, cx: &mut Context) {
        self.setbacks += 1;
        if self.setbacks > free_tries {
            let delay =
                back_off(cx.timing.short_interval() / 100, self.setbacks - free_tries, cx.timing.short_interval());
            self.retry_at = cx.now().monotonic + cx.port.rng.between(delay.div_ceil(2), delay);
        }
    }

    fn released(&mut self, cx: &mut Context) {
        for call in self.progress.acknowledge() {
            cx.act(worker::Action::Saved { call, error: None });
        }
        match std::mem::replace(&mut self.phase, Phase::Over) {
            Phase::Releasing(Ending::Completed { .. }) => {
                (cx.tally.completed, cx.streak) = (cx.tally.completed + 1, None)
            }
            Phase::Releasing(Ending::Failed { .. }) => cx.tally.failed += 1,
            Phase::Releasing(Ending::Interrupted) => cx.tally.interrupted += 1,
            _ => {}
        }
    }

    /// Takes in that a renewal was applied. Nothing else extends the hold, and it counts from the send.
    fn confirm(&mut self, row: &Row, sent_at: Now, cx: &mut Context) {
        let Some(row) = Sleeper::decode(row).ok().filter(|row| row.counter == self.row.counter + 1) else {
            return self.lose(EndReason::Damaged, cx);
        };
        (self.setbacks, self.is_cut_off) = (0, false);
        self.valid_until = sent_at.plus(cx.timing.validity());
        self.renew_at = sent_at.monotonic + cx.timing.renewal();
        cx.counts.renewals.add(cx.now().monotonic - sent_at.monotonic);
        for call in self.progress.acknowledge() {
            cx.act(worker::Action::Saved { call, error: None });
        }
        if self.is_held() {
            cx.act(worker::Action::Extend { hold: self.hold, until: self.until() });
        }
        self.follow(row, cx);
        self.link(cx);
    }

    /// Takes in the row as it really is, and goes on only if it is still this run's.
    fn reconcile(&mut self, row: Option<&Row>, cx: &mut Context) {
        self.must_read = false;
        // A renewal whose reply was lost has moved the counter by one. Any other hold has moved it by more.
        let is_mine = |row: &Sleeper| {
            row.holder.as_deref() == Some(&cx.me) && (self.row.counter..=self.row.counter + 1).contains(&row.counter)
        };
        match row.map(Sleeper::decode) {
            Some(Ok(row)) if is_mine(&row) => {
                let is_expected = self.progress.has_unsaved() || matches!(self.phase, Phase::Releasing(_));
                if is_expected
                    && !self.progress.is_in_step(row.cursor.as_deref(), false, row.counter != self.row.counter)
                {
                    self.restart(EndReason::OutOfStep, cx);
                }
                self.renew_soon();
                self.follow(row, cx);
            }
            Some(Ok(_)) => self.lose(EndReason::Taken, cx),
            Some(Err(_)) => self.lose(EndReason::Damaged, cx),
            None => self.lose(EndReason::Deleted, cx),
        }
    }

    fn follow(&mut self, row: Sleeper, cx: &mut Context) {
        self.row = row;
        if self.row.must_stop() {
            self.wind_up(if self.row.is_removing { WindUpReason::Removed } else { WindUpReason::Paused }, cx);
        }
    }
}
