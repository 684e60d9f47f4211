//! A turn on one row of a store.
//!
//! A [`KeyState`] makes every claim, renewal and release, and a [`TableView`] says when a holder has
//! expired. This module only reads the row in place of a scan, and never asks a holder to yield.

mod format;
mod line;
mod once;
mod semaphore;
mod table_check;

use format::Extras;
pub use format::{CONDITION, KEY_ATTRIBUTE};
pub(super) use semaphore::SemaphoreProtocol;
use table_check::TableCheck;

use super::{
    Protocol, Reply, Request,
    run::Errand,
    state::{BlockedBy, ContenderState, Phase},
    wrong_reply,
};
use crate::{
    Millis, Now,
    base::{
        EndReason,
        hash::Rng,
        time::{Exchange, back_off},
    },
    fleet::view::{Finding, Listed, ME, Source, State, TableView},
    hold::{
        Context, Output,
        acquisition::{Acquisition, Intent, Move},
        key_state::{KeyState, Purpose, Role},
    },
    lease::{attribute::LOCK_PREFIX, decode::decode_text},
    store::{self, Outcome, Row, StoreError, StoreErrorKind},
};

const MOST_WASTED_CLAIMS: u32 = 4;

fn too_slow(turn: &ContenderState) -> StoreError {
    let kind = if turn.is_try() { StoreErrorKind::Invalid } else { StoreErrorKind::Unavailable };
    StoreError::new(kind, "the store confirms claims too late to use them; lengthen the lease duration")
}

/// A request that is no part of the key's protocol.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SideRequest {
    Check(TableCheck),
    Want,
}

pub(super) struct RowProtocol {
    key: String,
    cx: Context,
    state: KeyState,
    side_request: Option<SideRequest>,
    is_table_checked: bool,
    /// The counter that this process last saw, and since when.
    sighting: Option<(u64, Millis)>,
    /// Whether this contender has seen the counter move, which says more about the holder than its clock does.
    has_moved: bool,
    reads: u32,
    read_at: Millis,
    /// Whether a notification has come since the last request about the row left.
    has_news: bool,
    rejections: u32,
    /// How often in a row the row has named this contender although it had no hold.
    wasted_claims: u32,
    /// Whether the awaited request is a release.
    releasing: bool,
    may_have_released: bool,
    /// What a run of `once` has to do before anything else is sent.
    errand: Option<Errand>,
    /// The turn's token, once it has one.
    token: u64,
    was_late_success_rejected: bool,
}

impl RowProtocol {
    pub fn new(turn: &mut ContenderState) -> RowProtocol {
        let (key, timing) = ([LOCK_PREFIX, &turn.settings.name].concat(), turn.timing());
        turn.listen(&key);
        let mut table = TableView::new(&turn.id, timing, false);
        table.list([(&*key, Listed::default())].into_iter(), 0);
        RowProtocol {
            key,
            cx: Context::new(table, timing, 0, Rng(turn.rng.next())),
            state: KeyState::new(Acquisition::new(None, true, 0)),
            side_request: None,
            is_table_checked: false,
            sighting: turn.memo().and_then(|(counter, since)| Some((counter, since.parse().ok()?))),
            has_moved: false,
            reads: 0,
            read_at: 0,
            has_news: false,
            rejections: 0,
            wasted_claims: 0,
            releasing: false,
            may_have_released: false,
            errand: None,
            token: 0,
            was_late_success_rejected: false,
        }
    }

    /// Passes on what the key's state has decided, and makes the key's state follow the turn.
    fn follow(&mut self, turn: &mut ContenderState) {
        self.cx.now = turn.now;
        self.state.pass_time(&mut self.cx);
        for output in std::mem::take(&mut self.cx.outputs) {
            match output {
                Output::Started(grant) if !turn.win(grant.token, &self.key) => self.release_lease(),
                Output::Started(grant) => self.token = grant.token,
                Output::Ended { reason, .. } => turn.lose(reason),
                Output::WindingUp { .. } => turn.lose(EndReason::Taken),
                _ => {}
            }
        }
        let is_leaving = matches!(turn.phase, Phase::Leaving | Phase::Done);
        if is_leaving {
            self.release_lease();
            self.state.give_up(crate::base::WindUpReason::Stopping, &mut self.cx);
            self.cx.outputs.clear();
        }
        if self.state.in_flight.is_none() && self.state.held().is_some_and(|held| held.is_over()) {
            // The row may still name this contender. An acquisition claims it afresh or, on leaving, frees it.
            self.state = KeyState::new(Acquisition::new(None, !is_leaving, turn.now.monotonic));
        }
    }

    fn release_lease(&mut self) {
        if let Some(held) = self.state.held() {
            held.release(EndReason::Released, &mut self.cx);
            self.cx.outputs.clear();
        }
    }

    fn observe(&mut self, row: &Row, sent_at: Millis, received_at: Millis) {
        let exchange = Exchange { sent_at, received_at };
        self.cx.table.observe(decode_text(row.as_str()).seen(), exchange, Source::Consistent);
    }

