//! The rows whose changes no announcement will cover.

use crate::{
    Millis,
    base::time::Timing,
    fleet::view::{Entry, ME, State, TableView},
};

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
