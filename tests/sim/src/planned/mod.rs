//! Workers that only follow plans, made on machines whose clocks differ and with whatever memo comes to hand.
//!
//! They share the table and the fault rates of a [`Fleet`], so that they can work beside its workers.

mod follower;
mod judge;

use std::collections::BTreeMap;

use follower::{Follower, Sent};
pub use judge::Judge;
use leasekit_core::{
    Millis,
    plan::{self, Page, Plan, Settings},
    store::{Outcome, Write},
};

use crate::{Fleet, network::CALL_MS};

const TICK_MS: Millis = 20;
const WALL_EPOCH: Millis = 1_800_000_000_000;

/// Chances per thousand plans of each way to get a wrong memo.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoFaults {
    /// There is none.
    pub lost: u32,
    /// It is any earlier one.
    pub old: u32,
    /// One character is changed.
    pub damaged: u32,
}

enum Scheduled {
    /// A follower's question reaches the table, with the keys that it held when it asked.
    Scan(usize, Vec<String>),
    Scanned(usize, Vec<String>, Vec<Page>),
    Answer(usize, Plan),
    /// Without a sender, nobody hears the outcome.
    Write(Option<(usize, Sent)>, Write),
    Written(usize, Sent, Outcome),
}

/// A fleet with followers of plans in it.
pub struct PlannedFleet {
    /// The table, the fault rates and any ordinary workers.
    pub fleet: Fleet,
    /// What each plan is asked with, apart from the worker.
    pub settings: Settings,
    /// The most that a planning machine's clock is really off.
    pub true_skew: Millis,
    /// What happens to memos.
    pub memo_faults: MemoFaults,
    /// Whether all followers use one memo, or each its own.
    pub shares_memo: bool,
    /// Every follower's holds, and the first broken promise.
    pub judge: Judge,
    followers: Vec<Follower>,
    /// Every memo so far, by whose it is.
    memos: BTreeMap<usize, Vec<String>>,
    agenda: BTreeMap<(Millis, u64), Scheduled>,
    sequence: u64,
}

impl PlannedFleet {
    /// No followers yet, and clocks that keep to the default skew.
    pub fn new(fleet: Fleet) -> PlannedFleet {
        PlannedFleet {
            fleet,
            settings: Settings::new("leases", ""),
            true_skew: plan::DEFAULT_MAX_CLOCK_SKEW_MS,
            memo_faults: MemoFaults::default(),
            shares_memo: true,
            judge: Judge::default(),
            followers: Vec::new(),
            memos: BTreeMap::new(),
            agenda: BTreeMap::new(),
            sequence: 0,
        }
    }

    /// Starts a follower whose own clock drifts by up to 5%.
    pub fn start(&mut self, cap: Option<u32>) -> usize {
        let rate = self.fleet.rng.u64(950..=1050);
        self.followers.push(Follower::new(format!("follower#{}", self.followers.len()), cap, rate));
        self.followers.len() - 1
    }

    /// Kills a follower. Its holds count as valid until they run out.
    pub fn crash(&mut self, follower: usize) {
        self.followers[follower].frozen_until = Millis::MAX;
    }

    /// Freezes a follower while its clock runs on.
    pub fn pause(&mut self, follower: usize, duration: Millis) {
        let until = &mut self.followers[follower].frozen_until;
        *until = (*until).max(self.fleet.now() + duration);
    }

    /// The followers that have not crashed.
    pub fn members(&self) -> Vec<usize> {
        (0..self.followers.len()).filter(|&follower| self.followers[follower].frozen_until != Millis::MAX).collect()
    }

