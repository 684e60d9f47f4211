//! Keeping the weights in this worker's rows true, and leaving them alone under noise.

use std::sync::Arc;

use super::Context;
use crate::{
    Millis,
    base::Id,
    fleet::view::Entry,
    hold::{HoldSet, set::Handler},
    lease::placement::Weights,
};

/// Measured weights are stored once their sum has been off by this part for so many lease durations.
const DRIFT: f64 = 0.1;
const DRIFT_DURATIONS: Millis = 3;
/// A sum that is off by this part is no noise, and waits only for the smoothing to catch up.
const JUMP: f64 = 0.5;
const JUMP_DURATIONS: Millis = 2;
/// A weight that is off by less than this part is then not worth a write.
const NEGLIGIBLE: f64 = 0.02;
/// In lease durations: a hold that reports nothing for this long drops the load that an earlier one measured.
const FORGET_DURATIONS: Millis = 360;

#[derive(Debug, Default)]
pub(super) struct Weighing {
    /// Whether this worker measures more than its rows say or less, and since when.
    drift: Option<(bool, Millis)>,
}

fn differs(measured: f64, stored: f64, part: f64) -> bool {
    (measured - stored).abs() > stored * part
}

/// The release carries a weight that is far off, or the next holder would have to find that out again.
pub(super) fn store_last_weight(hold: Id, holds: &mut HoldSet, cx: &mut Context) {
    let Some(Handler { key, load: Some(load), .. }) = holds.handlers.get_mut(hold) else { return };
    let Some(weights) = cx.table.get(key).map(Entry::listed_weights) else { return };
    let measured = load.weight(cx.now.monotonic, cx.timing);
    if differs(measured.into(), weights.effective().into(), DRIFT) {
        holds.with_hold(hold, cx, |held, _| held.store_weights(Weights { measured, ..weights }));
    }
}

impl Weighing {
    pub fn store_weights(&mut self, holds: &mut HoldSet, cx: &mut Context) {
        if !cx.has_heartbeats() {
            return;
        }
        let (now, timing, table) = (cx.now.monotonic, cx.timing, &cx.table);
        let (mut measured, mut stored, mut has_new_load) = (0.0, 0.0, false);
        // Each with the weights that its row should have in any case, and the one that has been measured.
        let mut changes: Vec<(Arc<str>, Weights, Option<u32>)> = Vec::new();
        for handler in holds.handlers.working_mut() {
            let Some(entry) = table.get(&handler.key) else { continue };
            let mut weights = entry.listed_weights();
            if handler.load.is_none() && now >= handler.started_at + FORGET_DURATIONS * timing.duration {
                weights.measured = 0;
            }
            let weight = handler.load.as_mut().map_or(weights.effective(), |load| load.weight(now, timing));
            measured += f64::from(weight);
            stored += f64::from(weights.effective());
            let is_off = differs(weight.into(), weights.effective().into(), NEGLIGIBLE);
            has_new_load |=
                is_off && handler.load.is_some_and(|load| now < load.since + DRIFT_DURATIONS * timing.duration);
            if is_off || weights != entry.placement.weights {
                changes.push((handler.key.clone(), weights, is_off.then_some(weight)));
            }
        }

        let is_more = differs(measured, stored, DRIFT).then_some(measured > stored);
        self.drift = is_more.map(|is_more| self.drift.filter(|drift| drift.0 == is_more).unwrap_or((is_more, now)));
        // A first measurement looks like a jump. Cut short, it could be so far off that correcting it would move keys.
        let has_jumped = differs(measured, stored, JUMP) && !has_new_load;
        let wait = timing.duration * if has_jumped { JUMP_DURATIONS } else { DRIFT_DURATIONS };
        let is_due = self.drift.take_if(|(_, since)| now >= *since + wait).is_some();
        for (key, mut weights, weight) in changes {
            weights.measured = weight.filter(|_| is_due).unwrap_or(weights.measured);
            if cx.table.get(&key).is_some_and(|entry| entry.placement.weights != weights) {
                holds.update(&key, cx, |state, _| state.held().map(|held| held.store_weights(weights)));
            }
        }
    }
}
