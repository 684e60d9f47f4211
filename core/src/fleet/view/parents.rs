//! Which keys wait for a parent, and which parents a row should have.
//!
//! An unfinished parent always blocks, whether the row or the list names it. One that is neither stored nor listed
//! blocks a key that has no checkpoint yet, since it may be mistyped or come later. A shard's has been cleaned up.

use super::{Entry, Finding, Lineage, State, TableView};
use crate::{
    Millis,
    lease::{sibling_key, sighting::Sighting},
};

impl Entry {
    fn stored_parents(&self) -> &[String] {
        self.lineage.as_ref().map_or(&[], |lineage| &lineage.parents)
    }

    /// Returns whether they have changed.
    pub(super) fn sight_parents(&mut self, lease: &Sighting<'_>, had_row: bool, now: Millis) -> bool {
        (self.is_shard, self.started) = (lease.is_shard, lease.started);
        if lease.parents.is_empty() {
            return self.lineage.take().is_some();
        }
        let stored = self.stored_parents();
        let is_known = |parent| lease.is_shard || stored.contains(parent);
        let are_new = !(had_row && stored.len() == lease.parents.len() && lease.parents.iter().all(is_known));
        if are_new {
            let parents = lease.parents.iter().map(|parent| sibling_key(lease.stream, parent)).collect();
            self.lineage = Some(Box::new(Lineage { parents, known_since: now, absence_is_real: false }));
        }
        are_new
    }
}

impl TableView {
    pub fn listed_parents(&self, key: &str) -> &[String] {
        self.listed_parents.get(key).map_or(&[], Vec::as_slice)
    }

    /// Whether this worker's list says which parents the key has, so that a mistyped one can be corrected.
    fn list_decides(&self, entry: &Entry) -> bool {
        entry.listed && self.lists_parents && !entry.is_shard
    }

    /// The parents that a listed key's row should have, if it has others.
    pub fn parents_to_store(&self, key: &str) -> Option<Vec<String>> {
        let entry = self.get(key).filter(|entry| entry.state == State::Open && self.list_decides(entry))?;
        let (stored, listed) = (entry.stored_parents(), self.listed_parents(key));
        let may_drop = entry.lineage.as_ref().is_some_and(|lineage| lineage.absence_is_real);
        let stays = |parent: &&String| !listed.contains(parent) && (!may_drop || self.get(parent).is_some());
        let parents: Vec<String> = listed.iter().chain(stored.iter().filter(stays)).cloned().collect();
        (parents.len() != stored.len() || parents.iter().any(|parent| !stored.contains(parent))).then_some(parents)
    }

    /// Takes in that the list gives a key other parents. Until the next sweep, it must not start beside one.
    pub(super) fn parents_changed(&mut self, index: usize) {
        let is_open = |parent: &String| self.get(parent).is_none_or(|parent| parent.state != State::Finished);
        let may_wait = self.listed_parents(self.at(index).0).iter().any(is_open);
        let entry = &mut self.entries[index];
        entry.blocked |= may_wait;
        entry.are_parents_stored = false;
    }

    /// Returns whether a child waits only for a second scan to confirm that its parent has no row.
    pub(super) fn find_blocked(&mut self, started_at: Millis) -> bool {
        let mut unconfirmed = false;
        for index in 0..self.entries.len() {
            if let Some(lineage) = &mut self.entries[index].lineage {
                // 1. A scan passes the place where the parent's row will be.
                // 2. The parent is created, and then its child.
                // 3. The scan finds the child, whose parent seems gone and so finished.
                // So only a scan that began after the child was known counts.
                lineage.absence_is_real =
                    self.keyless_at.is_none() && lineage.known_since + self.timing.max_scan_lag() <= started_at;
            }
            let (key, entry) = self.at(index);
            let (is_open, started) = (matches!(entry.state, State::Open | State::Missing), entry.started);
            let (stored, listed) =
                if is_open { (entry.stored_parents(), self.listed_parents(key)) } else { (&[][..], &[][..]) };
            let needs_stored = !entry.is_shard && !self.list_decides(entry);
            let blocks = |parent: &&String| match self.get(parent) {
                Some(parent) => parent.state != State::Finished,
                // A child that has started was let through before.
                None => !started && (needs_stored || listed.contains(parent)),
            };
            let parents = stored.iter().chain(listed.iter().filter(|parent| !stored.contains(parent)));
            let waits_for: Vec<String> = parents.filter(blocks).cloned().collect();
            let may_be_unseen = entry.lineage.as_ref().is_some_and(|lineage| !lineage.absence_is_real);
            let has_unseen = may_be_unseen && stored.iter().any(|parent| self.get(parent).is_none());
            let waits = !waits_for.is_empty();
            let blocked = waits || (has_unseen && !started);
            let are_parents_stored = entry.are_parents_stored
                || (entry.state == State::Open && !has_unseen && self.parents_to_store(key).is_none());

            unconfirmed |= blocked && !waits;
            if waits && !entry.is_wait_reported && self.wants(entry) {
                self.findings.push(Finding::Blocked { key: key.to_owned(), parents: waits_for });
            }
            self.entries[index].blocked = blocked;
            self.entries[index].is_wait_reported = waits;
            self.entries[index].are_parents_stored = are_parents_stored;
        }
        unconfirmed
    }
}
