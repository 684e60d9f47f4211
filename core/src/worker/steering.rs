//! A drain, and a cap that changes. Both work as a stop does: peers get time to ask, and the rest is wound up.

use super::{Context, Event, own_rows::invite_peers, settings::check_max_leases};
use crate::{
    Millis,
    base::WindUpReason,
    hold::{HoldSet, key_state::Role},
};

#[derive(Debug, Default)]
pub(super) struct Steering {
    pub max_leases: Option<u32>,
    pub is_draining: bool,
    /// When to stop waiting for peers to ask for what is above the cap.
    sheds_at: Option<Millis>,
}

impl Steering {
    pub fn new(max_leases: Option<u32>) -> Steering {
        Steering { max_leases, ..Steering::default() }
    }

    /// The most leases that the worker may have now.
    pub fn cap(&self) -> usize {
        if self.is_draining { 0 } else { cap_of(self.max_leases) }
    }

    /// Returns whether that is a change.
    pub fn drain(&mut self, on: bool, cx: &mut Context) -> bool {
        let has_changed = std::mem::replace(&mut self.is_draining, on) != on;
        if has_changed {
            cx.report(Event::Draining { on });
        }
        has_changed
    }

    /// Returns whether that is a change.
    pub fn set_max_leases(&mut self, most: Option<u32>) -> bool {
        check_max_leases(most).is_ok() && std::mem::replace(&mut self.max_leases, most) != most
    }

    /// Begins to hand over what is above a new cap. Peers get `timeout` to ask for it.
    pub fn shed(&mut self, timeout: Millis, holds: &mut HoldSet, cx: &mut Context) {
        let now = cx.now.monotonic;
        // Without heartbeats, peers can tell a drain from the rows, and a cap from nothing.
        let peers_will_ask = self.is_draining || cx.has_heartbeats();
        self.sheds_at = Some(if peers_will_ask { now + timeout } else { now });
        give_up_surplus(|role| matches!(role, Role::Acquiring(_)), holds, cx);
        invite_peers(self.is_draining, holds, cx);
        cx.plan_by(now);
    }

    /// Returns when it next needs the time.
    pub fn shed_if_due(&mut self, holds: &mut HoldSet, cx: &mut Context) -> Option<Millis> {
        if self.sheds_at.take_if(|at| *at <= cx.now.monotonic).is_some() {
            give_up_surplus(|_| true, holds, cx);
        }
        self.sheds_at
    }
}

pub(super) fn cap_of(max_leases: Option<u32>) -> usize {
    max_leases.map_or(usize::MAX, |most| most as usize)
}

fn give_up_surplus(applies: fn(&Role) -> bool, holds: &mut HoldSet, cx: &mut Context) {
    let stays = |role: &Role| match role {
        Role::Acquiring(acquisition) => acquisition.wants_to_run,
        Role::Held(held) => held.is_working() || held.hold.is_none(),
    };
    let staying = holds.iter().filter(|(_, state)| stays(&state.role)).count();
    let mut surplus = staying.saturating_sub(holds.cap);
    holds.give_up_where(WindUpReason::Shed, cx, |_, state, _| {
        let goes = surplus > 0 && stays(&state.role) && applies(&state.role);
        surplus -= usize::from(goes);
        goes
    });
}
