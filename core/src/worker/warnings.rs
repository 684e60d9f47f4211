//! What is allowed, and is most likely a mistake. Each is said once.

use super::{Context, Event};
use crate::{
    base::{
        hash::{Map, rank},
        limits::MAX_HEARTBEAT_WORKERS,
        text::{count, excerpt},
    },
    fleet::view::State,
    lease::attribute::LOCK_PREFIX,
};

/// How often in a row one key's handler must return at once.
const QUICK_RETURNS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mistake {
    UnknownParent,
    LockKey,
    Finished,
    EmptyList,
    QuickReturn,
    TooManyWorkers,
}

#[derive(Debug, Default)]
pub(super) struct Warnings {
    said: Vec<Mistake>,
    had_keys: bool,
    /// Whether a scan has followed the first list.
    has_checked: bool,
    /// Whether the list has changed since it was held against the table.
    pub is_list_new: bool,
    quick_returns: u32,
    first_quick_key: String,
    /// The bad keys of the last listing, by their hashes.
    bad_keys: Map<u64, ()>,
}

impl Warnings {
    fn warn(&mut self, mistake: Mistake, key: &str, text: String, cx: &mut Context) {
        if !self.said.contains(&mistake) {
            self.said.push(mistake);
            cx.report(Event::Warning { key: key.to_owned(), text });
        }
    }

    pub fn listed<'a>(&mut self, mut keys: impl ExactSizeIterator<Item = &'a str>, cx: &mut Context) {
        if std::mem::replace(&mut self.had_keys, keys.len() > 0) && keys.len() == 0 {
            let text = "the list of keys has turned empty, so all work stops; if the listing failed, let it throw";
            self.warn(Mistake::EmptyList, "", text.into(), cx);
        }
        if let Some(key) = keys.find(|key| key.starts_with(LOCK_PREFIX)) {
            let text = format!("the key {:?} shares its row with the lock of that name; rename it", excerpt(key));
            self.warn(Mistake::LockKey, key, text, cx);
        }
    }

    /// Says which keys of a listing are bad, when there is one that the listing before did not have.
    pub fn bad_keys(&mut self, faults: &[(&str, String)], cx: &mut Context) {
        let former =
            std::mem::replace(&mut self.bad_keys, faults.iter().map(|(key, _)| (rank(key).into(), ())).collect());
        if let Some((key, fault)) = faults.iter().find(|(key, _)| !former.contains_key(&u64::from(rank(key)))) {
            let text = format!("the listing has {}, and the rest of it is used: {fault}", count(faults.len(), "fault"));
            cx.report(Event::Warning { key: excerpt(key), text });
        }
    }

    /// Holds the list against the table. After the first time, finished keys are normal.
    pub fn scanned(&mut self, cx: &mut Context) {
        if !self.had_keys || !std::mem::take(&mut self.is_list_new) {
            return;
        }
        let is_first = !std::mem::replace(&mut self.has_checked, true);
        let (mut finished, mut orphan) = (Vec::new(), None);
        for (key, entry) in cx.table.iter().filter(|(_, entry)| entry.listed) {
            if entry.state == State::Finished && is_first {
                finished.push(key);
            } else if entry.blocked
                && !entry.started
                && let Some(parent) = cx.table.listed_parents(key).iter().find(|it| cx.table.get(it).is_none())
            {
                orphan.get_or_insert_with(|| (key.to_owned(), excerpt(parent)));
            }
        }
        let (number, first) = (finished.len(), finished.first().map(ToString::to_string));
        if let Some(key) = first {
            let text = format!(
                "{} finished earlier will not run, such as {:?}; to start again, use `leasekit rewind KEY --to oldest` \
                 or another store",
                count(number, "key"),
                excerpt(&key)
            );
            self.warn(Mistake::Finished, &key, text, cx);
        }
        if let Some((key, parent)) = orphan {
            let text = format!(
                "{:?} waits for its parent {parent:?}, which is neither listed nor stored; check its name, or take it \
                 out of the parents if it is done",
                excerpt(&key)
            );
            self.warn(Mistake::UnknownParent, &key, text, cx);
        }
    }

    pub fn too_many_workers(&mut self, cx: &mut Context) {
        let text = format!(
            "more than {MAX_HEARTBEAT_WORKERS} workers send heartbeats, which is the limit: each reads the rows of \
             all, so the cost grows with their square; run fewer and larger workers, or split the keys over two stores"
        );
        self.warn(Mistake::TooManyWorkers, "", text, cx);
    }

    pub fn returned(&mut self, key: &str, is_at_once: bool, cx: &mut Context) {
        if !is_at_once {
            self.quick_returns = 0;
            return;
        }
        if self.quick_returns == 0 {
            key.clone_into(&mut self.first_quick_key);
        }
        self.quick_returns = self.quick_returns.saturating_add((self.first_quick_key == key).into());
        if self.quick_returns == QUICK_RETURNS {
            let text = format!(
                "the handler of {:?} keeps returning at once, so its key rests for longer each time; work until its \
                 signal fires, or finish the lease",
                excerpt(key)
            );
            self.warn(Mistake::QuickReturn, key, text, cx);
        }
    }
}
