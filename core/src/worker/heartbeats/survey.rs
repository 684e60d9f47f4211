//! What the view says of the fleet, and of the rows that no announcement will cover.

use crate::{
    Millis,
    base::time::Timing,
    fleet::{
        roster::{Roster, Standing},
        view::{Entry, ME, NOBODY, Name, State, TableView},
    },
    lease::marked,
};

/// With a smaller share, a worker without heartbeats could be there and hold nothing.
const LEAST_SHARE: usize = 4;

/// Only runnable rows count, and an expired one shows nobody.
#[derive(Debug, Default)]
pub(super) struct Survey {
    /// A key that a stranger holds or has asked for. Strangers announce nothing, and see no worker rows.
    pub strangers_key: Option<String>,
    has_kcl: bool,
    pub has_held_row: bool,
    pub has_long_row: bool,
    runnable: usize,
}

impl Survey {
    pub fn take(table: &TableView, roster: &Roster) -> Survey {
        let ids = || (0..table.names.len() as Name).filter_map(|name| table.names.id(name));
        let strangers: Vec<bool> = ids().map(marked::is_stranger).collect();
        let is_alive: Vec<bool> =
            ids().map(|id| roster.get(id).is_some_and(|it| it.standing == Standing::Alive)).collect();
        let is_stranger = |name: Name| name != NOBODY && strangers[name as usize];
        let mut survey = Survey::default();
        for (index, entry) in table.entries().enumerate().filter(|(_, entry)| table.is_runnable(entry)) {
            survey.runnable += 1;
            if entry.is_free() || entry.is_expired() {
                continue;
            }
            survey.has_held_row = true;
            survey.has_long_row |= entry.is_long && (entry.holder() == ME || is_alive[entry.holder() as usize]);
            if is_stranger(entry.owner) || is_stranger(entry.checkpoint_owner) {
                survey.has_kcl |= !entry.written_by_leasekit;
                survey.strangers_key.get_or_insert_with(|| table.at(index).0.to_owned());
            }
        }
        survey
    }

    /// A new fleet starts long, and the first worker with heartbeats in an old one stays short. KCL takes long rows.
    pub fn allows_long_rows(&self, workers: usize) -> bool {
        let has_no_stranger = self.strangers_key.is_none() && self.runnable >= LEAST_SHARE * workers;
        !self.has_kcl && (self.has_long_row || has_no_stranger)
    }
}

fn keys_where(table: &TableView, applies: impl Fn(&Entry) -> bool) -> Vec<String> {
    let found = table.entries().enumerate().filter(|(_, entry)| applies(entry));
    found.map(|(index, _)| table.at(index).0.to_owned()).collect()
}

/// The rows of others that are due to be read again: those that can expire, and those in a handoff.
pub(super) fn unsettled_keys(table: &TableView, now: Millis, timing: Timing) -> Vec<String> {
    keys_where(table, |entry| {
        let is_due = (!entry.is_long || entry.in_handoff()) && now >= entry.last_seen + timing.scan_interval();
        let is_held = !entry.is_free() && !entry.is_expired() && entry.owner != ME;
        is_held && table.is_runnable(entry) && (is_due || now >= entry.claimable_at())
    })
}

/// The parents that were last read before their child became free. A rewind may have reopened them.
pub(super) fn stale_parents(table: &TableView) -> Vec<String> {
    let mut keys = Vec::new();
    for child in table.entries().filter(|entry| entry.is_free() && table.is_runnable(entry)) {
        let parents = child.lineage.iter().flat_map(|lineage| &lineage.parents);
        let is_stale = |parent: &Entry| parent.state == State::Finished && parent.last_seen < child.first_seen;
        keys.extend(parents.filter(|key| table.get(key).is_some_and(is_stale)).cloned());
    }
    keys
}
