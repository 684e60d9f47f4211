//! What every protocol shares: the phases of a turn, a hold's deadlines, and the words for how it ended.

mod once;
mod requests;

use requests::Requests;

use super::{
    Action, Backend, ConnectionState, Deadlines, Leader, Outcome, Role, Settings, announcement::Announcement, run::Run,
};
use crate::{
    Millis, Now,
    base::{
        EndReason, Id, SaveError,
        hash::Rng,
        time::{DEFAULT_LEASE_DURATION_MS, Timing},
    },
    store::{StoreError, StoreErrorKind},
};

/// How long a caller waits for cleaning up. A process may exit as soon as it has its answer.
const SETTLE_WITHIN_MS: Millis = 2_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Waiting for the turn or, as an observer, following the leader.
    Waiting,
    Holding,
    /// Work has stopped, and this contender's traces are being removed.
    Leaving,
    Done,
}

/// What stands between a waiter and its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BlockedBy {
    /// Nothing that is known yet.
    None,
    LiveHolder,
    /// A holder that looks dead.
    SilentHolder,
}

pub(super) struct ContenderState {
    pub settings: Settings,
    pub id: String,
    pub now: Now,
    /// What was asked for, until a server grants something else.
    pub duration: Millis,
    pub rng: Rng,
    pub phase: Phase,
    pub blocked_by: BlockedBy,
    pub announcement: Announcement,
    pub run: Option<Run>,
    /// Whether a run's turn has run out, and its success can still be stored. Cleaning up waits for that.
    pub is_run_open: bool,
    /// The period's name as the host knows it.
    period_name: String,
    pub requests: Requests,
    started_at: Option<Millis>,
    /// When the latest request left that the back end confirmed as a sign of life.
    confirmed_at: Option<Now>,
    suspended: bool,
    ended: Option<EndReason>,
    left_at: Millis,
    /// From the start of leaving until the caller has been told.
    outcome: Option<Outcome>,
    settles_at: Millis,
    /// What an observer last reported.
    observed: Option<Option<Leader>>,
    actions: Vec<Action>,
}

impl ContenderState {
    pub fn new(settings: Settings, seed: u64) -> ContenderState {
        let mut rng = Rng(seed);
        let id = format!("{}#{:016x}", settings.worker.as_deref().unwrap_or("worker"), rng.next());
        let mut announcement = Announcement::new(String::new(), &settings.services).expect("the settings were checked");
        announcement.value = settings.value.clone().unwrap_or_else(|| id.clone());
        ContenderState {
            now: Now::default(),
            duration: settings.lease_duration_ms.unwrap_or(DEFAULT_LEASE_DURATION_MS),
            phase: Phase::Waiting,
            blocked_by: BlockedBy::None,
            announcement,
            run: None,
            is_run_open: false,
            period_name: String::new(),
            requests: Requests::new(!settings.memo.is_empty()),
            started_at: None,
            confirmed_at: None,
            suspended: false,
            ended: None,
            left_at: 0,
            outcome: None,
            settles_at: 0,
            observed: None,
            actions: Vec::new(),
            settings,
            id,
            rng,
        }
    }

    pub fn timing(&self) -> Timing {
        Timing { duration: self.duration }
    }

    pub fn is_observer(&self) -> bool {
        self.settings.role == Role::Observer
    }

    /// Whether observers must wait for its services. On etcd and ZooKeeper its key's name tells them so.
    pub fn promises_services(&self) -> bool {
        self.settings.role == Role::Candidate && !self.settings.services.is_empty()
    }

    fn wait_limit(&self) -> Option<Millis> {
        self.settings.wait_ms.or_else(|| self.run.as_ref()?.default_wait())
    }

    pub fn is_try(&self) -> bool {
        self.wait_limit() == Some(0)
    }

    /// When the wait runs out.
    pub fn deadline(&self) -> Option<Millis> {
        Some(self.started_at?.saturating_add(self.wait_limit()?))
    }

    pub fn has_waited(&self, time: Millis) -> bool {
        self.started_at.is_some_and(|at| at + time <= self.now.monotonic)
    }

    /// Whether a stated bound on skew proves that `time` has passed since another machine's clock showed `wall`.
    pub fn is_surely_past(&self, wall: Millis, time: Millis) -> bool {
        self.settings.max_clock_skew_ms.is_some_and(|skew| wall > 0 && self.now.wall >= wall + time + 2 * skew)
    }

    /// Work stops at 0.6 D, which leaves it 0.3 D to do so before the hold is lost.
    fn window(&self) -> Deadlines {
        self.confirmed_at.map_or(Deadlines::default(), |at| Deadlines {
            until: at.plus(self.duration * 3 / 5),
            ends_at: at.plus(self.timing().validity()),
        })
    }