    /// How many valid holds each follower and ordinary worker has, lowest first.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts = self.fleet.counts();
        counts.extend(self.members().into_iter().map(|follower| self.followers[follower].holds.len()));
        counts.sort_unstable();
        counts
    }

    /// Lets time pass, up to the first promise that a follower breaks.
    pub fn run_for(&mut self, duration: Millis) {
        let end = self.fleet.now() + duration;
        while self.fleet.now() < end && self.judge.violation.is_none() {
            self.fleet.run_for(TICK_MS);
            self.judge.watch(&self.fleet);
            let now = self.fleet.now();
            while let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= now) {
                let scheduled = next.remove();
                self.run_scheduled(scheduled);
            }
            for follower in 0..self.followers.len() {
                if self.followers[follower].frozen_until <= now {
                    self.tend(follower);
                }
            }
        }
    }

    fn schedule(&mut self, delay: Millis, scheduled: Scheduled) {
        self.sequence += 1;
        self.agenda.insert((self.fleet.now() + CALL_MS + delay, self.sequence), scheduled);
    }

    /// Sends a message through the fault rates.
    fn post(&mut self, scheduled: Scheduled) {
        let faults = self.fleet.fault_rates.draw(&mut self.fleet.rng);
        if let (Scheduled::Write(_, write), Some(delay)) = (&scheduled, faults.ghost_after) {
            self.schedule(delay, Scheduled::Write(None, write.clone()));
        }
        if !faults.lose_request {
            self.schedule(faults.request_delay, scheduled);
        }
    }

    fn run_scheduled(&mut self, scheduled: Scheduled) {
        let now = self.fleet.now();
        if let Scheduled::Answer(follower, _) | Scheduled::Written(follower, ..) = scheduled {
            match self.followers[follower].frozen_until {
                Millis::MAX => return,
                until if until > now => return self.schedule(until - now, scheduled),
                _ => self.lapse(follower),
            }
        }
        match scheduled {
            Scheduled::Scan(follower, held) => {
                let staleness = self.fleet.fault_rates.draw(&mut self.fleet.rng).staleness;
                let (page, _) = self.fleet.table.scan(&None, now, staleness, &mut self.fleet.rng);
                self.post(Scheduled::Scanned(follower, held, vec![page]));
            }
            Scheduled::Scanned(follower, held, pages) => {
                let plan = self.plan(follower, held, &pages);
                self.post(Scheduled::Answer(follower, plan));
            }
            Scheduled::Answer(follower, plan) => self.follow(follower, plan),
            Scheduled::Write(sender, write) => {
                let outcome = self.fleet.table.write(&write, now);
                if let Some((follower, sent)) = sender {
                    self.post(Scheduled::Written(follower, sent, outcome));
                }
            }
            Scheduled::Written(follower, sent, outcome) => self.written(follower, sent, outcome),
        }
    }

    fn plan(&mut self, follower: usize, held: Vec<String>, pages: &[Page]) -> Plan {
        let mut settings = self.settings.clone();
        let Follower { id, cap, .. } = &self.followers[follower];
        (settings.worker, settings.max_leases, settings.held) = (id.clone(), *cap, Some(held));

        let (time, rng, faults) = (self.fleet.now(), &mut self.fleet.rng, self.memo_faults);
        let memos = self.memos.entry(if self.shares_memo { 0 } else { follower }).or_default();
        let mut memo = if rng.u32(..1000) < faults.old { rng.choice(&*memos) } else { memos.last() }.cloned();
        memo = memo.filter(|_| rng.u32(..1000) >= faults.lost);
        if let Some(memo) = memo.as_mut().filter(|_| rng.u32(..1000) < faults.damaged) {
            let at = rng.usize(..memo.len());
            memo.replace_range(at..=at, &rng.alphanumeric().to_string());
        }
        // The extremes are what could break a promise.
        let error = [0, 2 * self.true_skew, rng.u64(..=2 * self.true_skew)][rng.usize(..3)];
        let now = WALL_EPOCH + time + error - self.true_skew;
        let plan = plan::plan(&settings, pages, now, memo.as_deref()).expect("the scan is whole");
        memos.push(plan.memo.clone());
        plan
    }
}
