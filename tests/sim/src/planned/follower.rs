//! A worker that does what docs/guides/plans.md asks of one that follows plans, and no more.

use std::collections::BTreeMap;

use leasekit_core::{
    Millis, Now,
    plan::{Claim, Next, Order, Plan, Take},
    store::{Outcome, Reply, StoreError, StoreErrorKind},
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
    /// Each valid hold's place in the judge's records.
    pub holds: BTreeMap<String, usize>,
    /// Every hold so far, by that place. One that is over may still be writing.
    claims: BTreeMap<usize, Hold>,
}

struct Hold {
    claim: Claim,
    /// The last checkpoint that was ordered.
    record: u64,
    valid_ms: Millis,
    renew_at: Millis,
    /// How many writes it has sent, and whether the last is awaited.
    writes: u64,
    is_awaiting: bool,
}

/// A write that awaits its outcome.
pub(super) enum Sent {
    Take { take: Box<Take>, at: Millis },
    Order { index: usize, number: u64 },
}

impl Follower {
    pub fn new(id: String, cap: Option<u32>, rate: u64) -> Follower {
        let (taken_at, holds, claims) = Default::default();
        Follower { id, cap, rate, frozen_until: 0, ask_at: 0, taken_at, holds, claims }
    }

    /// What its clocks show at a true time.
    fn clocks(&self, time: Millis) -> Now {
        Now { monotonic: time * self.rate / 1000, wall: time * self.rate / 1000 }
    }

    /// The first true time at which its clocks show this.
    fn truly(&self, shown: Millis) -> Millis {
        (shown * 1000).div_ceil(self.rate)
    }
}

impl PlannedFleet {
    pub(super) fn lapse(&mut self, follower: usize) {
        let now = self.fleet.now();
        self.followers[follower].holds.retain(|_, index| now < self.judge.holds[*index].until);
    }

    pub(super) fn tend(&mut self, follower: usize) {
        self.lapse(follower);
        let (now, me) = (self.fleet.now(), &mut self.followers[follower]);
        let due: Vec<usize> = me.holds.values().copied().filter(|index| me.claims[index].renew_at <= now).collect();
        if me.ask_at <= now {
            me.ask_at = now + ASK_TIMEOUT_MS;
            let scan = Scheduled::Scan(follower, me.holds.keys().cloned().collect());
            self.post(scan);
        }
        for index in due {
            self.order(follower, index);
        }
    }

    fn order(&mut self, follower: usize, index: usize) {
        let (now, me) = (self.fleet.now(), &mut self.followers[follower]);
        let clocks = me.clocks(now);
        let hold = me.claims.get_mut(&index).expect("every hold has its claim");
        hold.renew_at = now + hold.valid_ms / 3;
        if std::mem::take(&mut hold.is_awaiting) {
            hold.claim.receive(Reply::Failed(StoreError::new(StoreErrorKind::Unavailable, "no reply")), clocks);
        }
        let order = if !hold.claim.is_held(clocks) {
            Order::Renew
        } else if hold.claim.is_wanted() {
            self.judge.end(index, now);
            Order::Release
        } else {
            hold.record += 1;
            Order::Checkpoint(hold.record.to_string())
        };
        let next = hold.claim.order(order, clocks);
        self.go_on(follower, index, next);
    }

    fn go_on(&mut self, follower: usize, index: usize, next: Next) {
        let (now, me) = (self.fleet.now(), &mut self.followers[follower]);
        let until = me.truly(me.claims[&index].claim.until().monotonic);
        let hold = me.claims.get_mut(&index).expect("every hold has its claim");
        match next {
            Next::Send(write) => {
                (hold.writes, hold.is_awaiting) = (hold.writes + 1, true);
                let sent = Sent::Order { index, number: hold.writes };
                self.post(Scheduled::Write(Some((follower, sent)), write));
            }
            Next::Done if now < self.judge.holds[index].until => {
                self.judge.renewed(index, until, hold.record);
                if hold.claim.is_wanted() {
                    hold.renew_at = now;
                }
            }
            Next::Refused(_) => self.judge.end(index, now),
            Next::Done | Next::Failed(_) => {}
        }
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
        let (clocks, reply) = (me.clocks(now), Reply::Written(outcome));
        match sent {
            Sent::Take { take, at } => {
                let claim = Claim::new((&*take).into(), me.clocks(at), reply, clocks).expect("the reply is whole");
                let is_new = me.taken_at[&take.key] == at && !me.holds.contains_key(&take.key);
                let Some(claim) = claim.filter(|claim| is_new && clocks.is_before(claim.until())) else { return };
                let record = claim.cursor().filter(|it| it != "TRIM_HORIZON").as_deref().map_or(0, record_number);
                let valid = me.truly(clocks.monotonic + take.work_after_ms)..me.truly(claim.until().monotonic);
                let index =
                    self.judge.started(&self.fleet, &take.key, claim.token(), record, valid.start.max(now)..valid.end);
                let (valid_ms, renew_at) = (take.valid_ms, at + take.valid_ms / 3);
                me.claims.insert(index, Hold { claim, record, valid_ms, renew_at, writes: 0, is_awaiting: false });
                me.holds.insert(take.key, index);
            }
            Sent::Order { index, number } => {
                let Some(hold) = me.claims.get_mut(&index).filter(|it| it.is_awaiting && it.writes == number) else {
                    return;
                };
                hold.is_awaiting = false;
                let next = hold.claim.receive(reply, clocks);
                self.go_on(follower, index, next);
            }
        }
    }
}
