//! A lease that this worker has claimed, from the confirmed claim to the release.

use super::{
    Context, Grant, Output, Prepared, Progress,
    access::is_still_held,
    failure_note,
    failures::FailureRecord,
    progress::{PendingProgress, refusal},
};
use crate::{
    Millis, Now,
    base::{EndReason, Id, SaveError, WindUpReason, limits::MAX_COUNTER, time::Timing},
    lease::{
        Lease, Position,
        attribute::{BEGAN_BY, HELD_AT, LEAVING, SUCCEEDED_AT},
        back_off::BackOff,
        marked::DAY,
        placement::Weights,
        sighting::Sighting,
        writes::Ownership,
    },
    store::{Value, Write},
};

#[derive(Debug)]
enum Phase {
    /// An earlier holder may not know yet that it lost the row. The row is renewed, and neither used nor passed on.
    Quarantine {
        until: Millis,
        lease: Box<Lease>,
    },
    Working,
    WindingUp {
        deadline: Now,
    },
    /// Work has stopped, and the row is on its way to its next owner.
    Releasing,
    Over,
}

#[derive(Debug)]
pub(crate) struct HeldLease {
    key: String,
    counter: u64,
    /// The worker that has asked for the lease.
    successor: Option<String>,
    /// Whether the row has a `checkpointOwner`, which can only be this worker.
    in_handoff: bool,
    /// The row's deadline. With heartbeats, the incarnation has one too.
    valid_until: Now,
    /// Whether a write that states a day has been sent. It may land at any time, so every later one states a day.
    is_long: bool,
    renew_at: Millis,
    /// Whether something has come up since the last write left.
    renews_now: bool,
    phase: Phase,
    progress: PendingProgress,
    /// A time by which the shard had begun, while its row is not known to say so.
    began_by: Option<Millis>,
    pub failures: FailureRecord,
    /// When its handler returned without an error, by the wall clock.
    pub succeeded_at: Option<Millis>,
    /// The handler's hold, once it has started.
    pub hold: Option<Id>,
    /// Why that hold ended.
    pub ended: Option<EndReason>,
    /// Whether its row should ask peers to come for it. `None` if it never has.
    leaving: Option<bool>,
    /// What its row should have, and is not known to have yet.
    weights: Option<Weights>,
}

fn row_timing(is_long: bool, cx: &Context) -> Timing {
    if is_long { Timing { duration: DAY } } else { cx.timing }
}

impl HeldLease {
    /// Starts from the row that this worker's claim returned. No work happens before `safe_to_start_at`.
    pub fn new(
        lease: Lease,
        former_counter: Option<u64>,
        sent_at: Now,
        safe_to_start_at: Millis,
        cx: &mut Context,
    ) -> HeldLease {
        assert_eq!(lease.owner.as_deref(), Some(cx.me()), "a hold starts only from a row that names its worker");
        // Leases that were won together should not be renewed together for ever.
        let is_long = lease.is_long();
        let timing = row_timing(is_long, cx);
        let first_renewal = cx.rng.between(timing.renewal() / 4, timing.renewal());
        HeldLease {
            key: lease.key.clone(),
            counter: lease.counter,
            successor: None,
            in_handoff: false,
            valid_until: sent_at.plus(timing.validity()),
            is_long,
            renew_at: timing.renewal_after(sent_at.monotonic, first_renewal),
            renews_now: false,
            progress: PendingProgress::new(&lease),
            began_by: former_counter.and_then(|counter| lease.unrecorded_beginning(counter)),
            failures: FailureRecord::new(&lease, cx.me(), cx.now.monotonic, cx.timing),
            phase: Phase::Quarantine { until: safe_to_start_at, lease: Box::new(lease) },
            succeeded_at: None,
            hold: None,
            ended: None,
            leaving: None,
            weights: None,
        }
    }

    pub fn counter(&self) -> u64 {
        self.counter
    }

