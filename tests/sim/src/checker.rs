//! Promises 1 to 3, judged in true time from what handlers and the table see.

use std::{collections::HashMap, fmt};

use leasekit_core::{
    Millis, Now,
    base::EndReason,
    store::{Edit, Value, Write},
    stores::postgres::ends_transactions,
};

use crate::Pid;

/// A broken promise.
#[derive(Clone, Debug)]
pub struct Violation {
    /// Which, from 1 to 4.
    pub promise: u8,
    /// The key concerned, if it is one key.
    pub key: Option<String>,
    /// What happened.
    pub what: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "promise {} is broken: {}", self.promise, self.what)
    }
}

/// One hold, as its handler saw it. Times are true times.
#[derive(Clone, Debug)]
pub struct Hold {
    /// The unit of work.
    pub key: String,
    /// The worker.
    pub pid: Pid,
    /// The fencing token.
    pub token: u64,
    /// When the handler started.
    pub started_at: Millis,
    /// The record number that it resumed after.
    pub resumed_from: u64,
    /// The last record that it has processed.
    pub processed: u64,
    /// When the worker ended the hold, or died.
    pub ended_at: Option<Millis>,
    /// Why the worker ended it.
    pub reason: Option<EndReason>,
    /// When the handler returned.
    pub returned_at: Option<Millis>,
    /// The deadline on the worker's own clocks.
    pub until: Now,
    /// How often the row had been deleted before the claim.
    incarnation: u32,
    /// Its claim's place among the key's.
    claim: usize,
}

/// A write that gave a row to a worker.
#[derive(Debug)]
struct Claim {
    /// `None` if KCL made it, which does not ask the holder.
    token: Option<u64>,
    incarnation: u32,
}

#[derive(Debug, Default)]
struct History {
    /// Indexes of this key's holds, oldest first.
    holds: Vec<usize>,
    incarnation: u32,
    /// The worker whose claim the table applied last; `None` for a KCL worker.
    claimant: Option<Pid>,
    /// In the order that the table applied them.
    claims: Vec<Claim>,
    /// The KCL workers that are working on the key, each with its claim.
    kcl_holds: Vec<(usize, usize)>,
    stored: u64,
    acknowledged: u64,
    finished: bool,
    was_ever_finished: bool,
    /// On PostgreSQL, the last claim's transactions could no longer commit.
    is_fenced: bool,
}

impl History {
    /// Whether the later of two claims, or one between them, is KCL's. Only then may their holds overlap.
    fn kcl_came_between(&self, one: usize, other: usize) -> bool {
        let later = &self.claims[one.min(other)..=one.max(other)][1..];
        later.iter().any(|claim| claim.token.is_none())
    }

    /// Whether the row, as of this claim and incarnation, had been taken from `hold` without asking.
    fn excuses_overlap(&self, hold: &Hold, claim: usize, incarnation: u32) -> bool {
        // Whoever deletes a held row takes away the only evidence of its holder.
        hold.incarnation != incarnation || self.kcl_came_between(hold.claim, claim)
    }
}

/// Everything that has happened to every key.
#[derive(Debug, Default)]
pub struct Checker {
    /// Every hold so far, in order of start.
    pub holds: Vec<Hold>,
    /// The first broken promise.
    pub violation: Option<Violation>,
    /// How often a worker or an operator took a key while a hold on it was valid, where that breaks no promise.
    pub excused_overlaps: u64,
    /// How often KCL took or assigned a row, or a row was deleted.
    pub excuses: u64,
    /// The parents that each listed key has in every worker's list.
    pub parents: HashMap<String, Vec<String>>,
    keys: HashMap<String, History>,
}

/// The number in a cursor or position. Real sequence numbers are wider, so the last digits count.
pub(crate) fn record_number(cursor: &str) -> u64 {
    cursor[cursor.len().saturating_sub(12)..].parse().unwrap_or(0)
}

fn text_set_by<'a>(write: &'a Write, attribute: &str) -> Option<&'a str> {
    write.patch.iter().find(|change| change.attribute == attribute).and_then(|change| match &change.edit {
        Edit::Set(Value::Text(text) | Value::Number(text)) => Some(&**text),
        _ => None,
    })
}

impl Checker {
    /// This key's holds, oldest first.
    pub fn holds_of(&self, key: &str) -> impl DoubleEndedIterator<Item = &Hold> {
        self.keys.get(key).into_iter().flat_map(|history| &history.holds).map(|&index| &self.holds[index])
    }

