//! What a worker does with a complete scan: tend its own rows, plan, and pace the next scan.

use std::sync::Arc;

use super::{Worker, scanner::Scan};
use crate::{
    Millis,
    balance::{Balanced, LocalState, Plan, PlanInput, Size},
    base::{WindUpReason, time::back_off},
    fleet::view::{Entry, ME, Name, State},
    hold::{
        acquisition::{Acquisition, Intent, Move},
        key_state::Role,
    },
};

/// A scan reads about this many rows for the price of one consistent read.
const ROWS_PER_READ: usize = 20;
/// In lease durations.
const LONGEST_CLAIM_BACK_OFF_DURATIONS: Millis = 12;

#[derive(Debug, Default)]
pub(super) struct Balancing {
    planner: Balanced,
    /// When a scan shows the other newcomers, as theirs show this one. `None` while it has nothing.
    announced_at: Option<Millis>,
    /// Since when this worker has been scanning quickly.
    hurried_since: Option<Millis>,
    /// Since when a worker with short jobs has wanted a peer's lease.
    pub uneven_since: Option<Millis>,
    /// Until when holders get to take their own rows back after an outage.
    pub outage_grace_until: Option<Millis>,
    /// How often in a row this worker was too slow to use what it claimed, and until when it therefore takes nothing.
    slow_claims: u32,
    pub claims_nothing_until: Millis,
    /// How many other workers the last plan found.
    pub peers: usize,
}

/// How far a plan can rely on the view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Freshness {
    Fresh,
    /// A scan is on its way, and the keys of a dead worker should not wait for it.
    FreshForTheDead,
    /// It is only good for tending this worker's own rows.
    Stale,
}

/// What the worker rows add to a plan.
#[derive(Debug)]
pub(super) struct Peers {
    pub joined: Vec<Name>,
    pub leaving: Vec<Name>,
    pub sizes: Vec<Size>,
    pub has_seen_newcomers: bool,
    /// How long a peer gets to make its moves.
    pub timeout: Millis,
}

impl Worker {
    pub(super) fn scanned(&mut self, scan: Scan) {
        let now = self.cx.now.monotonic;
        let awaits_parent_check = self.cx.table.sweep(scan.started_at, now);
        self.audited(scan);
        self.review(scan, Freshness::Fresh, awaits_parent_check);
    }

    /// With heartbeats, `scan` can also be one of the worker rows.
    pub(super) fn review(&mut self, scan: Scan, freshness: Freshness, awaits_parent_check: bool) {
        let may_plan = self.membership.scanned(&mut self.cx);
        self.survey_fleet(awaits_parent_check);
        if !self.cx.is_valid() {
            return;
        }
        self.keys.recall_paused(&mut self.cx);
        self.reconcile_own_rows();
        self.tend_abandoned_rows();
        self.store_weights();
        if self.steering.is_draining {
            self.invite_peers(true);
        }
        if freshness == Freshness::Stale {
            return;
        }
        self.backlog.clear();
        self.warnings.scanned(&mut self.cx);
        if self.stop_if_done() {
            return;
        }
        if !may_plan || (self.leave.is_none() && !self.bucket_count.scanned(&mut self.cx)) {
            // Under a KCL leader no peer comes for a lease, so a stop waits for none.
            self.balancing.peers = 0;
            self.keep_leaving();
            return self.choose_polling();
        }
        if self.leave.is_some() {
            self.plan(scan);
            return self.keep_leaving();
        }
        if !self.is_in_outage_grace(scan) {
            let mut plan = self.plan(scan);
            self.rebuild_backlog();
            if freshness == Freshness::FreshForTheDead {
                plan.takes.retain(|take| self.cx.table.at(take.index).1.is_abandoned());
            }
            self.hold_back(&mut plan, scan);
            self.carry_out(&plan, scan);
            self.pace(&plan, awaits_parent_check);
        }
        self.choose_polling();
    }

    /// A scan never grants or ends a hold. It only brings the next request forward.
    fn reconcile_own_rows(&mut self) {
        let table = &self.cx.table;
        let names_me = |entry: &Entry| entry.owner == ME || entry.checkpoint_owner == ME;
        let mut untracked: Vec<Arc<str>> = Vec::new();
        let mut contested: Vec<Arc<str>> = Vec::new();
        for (index, _) in table.entries().enumerate().filter(|(_, entry)| names_me(entry)) {
            let key = table.at(index).0;
            if !self.keys.contains(key) {
                untracked.push(key.into());
            }
        }
        for (key, state) in self.keys.iter() {
            let is_settled = |entry: &Entry| entry.owner == ME && !entry.in_handoff() && entry.state == State::Open;
            if let Role::Held(held) = &state.role
                && held.is_working()
                && !table.get(key).is_some_and(|it| is_settled(it) && !(held.is_long() && it.counter > held.counter()))
            {
                contested.push(key.clone());
            }
        }
        for key in contested {
            self.keys.update(&key, &mut self.cx, |state, _| state.renew_soon());
        }
        for key in untracked {
            self.adopt(key);
        }
    }

