//! Tending the rows that name this worker.

use std::sync::Arc;

use super::Context;
use crate::{
    fleet::view::{Entry, ME, State},
    hold::{
        HoldSet,
        key_state::{KeyState, Role},
    },
};

/// Holds the view against the holds. A scan never grants or ends one, and only brings the next request forward.
pub(super) fn reconcile(holds: &mut HoldSet, cx: &mut Context) {
    let table = &cx.table;
    let names_me = |entry: &Entry| entry.owner == ME || entry.checkpoint_owner == ME;
    let mut untracked: Vec<Arc<str>> = Vec::new();
    let mut contested: Vec<Arc<str>> = Vec::new();
    for (index, _) in table.entries().enumerate().filter(|(_, entry)| names_me(entry)) {
        let key = table.at(index).0;
        if !holds.contains(key) {
            untracked.push(key.into());
        }
    }
    for (key, state) in holds.iter() {
        let is_settled = |entry: &Entry| entry.owner == ME && !entry.in_handoff() && entry.state == State::Open;
        if let Role::Held(held) = &state.role
            && held.is_working()
            && !table.get(key).is_some_and(|it| is_settled(it) && !(held.is_long() && it.counter != held.counter()))
        {
            contested.push(key.clone());
        }
    }
    for key in contested {
        holds.update(&key, cx, |state, _| state.renew_soon());
    }
    for key in untracked {
        holds.adopt(key, cx);
    }
}

/// Makes its rows ask peers to come for them, or no longer.
pub(super) fn invite_peers(on: bool, holds: &mut HoldSet, cx: &mut Context) {
    // Its worker row says it for all of its long rows, to those who read that.
    let is_known = on && cx.are_all_known();
    let must_say = |state: &KeyState| matches!(&state.role, Role::Held(held) if !(is_known && held.is_long()));
    holds.update_where(cx, must_say, |state| _ = state.held().map(|held| held.mark_leaving(on)));
}

/// Renews the rows that can expire, to learn whether they have.
pub(super) fn renew_short(holds: &mut HoldSet, cx: &mut Context) {
    holds.update_where(cx, |state| matches!(&state.role, Role::Held(held) if !held.is_long()), KeyState::renew_soon);
}

/// Renews one row that has no write due, to tell a bad row from a table that is out of reach.
pub(super) fn renew_any(holds: &mut HoldSet, cx: &mut Context) {
    let is_idle = |role: &Role| matches!(role, Role::Held(held) if held.write_at() > cx.now.monotonic);
    let idle = holds.iter().find(|(_, state)| is_idle(&state.role)).map(|(key, _)| key.clone());
    if let Some(key) = idle {
        holds.update(&key, cx, |state, _| state.renew_soon());
    }
}
