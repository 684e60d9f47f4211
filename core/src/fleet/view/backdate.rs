//! For a view that lives for one scan, and is told what came before.

use super::TableView;
use crate::Millis;

impl TableView {
    /// Records that an entry has been as it is since `first_seen`, and its parents known since `known_since`.
    pub fn backdate(&mut self, index: usize, first_seen: Millis, known_since: Millis) {
        let entry = &mut self.entries[index];
        entry.first_seen = first_seen;
        entry.still_for = (entry.last_seen - first_seen).try_into().unwrap_or(u32::MAX);
        if let Some(lineage) = &mut entry.lineage {
            lineage.known_since = known_since;
        }
    }
}
