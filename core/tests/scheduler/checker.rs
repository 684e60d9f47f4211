//! The six promises, judged from what applications and handlers see, and from what the store has applied.

use std::collections::BTreeMap;

use leasekit_core::scheduler::{When, caller::Order};

use crate::store::{Item, Store};

/// For how long an order that has failed can still take effect.
const LATE_MS: u64 = 20_000;
/// How far behind the store's clock a worker's reading can be, beside what a pause of its own costs.
const READING_MS: u64 = 1_500;
/// In a calm fleet, how often one key may be claimed ahead of another that has been due for longer.
const MOST_OVERTAKES: u32 = 30;

/// A run must complete that began at `since` or later.
#[derive(Debug)]
struct Debt {
    since: u64,
    is_wake: bool,
}

#[derive(Default)]
struct Key {
    last_token: u64,
    /// The token of the last checkpoint that was acknowledged.
    saved: u64,
    debts: Vec<Debt>,
    /// When the latest run began whose handler has completed.
    served_since: u64,
    /// The orders under way that can remove it, or replace its timer, and when the last such can have had an effect.
    removals: (u32, u64),
    timers: (u32, u64),
    /// From the store, each as a time and a place among its writes: the last claim, that of the last stored completion,
    /// and the last wake.
    claimed: (u64, u64),
    completed: Option<(u64, u64)>,
    woken: Option<u64>,
    /// The occurrence that the running claim found due, and those of the present timer that have completed.
    occurrence: Option<u64>,
    finished: Vec<u64>,
    is_timer_new: bool,
    timer_set: u64,
    /// Since when it has been due and waiting, and who has been claimed ahead of it.
    waiting: Option<(u64, BTreeMap<String, u32>)>,
}

#[derive(Default)]
pub struct Checker {
    keys: BTreeMap<String, Key>,
    writes: u64,
    pub is_calm: bool,
}

fn keys_of(order: &Order) -> Vec<String> {
    match order {
        Order::Wake(keys) | Order::Unschedule(keys) | Order::Remove(keys) | Order::Schedule { keys, .. } => {
            keys.clone()
        }
        Order::Rewind { key, .. } => vec![key.clone()],
        _ => Vec::new(),
    }
}

impl Checker {
    fn key(&mut self, key: &str) -> &mut Key {
        self.keys.entry(key.into()).or_default()
    }

    pub fn ordered(&mut self, order: &Order) {
        for key in keys_of(order) {
            let key = self.key(&key);
            if let Order::Remove(_) = order {
                key.removals.0 += 1;
                key.debts.clear();
            }
            if let Order::Remove(_) | Order::Unschedule(_) | Order::Schedule { .. } = order {
                key.timers.0 += 1;
                key.debts.retain(|debt| debt.is_wake);
            }
        }
    }

    /// `is_new` is false for a timer that the key has had before, which may have fired already.
    pub fn answered(&mut self, order: &Order, is_new: bool, is_stored: bool, called_at: u64, now: u64) {
        let over_at = if is_stored { now } else { now + LATE_MS };
        for key in keys_of(order) {
            let key = self.key(&key);
            let is_alone = |(count, until): (u32, u64), own| count == own && until < called_at;
            let debt = match order {
                Order::Wake(_) if is_alone(key.removals, 0) => Some(Debt { since: called_at, is_wake: true }),
                Order::Schedule { when: When::AtMs(at), .. } if is_new && is_alone(key.timers, 1) => {
                    Some(Debt { since: called_at.max(*at as u64), is_wake: false })
                }
                _ => None,
            };
            key.debts.extend(debt.filter(|debt| is_stored && debt.since > key.served_since));
            if let Order::Remove(_) = order {
                key.removals = (key.removals.0 - 1, key.removals.1.max(over_at));
            }
            if let Order::Remove(_) | Order::Unschedule(_) | Order::Schedule { .. } = order {
                key.timers = (key.timers.0 - 1, key.timers.1.max(over_at));
            }
        }
    }

    /// Takes in that a handler will remove its key, and the timer with it.
    pub fn will_remove(&mut self, key: &str, until: u64) {
        let key = self.key(key);
        key.debts.retain(|debt| debt.is_wake);
        key.timers.1 = key.timers.1.max(until + LATE_MS);
    }

    pub fn saved(&mut self, key: &str, token: u64) {
        let key = self.key(key);
        key.saved = key.saved.max(token);
    }

