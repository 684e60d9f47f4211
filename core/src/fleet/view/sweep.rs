//! What only a complete scan can tell: which rows are gone.

use super::{Entry, ME, NOBODY, Names, State, TableView};
use crate::Millis;

impl TableView {
    pub(super) fn vanish(&mut self, index: usize, now: Millis) {
        let Some((key, entry)) = self.entries.get_index_mut(index).filter(|(_, it)| it.state != State::Missing) else {
            return;
        };
        if entry.state != State::Finished && !entry.is_free() {
            let wait = if entry.is_long { self.timing.duration } else { entry.wait.into() };
            self.quarantines.insert(key.to_string(), now + wait);
            if entry.is_long && !entry.is_abandoned() && entry.holder() != ME {
                self.lost_holders.extend(self.names.id(entry.holder()).map(|id| (key.to_string(), id.to_owned())));
            }
        }
        self.back_offs.swap_remove(&**key);
        // The counter stays, so that a row that this worker creates starts above it.
        let Entry { counter, listed, listed_weight, rank, blocked, .. } = *entry;
        *entry = Entry { counter, listed, listed_weight, blocked, ..Entry::missing(rank, now) };
        self.note_change(index);
    }

    /// Draws the conclusions of a scan that ran from `started_at` to `now`.
    ///
    /// Returns whether a child waits only for a second scan to confirm that its parent has no row.
    pub fn sweep(&mut self, started_at: Millis, now: Millis) -> bool {
        let lag = self.timing.max_scan_lag();
        self.keyless_at = self.keyless_at.filter(|at| *at >= started_at);
        self.quarantines.retain(|_, safe_to_start_at| *safe_to_start_at > now);

        for index in 0..self.entries.len() {
            let entry = &self.entries[index];
            let may_be_keyless = self.keyless_at.is_some() && entry.state == State::Unusable;
            if entry.last_seen + lag < started_at && !may_be_keyless {
                self.vanish(index, now);
            }
        }
        let mut has_lineage = !self.listed_parents.is_empty();
        self.entries.retain(|_, entry| {
            has_lineage |= entry.lineage.is_some() || entry.blocked;
            entry.listed || entry.state != State::Missing
        });
        self.lost_holders.retain(|key, _| self.entries.get(&**key).is_some_and(|it| it.state == State::Missing));
        self.forget_names();
        has_lineage && self.find_blocked(started_at)
    }

    /// Every restart in the fleet brings a new id, so the unused ones must go now and then.
    fn forget_names(&mut self) {
        if self.names.len() > 2 * self.names_in_use + 64 {
            self.intern_anew(Names::new(self.names.me()));
        }
    }

    pub(super) fn intern_anew(&mut self, mut names: Names) {
        for entry in self.entries.values_mut() {
            entry.owner = names.intern(self.names.id(entry.owner), NOBODY);
            entry.checkpoint_owner = names.intern(self.names.id(entry.checkpoint_owner), NOBODY);
        }
        self.names_in_use = names.len();
        self.names = names;
        self.revision += 1;
    }
}
