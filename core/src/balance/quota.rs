//! Fair shares under caps.

use crate::fleet::view::Name;

#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    pub name: Name,
    pub count: usize,
    /// How many of those an operator has moved to it.
    pub pinned: usize,
    pub cap: usize,
    pub quota: usize,
}

impl Member {
    fn quota_at(&self, level: usize) -> usize {
        level.max(self.pinned).min(self.cap)
    }

    pub fn deficit(&self) -> usize {
        self.quota.saturating_sub(self.count)
    }
}

/// Sets quotas that add up to `total` and differ by at most one, as far as caps and pinned leases allow.
/// Returns the lower one.
///
/// The odd leases stay with members that already have more, so a lease only ever moves across a
/// gap of two or more. The rest go in the members' order, which every worker agrees on.
pub(super) fn set_quotas(members: &mut [Member], total: usize) -> usize {
    let filled = |members: &[Member], level: usize| members.iter().map(|member| member.quota_at(level)).sum::<usize>();
    let (mut level, mut too_high) = (0, total + 1);
    while level + 1 < too_high {
        let middle = level.midpoint(too_high);
        if filled(members, middle) <= total { level = middle } else { too_high = middle }
    }

    let mut odd = total - filled(members, level);
    for member in members.iter_mut() {
        member.quota = member.quota_at(level);
    }
    for has_more in [true, false] {
        let eligible = members
            .iter_mut()
            .filter(|member| (member.pinned..member.cap).contains(&level) && (member.count > level) == has_more);
        for member in eligible.take(odd) {
            member.quota += 1;
            odd -= 1;
        }
    }
    level
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn quotas_are_fair_and_moves_cross_a_gap_of_two(
            fleet in prop::collection::vec((0..12usize, prop_oneof![1..6usize, Just(usize::MAX)]), 1..8),
            orphans in 0..10usize,
        ) {
            let member = |&(count, cap): &(usize, usize)| Member { name: 0, count: count.min(cap), pinned: 0, cap, quota: 0 };
            let mut members: Vec<Member> = fleet.iter().map(member).collect();
            let total = orphans + members.iter().map(|member| member.count).sum::<usize>();
            set_quotas(&mut members, total);

            let capacity = members.iter().fold(0usize, |sum, member| sum.saturating_add(member.cap));
            prop_assert_eq!(members.iter().map(|member| member.quota).sum::<usize>(), total.min(capacity));
            for (a, b) in members.iter().flat_map(|a| members.iter().map(move |b| (a, b))) {
                prop_assert!(a.quota <= b.quota + 1 || b.quota == b.cap);
                prop_assert!(a.count <= a.quota || b.deficit() == 0 || a.count >= b.count + 2);
            }
        }
    }
}
