//! Who is in the fleet and what each has, judged from the rows alone.

use super::{Mark, Situation};
use crate::{
    Millis,
    observer::{Entry, ME, NOBODY, Name},
    time::Timing,
};

/// What the rows say of one worker.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    /// The runnable leases that it has or has been promised.
    pub count: usize,
    holds: bool,
    renews: bool,
    pub leaving: bool,
    /// Whether it is a member even with nothing.
    pub is_known: bool,
}

impl Tally {
    /// A dead worker's rows expire one scan apart. Judging it as a whole shares them out in one go.
    pub fn is_silent(&self) -> bool {
        self.holds && !self.renews
    }
}

#[derive(Debug)]
pub(super) struct Census {
    /// By [`Name`].
    pub tallies: Vec<Tally>,
    /// The entries that are free or expired.
    pub orphans: Vec<usize>,
    pub next_expiry: Option<Millis>,
}

/// Whose load an entry is: `NOBODY`'s if it is an orphan, and no one's at all if it does not count.
pub(super) fn charged_to(situation: &Situation<'_>, entry: &Entry, mark: Mark) -> Option<Name> {
    if !situation.observer.is_runnable(entry) {
        return None;
    }
    let owner = match entry.owner {
        _ if entry.is_expired() => NOBODY,
        NOBODY => entry.holder(),
        owner => owner,
    };
    match mark {
        Mark::Mine => Some(ME),
        Mark::Barred if owner == NOBODY || owner == ME => None,
        _ => Some(owner),
    }
}

impl Census {
    pub fn take(situation: &Situation<'_>) -> Census {
        let tallies = vec![Tally::default(); situation.observer.names.len()];
        let mut census = Census { tallies, orphans: Vec::new(), next_expiry: None };
        for (index, (entry, &mark)) in situation.observer.entries().zip(situation.marks).enumerate() {
            match charged_to(situation, entry, mark) {
                None => continue,
                Some(NOBODY) => census.orphans.push(index),
                Some(owner) => census.tallies[owner as usize].count += 1,
            }
            if entry.is_free() || entry.holder() == ME {
                continue;
            }
            let holder = &mut census.tallies[entry.holder() as usize];
            holder.holds = true;
            holder.renews |= Millis::from(entry.still_for) < Timing { duration: entry.wait.into() }.silence();
            holder.leaving |= entry.leaving;
            if entry.still_for > 0 && !entry.is_expired() {
                let expiry = entry.claimable_at();
                census.next_expiry = Some(census.next_expiry.map_or(expiry, |earliest| earliest.min(expiry)));
            }
        }
        census
    }

    /// The workers that share the work: I, and each that has some and is alive and staying.
    pub fn members(&self) -> impl Iterator<Item = Name> {
        let stays = |tally: &Tally| (tally.count > 0 || tally.is_known) && !tally.is_silent() && !tally.leaving;
        (0..).zip(&self.tallies).filter(move |(name, tally)| *name == ME || stays(tally)).map(|(name, _)| name)
    }

    pub fn total(&self) -> usize {
        self.orphans.len() + self.tallies.iter().map(|tally| tally.count).sum::<usize>()
    }
}