    pub fn renew_at(&self) -> Millis {
        let interval = self.settings.renew_interval_ms.unwrap_or(self.timing().renewal()).min(self.duration / 2);
        let is_in_doubt = self.suspended && self.phase == Phase::Holding;
        self.confirmed_at.filter(|_| !is_in_doubt).map_or(0, |at| self.now.reaches(at.plus(interval)))
    }

    pub fn must_renew(&self) -> bool {
        self.renew_at() <= self.now.monotonic
    }

    pub fn pass_time(&mut self, now: Now) {
        self.now = Now { monotonic: now.monotonic.max(self.now.monotonic), ..now };
        self.started_at.get_or_insert(self.now.monotonic);
        if let (Some(period), None) = (&self.settings.period, &self.run) {
            self.run = Some(Run::new(period.clone(), now.wall));
            self.name_period();
        }
        self.keep_run_open();
        if self.phase == Phase::Holding && !self.now.is_before(self.window().until) {
            self.set_suspended(true);
            if !self.now.is_before(self.window().ends_at) {
                self.lose(EndReason::Expired);
            }
        }
    }

    pub fn set_suspended(&mut self, suspended: bool) {
        if matches!(self.phase, Phase::Waiting | Phase::Holding) && self.suspended != suspended {
            self.suspended = suspended;
            if let Some(run) = self.run.as_mut().filter(|_| self.phase == Phase::Holding) {
                run.was_interrupted = true;
            }
            let state = if suspended { ConnectionState::Suspended } else { ConnectionState::Reconnected };
            self.actions.push(Action::Connection { state });
        }
    }

    /// Takes in that the back end counted a request as a sign of life. Nothing else extends a hold.
    pub fn confirm(&mut self, sent_at: Now) {
        self.confirmed_at = Some(sent_at);
        if self.phase == Phase::Holding {
            self.actions.push(Action::Extend { window: self.window() });
            self.set_suspended(!self.now.is_before(self.window().until));
        }
    }

    /// Starts the hold, unless the last sign of life is too old to vouch for it.
    pub fn win(&mut self, token: u64, key: &str) -> bool {
        let wins = self.phase == Phase::Waiting && self.now.is_before(self.window().until);
        if wins {
            self.set_suspended(false);
            self.phase = Phase::Holding;
            self.report_change_of_zone();
            // A row gets its services with the claim.
            if self.promises_services() && self.settings.backend != Backend::Store {
                self.announcement.publish(0);
            }
            let (key, holder) = (key.to_owned(), self.id.clone());
            self.actions.push(Action::Won { token, key, holder, window: self.window() });
        }
        wins
    }

    pub fn lose(&mut self, reason: EndReason) {
        if self.phase == Phase::Holding {
            if let Some(run) = &mut self.run {
                run.was_interrupted = true;
                let is_stored = run.has_succeeded && !self.announcement.is_unpublished();
                self.is_run_open = reason == EndReason::Expired && !is_stored;
            }
            self.end(reason);
            self.actions.push(Action::Connection { state: ConnectionState::Lost });
            self.leave(self.lost(reason));
        }
    }

    pub fn stop(&mut self) {
        self.close_run(false);
        if self.phase == Phase::Holding {
            self.end(EndReason::Released);
            // Only the back end can say whether a suspended hold was still this contender's.
            self.leave(if self.suspended { self.lost(EndReason::Expired) } else { Outcome::Done });
        }
        self.leave(Outcome::Done);
    }

    /// Takes in what the release found: the hold in place, or the reason why it was not.
    pub fn released(&mut self, loss: Option<EndReason>) {
        if self.ended == Some(EndReason::Released) && self.outcome.is_some() {
            self.outcome = Some(loss.map_or(Outcome::Done, |reason| self.lost(reason)));
        }
    }

    fn describe(&self, reason: EndReason) -> String {
        let cause = match reason {
            EndReason::Released => "it was released",
            EndReason::Taken => "someone else took it",
            EndReason::Deleted => "someone deleted it",
            EndReason::Expired => "its lease ran out (a slow or unreachable server, a pause or a clock jump)",
            reason => return reason.describe(&self.settings.name),
        };
        format!("the hold on {:?} is over: {cause}", self.settings.name)
    }

    fn lost(&self, reason: EndReason) -> Outcome {
        Outcome::Lost { reason, message: self.describe(reason) }
    }

    fn end(&mut self, reason: EndReason) {
        self.ended = Some(reason);
        self.actions.push(Action::End { reason, message: self.describe(reason) });
        if !self.is_run_open {
            self.announcement.abandon().into_iter().for_each(|call| self.refuse(call));
        }
    }

