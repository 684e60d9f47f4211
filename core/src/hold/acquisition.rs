//! A lease that this worker does not hold, and either wants or is named in.
//!
//! An acquisition keeps almost no state. Each move follows from the row as last seen, so it does not matter
//! whether that row came about as planned, through a lost reply or through a write that landed late.

use super::{
    Context,
    access::{Access, RowState},
};
use crate::{
    Millis,
    base::time::Timing,
    fleet::view::{Entry, ME, State},
    lease::{marked::DAY, writes},
    store::Write,
};

/// What the planner wanted. It lapses when the store rejects it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    /// Take the row if it is missing, free or expired.
    Claim,
    /// Ask its holder for it.
    Request,
    /// Create it, or give it its parents, for others to find.
    Create,
    /// Free the long row of a worker that is gone, for those who cannot tell that.
    Free,
    /// Find out whether writes are answered, with one that changes nothing.
    Probe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    Claim,
    /// Claim from a live KCL worker that will not yield.
    Force,
    Create,
    /// Store the parents that the list gives a key whose row is older.
    StoreParents,
    /// Create a long row that has vanished, in its holder's name.
    Restore,
    Request,
    /// Wait for the holder to yield.
    Await,
    Withdraw,
    Release,
    StepAside,
    Probe,
}

#[derive(Debug)]
pub(crate) struct Acquisition {
    pub intent: Option<Intent>,
    /// Whether this worker would run the lease. If not, the acquisition only gets its name off the row.
    pub wants_to_run: bool,
    pub since: Millis,
    /// When a handoff was last looked at.
    pub polled_at: Millis,
    /// Whether this worker has sent a request for the lease, which may have landed even if no reply came.
    pub has_asked: bool,
}

impl Acquisition {
    pub fn new(intent: Option<Intent>, wants_to_run: bool, now: Millis) -> Acquisition {
        Acquisition { intent, wants_to_run, since: now, polled_at: now, has_asked: false }
    }

    /// Handoffs end within a renewal, or else take long.
    pub fn poll_interval(&self, now: Millis, timing: Timing) -> Millis {
        if now < self.since + timing.duration { timing.handoff_poll_interval() } else { timing.short_interval() }
    }

    /// `None` when nothing is left to do.
    pub fn next_move(&self, key: &str, quarantined: bool, cx: &Context) -> Option<Move> {
        let entry = cx.table.get(key).filter(|entry| entry.state != State::Unusable)?;
        let wants_to_run = self.wants_to_run && cx.table.is_runnable(entry);
        let access = RowState::from(entry).access(cx.now.monotonic - self.since, cx.timing);
        if entry.checkpoint_owner == ME {
            return (!quarantined).then_some(Move::StepAside);
        }
        if entry.owner == ME {
            // A KCL leader also assigns finished and blocked leases, and would only give a released one back.
            if cx.defers_to_kcl && !cx.table.is_runnable(entry) {
                return None;
            }
            if !wants_to_run {
                return if entry.in_handoff() { Some(Move::Withdraw) } else { (!quarantined).then_some(Move::Release) };
            }
            return Some(match access {
                Access::Take => Move::Claim,
                Access::Force if !cx.defers_to_kcl => Move::Force,
                _ => Move::Await,
            });
        }
        match self.intent? {
            Intent::Claim | Intent::Create if cx.table.lost_holder(key).is_some() => Some(Move::Restore),
            Intent::Create if cx.table.parents_to_store(key).is_some() => Some(Move::StoreParents),
            // A free row would tell everyone that the vanished one was released.
            Intent::Create => (entry.state == State::Missing && entry.listed && !quarantined).then_some(Move::Create),
            Intent::Free => entry.is_abandoned().then_some(Move::Release),
            Intent::Probe => Some(Move::Probe),
            Intent::Claim => (wants_to_run && access == Access::Take).then_some(Move::Claim),
            Intent::Request => (wants_to_run && !entry.is_free() && !entry.in_handoff()).then_some(Move::Request),
        }
    }
}

impl Move {
    /// `None` for [`Move::Await`], which only reads.
    pub fn write(self, key: &str, entry: &Entry, cx: &Context) -> Option<Write> {
        let ownership = cx.table.ownership(key, entry);
        let holder = ownership.checkpoint_owner.or(ownership.owner).unwrap_or_default();
        let first_counter = writes::next_token(entry.counter, cx.now.wall);
        let weights = Some(entry.listed_weights()).filter(|it| cx.has_heartbeats() && *it != entry.placement.weights);
        let weighing = |write: Write| weights.iter().fold(write, |write, weights| weights.add_to(write));
        let with_parents = |write: Write| cx.table.parents_to_store(key).into_iter().fold(write, Write::after);
        let create = || weighing(writes::create(key, first_counter, cx.table.listed_parents(key)));
        // If this worker dies in quarantine, others must wait out the rest of it.
        let quarantine = cx.table.safe_to_start_at(key).saturating_sub(cx.now.monotonic);
        let short = |least: Millis| cx.timing.duration.max(least).min(DAY - Millis::from(cx.has_heartbeats()));
        let duration = if cx.states_day && quarantine == 0 { DAY } else { short(quarantine) };
        let passing_on = |write: Write| if entry.is_long { write.stating(cx.timing.duration) } else { write };
        let dated =
            |claim: Write| claim.set(crate::lease::attribute::HELD_AT, crate::store::Value::number(cx.now.wall));
        Some(match self {
            Move::Claim if entry.state == State::Missing => dated(create().held_by(cx.me(), duration)),
            Move::Claim => dated(with_parents(weighing(ownership.claim(cx.me(), duration, cx.now.wall)))),
            Move::Force => dated(ownership.claim(cx.me(), short(quarantine.max(entry.wait.into())), cx.now.wall)),
            Move::Probe => writes::probe(key),
            Move::Create => create(),
            Move::StoreParents => ownership.expecting_all().after(cx.table.parents_to_store(key)?),
            Move::Restore => create().held_by(cx.table.lost_holder(key)?, DAY),
            Move::Request => ownership.request(cx.me(), holder),
            Move::Withdraw => ownership.withdraw(holder),
            Move::Release => passing_on(ownership.release()),
            Move::StepAside => passing_on(ownership.step_aside()),
            Move::Await => return None,
        })
    }
}