    pub fn is_long(&self) -> bool {
        self.is_long
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over)
    }

    pub fn is_working(&self) -> bool {
        matches!(self.phase, Phase::Working)
    }

    fn is_held(&self) -> bool {
        matches!(self.phase, Phase::Working | Phase::WindingUp { .. })
    }

    /// The deadline that the handler sees.
    fn until(&self, cx: &Context) -> Now {
        self.own_until().earliest(cx.incarnation_until.unwrap_or(self.valid_until))
    }

    /// Its hold and that one's deadline, if the deadline is not simply the incarnation's.
    pub fn own_deadline(&self, cx: &Context) -> Option<(Id, Now)> {
        let until = self.until(cx);
        self.hold.filter(|_| self.is_held() && Some(until) != cx.incarnation_until).map(|hold| (hold, until))
    }

    fn own_until(&self) -> Now {
        match self.phase {
            Phase::WindingUp { deadline } => self.valid_until.earliest(deadline),
            _ => self.valid_until,
        }
    }

    /// When [`HeldLease::pass_time`] next has something to do, unless the wall clock jumps or the incarnation ends.
    pub fn deadline(&self, now: Now) -> Millis {
        let end = now.reaches(self.own_until());
        match self.phase {
            Phase::Quarantine { until, .. } => end.min(until),
            _ => end,
        }
    }

    /// When the next write should leave.
    pub fn write_at(&self) -> Millis {
        if self.renews_now || self.progress.has_unsaved() || matches!(self.phase, Phase::Releasing) {
            0
        } else {
            self.renew_at.min(self.failures.write_at())
        }
    }

    pub fn is_late(&self, cx: &Context) -> bool {
        cx.timing.is_renewal_late(self.valid_until, cx.now)
    }

    /// Makes the next renewal due now, to learn what the row says.
    pub fn renew_soon(&mut self) {
        self.renews_now = true;
    }

    /// Tells peers, with the next renewal, to come and ask for the lease, or no longer to.
    pub fn mark_leaving(&mut self, is_leaving: bool) {
        if self.leaving.unwrap_or(false) != is_leaving {
            self.leaving = Some(is_leaving);
            self.renew_soon();
        }
    }

    pub fn store_weights(&mut self, weights: Weights) {
        if self.weights.replace(weights) != Some(weights) {
            self.renew_soon();
        }
    }

    pub fn has_new_weights(&self) -> bool {
        self.weights.is_some()
    }

    pub fn pass_time(&mut self, cx: &mut Context) {
        match &self.phase {
            _ if !cx.now.is_before(self.valid_until) => self.lose(EndReason::Expired, cx),
            _ if !cx.is_valid() => self.lose(EndReason::Expired, cx),
            _ if self.counter == MAX_COUNTER => self.lose(EndReason::Damaged, cx),
            Phase::WindingUp { deadline } if !cx.now.is_before(*deadline) => self.release(EndReason::WindUpTimeout, cx),
            Phase::Quarantine { until, .. } if cx.now.monotonic >= *until => self.start(cx),
            _ => {}
        }
    }

    fn start(&mut self, cx: &mut Context) {
        let Phase::Quarantine { lease, .. } = std::mem::replace(&mut self.phase, Phase::Releasing) else { return };
        if self.in_handoff || lease.is_finished() {
            return;
        }
        let (hold, lease) = (cx.new_id(), *lease);
        self.phase = Phase::Working;
        self.hold = Some(hold);
        cx.outputs.push(Output::Started(Grant {
            hold,
            token: lease.counter,
            cursor: lease.checkpoint(),
            is_shard: lease.is_shard,
            prepared: lease.pending_checkpoint().map(|cursor| Prepared::new(cursor, lease.pending_state)),
            key: lease.key,
            until: self.until(cx),
        }));
    }

    pub fn wind_up(&mut self, reason: WindUpReason, cx: &mut Context) {
        match (&self.phase, self.hold) {
            (Phase::Working, Some(hold)) => {
                self.phase = Phase::WindingUp { deadline: cx.now.plus(cx.wind_up_timeout) };
                // Unless its rows say that it is leaving, peers keep a share of the freed leases for this worker.
                if reason == WindUpReason::Stopping {
                    self.leaving = Some(true);
                }
                cx.outputs.push(Output::WindingUp { hold, key: self.key.clone(), reason, until: self.until(cx) });
            }
            // A release would let someone start too early. Left alone, the row expires late enough.
            (Phase::Quarantine { .. }, _) if reason != WindUpReason::Handoff => self.phase = Phase::Over,
            _ => {}
        }
    }

    /// Stops work now. Only after that may the write that frees the row be sent.
    pub fn release(&mut self, reason: EndReason, cx: &mut Context) {
        if self.is_held() {
            self.end_hold(reason, cx);
            self.phase = Phase::Releasing;
        }
    }

    /// Takes in that the host saw the deadline pass. A release that this has already begun goes on.
    pub fn lapse(&mut self, cx: &mut Context) {
        if self.is_held() {
            self.lose(EndReason::Expired, cx);
        }
    }

    /// Ends everything, and writes nothing more.
    pub fn lose(&mut self, reason: EndReason, cx: &mut Context) {
        if self.is_held() {
            self.end_hold(reason, cx);
        }
        self.phase = Phase::Over;
        self.refuse_saves(reason, cx);
    }

    fn refuse_saves(&mut self, reason: EndReason, cx: &mut Context) {
        for call in self.progress.abandon() {
            cx.outputs.push(Output::lost_save(call, &self.key, self.ended.unwrap_or(reason)));
        }
    }

    fn end_hold(&mut self, reason: EndReason, cx: &mut Context) {
        assert!(self.ended.is_none(), "a hold ends once");
        let (hold, key) = (self.hold.expect("a held lease has a hold"), self.key.clone());
        self.ended = Some(reason);
        cx.outputs.push(Output::Ended { hold, key, reason });
    }

    /// Returns whether the progress is taken.
    pub fn save(&mut self, call: Id, progress: Progress, cx: &mut Context) -> bool {
        if let Some(reason) = self.ended {
            cx.outputs.push(Output::lost_save(call, &self.key, reason));
            return false;
        }
        if progress == Progress::Finish {
            self.failures.succeeded(cx.now.monotonic);
        }
        let error = match self.progress.record(call, progress) {
            Ok(true) => return true,
            Ok(false) => None,
            Err(fault) => Some(SaveError { lost: None, message: refusal(&self.key, &fault) }),
        };
        let is_taken = error.is_none();
        cx.outputs.push(Output::Saved { call, error });
        is_taken
    }

    /// Asks for the link of a checkpoint that goes into a transaction.
    pub fn transact(&mut self, cursor: String, cx: &mut Context) {
        self.failures.transacting();
        self.progress.transact(cursor);
        self.link(cx);
    }

    fn link(&mut self, cx: &mut Context) {
        while let Some(hold) = self.hold.filter(|_| self.is_held())
            && let Some(link) = self.progress.next_link(&self.key)
        {
            let is_refused = link.is_err();
            cx.outputs.push(Output::Linked { hold, link });
            if is_refused {
                self.restart(EndReason::OutOfStep, cx);
            }
        }
    }

    pub fn note_bare(&mut self, cursor: &str) {
        self.progress.note_bare(cursor);
    }

    pub fn retract(&mut self, position: &Position) {
        self.progress.retract(position);
    }

    /// Ends a hold that no longer knows what is stored. Only the next claim can tell.
    pub fn restart(&mut self, reason: EndReason, cx: &mut Context) {
        if reason == EndReason::OutOfStep {
            self.failures.failed(failure_note("OutOfStep", cx.me(), cx.now.wall), cx.now.monotonic);
        }
        self.release(reason, cx);
        self.refuse_saves(reason, cx);
    }

    /// The next write, and whether it is the release.
    pub fn write(&mut self, cx: &Context) -> (Write, bool) {
        let me = cx.me();
        // Until this write is confirmed, another is due.
        self.renews_now = false;
        self.renew_at = 0;
        let (owner, checkpoint_owner) =
            if self.in_handoff { (self.successor.as_deref(), Some(me)) } else { (Some(me), None) };
        let ownership = Ownership { key: &self.key, counter: self.counter, owner, checkpoint_owner };
        let releases = matches!(self.phase, Phase::Releasing);
        let mut write = match self.leaving {
            _ if releases => ownership.release().remove(HELD_AT),
            Some(true) => ownership.renew().set(LEAVING, Value::Bool(true)),
            Some(false) => ownership.renew().remove(LEAVING),
            None => ownership.renew(),
        };
        if let Some(weights) = self.weights {
            write = weights.add_to(write);
        }
        if let Some(length) = self.failures.back_off.filter(|_| releases) {
            write = BackOff { counter: self.counter + 1, until: cx.now.wall + length, length }.add_to(write);
        }
        if let Some(time) = self.succeeded_at {
            write = write.set(SUCCEEDED_AT, Value::number(time));
        }
        if let Some(time) = self.began_by {
            write = write.set(BEGAN_BY, Value::number(time));
        }
        // A quarantine stays short, or this worker's end would free the row before the victim has stopped.
        self.is_long |= cx.states_day && self.is_held();
        if self.is_long {
            // The successor may know nothing of heartbeats, or may be dead.
            write = write.stating(if releases { cx.timing.duration } else { DAY });
        }
        (self.failures.add_to(self.progress.add_dated_to(write, cx.now.wall), cx.now.monotonic), releases)
    }

    /// Takes in that this worker's latest write was applied. Nothing else extends a hold or acknowledges progress.
    ///
    /// It counts from the send. Counting from the reply would allow this:
    /// 1. The renewal lands, and its reply is held up.
    /// 2. A rival sees the new counter, and starts to wait a lease duration.
    /// 3. The reply arrives, and the hold now reaches past the end of that wait.
    pub fn confirm(&mut self, sent_at: Now, released: bool, row: &Sighting<'_>, cx: &mut Context) {
        assert_eq!(row.counter, self.counter + 1, "each write of a holder moves the counter by one");
        self.counter = row.counter;
        self.failures.confirm();
        self.began_by = None;
        self.weights.take_if(|weights| *weights == row.placement.weights);
        let timing = row_timing(self.is_long, cx);
        self.valid_until = sent_at.plus(timing.validity());
        self.renew_at = timing.renewal_after(sent_at.monotonic, timing.renewal());
        cx.outputs.extend(self.progress.acknowledge().into_iter().map(|call| Output::Saved { call, error: None }));
        if released {
            self.lose(EndReason::Released, cx);
        } else if row.finished && !self.progress.has_unsaved() {
            self.release(EndReason::Finished, cx);
        } else if let Some(hold) = self.hold.filter(|_| self.is_held()) {
            cx.outputs.push(Output::Extended { hold, until: self.until(cx) });
            self.link(cx);
        }
    }

    /// Takes in the row that rejected a write, and goes on only if the row is still this worker's.
    pub fn reconcile(&mut self, row: &Lease, cx: &mut Context) {
        // A worker claims a key only when it is done with its last hold.
        if !is_still_held(row, Some(cx.me()), self.counter, false) {
            return self.lose(EndReason::Taken, cx);
        }
        if !self.progress.fits(row, row.counter != self.counter) {
            self.restart(EndReason::OutOfStep, cx);
        }
        self.counter = row.counter;
        self.in_handoff = row.checkpoint_owner.is_some();
        self.successor.clone_from(&row.owner);
        self.renew_soon();
        if self.in_handoff {
            self.wind_up(WindUpReason::Handoff, cx);
        }
    }
}
