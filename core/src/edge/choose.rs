//! Which rows the worker goes for.

use super::{Planner, Settings, memo::digest, view::View};
use crate::{
    Millis,
    kcl::plan::{self as kcl, Rules, Standing},
    limits::MAX_COUNTER,
    observer::{ME, NOBODY, State},
    plan::{Balanced, Mark, Situation},
};

/// What the plan does about one row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Pick {
    #[default]
    Leave,
    /// The caller says that it holds the row.
    Keep,
    /// The row names the worker, which does not hold it.
    Adopt,
    Claim,
    Request,
}

#[derive(Debug)]
pub(super) struct Picks {
    /// One for each of the observer's entries.
    pub rows: Vec<Pick>,
    /// Whether part of the share is out of reach until someone else's move ends.
    pub waiting: bool,
}

pub(super) fn choose(settings: &Settings, view: &mut View) -> Picks {
    let mut picks = Picks { rows: vec![Pick::Leave; view.observer.len()], waiting: false };
    if let Some(held) = &settings.held {
        tend_own_rows(settings, held, view, &mut picks.rows);
    }
    match settings.planner {
        Planner::Balanced => balanced(settings, view, &mut picks),
        Planner::Kcl => like_kcl(settings, view, &mut picks.rows),
    }
    picks
}

fn cap(settings: &Settings) -> usize {
    settings.max_leases.map_or(usize::MAX, |cap| cap as usize)
}

fn tend_own_rows(settings: &Settings, held: &[String], view: &View, picks: &mut [Pick]) {
    let observer = &view.observer;
    held.iter().filter_map(|key| observer.index_of(key)).for_each(|index| picks[index] = Pick::Keep);
    let mut room = cap(settings).saturating_sub(picks.iter().filter(|pick| **pick == Pick::Keep).count());
    for ((entry, past), pick) in observer.entries().zip(&view.past).zip(picks) {
        if room == 0 || *pick == Pick::Keep || entry.owner != ME || !observer.is_runnable(entry) {
            continue;
        }
        // KCL 2 renews for ever and never yields.
        let is_stubborn = !entry.stamped && past.handoff_for >= settings.timing().foreign_handoff_timeout();
        if !entry.in_handoff() || entry.is_expired() || is_stubborn {
            *pick = if entry.in_handoff() { Pick::Claim } else { Pick::Adopt };
            room -= 1;
        }
    }
}

fn balanced(settings: &Settings, view: &mut View, picks: &mut Picks) {
    let fleet = settings.fleet.iter().map(|id| view.observer.names.intern(Some(id), NOBODY)).collect();
    let marks: Vec<Mark> = (view.observer.entries().zip(&picks.rows))
        .map(|(entry, pick)| match pick {
            Pick::Leave => Mark::None,
            Pick::Keep if entry.checkpoint_owner == ME => Mark::Barred,
            // Unmarked, it can be seen as a peer's due, which is how a peer that never comes is noticed.
            Pick::Keep if entry.owner == ME && !entry.in_handoff() && !entry.is_expired() => Mark::None,
            _ => Mark::Mine,
        })
        .collect();

    // A planner keeps no record of itself, but the others that share the memo need mine.
    let mine = view.next.no_shows.swap_remove_entry(&settings.worker);
    let mut planner = Balanced::resume(fleet, std::mem::take(&mut view.next.no_shows));
    let (patience, cap) = (settings.timing().patience(), cap(settings));
    let situation =
        Situation { observer: &view.observer, marks: &marks, patience, scanned_at: view.now, cap, announced: true };
    let plan = planner.plan(&situation);
    view.next.no_shows = planner.into_no_shows();
    view.next.no_shows.extend(mine);

    picks.waiting = plan.waiting;
    for take in plan.takes {
        picks.rows[take.index] = if take.by_handoff { Pick::Request } else { Pick::Claim };
    }
}

fn like_kcl(settings: &Settings, view: &View, picks: &mut [Pick]) {
    let (observer, duration) = (&view.observer, settings.timing().duration);
    let leases: Vec<usize> = (0..observer.len()).filter(|&at| observer.at(at).1.state != State::Unusable).collect();
    let standing = |&index: &usize| {
        let entry = observer.at(index).1;
        if picks[index] != Pick::Leave && entry.checkpoint_owner != ME {
            return Standing { owner: Some(&settings.worker), changed_at: view.now };
        }
        // A holder with a longer lease duration than mine has that much longer.
        let grace = if entry.is_free() { 0 } else { Millis::from(entry.wait) - duration };
        Standing { owner: observer.names.id(entry.owner), changed_at: (entry.first_seen + grace).min(view.now) }
    };
    let standings: Vec<Standing<'_>> = leases.iter().map(standing).collect();
    let mut rules = Rules::new(&settings.worker, duration);
    rules.max_leases = settings.max_leases.unwrap_or(rules.max_leases);
    let Some(choice) = kcl::choose(&standings, &rules, view.now) else { return };
    for index in choice.pick(digest(view.now, settings.worker.as_bytes())).into_iter().map(|pick| leases[pick]) {
        if picks[index] == Pick::Leave && observer.at(index).1.counter < MAX_COUNTER {
            picks[index] = Pick::Claim;
        }
    }
}