    /// Deals with a row that may name this worker although it is not busy with it.
    pub(super) fn adopt(&mut self, key: Arc<str>) {
        let now = self.cx.now.monotonic;
        let has_abandoned = self.leave.as_ref().is_some_and(|leave| leave.has_abandoned);
        // A short row expires by itself while the handler lingers, and a long one has to be released.
        let can_expire = self.keys.handlers.lingers(&key) && !self.cx.table.get(&key).is_some_and(|it| it.is_long);
        if has_abandoned || self.keys.contains(&key) || can_expire {
            return;
        }
        let is_available = self.keys.handlers.is_available(&key, now);
        let wants_to_run = self.leave.is_none() && is_available && self.keys.room(self.steering.cap(), 1) > 0;
        self.keys.acquire(key, Acquisition::new(None, wants_to_run, now), &mut self.cx);
    }

    /// Gives up an acquisition that keeps failing. It would block a place under the cap, or keep a lease from the peers.
    pub(super) fn abandon_if_failing(&mut self, key: &Arc<str>) {
        let Some(state) = self.keys.get(key) else { return };
        let Balancing { slow_claims, claims_nothing_until: until, .. } = &mut self.balancing;
        if let Role::Held(_) = state.role {
            *slow_claims = 0;
            return;
        }
        if state.is_too_slow() {
            // Acquisitions that fail together count once.
            if *until <= self.cx.now.monotonic {
                *slow_claims += 1;
                *until = self.cx.now.monotonic
                    + self.cx.timing.duration * back_off(1, *slow_claims, LONGEST_CLAIM_BACK_OFF_DURATIONS);
            }
        } else if !state.is_unwritable(key, &self.cx) || self.keys.room(self.steering.cap(), 1) > 0 {
            return;
        }
        self.keys.handlers.cool_down(key, true, &self.cx);
        self.keys.update(key, &mut self.cx, |state, cx| state.give_up(WindUpReason::Removed, cx));
    }

    /// After an outage every row looks expired. Taking them at once would reshuffle the whole fleet.
    fn is_in_outage_grace(&mut self, scan: Scan) -> bool {
        if scan.follows_outage {
            self.balancing.outage_grace_until.get_or_insert(self.cx.now.monotonic + self.cx.timing.scan_interval());
        }
        self.balancing.outage_grace_until = self.balancing.outage_grace_until.filter(|until| scan.started_at < *until);
        let Some(until) = self.balancing.outage_grace_until else { return false };
        self.look_by(until);
        true
    }

    fn plan(&mut self, scan: Scan) -> Plan {
        let peers = self.heartbeats.as_ref().and_then(|it| it.peers(&mut self.cx)).unwrap_or_else(|| Peers {
            joined: Vec::new(),
            leaving: Vec::new(),
            sizes: Vec::new(),
            has_seen_newcomers: self.balancing.announced_at.is_some_and(|at| at <= scan.started_at),
            timeout: self.cx.timing.peer_move_timeout() + 2 * (self.cx.now.monotonic - scan.started_at),
        });
        let table = &self.cx.table;
        let mut local_states = vec![LocalState::None; table.len()];
        let unavailable =
            self.keys.handlers.unavailable(self.cx.now.monotonic).map(|key| (key, LocalState::Unavailable));
        let acquisitions = self.keys.iter().filter(|(_, state)| matches!(state.role, Role::Acquiring(_)));
        let acquisitions = acquisitions
            .map(|(key, state)| (key, if state.is_load() { LocalState::Mine } else { LocalState::Unavailable }));
        for (key, local) in unavailable.chain(acquisitions) {
            if let Some(index) = table.index_of(key) {
                local_states[index] = local;
            }
        }
        // Jobs that end before the fleet could see them would keep a worker at one lease for ever.
        let has_short_jobs = self.has_short_jobs(scan);
        let announced = has_short_jobs || (peers.has_seen_newcomers && self.health.has_written());
        let plan = self.balancing.planner.plan(&PlanInput {
            table,
            local_states: &local_states,
            scanned_at: scan.started_at,
            joined: &peers.joined,
            leaving: &peers.leaving,
            sizes: &peers.sizes,
            peer_timeout: peers.timeout,
            cap: self.steering.cap().saturating_sub(self.keys.lingering()),
            announced,
        });
        self.balancing.peers = plan.peers;
        plan
    }