    pub(crate) fn fail(&mut self, promise: u8, key: &str, what: String) {
        self.violation.get_or_insert(Violation { promise, key: Some(key.to_owned()), what });
    }

    fn history(&mut self, key: &str) -> &mut History {
        if !self.keys.contains_key(key) {
            self.keys.insert(key.to_owned(), History::default());
        }
        self.keys.get_mut(key).expect("it was just inserted")
    }

    /// Takes in a write that the table applied. `writer` is `None` for KCL.
    pub(crate) fn applied(&mut self, writer: Option<Pid>, write: &Write, is_claim: bool) {
        let key = &*write.key;
        self.excuses += u64::from(is_claim);
        let history = self.history(key);
        let was_fenced = history.is_fenced;
        history.is_fenced |= ends_transactions(write);
        if is_claim || ["leaseOwner", "leasekitDurationMs"].iter().all(|name| text_set_by(write, name).is_some()) {
            history.claimant = writer;
            let token = writer.and(text_set_by(write, "leaseCounter")).and_then(|counter| counter.parse().ok());
            history.claims.push(Claim { token, incarnation: history.incarnation });
            history.is_fenced = false;
            if token.is_some() && !ends_transactions(write) {
                self.fail(3, key, format!("a claim of {key} would let a former holder's transaction commit"));
            }
        }
        let history = self.history(key);
        let position = text_set_by(write, "checkpoint").filter(|position| *position != "TRIM_HORIZON");
        let Some(cursor) = text_set_by(write, "leasekitCursor").or(position) else { return };
        let (before, was_finished, claimant) = (history.stored, history.finished, history.claimant);
        history.finished |= position == Some("SHARD_END");
        history.was_ever_finished |= history.finished;
        let after = if cursor == "SHARD_END" { before } else { record_number(cursor) };
        history.stored = after;
        let last_claim = history.claims.len().wrapping_sub(1);
        let is_of_last_claim = self.holds_of(key).any(|hold| hold.claim == last_claim);
        if writer.is_some() && writer != claimant {
            self.fail(3, key, format!("{key} stored the checkpoint {after} of a former holder"));
        } else if writer.is_some() && !was_finished && (was_fenced || !is_of_last_claim) {
            self.fail(3, key, format!("the holder of {key} can checkpoint, but could not in a transaction"));
        } else if after < before || (was_finished && position != Some("SHARD_END")) {
            self.fail(3, key, format!("the checkpoint of {key} went back from {before} to {after}"));
        }
    }

    /// Takes in that a KCL worker starts on a key that it has just taken.
    pub(crate) fn kcl_started(&mut self, key: &str, peer: usize, is_held: bool) {
        self.excused_overlaps += u64::from(is_held);
        self.kcl_stopped(key, peer);
        let history = self.history(key);
        history.kcl_holds.push((peer, history.claims.len() - 1));
    }

    pub(crate) fn kcl_stopped(&mut self, key: &str, peer: usize) {
        self.history(key).kcl_holds.retain(|(holder, _)| *holder != peer);
    }

    /// Takes in that a transaction, or its loss, has left the checkpoint at `record`.
    pub(crate) fn transacted(&mut self, key: &str, record: u64) {
        self.history(key).stored = record;
    }

    pub(crate) fn deleted(&mut self, key: &str) {
        self.excuses += 1;
        let history = self.history(key);
        history.incarnation += 1;
        (history.stored, history.acknowledged, history.finished) = (0, 0, false);
    }

    /// Takes in a new hold, and returns its index. `is_valid` reads the clocks of a hold's worker.
    pub(crate) fn started(&mut self, mut hold: Hold, is_valid: impl Fn(&Hold) -> bool) -> usize {
        let (key, index) = (hold.key.clone(), self.holds.len());
        let history = self.history(&key);
        let Some(claim) = history.claims.iter().rposition(|claim| claim.token == Some(hold.token)) else {
            self.fail(2, &key, format!("no claim of {key} gave the token {}", hold.token));
            self.holds.push(hold);
            return index;
        };
        hold.claim = claim;
        hold.incarnation = history.claims[claim].incarnation;
        let is_current = hold.incarnation == history.incarnation;
        let acknowledged = history.acknowledged;
        let was_overtaken = history.kcl_came_between(claim, history.claims.len() - 1);
        history.holds.push(index);

        // Beside KCL or a deleted row, a claim can be overtaken before its reply arrives.
        let is_excused = was_overtaken || !is_current;
        let newest = self.holds_of_before(&key, index).map(|earlier| earlier.token).max();
        if newest >= Some(hold.token) && !is_excused {
            self.fail(2, &key, format!("{key} got the token {} after {}", hold.token, newest.unwrap_or(0)));
        }
        if hold.resumed_from < acknowledged && !is_excused {
            self.fail(
                3,
                &key,
                format!("{key} resumed from {}, but {acknowledged} was acknowledged", hold.resumed_from),
            );
        }
        if self.holds_of_before(&key, index).any(|earlier| earlier.pid == hold.pid && earlier.returned_at.is_none()) {
            self.fail(1, &key, format!("one worker runs two handlers on {key}"));
        }
        self.holds.push(hold);
        self.check_alone(index, is_valid);
        index
    }

