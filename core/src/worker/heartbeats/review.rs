//! What a worker with heartbeats does in place of a regular scan: after each watch it reads what has changed, and plans.

use std::sync::Arc;

use super::{
    Heartbeats, fencing,
    survey::{self, Survey},
};
use crate::{
    Millis,
    balance::Size,
    base::limits::MAX_HEARTBEAT_WORKERS,
    fleet::{
        roster::{Member, Standing, row::Presence},
        view::{ME, NOBODY, Name},
    },
    hold::{
        acquisition::{Acquisition, Intent},
        key_state::Role,
    },
    worker::{
        Context, Worker,
        balancing::{Freshness, Peers},
        scanner::Scan,
        steering::cap_of,
    },
};

/// Lease durations between two audits of the fleet.
const AUDIT_DURATIONS: Millis = 3;

/// The gets that a review waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Changes,
    Parents,
}

impl Heartbeats {
    fn alive(&self) -> impl Iterator<Item = (&str, &Member)> {
        self.roster.iter().filter(|(id, member)| member.standing == Standing::Alive && !self.incarnation.was(id))
    }

    /// This worker's place among those that are available, and how many those are with it.
    fn place(&self, cx: &Context) -> (u64, u64) {
        let peers = self.alive().filter(|(_, member)| member.presence.is_available);
        peers.fold((0, 1), |(place, count), (id, _)| (place + u64::from(id < cx.me()), count + 1))
    }

    /// Whether everyone who takes keys reads the worker rows.
    pub fn has_no_strangers(&self, cx: &Context) -> bool {
        self.survey.strangers_key.is_none() && !cx.defers_to_kcl
    }

    /// Who the worker rows say is there. `None` beside a stranger, whose plan this worker's must agree with.
    pub fn peers(&self, cx: &mut Context) -> Option<Peers> {
        if !self.has_no_strangers(cx) {
            return None;
        }
        let (mut joined, mut leaving): (Vec<Name>, Vec<Name>) = Default::default();
        let size = |name, it: &Presence| Size { name, capacity: it.capacity.unwrap_or(1), cap: cap_of(it.max_leases) };
        let mut sizes = vec![size(ME, &self.incarnation.presence)];
        for (id, Member { standing, presence, .. }) in self.roster.iter() {
            let name = cx.table.names.intern(Some(id), NOBODY);
            if *standing == Standing::Gone || presence.is_leaving || presence.is_draining || self.incarnation.was(id) {
                leaving.push(name);
            } else if *standing != Standing::Unknown {
                sizes.push(size(name, presence));
                joined.extend(presence.is_available.then_some(name));
            }
        }
        Some(Peers {
            joined,
            leaving,
            sizes,
            has_seen_newcomers: self.watched_at >= self.newcomers_seen_at(cx),
            // A peer hears of a change at its next watch, and may have to wait for a scan after that.
            timeout: cx.timing.duration * 3 / 2 + self.refresh.spacing(cx.timing) + self.refresh.scan_took,
        })
    }

    /// A watch from then on shows those who joined together with this worker.
    fn newcomers_seen_at(&self, cx: &Context) -> Option<Millis> {
        self.incarnation.joined_at.map(|at| at + cx.timing.handoff_poll_interval())
    }

    /// Turns what the roster has heard into reads. Returns whether a worker has died.
    fn take_news(&mut self, cx: &Context) -> bool {
        let news = std::mem::take(&mut self.roster.news);
        self.refresh.want(news.keys, cx);
        if news.needs_scan {
            self.refresh.want_scan(cx);
        }
        news.has_death
    }
}

impl Worker {
    /// Asks for a plan from a fresh view by `at`.
    pub(in crate::worker) fn look_by(&mut self, at: Millis) {
        match &mut self.heartbeats {
            Some(it) if !self.scanner.is_regular && !it.refresh.is_behind() => it.watch.scan_by(at),
            _ => self.scanner.scan_by(at),
        }
    }

