//! Which leases to go for, and when to plan again.

mod backlog;
mod muster;
mod restraint;

use std::sync::Arc;

use backlog::Backlog;
use muster::Muster;
use restraint::Restraint;

use super::{
    Context,
    following::{Freshness, Scan, Sight},
};
use crate::{
    Millis,
    balance::{Balanced, LocalState, Plan, PlanInput, Size},
    fleet::view::{Entry, Name, State},
    hold::{
        HoldSet,
        acquisition::{Intent, Move},
        key_state::Role,
        set::Intake,
    },
};

/// A scan reads about this many rows for the price of one consistent read.
const ROWS_PER_READ: usize = 20;
/// The rows in one scan by each worker. At the closer interval, this many cost DynamoDB about five read units a second.
const MOST_ROWS_TO_WATCH: usize = 200;

#[derive(Debug, Default)]
pub(super) struct Balancing {
    planner: Balanced,
    pub backlog: Backlog,
    pub restraint: Restraint,
    muster: Muster,
    /// When a scan shows the other newcomers, as theirs show this one. `None` while it has nothing.
    announced_at: Option<Millis>,
    /// Since when this worker has been scanning quickly.
    hurried_since: Option<Millis>,
    /// Until when holders get to take their own rows back after an outage.
    outage_grace_until: Option<Millis>,
    /// How many other workers the last plan found.
    pub peers: usize,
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

impl Balancing {
    /// Plans, and sets out to take what the plan gives this worker.
    pub fn balance(&mut self, sight: Sight, peers: Option<Peers>, holds: &mut HoldSet, cx: &mut Context) {
        let scan = sight.scan;
        if self.is_in_outage_grace(scan, cx) {
            return;
        }
        let former_peers = self.peers;
        let mut plan = self.plan(scan, peers, holds, cx);
        if self.muster.hold_back(&mut plan, former_peers, scan, cx) {
            // The peers wait too, so they must not count as full.
            self.planner = Balanced::default();
        }
        self.backlog.rebuild(holds, cx);
        if sight.freshness == Freshness::FreshForTheDead {
            plan.takes.retain(|take| cx.table.at(take.index).1.is_abandoned());
        }
        if !self.may_take_freely(holds, cx) {
            self.restraint.hold_back(&mut plan, scan, holds, cx);
        } else {
            self.restraint.spare_short_jobs(&mut plan, scan, self.backlog.has_short_jobs(scan, cx), cx);
            // The backlog takes free keys in a fairer order.
            if self.backlog.is_in_use(holds, cx) {
                plan.takes.retain(|take| take.by_handoff);
                self.backlog.take(holds, cx);
            }
        }
        self.carry_out(&plan, scan, holds, cx);
        self.pace(&plan, sight.awaits_parent_check, holds, cx);
        self.watch_closely(scan, cx);
    }

    /// Whether nothing suggests that this worker would waste the leases that it takes.
    pub fn may_take_freely(&self, holds: &mut HoldSet, cx: &Context) -> bool {
        let could_do_better = self.peers > 0;
        !(self.restraint.is_too_slow(cx)
            || cx.health.are_writes_failing()
            || (holds.handlers.are_in_streak(cx) && could_do_better))
    }

    /// Whether a plan can change as time passes, because a peer is expected to move or this worker holds back.
    pub fn is_waiting(&self, holds: &mut HoldSet, cx: &Context) -> bool {
        self.planner.awaits_peers() || !self.may_take_freely(holds, cx)
    }

    /// Starts the next jobs, if some have ended.
    pub fn refill(&mut self, holds: &mut HoldSet, cx: &mut Context) {
        if !std::mem::take(&mut self.backlog.is_due) || !self.backlog.is_in_use(holds, cx) {
            return;
        }
        if holds.intake == Intake::Open && self.may_take_freely(holds, cx) {
            self.backlog.take(holds, cx);
        } else {
            self.backlog.clear();
        }
    }

