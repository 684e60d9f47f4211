//! What the worker rows add to the view.

use super::{Names, State, TableView};
use crate::Millis;

impl TableView {
    /// Makes the long rows of those who are gone count as expired. `is_gone` is asked once for each holder of one.
    pub fn abandon(&mut self, now: Millis, mut is_gone: impl FnMut(&str) -> bool) {
        let mut verdicts = vec![None; self.names.len()];
        for entry in self.entries.values_mut().filter(|entry| entry.is_long && !entry.is_abandoned()) {
            let id = self.names.id(entry.holder()).unwrap_or_default();
            if *verdicts[entry.holder() as usize].get_or_insert_with(|| is_gone(id)) {
                entry.wait = 0;
                entry.first_seen = now;
            }
        }
        self.lost_holders.retain(|_, id| !is_gone(id));
    }

    /// Who may still be working on a key whose long row has vanished.
    pub fn lost_holder(&self, key: &str) -> Option<&str> {
        self.get(key).filter(|entry| entry.state == State::Missing)?;
        self.lost_holders.get(key).map(String::as_str)
    }

    /// Goes on under a new id. The rows that name the former one are then like any peer's.
    pub fn rename(&mut self, me: &str) {
        self.intern_anew(Names::new(me));
    }
}