    /// Takes in that a key that is no shard starts. None may before its parents have finished.
    pub(crate) fn check_parents(&mut self, key: &str) {
        let is_open = |parent: &&String| !self.keys.get(*parent).is_some_and(|history| history.was_ever_finished);
        if let Some(parent) = self.parents.get(key).into_iter().flatten().find(is_open) {
            self.fail(4, key, format!("{key} starts before its parent {parent} has finished"));
        }
    }

    fn holds_of_before(&self, key: &str, index: usize) -> impl Iterator<Item = &Hold> {
        self.keys[key].holds.iter().filter(move |other| **other < index).map(|&other| &self.holds[other])
    }

    pub(crate) fn extended(&mut self, index: usize, until: Now, is_valid: impl Fn(&Hold) -> bool) {
        let was_valid = is_valid(&self.holds[index]);
        self.holds[index].until = until;
        let hold = &self.holds[index];
        if hold.ended_at.is_some() || (!was_valid && is_valid(hold)) {
            let key = hold.key.clone();
            self.fail(1, &key, format!("the hold on {key} with token {} came back after it had ended", hold.token));
        }
    }

    fn check_alone(&mut self, index: usize, is_valid: impl Fn(&Hold) -> bool) {
        let hold = &self.holds[index];
        let history = &self.keys[&hold.key];
        let mut rivals = Vec::new();
        for rival in self.holds_of_before(&hold.key, index).filter(|rival| is_valid(rival)) {
            let is_excused = history.excuses_overlap(rival, hold.claim, hold.incarnation);
            rivals.push((format!("that with token {}", rival.token), is_excused));
        }
        for (_, claim) in &history.kcl_holds {
            rivals.push(("KCL's".into(), history.kcl_came_between(*claim, hold.claim)));
        }
        let (key, token) = (hold.key.clone(), hold.token);
        for (rival, is_excused) in rivals {
            if is_excused {
                self.excused_overlaps += 1;
            } else {
                self.fail(1, &key, format!("the hold on {key} with token {token} starts while {rival} is valid"));
            }
        }
    }

    /// Takes in that an operator has changed a row's counter or deleted it, which is judged as a worker's claim is.
    pub(crate) fn operator_took(&mut self, key: &str, is_valid: impl Fn(&Hold) -> bool) {
        let Some(history) = self.keys.get(key) else { return };
        let is_excused = |hold| history.excuses_overlap(hold, history.claims.len() - 1, history.incarnation);
        let verdicts: Vec<bool> = self.holds_of(key).filter(|hold| is_valid(hold)).map(is_excused).collect();
        if verdicts.contains(&false) {
            self.fail(1, key, format!("the operator took {key} from a valid hold"));
        } else {
            self.excused_overlaps += verdicts.len() as u64;
        }
    }

    pub(crate) fn acknowledged(&mut self, index: usize, record: u64) {
        let (key, incarnation) = (self.holds[index].key.clone(), self.holds[index].incarnation);
        let history = self.history(&key);
        if incarnation == history.incarnation {
            history.acknowledged = history.acknowledged.max(record);
            // On a shard, finishing replaces the position.
            if history.stored < record && !history.finished {
                let stored = history.stored;
                self.fail(
                    3,
                    &key,
                    format!("checkpoint {record} of {key} was acknowledged, but the table has {stored}"),
                );
            }
        }
    }
}

impl Hold {
    pub(crate) fn new(key: String, pid: Pid, token: u64, time: Millis, resumed_from: u64, until: Now) -> Hold {
        Hold {
            key,
            pid,
            token,
            started_at: time,
            resumed_from,
            processed: resumed_from,
            ended_at: None,
            reason: None,
            returned_at: None,
            until,
            incarnation: 0,
            claim: 0,
        }
    }
}