    /// The whole fleet may have lapsed, and each should get its own keys back.
    pub fn rejoined(&mut self, cx: &Context) {
        self.outage_grace_until = Some(cx.now.monotonic + cx.timing.scan_interval());
    }

    /// After an outage every row looks expired. Taking them at once would reshuffle the whole fleet.
    fn is_in_outage_grace(&mut self, scan: Scan, cx: &mut Context) -> bool {
        if scan.follows_outage {
            self.outage_grace_until.get_or_insert(cx.now.monotonic + cx.timing.scan_interval());
        }
        self.outage_grace_until = self.outage_grace_until.filter(|until| scan.started_at < *until);
        let Some(until) = self.outage_grace_until else { return false };
        cx.plan_by(until);
        true
    }

    pub fn plan(&mut self, scan: Scan, peers: Option<Peers>, holds: &HoldSet, cx: &Context) -> Plan {
        let peers = peers.unwrap_or_else(|| Peers {
            joined: Vec::new(),
            leaving: Vec::new(),
            sizes: Vec::new(),
            has_seen_newcomers: self.announced_at.is_some_and(|at| at <= scan.started_at),
            timeout: cx.timing.peer_move_timeout() + 2 * (cx.now.monotonic - scan.started_at),
        });
        let table = &cx.table;
        let mut local_states = vec![LocalState::None; table.len()];
        let unavailable = holds.handlers.unavailable(cx.now.monotonic).map(|key| (key, LocalState::Unavailable));
        let acquisitions = holds.iter().filter(|(_, state)| matches!(state.role, Role::Acquiring(_)));
        let acquisitions = acquisitions
            .map(|(key, state)| (key, if state.is_load() { LocalState::Mine } else { LocalState::Unavailable }));
        for (key, local) in unavailable.chain(acquisitions) {
            if let Some(index) = table.index_of(key) {
                local_states[index] = local;
            }
        }
        // Jobs that end before the fleet could see them would keep a worker at one lease for ever.
        let has_short_jobs = self.backlog.has_short_jobs(scan, cx);
        let announced = has_short_jobs || (peers.has_seen_newcomers && cx.health.has_written());
        let plan = self.planner.plan(&PlanInput {
            table,
            local_states: &local_states,
            scanned_at: scan.started_at,
            joined: &peers.joined,
            leaving: &peers.leaving,
            sizes: &peers.sizes,
            peer_timeout: peers.timeout,
            cap: holds.cap.saturating_sub(holds.lingering()),
            announced,
        });
        self.peers = plan.peers;
        plan
    }

    fn carry_out(&mut self, plan: &Plan, scan: Scan, holds: &mut HoldSet, cx: &mut Context) {
        let now = cx.now.monotonic;
        let room = holds.room(plan.takes.len());
        for take in &plan.takes[..room] {
            let intent = if take.by_handoff { Intent::Request } else { Intent::Claim };
            holds.acquire(cx.table.at(take.index).0.into(), intent, cx);
        }
        create_missing_rows(holds, cx);

        // A slow scan needs as long again to show everyone who came with this worker.
        let announced_at = now + cx.timing.short_interval().max(now - scan.started_at);
        match (plan.mine, room) {
            (0, 0) => self.announced_at = None,
            (0, _) if self.announced_at.is_none_or(|at| at > scan.started_at) => {
                self.announced_at = Some(announced_at);
            }
            _ => _ = self.announced_at.get_or_insert(announced_at),
        }
        if let Some(at) = self.announced_at.filter(|at| *at > scan.started_at) {
            cx.plan_by(at);
        }
    }

