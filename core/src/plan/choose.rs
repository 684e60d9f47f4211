//! Which rows the worker goes for.

use super::{Planner, Settings, memo::digest, view::View};
use crate::{
    balance::{
        Balanced, LocalState, PlanInput,
        kcl::{self, Rules, Standing},
    },
    base::limits::MAX_COUNTER,
    fleet::view::{Entry, ME, NOBODY, State},
    hold::access::{Access, RowState},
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
    /// One for each of the view's entries.
    pub rows: Vec<Pick>,
    /// Whether part of the share is out of reach until someone else's move ends.
    pub waiting: bool,
}

pub(super) fn choose(settings: &Settings, view: &mut View) -> Picks {
    let mut picks = Picks { rows: vec![Pick::Leave; view.table.len()], waiting: false };
    if let Some(held) = &settings.held {
        reconcile_own_rows(settings, held, view, &mut picks.rows);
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

fn reconcile_own_rows(settings: &Settings, held: &[String], view: &View, picks: &mut [Pick]) {
    let table = &view.table;
    for index in held.iter().filter_map(|key| table.index_of(key)) {
        picks[index] = Pick::Keep;
    }
    let mut room = cap(settings).saturating_sub(picks.iter().filter(|pick| **pick == Pick::Keep).count());
    for ((entry, past), pick) in table.entries().zip(&view.past).zip(picks) {
        if room == 0 || *pick == Pick::Keep || entry.owner != ME || !table.is_runnable(entry) {
            continue;
        }
        let access = RowState::from(entry).access(past.handoff_for, settings.timing());
        if matches!(access, Access::Take | Access::Force) {
            *pick = if entry.in_handoff() { Pick::Claim } else { Pick::Adopt };
            room -= 1;
        }
    }
}

fn balanced(settings: &Settings, view: &mut View, picks: &mut Picks) {
    let fleet: Vec<_> = settings.fleet.iter().map(|id| view.table.names.intern(Some(id), NOBODY)).collect();
    let local_states: Vec<LocalState> = (view.table.entries().zip(&picks.rows))
        .map(|(entry, pick)| match pick {
            Pick::Leave => LocalState::None,
            Pick::Keep if entry.checkpoint_owner == ME => LocalState::Unavailable,
            // Unmarked, it can be seen as a peer's due, which is how a peer that never comes is noticed.
            Pick::Keep if entry.owner == ME && !entry.in_handoff() && !entry.is_expired() => LocalState::None,
            _ => LocalState::Mine,
        })
        .collect();

    // A planner keeps no record of itself, but the others that share the memo need this worker's.
    let mine = view.next.full_peers.swap_remove_entry(&settings.worker);
    let mut planner = Balanced::resume(std::mem::take(&mut view.next.full_peers));
    let (peer_timeout, cap) = (settings.timing().peer_move_timeout(), cap(settings));
    let input = PlanInput {
        table: &view.table,
        local_states: &local_states,
        joined: &fleet,
        leaving: &[],
        sizes: &[],
        peer_timeout,
        scanned_at: view.now,
        cap,
        announced: true,
    };
    let plan = planner.plan(&input);
    view.next.full_peers = planner.into_full_peers();
    view.next.full_peers.extend(mine);

    picks.waiting = plan.waiting;
    for take in plan.takes {
        picks.rows[take.index] = if take.by_handoff { Pick::Request } else { Pick::Claim };
    }
}

fn like_kcl(settings: &Settings, view: &View, picks: &mut [Pick]) {
    let (table, duration) = (&view.table, settings.timing().duration);
    let counts = |entry: &Entry| entry.state != State::Unusable && table.wants(entry) && !entry.placement.is_paused;
    let leases: Vec<usize> = (0..table.len()).filter(|&at| counts(table.at(at).1)).collect();
    let standing = |&index: &usize| {
        let entry = table.at(index).1;
        if picks[index] != Pick::Leave && entry.checkpoint_owner != ME {
            return Standing { owner: Some(&settings.worker), changed_at: view.now };
        }
        // A holder with a longer lease duration than this worker's has that much longer.
        let wait = if entry.is_free() { duration } else { entry.wait.into() };
        let owner = table.names.id(entry.owner).filter(|_| !entry.is_abandoned());
        Standing { owner, changed_at: (entry.first_seen + wait).saturating_sub(duration).min(view.now) }
    };
    let standings: Vec<Standing<'_>> = leases.iter().map(standing).collect();
    let mut rules = Rules::new(&settings.worker, duration);
    rules.max_leases = settings.max_leases.unwrap_or(rules.max_leases);
    let Some(choice) = kcl::choose(&standings, &rules, view.now) else { return };
    for index in choice.pick(digest(view.now, settings.worker.as_bytes())).into_iter().map(|pick| leases[pick]) {
        if picks[index] == Pick::Leave && table.at(index).1.counter < MAX_COUNTER {
            picks[index] = Pick::Claim;
        }
    }
}