    /// `row` is the one that its claim left.
    pub fn started(&mut self, name: &str, token: u64, cursor: Option<&str>, scheduled_for: u64, row: &Item, now: u64) {
        let key = self.key(name);
        assert!(token > key.last_token, "promise 1 is broken: the token of {name} has not risen");
        key.last_token = token;
        let resumes_from = cursor.map_or(0, |cursor| cursor.parse().unwrap());
        assert!(resumes_from >= key.saved, "promise 1 is broken: {name} has lost a checkpoint");

        let is_woken = key.woken.is_some_and(|woken| key.completed.is_none_or(|(_, claimed)| woken > claimed));
        let is_for = |name| row.number(name) == Some(scheduled_for);
        if is_for("timerAt") && !is_woken {
            assert!(scheduled_for <= now, "promise 4 is broken: {name} runs {} ms early", scheduled_for - now);
            assert!(!key.finished.contains(&scheduled_for), "promise 4 is broken: an occurrence of {name} runs again");
            let was_missed = !key.is_timer_new && key.completed.is_some_and(|(at, _)| scheduled_for + READING_MS < at);
            assert!(!was_missed, "promise 4 is broken: missed occurrences of {name} have not merged");
        } else if is_for("againAt") && !is_woken {
            assert!(scheduled_for <= now, "promise 4 is broken: {name} runs again {} ms early", scheduled_for - now);
        } else {
            assert!(is_woken, "promise 3 is broken: {name} runs with no wake since its last completed run began");
        }
        key.occurrence = Some(scheduled_for).filter(|_| is_for("timerAt") && key.timer_set < key.claimed.1);
    }

    /// Takes in that a handler has returned without an error, and without having been told to.
    pub fn completed(&mut self, key: &str, began_at: u64) {
        let key = self.key(key);
        key.served_since = key.served_since.max(began_at);
        key.debts.retain(|debt| debt.since > began_at);
    }

    pub fn written(&mut self, name: &str, old: &Item, new: &Item, now: u64) {
        self.writes += 1;
        let (place, is_calm) = (self.writes, self.is_calm);
        let is_claim = old.text("leaseOwner").is_none() && new.text("leaseOwner").is_some();
        let key = self.key(name);
        let due_since = key.waiting.take_if(|_| !new.is_in("waiting")).map(|(since, _)| since);
        if is_claim {
            (key.claimed, key.occurrence) = ((now, place), None);
        }
        if old.number("wokenAt").is_none() && new.number("wokenAt").is_some() {
            key.woken = Some(place);
        }
        let is_release = old.text("leaseOwner").is_some() && new.text("leaseOwner").is_none();
        if is_release
            && new.text("lastOutcome") == Some("completed")
            && new.number("lastRunAt") != old.number("lastRunAt")
        {
            key.completed = Some(key.claimed);
            key.is_timer_new &= key.occurrence.is_none();
            key.finished.extend(key.occurrence);
        }
        if old.text("timer") != new.text("timer") {
            (key.finished, key.occurrence, key.is_timer_new, key.timer_set) = (Vec::new(), None, true, place);
        }
        // Only a removal or a rewind may take a checkpoint away.
        if old.0["removing"].is_object() || old.0["rewindTo"].is_object() || name.starts_with("steered") {
            key.saved = 0;
        }
        if new.is_in("waiting") {
            let due_at = ["owedAt", "timerAt", "againAt"].iter().filter_map(|name| new.number(name)).min();
            let since = due_at.unwrap_or(u64::MAX).max(new.number("retryAt").unwrap_or(0));
            let known = key.waiting.take().filter(|(former, _)| *former <= now && since <= now);
            key.waiting = known.or(Some((since.max(now), BTreeMap::new())));
        }
        let Some(due_since) = due_since.filter(|_| is_claim && is_calm) else { return };
        for (other, key) in &mut self.keys {
            if let Some((_, ahead)) =
                key.waiting.as_mut().filter(|(since, _)| since.saturating_add(READING_MS) < due_since)
            {
                let count = ahead.entry(name.into()).or_default();
                *count += 1;
                assert!(*count <= MOST_OVERTAKES, "promise 5 is broken: {name} starves {other}");
            }
        }
    }

    /// A key that is owed a run must be where a worker or an operator will find it.
    pub fn check_debts(&self, name: &str, store: &Store) {
        let debt = self.keys.get(name).and_then(|key| key.debts.first()).filter(|_| !store.is_indexed(name));
        assert!(
            debt.is_none(),
            "promise {} is broken: {name} has left the index with {debt:?}",
            promise_of(debt.unwrap())
        );
    }

    pub fn check_paid(&self, before: u64, is_exempt: impl Fn(&str) -> bool) {
        for (name, key) in self.keys.iter().filter(|(name, _)| !is_exempt(name)) {
            let debt = key.debts.iter().find(|debt| debt.since < before);
            assert!(
                debt.is_none(),
                "promise {} is broken: {name} never completed a run for {debt:?}",
                promise_of(debt.unwrap())
            );
        }
    }
}

fn promise_of(debt: &Debt) -> u8 {
    if debt.is_wake { 2 } else { 4 }
}
