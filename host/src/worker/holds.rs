//! A worker's holds that have not ended.

use std::collections::{HashMap, HashSet};

use leasekit_core::{
    Now,
    base::{EndReason, Id},
};

use crate::{
    base::{clock::Clock, error::LeaseLost},
    hold::{Hold, SharedDeadline},
};

#[derive(Default)]
pub(crate) struct Holds {
    all: HashMap<Id, Hold>,
    shared: SharedDeadline,
    /// Those that have a deadline of their own.
    apart: HashSet<Id>,
}

impl Holds {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn get(&self, id: Id) -> Option<&Hold> {
        self.all.get(&id)
    }

    pub fn insert(&mut self, id: Id, hold: Hold) -> &Hold {
        self.apart.insert(id);
        self.all.entry(id).or_insert(hold)
    }

    pub fn remove(&mut self, id: Id) -> Option<Hold> {
        self.apart.remove(&id);
        self.all.remove(&id)
    }

    pub fn take_all(&mut self) -> HashMap<Id, Hold> {
        std::mem::take(&mut self.all)
    }

    pub fn extend(&mut self, id: Id, until: Now) {
        if let Some(hold) = self.all.get(&id) {
            hold.validity().extend(until);
            self.apart.insert(id);
        }
    }

    pub fn extend_all(&mut self, until: Now, except: Vec<Id>, clock: Clock) {
        let except: HashSet<Id> = except.into_iter().filter(|id| self.all.contains_key(id)).collect();
        for id in except.difference(&self.apart) {
            self.all[id].validity().detach();
        }
        self.shared.extend(until, clock);
        for id in self.apart.difference(&except) {
            self.all[id].validity().follow(&self.shared);
        }
        self.apart = except;
    }
}

impl Drop for Holds {
    fn drop(&mut self) {
        for hold in self.all.values() {
            let message = format!("the hold on {:?} is over: its worker was dropped", hold.key());
            hold.validity().end(LeaseLost::new(EndReason::Released, message));
        }
    }
}
