//! What the view says of the fleet, and the mode that follows from that.

use crate::{
    fleet::{
        roster::{Roster, Standing},
        view::{ME, NOBODY, Name, TableView},
    },
    lease::marked,
};

/// With a smaller share, a worker without heartbeats could be there and hold nothing.
const LEAST_SHARE: usize = 4;

/// How the fleet works. It is detected, because heartbeats are turned on and off in rolling deploys.
#[derive(Clone, Copy, Debug)]
pub(in crate::worker) struct Mode {
    /// Whether someone takes keys who does not read the worker rows.
    pub has_strangers: bool,
    /// Whether the keys are scanned without being asked, because some of their rows can expire or change unannounced.
    pub scans_regularly: bool,
}

/// Only runnable rows count, and an expired one shows nobody.
#[derive(Debug, Default)]
pub(super) struct Survey {
    /// A key that a stranger holds or has asked for. Strangers announce nothing, and see no worker rows.
    pub strangers_key: Option<String>,
    has_kcl: bool,
    has_held_row: bool,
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

    /// The mode, and whether claims and renewals make their rows long.
    pub fn mode(&self, workers: usize, defers_to_kcl: bool) -> (Mode, bool) {
        let has_strangers = self.strangers_key.is_some();
        // A new fleet starts long, and the first worker with heartbeats in an old one stays short. KCL takes long rows.
        let is_new = !has_strangers && self.runnable >= LEAST_SHARE * workers;
        let states_day = !self.has_kcl && !defers_to_kcl && (self.has_long_row || is_new);
        let scans_regularly = has_strangers || defers_to_kcl || (!states_day && self.has_held_row);
        (Mode { has_strangers, scans_regularly }, states_day)
    }
}
