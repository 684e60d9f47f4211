//! Giving many keys up in slices. All at once, their handlers would keep a host from its heartbeats.

use std::{collections::VecDeque, sync::Arc};

use super::HoldSet;
use crate::{
    Millis,
    base::{Id, WindUpReason},
    hold::{
        Context,
        key_state::{KeyState, Role},
    },
};

const SLICE: usize = 500;

/// The holds whose handlers are still to be told.
#[derive(Debug, Default)]
pub(super) struct Winding {
    line: VecDeque<(Id, WindUpReason)>,
    next_at: Millis,
}

impl Winding {
    pub fn wake_at(&self) -> Option<Millis> {
        (!self.line.is_empty()).then_some(self.next_at)
    }
}

impl HoldSet {
    /// Gives up the keys that `applies` to. Beyond one slice, their handlers work on until [`HoldSet::wind_up_more`].
    pub fn give_up_where(
        &mut self,
        reason: WindUpReason,
        cx: &mut Context,
        mut applies: impl FnMut(&str, &KeyState, &Context) -> bool,
    ) {
        let mut at_once: Vec<Arc<str>> = Vec::new();
        let mut room = SLICE;
        for (key, state) in self.keys.iter().filter(|(key, state)| applies(key, state, cx)) {
            let working =
                if let Role::Held(held) = &state.role { held.hold.filter(|_| held.is_working()) } else { None };
            match working {
                Some(hold) if room == 0 => self.winding.line.push_back((hold, reason)),
                _ => {
                    room -= usize::from(working.is_some());
                    at_once.push(key.clone());
                }
            }
        }
        self.winding.next_at = cx.now.monotonic + 1;
        for key in at_once {
            self.update(&key, cx, |state, cx| state.give_up(reason, cx));
        }
    }

    /// Tells the next slice. A tick shows that the host has had a breath, but one that is always busy never ticks.
    pub fn wind_up_more(&mut self, is_tick: bool, cx: &mut Context) {
        let patience = if is_tick { 0 } else { cx.timing.short_interval() };
        if self.winding.wake_at().is_none_or(|at| cx.now.monotonic < at + patience) {
            return;
        }
        self.winding.next_at = cx.now.monotonic + 1;
        for _ in 0..SLICE {
            let Some((hold, reason)) = self.winding.line.pop_front() else { return };
            self.with_hold(hold, cx, |held, cx| held.wind_up(reason, cx));
        }
    }
}