    fn carry_out(&mut self, plan: &Plan, scan: Scan) {
        let now = self.cx.now.monotonic;
        let room = self.keys.room(self.steering.cap(), plan.takes.len());
        for take in &plan.takes[..room] {
            let intent = if take.by_handoff { Intent::Request } else { Intent::Claim };
            self.keys.acquire(
                self.cx.table.at(take.index).0.into(),
                Acquisition::new(Some(intent), true, now),
                &mut self.cx,
            );
        }
        self.create_missing_rows();

        // A slow scan needs as long again to show everyone who came with this worker.
        let announced_at = now + self.cx.timing.short_interval().max(now - scan.started_at);
        match (plan.mine, room) {
            (0, 0) => self.balancing.announced_at = None,
            (0, _) if self.balancing.announced_at.is_none_or(|at| at > scan.started_at) => {
                self.balancing.announced_at = Some(announced_at);
            }
            _ => _ = self.balancing.announced_at.get_or_insert(announced_at),
        }
        if let Some(at) = self.balancing.announced_at.filter(|at| *at > scan.started_at) {
            self.look_by(at);
        }
    }

    /// A claim creates its own row. This creates those that this worker will not claim, so that others see them, and
    /// stores the parents of keys that wait.
    fn create_missing_rows(&mut self) {
        let table = &self.cx.table;
        let is_full = self.keys.room(self.steering.cap(), 1) == 0;
        // Without its parent's row, a child would look runnable to a worker that does not list that parent.
        let has_row = |parent: &String| table.get(parent).is_none_or(|parent| parent.state != State::Missing);
        let is_due = |key: &str, entry: &Entry| match entry.state {
            State::Missing => is_full || entry.blocked,
            _ => entry.blocked && !entry.are_parents_stored && table.parents_to_store(key).is_some(),
        };
        let keys: Vec<Arc<str>> = (0..table.len())
            .map(|index| table.at(index))
            .filter(|(key, entry)| is_due(key, entry) && table.listed_parents(key).iter().all(has_row))
            .map(|(key, _)| Arc::from(key))
            .collect();
        for key in keys {
            self.keys.acquire(key, Acquisition::new(Some(Intent::Create), false, self.cx.now.monotonic), &mut self.cx);
        }
    }

    fn pace(&mut self, plan: &Plan, awaits_parent_check: bool) {
        let (now, timing) = (self.cx.now.monotonic, self.cx.timing);
        // Only the worker rows are cheap enough to be watched for a request.
        let is_waiting = plan.waiting || (plan.expects_request && !self.scanner.is_regular);
        if is_waiting || !plan.takes.is_empty() || awaits_parent_check {
            if self.may_hurry() {
                self.look_by(now + if is_waiting { timing.handoff_poll_interval() } else { timing.short_interval() });
            }
        } else {
            self.balancing.hurried_since = None;
        }
        let cooled_down_at = self.keys.handlers.forget_old_cooldowns(&self.cx).filter(|_| self.backlog.is_empty());
        for at in [plan.next_expiry, cooled_down_at].into_iter().flatten() {
            self.look_by(at);
        }
    }

    /// A planned move was turned down, so this worker's view was behind.
    pub(super) fn replan_soon(&mut self) {
        if (self.backlog.is_empty() || !self.has_turnover()) && self.may_hurry() {
            let delay = self.cx.timing.handoff_poll_interval();
            let at = self.cx.jittered(delay);
            self.look_by(at);
        }
    }

    /// Some waits never end, and must not keep the scans fast for ever. Nor does a throttled store gain from them.
    fn may_hurry(&mut self) -> bool {
        let now = self.cx.now.monotonic;
        let is_throttled = self.health.throttled_at.is_some_and(|at| now < at + self.cx.timing.short_interval());
        !is_throttled && now < *self.balancing.hurried_since.get_or_insert(now) + 2 * self.cx.timing.duration
    }

    /// Lets every acquisition see what the scan showed, and picks the cheaper way to watch pending handoffs.
    fn choose_polling(&mut self) {
        let (now, timing) = (self.cx.now.monotonic, self.cx.timing);
        let mut acquisitions = Vec::new();
        let mut pending = Vec::new();
        for (key, state) in self.keys.iter() {
            if let Role::Acquiring(acquisition) = &state.role {
                acquisitions.push(key.clone());
                if matches!(state.next_move(key, &self.cx), Some(Move::Await | Move::Request)) {
                    pending.push(acquisition.poll_interval(now, timing));
                }
            }
        }
        self.keys.polls_by_scan = pending.len() * ROWS_PER_READ > self.cx.table.len();
        if let Some(interval) = pending.into_iter().min().filter(|_| self.keys.polls_by_scan) {
            self.scanner.scan_by(now + interval);
        }
        for key in acquisitions {
            self.keys.update(&key, &mut self.cx, |_, _| ());
        }
    }
}