    /// Counts the time that this process, or a stated bound on skew, shows the row to have stood still.
    fn apply_prior_sighting(&mut self, row: &Row, extras: &Extras, sent_at: Now, turn: &ContenderState) {
        let Some(entry) = self.cx.table.get(&self.key) else { return };
        let (counter, first_seen, wait) = (entry.counter, entry.first_seen, Millis::from(entry.wait));
        let since = match self.sighting {
            Some((seen, since)) if seen == counter => since.min(first_seen),
            seen => {
                self.has_moved |= seen.is_some() && self.reads > 0;
                first_seen
            }
        };
        self.sighting = Some((counter, since));
        let is_past =
            |skew: Millis| extras.renewed_at > 0 && sent_at.wall >= extras.renewed_at.saturating_add(wait + 2 * skew);
        if sent_at.monotonic >= since + wait || turn.settings.max_clock_skew_ms.is_some_and(is_past) {
            self.observe(row, first_seen + wait, turn.now.monotonic);
        }
    }

    /// Decides what a waiter or an observer does about the row that it has just seen.
    fn decide(&mut self, extras: Extras, turn: &mut ContenderState) -> Result<(), StoreError> {
        let (Some(entry), Role::Acquiring(acquisition)) = (self.cx.table.get(&self.key), &mut self.state.role) else {
            return Ok(());
        };
        let (is_open, wait) = (entry.is_free() || entry.is_expired(), Millis::from(entry.wait));
        // The holder's clock is only a hint here: it decides whether a try is worth waiting for proof.
        // Whoever is told that a run is under way does not come back, so that needs proof.
        let seems_alive = self.has_moved || (turn.run.is_none() && turn.now.wall.abs_diff(extras.renewed_at) < wait);
        let (poll, is_missing, is_mine) =
            (self.cx.timing.handoff_poll_interval(), entry.state == State::Missing, entry.owner == ME);
        let permits = self.cx.table.names.id(entry.owner).and_then(line::permits_of);
        self.reads += 1;
        self.read_at = self.cx.jittered(back_off(poll / 20, self.reads, poll));
        turn.blocked_by = BlockedBy::None;
        if turn.is_observer() {
            if is_open || seems_alive {
                turn.observe(extras.leader.filter(|_| !is_open));
            }
        } else if is_mine {
            self.read_at = 0;
        } else if !is_open {
            if let Some(permits) = permits.filter(|_| seems_alive) {
                return Err(turn.disagreement(permits));
            }
            turn.meet_holder();
            turn.blocked_by = if seems_alive { BlockedBy::LiveHolder } else { BlockedBy::SilentHolder };
            self.side_request = (!extras.wanted && !turn.is_try()).then_some(SideRequest::Want);
            let expires_at = self.sighting.map(|(_, since)| since + wait);
            self.read_at = self.read_at.min(expires_at.unwrap_or(Millis::MAX));
        } else if extras.wanted && self.reads == 1 && !turn.is_try() {
            self.read_at = (turn.now.monotonic + poll + poll / 4).min(turn.deadline().unwrap_or(Millis::MAX));
        } else {
            acquisition.intent = Some(Intent::Claim);
            self.read_at = 0;
            self.side_request =
                (is_missing && !self.is_table_checked).then_some(SideRequest::Check(TableCheck::ReadMark));
        }
        Ok(())
    }

    /// Claims that are confirmed too late keep the row alive for nobody, so after a few it is left to expire.
    fn check_pace(&mut self, turn: &ContenderState) -> Result<(), StoreError> {
        let is_mine = self.cx.table.get(&self.key).is_some_and(|entry| entry.owner == ME);
        self.wasted_claims = if is_mine && self.state.held().is_none() { self.wasted_claims + 1 } else { 0 };
        if self.wasted_claims < MOST_WASTED_CLAIMS {
            return Ok(());
        }
        self.wasted_claims = 0;
        self.read_at = turn.now.monotonic + 2 * turn.duration;
        Err(too_slow(turn))
    }

    fn run(&self, side_request: SideRequest) -> store::Request {
        match side_request {
            SideRequest::Check(check) => check.request(),
            SideRequest::Want => {
                let holder = self.cx.table.get(&self.key).and_then(|entry| self.cx.table.names.id(entry.owner));
                store::Request::Write(format::want(&self.key, holder.unwrap_or_default()))
            }
        }
    }

    fn ran(&mut self, side_request: SideRequest, reply: &store::Reply) -> Result<(), StoreError> {
        self.side_request = match side_request {
            SideRequest::Check(check) => check.next(reply)?.map(SideRequest::Check),
            SideRequest::Want => None,
        };
        self.is_table_checked |= side_request != SideRequest::Want && self.side_request.is_none();
        Ok(())
    }
}

