//! What the worker rows say of the others: who is there, and whose keys are free because they are gone.

use std::sync::Arc;

use super::{Heartbeats, survey::Survey};
use crate::{
    Millis,
    balance::Size,
    fleet::{
        directory::Holder,
        roster::{Member, Standing, row::Presence},
        view::{ME, NOBODY, Name},
    },
    hold::{HoldSet, acquisition::Intent},
    worker::{Context, balancing::Peers, steering::cap_of},
};

impl Heartbeats {
    pub fn alive(&self) -> impl Iterator<Item = (&str, &Member)> {
        self.roster.iter().filter(|(id, member)| member.standing == Standing::Alive && !self.incarnation.was(id))
    }

    /// This worker's place among those that are available, and how many those are with it.
    pub fn place(&self, cx: &Context) -> (u64, u64) {
        let peers = self.alive().filter(|(_, member)| member.presence.is_available);
        peers.fold((0, 1), |(place, count), (id, _)| (place + u64::from(id < cx.me()), count + 1))
    }

    /// `None` if the worker with this id is gone.
    pub fn describe(&self, id: &str, cx: &Context) -> Option<Holder> {
        match self.roster.get(id) {
            _ if id == cx.me() => Some(Holder::new(id, Some(&self.incarnation.presence))),
            member if self.incarnation.was(id) || member.is_some_and(|it| it.standing == Standing::Gone) => None,
            member => Some(Holder::new(id, member.map(|member| &member.presence))),
        }
    }

    /// `None` beside a stranger, whose plan this worker's must agree with. A peer may have to wait `scan_wait` for a scan.
    pub fn peers(&self, scan_wait: Millis, cx: &mut Context) -> Option<Peers> {
        if !cx.are_all_known() {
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
        let has_seen_newcomers = self.scanned_at >= self.newcomers_seen_at(cx);
        Some(Peers { joined, leaving, sizes, has_seen_newcomers, timeout: cx.timing.duration * 3 / 2 + scan_wait })
    }

    /// Settles who is gone, and the fleet's mode.
    pub fn survey(&mut self, cx: &mut Context) {
        let Heartbeats { roster, incarnation, .. } = self;
        let (me, now) = (cx.me().to_owned(), cx.now.monotonic);
        cx.table.abandon(now, |id| {
            id != me && (incarnation.was(id) || roster.look_up(id).is_some_and(|it| it.standing == Standing::Gone))
        });
        let survey = Survey::take(&cx.table, roster);
        // Peers that no longer scan would not see the stranger before their next audit.
        if let Some(key) = survey.strangers_key.as_ref().filter(|_| !cx.mode.scans_regularly && survey.has_long_row) {
            incarnation.announce(key, now);
        }
        self.fencing.roster_changed();
        (cx.mode, cx.states_day) = survey.mode(self.place(cx).1 as usize, cx.defers_to_kcl);
    }

    /// Claims back the keys of its former ids, if it `may_take`. Frees its part of the rows of the dead that nobody takes.
    pub fn tend_abandoned_rows(&self, may_take: bool, holds: &mut HoldSet, cx: &mut Context) {
        let (table, now) = (&cx.table, cx.now.monotonic);
        let (place, count) = self.place(cx);
        let mut room = if may_take { holds.room(table.len()) } else { 0 };
        let mut moves: Vec<(Arc<str>, Intent)> = Vec::new();
        for (index, entry) in table.entries().enumerate().filter(|(_, entry)| entry.is_expired()) {
            let key = table.at(index).0;
            let was_mine = table.names.id(entry.holder()).is_some_and(|id| self.incarnation.was(id));
            let is_left = now >= entry.first_seen + 2 * cx.timing.duration && u64::from(entry.rank) % count == place;
            if holds.contains(key) {
                continue;
            }
            if was_mine && room > 0 && table.is_runnable(entry) && holds.handlers.is_available(key, now) {
                room -= 1;
                moves.push((key.into(), Intent::Claim));
            } else if entry.is_abandoned() && is_left {
                moves.push((key.into(), Intent::Free));
            }
        }
        for (key, intent) in moves {
            holds.acquire(key, intent, cx);
        }
    }
}