    /// Takes in a complete scan of the worker rows.
    pub(super) fn watched(&mut self, started_at: Millis) {
        let Some(heartbeats) = self.heartbeats.as_deref_mut() else { return };
        let cx = &mut self.cx;
        // Rows may have come and gone unseen.
        if heartbeats.watched_at.replace(started_at).is_none_or(|at| started_at > at + 2 * cx.timing.duration) {
            heartbeats.refresh.want_scan(cx);
        }
        if let Some(at) = heartbeats.newcomers_seen_at(cx).filter(|at| *at > started_at) {
            heartbeats.watch.scan_by(at);
        }
        fencing::collect(&mut heartbeats.roster, started_at, &mut heartbeats.calls, cx);
        if heartbeats.alive().count() >= MAX_HEARTBEAT_WORKERS {
            self.warnings.too_many_workers(cx);
        }
        if !self.scanner.is_regular && !heartbeats.refresh.is_behind() {
            heartbeats.refresh.want(survey::unsettled_keys(&cx.table, cx.now.monotonic, cx.timing), cx);
        }
        heartbeats.review = Some(Stage::Changes);
        self.audit_if_due();
        self.probe_lease_table();
        self.show_presence();
    }

    /// An audit finds what nobody announced. Workers take turns, and need not agree on whose turn it is.
    fn audit_if_due(&mut self) {
        let Some(heartbeats) = &mut self.heartbeats else { return };
        let turn = self.cx.now.wall / (AUDIT_DURATIONS * self.cx.timing.duration);
        let (place, count) = heartbeats.place(&self.cx);
        let is_mine = std::mem::replace(&mut heartbeats.audit_turn, turn) != turn && turn % count == place;
        if is_mine && !self.scanner.is_regular && !heartbeats.refresh.is_behind() {
            self.cx.table.changed.get_or_insert_default();
            self.scanner.scan_by(self.cx.now.monotonic);
        }
    }

    /// At rest nothing else would show that the lease table is out of reach, or tell one bad row from that.
    fn probe_lease_table(&mut self) {
        let Some(Heartbeats { reach, refresh, .. }) = self.heartbeats.as_deref_mut() else { return };
        let cx = &mut self.cx;
        if cx.table.len() > 0 && cx.now.monotonic >= reach.key_reads.answered_at + cx.timing.duration {
            let index = cx.rng.next() % cx.table.len() as u64;
            refresh.probe(cx.table.at(index as usize).0);
        }
        if reach.key_writes.has_failed() {
            let is_idle = |role: &Role| matches!(role, Role::Held(held) if held.write_at() > cx.now.monotonic);
            let idle = self.keys.iter().find(|(_, state)| is_idle(&state.role)).map(|(key, _)| key.clone());
            if let Some(key) = idle {
                self.keys.update(&key, cx, |state, _| state.renew_soon());
            }
        }
    }

    /// Takes in a complete scan of the keys, after the sweep.
    pub(in crate::worker) fn audited(&mut self, scan: Scan) {
        let Some(heartbeats) = &mut self.heartbeats else { return };
        let now = self.cx.now.monotonic;
        heartbeats.refresh.scanned_at = Some(scan.started_at);
        if !scan.follows_outage {
            heartbeats.refresh.scan_took = now - scan.started_at;
        }
        for key in self.cx.table.changed.take().unwrap_or_default() {
            heartbeats.incarnation.announce(&key, now);
        }
    }