impl Protocol for RowProtocol {
    fn send(&mut self, turn: &mut ContenderState) -> Option<Millis> {
        self.follow(turn);
        if turn.is_run_open {
            return self.send_late_success(turn);
        }
        self.errand.take_if(|_| turn.phase != Phase::Waiting);
        if let (Some(run), Some(errand)) = (&turn.run, &self.errand) {
            return turn.send(run.request(errand, &turn.settings.name), false);
        }
        let send_at = match self.state.held() {
            Some(held) if held.write_at() == 0 || turn.announcement.is_unpublished() => 0,
            Some(_) => turn.renew_at(),
            None if turn.phase == Phase::Leaving => match self.state.send_at(&self.key, false, &self.cx) {
                Some(_) => 0,
                None => return turn.finish(),
            },
            None => match self.side_request {
                Some(side_request) => return turn.send(Request::Store(self.run(side_request)), false),
                None if self.has_news => 0,
                None => self.read_at,
            },
        };
        if send_at > turn.now.monotonic {
            return Some(send_at);
        }
        self.has_news = false;
        let (mut request, in_flight) = self.state.send(&self.key, &mut self.cx);
        self.releasing = matches!(in_flight.purpose, Purpose::Release | Purpose::Acquire(Move::Release));
        if let store::Request::Write(write) = request {
            request = store::Request::Write(if self.releasing {
                format::complete_release(write)
            } else {
                format::complete(write, turn)
            });
        }
        turn.send(Request::Store(request), false)
    }

    fn receive(&mut self, reply: Reply, sent_at: Now, turn: &mut ContenderState) -> Result<(), StoreError> {
        use store::Reply::{Found, Missing, Written};
        if self.errand.is_some() {
            return self.ran_errand(reply, turn);
        }
        let Reply::Store(mut reply) = reply else { return Err(wrong_reply()) };
        if self.state.in_flight.is_none() {
            if turn.is_run_open {
                self.sent_late_success(reply, turn);
                return Ok(());
            }
            return self.side_request.map_or(Ok(()), |side_request| self.ran(side_request, &reply));
        }
        let mut extras = match &mut reply {
            Found(row) | Written(Outcome::Applied(Some(row)) | Outcome::Rejected(Some(row))) => {
                format::open(&self.key, row).inspect_err(|_| turn.lose(EndReason::Damaged))?
            }
            _ => Extras::default(),
        };
        let reply = self.state.check_reply(&self.key, reply, &self.cx);
        if let store::Reply::Failed(error) = reply {
            return Err(error);
        }
        self.state.receive(&self.key, &reply, &mut self.cx);

        let is_over = self.state.held().map(|held| held.is_over());
        match &reply {
            Written(Outcome::Applied(Some(_))) if self.releasing => turn.released(None),
            Written(Outcome::Applied(Some(_))) if is_over == Some(false) => {
                self.rejections = 0;
                turn.confirm(sent_at);
                turn.published();
            }
            Written(Outcome::Rejected(_)) if is_over == Some(false) => {
                // One rejection is normal, and a run of them must not become a tight loop.
                self.rejections += 1;
                if self.rejections > 2 {
                    turn.pause(self.rejections - 2);
                }
            }
            Missing if is_over == Some(true) => turn.released(Some(EndReason::Deleted)),
            // A free row can be the work of this contender's own release, which the user's client may have sent twice.
            _ if is_over == Some(true) && extras.leader.is_some() && !self.may_have_released => {
                turn.released(Some(EndReason::Taken));
            }
            _ => {}
        }
        self.follow(turn);

        if turn.phase == Phase::Waiting {
            if let Some(Finding::Bad(problem)) = self.cx.table.findings.pop() {
                return Err(StoreError::invalid(format!(
                    "the row {:?} is damaged: {}; mend it",
                    self.key, problem.message
                )));
            }
            if self.cx.table.get(&self.key).is_some_and(|entry| entry.state == State::Finished) {
                return Err(StoreError::invalid(format!("the row {:?} is marked as finished; delete it", self.key)));
            }
            if let Some(run) = turn.run.as_mut().filter(|_| !matches!(reply, Written(Outcome::Rejected(None)))) {
                run.learn(std::mem::take(&mut extras.history), &turn.settings);
            }
            if !self.check_period(turn)? {
                return Ok(());
            }
            match &reply {
                Found(row) | Written(Outcome::Rejected(Some(row))) => {
                    self.apply_prior_sighting(row, &extras, sent_at, turn);
                    self.decide(extras, turn)?;
                }
                Missing => self.decide(extras, turn)?,
                _ => {}
            }
            return self.check_pace(turn);
        }
        Ok(())
    }

    fn failed(&mut self, error: StoreError, _turn: &mut ContenderState) -> StoreError {
        if self.state.in_flight.is_some() {
            self.may_have_released |= self.releasing;
            self.state.receive(&self.key, &store::Reply::Failed(error.clone()), &mut self.cx);
        } else {
            self.side_request.take_if(|side_request| *side_request == SideRequest::Want);
        }
        error
    }

    fn notified(&mut self, _reply: Reply, _turn: &mut ContenderState) {
        self.has_news = true;
    }

    fn pass_time(&mut self, turn: &mut ContenderState) -> Option<Millis> {
        self.follow(turn);
        self.state.held().filter(|held| !held.is_over()).map(|held| held.deadline(turn.now))
    }

    fn memo(&self) -> String {
        self.sighting.map_or(String::new(), |(counter, since)| format!("{counter} {since}"))
    }
}
