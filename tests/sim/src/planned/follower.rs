//! A worker that does what docs/plans.md asks of one that follows plans, and no more.

use std::collections::BTreeMap;

use leasekit_core::{
    Millis, lease,
    plan::{Plan, Take},
    store::{Change, Condition, Edit, Outcome, Value, Write},
};

use super::{PlannedFleet, Scheduled};
use crate::checker::record_number;

/// When a question that got no answer is asked again.
const ASK_TIMEOUT_MS: Millis = 3_000;

pub(super) struct Follower {
    pub id: String,
    pub cap: Option<u32>,
    /// Its milliseconds in a true second.
    rate: u64,
    pub frozen_until: Millis,
    ask_at: Millis,
    /// When the last take of each key was sent.
    taken_at: BTreeMap<String, Millis>,
    pub holds: BTreeMap<String, Hold>,
}

pub(super) struct Hold {
    /// Its place in the judge's records.
    index: usize,
    counter: u64,
    record: u64,
    valid_ms: Millis,
    renew_at: Millis,
}

/// A write that awaits its outcome.
pub(super) enum Sent {
    Take { take: Box<Take>, at: Millis },
    Renewal { key: String, index: usize, counter: u64, at: Millis },
}

impl Follower {
    pub fn new(id: String, cap: Option<u32>, rate: u64) -> Follower {
        Follower { id, cap, rate, frozen_until: 0, ask_at: 0, taken_at: BTreeMap::new(), holds: BTreeMap::new() }
    }

    /// How long a time on its clock really is.
    fn truly(&self, duration: Millis) -> Millis {
        duration * 1000 / self.rate
    }
}

/// Expects the counter and both owner attributes, and advances the counter.
fn advance(
    key: &str,
    counter: u64,
    owner: &str,
    checkpoint_owner: Option<&str>,
    change: (&'static str, Edit),
) -> Write {
    let (text, number) = (|text: &str| Value::Text(text.into()), |number: u64| Value::Number(number.to_string()));
    let expect = [
        ("leaseCounter", Some(number(counter))),
        ("leaseOwner", Some(text(owner))),
        ("checkpointOwner", checkpoint_owner.map(text)),
    ];
    let next = || Edit::Set(number(counter + 1));
    let patch = [("leaseCounter", next()), ("leasekitCounter", next()), change];
    Write {
        key: key.to_owned(),
        expect: expect.map(|(name, equals)| Condition { attribute: name.into(), equals }).into(),
        patch: patch.map(|(name, edit)| Change { attribute: name.into(), edit }).into(),
        delete: false,
    }
}

impl PlannedFleet {
    pub(super) fn lapse(&mut self, follower: usize) {
        let now = self.fleet.now();
        self.followers[follower].holds.retain(|_, hold| now < self.judge.holds[hold.index].until);
    }

    pub(super) fn tend(&mut self, follower: usize) {
        self.lapse(follower);
        let (now, me, mut outbox) = (self.fleet.now(), &mut self.followers[follower], Vec::new());
        if me.ask_at <= now {
            me.ask_at = now + ASK_TIMEOUT_MS;
            outbox.push(Scheduled::Scan(follower, me.holds.keys().cloned().collect()));
        }
        for (key, hold) in me.holds.iter_mut().filter(|(_, hold)| hold.renew_at <= now) {
            (hold.renew_at, hold.record) = (now + hold.valid_ms / 3, hold.record + 1);
            let checkpoint = ("leasekitCursor", Edit::Set(Value::Text(hold.record.to_string())));
            let sent = Sent::Renewal { key: key.clone(), index: hold.index, counter: hold.counter, at: now };
            outbox.push(Scheduled::Write(Some((follower, sent)), advance(key, hold.counter, &me.id, None, checkpoint)));
        }
        outbox.into_iter().for_each(|scheduled| self.post(scheduled));
    }

    pub(super) fn follow(&mut self, follower: usize, plan: Plan) {
        let at = self.fleet.now();
        self.followers[follower].ask_at = at + plan.ask_again_ms;
        for take in plan.takes {
            if !self.followers[follower].holds.contains_key(&take.key) {
                self.followers[follower].taken_at.insert(take.key.clone(), at);
                let write = take.write.clone();
                self.post(Scheduled::Write(Some((follower, Sent::Take { take: Box::new(take), at })), write));
            }
        }
    }

    pub(super) fn written(&mut self, follower: usize, sent: Sent, outcome: Outcome) {
        let (now, me) = (self.fleet.now(), &mut self.followers[follower]);
        let (Outcome::Applied(row) | Outcome::Rejected(row)) = &outcome;
        let Some(lease) = row.as_ref().and_then(|row| lease::decode(row).ok().flatten()) else { return };
        let is_applied = matches!(outcome, Outcome::Applied(_));
        let record = lease.cursor.as_deref().map_or(0, record_number);
        match sent {
            Sent::Take { take, at } => {
                let until = at + me.truly(take.valid_ms);
                let is_new =
                    is_applied && now < until && me.taken_at[&take.key] == at && !me.holds.contains_key(&take.key);
                let Some(token) = take.token.filter(|_| is_new) else { return };
                let from = now + me.truly(take.work_after_ms);
                let index = self.judge.started(&self.fleet, &take.key, token, record, from..until);
                let hold =
                    Hold { index, counter: token, record, valid_ms: take.valid_ms, renew_at: at + take.valid_ms / 3 };
                me.holds.insert(take.key, hold);
            }
            Sent::Renewal { key, index, counter, at } => {
                let Some(hold) = me.holds.get(&key).filter(|hold| (hold.index, hold.counter) == (index, counter))
                else {
                    return;
                };
                if is_applied {
                    self.judge.renewed(index, at + me.truly(hold.valid_ms), record);
                    me.holds.entry(key).and_modify(|hold| hold.counter += 1);
                    return;
                }
                me.holds.remove(&key);
                self.judge.holds[index].until = now;
                if let (Some(next), true) = (&lease.owner, lease.checkpoint_owner.as_ref() == Some(&me.id)) {
                    let write = advance(&key, lease.counter, next, Some(&me.id), ("checkpointOwner", Edit::Remove));
                    self.post(Scheduled::Write(None, write));
                }
            }
        }
    }
}
