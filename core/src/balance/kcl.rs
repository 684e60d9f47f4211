//! The `kcl` planner: KCL's taker, rule for rule and with its quirks, as a function.
//!
//! It counts finished and blocked leases as load, takes every very old lease whatever its share, and steals
//! without asking.

use crate::{
    Millis,
    base::hash::{Map, Rng},
};

/// Past this distance in either direction, KCL distrusts a time.
const MAX_AGE_MS: Millis = 365 * 24 * 60 * 60 * 1000;

/// What the planner needs to know of one lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing<'a> {
    /// `leaseOwner`, whatever `checkpointOwner` says.
    pub owner: Option<&'a str>,
    /// When its counter was last seen to move. See [`changed_at`].
    pub changed_at: Millis,
}

/// Who plans, and within which limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rules<'a> {
    /// The worker's id.
    pub worker: &'a str,
    /// How long a counter may stand still.
    pub duration_ms: Millis,
    /// The most leases that the worker may have.
    pub max_leases: u32,
    /// The most leases that one plan steals.
    pub max_steals: u32,
    /// After how many durations a lease is very old.
    pub very_old_multiplier: u32,
}

impl Rules<'_> {
    /// KCL's defaults: no cap, one steal at a time, very old after three durations.
    pub fn new(worker: &str, duration_ms: Millis) -> Rules<'_> {
        Rules { worker, duration_ms, max_leases: u32::MAX, max_steals: 1, very_old_multiplier: 3 }
    }
}

/// Which rule a [`Choice`] follows from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// They have stood still for several durations, or were unowned when first seen.
    VeryOld,
    /// They are unowned or expired.
    Available,
    /// They belong to the most loaded worker, which is alive.
    Steal,
}

/// How many leases to take, and from which.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Choice {
    /// Why.
    pub reason: Reason,
    /// How many. It is never 0.
    pub count: usize,
    /// All takes come from one of these lists of indexes. There are several when victims tie.
    pub pools: Vec<Vec<usize>>,
}

impl Choice {
    /// Draws the leases to take, as indexes into what was planned over.
    pub fn pick(mut self, seed: u64) -> Vec<usize> {
        let mut rng = Rng(seed);
        let mut draw = |low: usize, end: usize| rng.between(low as u64, end as u64 - 1) as usize;
        let mut pool = self.pools.swap_remove(draw(0, self.pools.len()));
        for place in 0..self.count {
            let drawn = draw(place, pool.len());
            pool.swap(place, drawn);
        }
        pool.truncate(self.count);
        pool
    }
}

/// When a lease counts as last renewed after a scan that ended at `now`. `former` is its counter and this time
/// after the scan before.
///
/// A new lease without an owner gets 0, which makes it very old on any clock that has run for a while.
pub fn changed_at(former: Option<(u64, Millis)>, counter: u64, is_owned: bool, now: Millis) -> Millis {
    match former {
        Some((former, at)) if former == counter => at,
        None if !is_owned => 0,
        _ => now,
    }
}

pub(crate) fn is_expired(changed_at: Option<Millis>, duration_ms: Millis, now: Millis) -> bool {
    changed_at.is_none_or(|at| at.abs_diff(now) > MAX_AGE_MS || now.saturating_sub(at) > duration_ms)
}

/// What KCL's taker would go for, given every lease in the table. `None` if nothing.
pub fn choose(leases: &[Standing<'_>], rules: &Rules<'_>, now: Millis) -> Option<Choice> {
    let mut loads: Map<&str, usize> = Map::default();
    loads.insert(rules.worker, 0);
    let mut available = Vec::new();
    for (index, lease) in leases.iter().enumerate() {
        match lease.owner.filter(|_| !is_expired(Some(lease.changed_at), rules.duration_ms, now)) {
            Some(owner) => *loads.entry(owner).or_default() += 1,
            None => available.push(index),
        }
    }
    let (mine, cap) = (loads[0], rules.max_leases as usize);
    let choice = |reason, count: usize, pools| (count > 0).then_some(Choice { reason, count, pools });

    let threshold = now.saturating_sub(rules.duration_ms.saturating_mul(rules.very_old_multiplier.into()));
    let very_old: Vec<usize> = (0..leases.len()).filter(|&index| leases[index].changed_at < threshold).collect();
    if !very_old.is_empty() {
        return choice(Reason::VeryOld, very_old.len().min(cap.saturating_sub(mine)), vec![very_old]);
    }

    let target = leases.len().div_ceil(loads.len()).min(cap);
    let needed = target.saturating_sub(mine);
    if !available.is_empty() {
        return choice(Reason::Available, needed.min(available.len()), vec![available]);
    }

    let most = loads.values().copied().max()?;
    let surplus = most.checked_sub(target)?.max(usize::from(needed > 1));
    let mut pools = vec![Vec::new(); loads.len()];
    for (index, lease) in leases.iter().enumerate() {
        pools[loads.get_index_of(lease.owner?)?].push(index);
    }
    pools.retain(|pool| pool.len() == most);
    choice(Reason::Steal, needed.min(surplus).min(rules.max_steals as usize), pools)
}
