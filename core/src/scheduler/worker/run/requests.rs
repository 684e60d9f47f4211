//! A run's side towards the store: its renewals and its release, and what their replies mean.

use super::{Asked, Context, Phase, Run};
use crate::{
    Now,
    base::{EndReason, WindUpReason, time::back_off},
    lease::attribute::CURSOR,
    scheduler::{
        port::Purpose,
        row::{Lane, Sleeper},
        rules::{Ending, renewal},
    },
    store::{Outcome, Reply, Request, Row, StoreErrorKind, Value, Write},
    worker,
};

impl Run {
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