    /// Plans once the gets that follow a watch are back, and at once when a worker has died.
    pub(in crate::worker) fn review_if_due(&mut self) {
        let Some(heartbeats) = self.heartbeats.as_deref_mut() else { return };
        let has_death = heartbeats.take_news(&self.cx);
        let is_ready = |it: &Heartbeats| it.review.is_some() && it.refresh.is_idle(&it.calls);
        if is_ready(heartbeats) && heartbeats.review.replace(Stage::Parents) == Some(Stage::Changes) {
            heartbeats.refresh.want(survey::stale_parents(&self.cx.table), &self.cx);
        }
        let is_ready = is_ready(heartbeats) && heartbeats.review.take().is_some();
        let (Some(scanned_at), Some(started_at), true) =
            (heartbeats.refresh.scanned_at, heartbeats.watched_at, is_ready || has_death)
        else {
            return;
        };
        let freshness = match is_ready && !self.scanner.is_regular && !heartbeats.refresh.is_behind() {
            true => Freshness::Fresh,
            false if has_death => Freshness::FreshForTheDead,
            false => Freshness::Stale,
        };
        let now = self.cx.now.monotonic;
        let awaits_parent_check = self.cx.table.sweep(scanned_at, now);
        self.review(Scan { started_at, follows_outage: false }, freshness, awaits_parent_check);
    }

    /// Settles who is gone, whether rows should be long, and whether the keys need regular scans.
    pub(in crate::worker) fn survey_fleet(&mut self, awaits_parent_check: bool) {
        let Some(heartbeats) = self.heartbeats.as_deref_mut() else { return };
        let (cx, Heartbeats { roster, incarnation, .. }) = (&mut *self.cx, &mut *heartbeats);
        let (me, now) = (cx.me().to_owned(), cx.now.monotonic);
        cx.table.abandon(now, |id| {
            id != me && (incarnation.was(id) || roster.look_up(id).is_some_and(|it| it.standing == Standing::Gone))
        });
        let survey = Survey::take(&cx.table, roster);
        // Peers that no longer scan would not see the stranger before their next audit.
        if let Some(key) = survey.strangers_key.as_ref().filter(|_| !self.scanner.is_regular && survey.has_long_row) {
            incarnation.announce(key, now);
        }
        heartbeats.survey = survey;
        heartbeats.fencing.roster_changed();

        let cx = &mut self.cx;
        cx.states_day = heartbeats.survey.allows_long_rows(heartbeats.place(cx).1 as usize) && !cx.defers_to_kcl;
        self.scanner.is_regular =
            !heartbeats.has_no_strangers(cx) || (!cx.states_day && heartbeats.survey.has_held_row);
        if awaits_parent_check && !self.scanner.is_regular {
            heartbeats.refresh.want_scan(cx);
        }
    }

    /// Claims back the keys of its former ids. Frees the rows of the dead that nobody takes, and at a stop all of them:
    /// a worker without heartbeats would wait a day.
    pub(in crate::worker) fn tend_abandoned_rows(&mut self) {
        if self.heartbeats.is_none() || self.leave.as_ref().is_some_and(|leave| leave.has_abandoned) {
            return;
        }
        let may_take = self.leave.is_none() && self.may_take_freely();
        let Some(heartbeats) = &self.heartbeats else { return };
        let (table, now) = (&self.cx.table, self.cx.now.monotonic);
        let (place, count) = heartbeats.place(&self.cx);
        let mut room = if may_take { self.keys.room(self.steering.cap(), table.len()) } else { 0 };
        let mut moves: Vec<(Arc<str>, Intent)> = Vec::new();
        for (index, entry) in table.entries().enumerate().filter(|(_, entry)| entry.is_expired()) {
            let key = table.at(index).0;
            let was_mine = table.names.id(entry.holder()).is_some_and(|id| heartbeats.incarnation.was(id));
            let is_left =
                now >= entry.first_seen + 2 * self.cx.timing.duration && u64::from(entry.rank) % count == place;
            if self.keys.contains(key) {
                continue;
            }
            if was_mine && room > 0 && table.is_runnable(entry) && self.keys.handlers.is_available(key, now) {
                room -= 1;
                moves.push((key.into(), Intent::Claim));
            } else if entry.is_abandoned() && (is_left || self.leave.is_some()) {
                moves.push((key.into(), Intent::Free));
            }
        }
        for (key, intent) in moves {
            self.keys.acquire(key, Acquisition::new(Some(intent), intent == Intent::Claim, now), &mut self.cx);
        }
    }
}