    pub fn leave(&mut self, outcome: Outcome) {
        if matches!(self.phase, Phase::Waiting | Phase::Holding) {
            self.phase = Phase::Leaving;
            self.left_at = self.now.monotonic;
            // A back end that is sound, where only the name is refused, will take the traces back.
            let can_clean_up = |error: &StoreError| error.kind == StoreErrorKind::Invalid && self.requests.has_reached;
            let has_nothing_to_wait_for = matches!(&outcome, Outcome::Failed { error } if !can_clean_up(error));
            self.settles_at = self.left_at + if has_nothing_to_wait_for { 0 } else { SETTLE_WITHIN_MS };
            self.outcome = Some(outcome);
            self.hurry();
        }
    }

    /// Ends a wait that has run out. A try, or a run, waits on only to prove that a holder is dead.
    pub fn check_wait(&mut self) {
        if self.phase != Phase::Waiting || self.deadline().is_none_or(|at| self.now.monotonic < at) {
            return;
        }
        if let Some(error) = self.lasting_error() {
            return self.leave(Outcome::Failed { error });
        }
        let name = &self.settings.name;
        let message = match self.blocked_by {
            BlockedBy::LiveHolder if let Some(message) = self.describe_other_run() => {
                let message = message + ", and the wait ran out; call again, or wait longer";
                return self.leave(Outcome::Busy { message });
            }
            BlockedBy::LiveHolder => format!("{name:?} is held by someone else, and the wait ran out"),
            BlockedBy::SilentHolder if !self.is_try() && self.run.is_none() => format!(
                "cannot tell yet whether the holder of {name:?} is dead; wait longer than its lease duration, or \
                 state a max clock skew"
            ),
            _ => return,
        };
        self.leave(Outcome::TimedOut { undecided: self.blocked_by == BlockedBy::SilentHolder, message });
    }

    /// After a lease duration, whatever this contender left behind expires by itself.
    pub fn is_out_of_time(&self) -> bool {
        self.phase == Phase::Leaving && !self.is_run_open && self.now.monotonic >= self.left_at + self.duration
    }

    /// Nothing is left to clean up.
    pub fn finish(&mut self) -> Option<Millis> {
        self.phase = Phase::Done;
        self.cancel_everything();
        None
    }

    pub fn should_settle(&self) -> bool {
        self.outcome.is_some()
            && !self.is_run_open
            && (self.phase == Phase::Done || self.now.monotonic >= self.settles_at)
    }

    pub fn settle(&mut self, memo: String) {
        // Any memo at all says that the back end has answered once, so that silence is an outage and not a wrong address.
        let memo = if self.requests.has_reached { memo + "\n" } else { String::new() };
        self.actions.extend(self.outcome.take().map(|outcome| Action::Settled { outcome, memo }));
    }

    /// The two parts of the protocol's memo.
    pub fn memo(&self) -> Option<(u64, &str)> {
        let (number, rest) = self.settings.memo.strip_suffix('\n')?.split_once(' ')?;
        Some((number.parse().ok()?, rest))
    }

    pub fn publish(&mut self, call: Id, service: Option<String>, text: String) {
        if self.phase != Phase::Holding {
            self.refuse(call);
        } else if let Err(message) = self.announcement.change(service, text) {
            self.actions.push(Action::Published { call, error: Some(SaveError { lost: None, message }) });
        } else {
            self.announcement.publish(call);
        }
    }

    fn refuse(&mut self, call: Id) {
        let reason = self.ended.unwrap_or(EndReason::Released);
        let error = Some(SaveError { lost: Some(reason), message: self.describe(reason) });
        self.actions.push(Action::Published { call, error });
    }

    /// Takes in that the announcement was stored while the hold was this contender's.
    pub fn published(&mut self) {
        self.actions
            .extend(self.announcement.acknowledge().into_iter().map(|call| Action::Published { call, error: None }));
    }

    pub fn warn(&mut self, message: String) {
        self.actions.push(Action::Warn { message });
    }

    pub fn observe(&mut self, leader: Option<Leader>) {
        if self.phase == Phase::Waiting && self.observed.as_ref() != Some(&leader) {
            self.observed = Some(leader.clone());
            self.actions.push(Action::Observed { leader });
            if self.settings.wait_ms.is_some() {
                self.stop();
            }
        }
    }

    pub fn wake_at(&self) -> Option<Millis> {
        let window = self.window();
        let phase_at = match self.phase {
            Phase::Waiting => self.deadline().filter(|at| *at > self.now.monotonic),
            Phase::Holding => Some(self.now.reaches(if self.suspended { window.ends_at } else { window.until })),
            _ if self.is_run_open => Some(self.left_at + self.patience()),
            _ => Some(self.left_at + self.duration),
        };
        let settles_at = self.outcome.as_ref().filter(|_| !self.is_run_open).map(|_| self.settles_at);
        [phase_at, settles_at, self.request_at()].into_iter().flatten().min()
    }
}