    fn pace(&mut self, plan: &Plan, awaits_parent_check: bool, holds: &mut HoldSet, cx: &mut Context) {
        let (now, timing) = (cx.now.monotonic, cx.timing);
        // Only the worker rows are cheap enough to be scanned again and again for a request.
        let is_waiting = plan.waiting || (plan.expects_request && !cx.mode.scans_regularly);
        if is_waiting || !plan.takes.is_empty() || awaits_parent_check {
            if self.may_hurry(cx) {
                cx.plan_by(now + if is_waiting { timing.handoff_poll_interval() } else { timing.short_interval() });
            }
        } else {
            self.hurried_since = None;
        }
        let cooled_down_at = holds.handlers.forget_old_cooldowns(cx).filter(|_| self.backlog.is_empty());
        for at in [plan.next_expiry, cooled_down_at].into_iter().flatten() {
            cx.plan_by(at);
        }
    }

    /// A row's wait begins when its last renewal is first seen. So where scans cost little, more of them end it sooner.
    fn watch_closely(&self, scan: Scan, cx: &mut Context) {
        let rows_read = cx.table.len() * (self.peers + 1);
        if self.peers > 0 && rows_read <= MOST_ROWS_TO_WATCH && cx.mode.scans_regularly && !is_throttled(cx) {
            let at = scan.started_at + cx.timing.close_scan_interval();
            cx.scan_by(at);
        }
    }

    /// A planned move was turned down, so this worker's view was behind.
    pub fn replan_soon(&mut self, holds: &HoldSet, cx: &mut Context) {
        if !self.backlog.is_in_use(holds, cx) && self.may_hurry(cx) {
            let delay = cx.timing.handoff_poll_interval();
            let at = cx.jittered(delay);
            cx.plan_by(at);
        }
    }

    /// Some waits never end, and must not keep the scans fast for ever. Nor does a throttled store gain from them.
    fn may_hurry(&mut self, cx: &Context) -> bool {
        let now = cx.now.monotonic;
        !is_throttled(cx) && now < *self.hurried_since.get_or_insert(now) + 2 * cx.timing.duration
    }
}

fn is_throttled(cx: &Context) -> bool {
    cx.health.throttled_at.is_some_and(|at| cx.now.monotonic < at + cx.timing.short_interval())
}

/// A claim creates its own row. This creates those that this worker will not claim, so that others see them, and
/// stores the parents of keys that wait.
fn create_missing_rows(holds: &mut HoldSet, cx: &mut Context) {
    let table = &cx.table;
    let is_full = holds.room(1) == 0;
    // Without its parent's row, a child would look runnable to a worker that does not list that parent.
    let has_row = |parent: &String| table.get(parent).is_none_or(|parent| parent.state != State::Missing);
    let is_due = |key: &str, entry: &Entry| match entry.state {
        State::Missing => is_full || entry.blocked,
        _ => entry.blocked && !entry.are_parents_stored && table.parents_to_store(key).is_some(),
    };
    let keys: Vec<Arc<str>> = table
        .iter()
        .filter(|(key, entry)| is_due(key, entry) && table.listed_parents(key).iter().all(has_row))
        .map(|(key, _)| Arc::from(key))
        .collect();
    for key in keys {
        holds.acquire(key, Intent::Create, cx);
    }
}

/// Lets every acquisition see what the scan showed, and picks the cheaper way to watch pending handoffs.
pub(super) fn choose_polling(holds: &mut HoldSet, cx: &mut Context) {
    let (now, timing) = (cx.now.monotonic, cx.timing);
    let mut acquisitions = Vec::new();
    let mut pending = Vec::new();
    for (key, state) in holds.iter() {
        if let Role::Acquiring(acquisition) = &state.role {
            acquisitions.push(key.clone());
            if matches!(state.next_move(key, cx), Some(Move::Await | Move::Request)) {
                pending.push(acquisition.poll_interval(now, timing));
            }
        }
    }
    holds.polls_by_scan = pending.len() * ROWS_PER_READ > cx.table.len();
    if let Some(interval) = pending.into_iter().min().filter(|_| holds.polls_by_scan) {
        cx.scan_by(now + interval);
    }
    for key in acquisitions {
        holds.update(&key, cx, |_, _| ());
    }
}
