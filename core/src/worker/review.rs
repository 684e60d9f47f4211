//! What a worker does with a fresh view: tend its own rows, and plan.

use super::{
    Worker, balancing,
    following::{Freshness, Sight},
    idling::Scene,
    leaving,
    liveness::Liveness,
    own_rows,
};
use crate::{Millis, base::limits::MAX_HEARTBEAT_WORKERS, fleet::roster::row::Presence, hold::acquisition::Intent};

/// More new keys than this are worth sharing out before they start.
const MOST_TAKEN_AT_ONCE: usize = 16;

impl Worker {
    pub(super) fn review(&mut self, sight: Sight) {
        self.meter.counts.plans += 1;
        let may_plan = self.membership.scanned(&mut self.cx);
        if let Liveness::Heartbeats(heartbeats) = &mut self.liveness {
            heartbeats.survey(&mut self.cx);
            if sight.awaits_parent_check && !self.cx.mode.scans_regularly {
                self.following.distrust(&self.cx);
            }
        }
        self.holds.handlers.follow_back_offs(&self.cx);
        if self.cx.is_valid() {
            self.tend_rows();
            if sight.freshness != Freshness::Stale {
                self.plan(sight, may_plan);
            }
        }
        match self.scene().filter(|_| sight.freshness == Freshness::Fresh) {
            Some(scene) => self.idling.planned(scene, &self.holds, &self.cx),
            None => self.idling.end(),
        }
    }

    /// `None` while anything is under way that a plan has to follow.
    fn scene(&mut self) -> Option<Scene> {
        let (Liveness::Heartbeats(heartbeats), cx) = (&mut self.liveness, &mut self.cx) else { return None };
        let is_busy = !cx.is_valid() || self.leave.is_some() || self.balancing.is_waiting(&mut self.holds, cx);
        if is_busy || !heartbeats.news().is_empty() || !self.following.is_up_to_date(cx) {
            return None;
        }
        Some(Scene { revision: cx.table.revision, peers: heartbeats.peers(self.following.scan_wait(cx), cx)? })
    }

    fn tend_rows(&mut self) {
        let Worker { holds, cx, .. } = self;
        holds.recall_paused(cx);
        own_rows::reconcile(holds, cx);
        if self.leave.is_some() {
            leaving::free_rows_of_the_dead(holds, cx);
        } else if let Liveness::Heartbeats(heartbeats) = &self.liveness {
            heartbeats.tend_abandoned_rows(self.balancing.may_take_freely(holds, cx), holds, cx);
        }
        self.weighing.store_weights(holds, cx);
        if self.steering.is_draining {
            own_rows::invite_peers(true, holds, cx);
        }
    }

    fn plan(&mut self, sight: Sight, may_plan: bool) {
        let Worker { holds, balancing, cx, .. } = self;
        balancing.backlog.clear();
        self.warnings.scanned(cx);
        if self.wanted.is_done(holds, cx) {
            return self.stop(true);
        }
        if !may_plan || (self.leave.is_none() && !self.wanted.bucket_count.scanned(cx)) {
            // Under a KCL leader no peer comes for a lease, so a stop waits for none.
            balancing.peers = 0;
            if let Some(leave) = &mut self.leave {
                leave.wind_up(holds, cx);
            }
            return balancing::choose_polling(holds, cx);
        }
        let peers = match &self.liveness {
            Liveness::Renewals => None,
            Liveness::Heartbeats(heartbeats) => heartbeats.peers(self.following.scan_wait(cx), cx),
        };
        if let Some(leave) = &mut self.leave {
            let has_peers = balancing.plan(sight.scan, peers, holds, cx).peers > 0;
            return leave.planned(has_peers, holds, cx);
        }
        balancing.balance(sight, peers, holds, cx);
        balancing::choose_polling(holds, cx);
    }

    /// Claims the keys that a refresh has brought, since the peers that a plan would give them to may not list them yet.
    pub(super) fn take_new_keys(&mut self, keys: Vec<String>) {
        let Worker { holds, cx, .. } = self;
        let is_ready = self.meter.counts.plans > 0 && self.leave.is_none() && !cx.defers_to_kcl;
        if keys.len() > MOST_TAKEN_AT_ONCE || !is_ready || !self.balancing.may_take_freely(holds, cx) {
            return;
        }
        for key in keys {
            let is_free = cx.table.get(&key).is_some_and(|entry| entry.is_free() && cx.table.is_runnable(entry));
            if is_free && holds.room(1) > 0 && holds.handlers.is_available(&key, cx.now.monotonic) {
                holds.acquire(key.into(), Intent::Claim, cx);
            }
        }
    }

    /// Takes in a complete scan of the worker rows.
    pub(super) fn workers_scanned(&mut self, started_at: Millis) {
        let idles = self.scene().is_some_and(|scene| self.idling.goes_on(&scene, self.cx.now.monotonic));
        let (Liveness::Heartbeats(heartbeats), cx) = (&self.liveness, &mut self.cx) else { return };
        if heartbeats.alive().count() >= MAX_HEARTBEAT_WORKERS {
            self.warnings.too_many_workers(cx);
        }
        self.following.workers_scanned(started_at, heartbeats.place(cx), idles, cx);
        // At rest nothing else would show that the lease table is out of reach.
        let (doubts_reads, doubts_writes) = heartbeats.doubts(cx);
        if doubts_reads {
            self.following.probe(cx);
        }
        if doubts_writes {
            own_rows::renew_any(&mut self.holds, cx);
        }
        self.show_presence();
    }

    /// Brings its worker row up to date.
    pub(super) fn show_presence(&mut self) {
        let Liveness::Heartbeats(heartbeats) = &mut self.liveness else { return };
        let (is_leaving, is_draining, max_leases) =
            (self.leave.is_some(), self.steering.is_draining, self.steering.max_leases);
        let is_available = self.wanted.is_known
            && !is_leaving
            && !is_draining
            && self.balancing.may_take_freely(&mut self.holds, &self.cx);
        let change = |former| Presence { is_available, is_leaving, is_draining, max_leases, ..former };
        heartbeats.show(change, self.cx.now.monotonic);
    }
}
