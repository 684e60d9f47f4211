//! The requests of `once` that are no part of a turn: errands before its claim, and a success after its loss.

use super::{RowProtocol, format};
use crate::{
    Millis,
    lease::{
        attribute::{COUNTER, STAMP},
        lock::{DONE_AT, TOKEN},
    },
    lock::{self, Reply, Request, run::Errand, state::ContenderState, wrong_reply},
    store::{self, Edit, Outcome, StoreError, Value, Write},
};

impl RowProtocol {
    /// Ends the wait if the period is done. Returns whether the row that was last read may be acted on.
    pub(super) fn check_period(&mut self, turn: &mut ContenderState) -> Result<bool, StoreError> {
        turn.name_period();
        let Some(run) = &turn.run else { return Ok(true) };
        if run.is_done(turn.now.wall)? {
            turn.leave(lock::Outcome::AlreadyDone);
            return Ok(false);
        }
        self.errand = run.errand();
        Ok(self.errand.is_none())
    }

    pub(super) fn ran_errand(&mut self, reply: Reply, turn: &mut ContenderState) -> Result<(), StoreError> {
        use store::Reply::{Found, Missing, Written};
        let Some(run) = &mut turn.run else { return Ok(()) };
        match (&self.errand, reply) {
            (Some(Errand::LookUpZone(name)), Reply::Zone(offsets)) => run.place_in(name.clone(), &offsets),
            (Some(Errand::SearchArchive(latest)), Reply::Store(Found(_))) => run.searched(latest.clone(), true),
            (Some(Errand::SearchArchive(latest)), Reply::Store(Missing)) => run.searched(latest.clone(), false),
            (Some(Errand::Archive(name)), Reply::Store(Written(Outcome::Applied(_)))) => run.archived(name.clone()),
            _ => return Err(wrong_reply()),
        }
        self.check_period(turn).map(drop)
    }

    /// Stores the success of a run whose turn has run out, if no other turn has begun since.
    ///
    /// It moves the counter, or this could happen:
    /// 1. A rival reads the row, which has expired and is not done.
    /// 2. The success lands, and is acknowledged.
    /// 3. The rival's claim lands, and the period runs again.
    pub(super) fn send_late_success(&mut self, turn: &mut ContenderState) -> Option<Millis> {
        let run = turn.run.as_ref().filter(|run| run.has_succeeded)?;
        let request = if self.was_late_success_rejected {
            store::Request::Get { key: self.key.clone() }
        } else {
            let write = Write::to(&self.key).expecting(TOKEN, Some(Value::number(self.token))).expecting(DONE_AT, None);
            let write = write.edit(COUNTER, Edit::Increment).edit(STAMP, Edit::Increment);
            store::Request::Write(run.add_success(write, turn.now.wall))
        };
        turn.send(Request::Store(request), false)
    }

    pub(super) fn sent_late_success(&mut self, reply: store::Reply, turn: &mut ContenderState) {
        match reply {
            store::Reply::Written(Outcome::Applied(_)) => turn.close_run(true),
            // An earlier try may have landed.
            store::Reply::Written(Outcome::Rejected(_)) => self.was_late_success_rejected = true,
            store::Reply::Found(mut row) => {
                let extras = format::open(&self.key, &mut row);
                turn.close_run(extras.is_ok_and(|extras| extras.history.succeeded == Some(self.token)));
            }
            _ => turn.close_run(false),
        }
    }
}
