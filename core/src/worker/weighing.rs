//! Keeping the weights in this worker's rows true, and leaving them alone under noise.

use std::sync::Arc;

use super::{Worker, handlers::Handler, settings::check_load};
use crate::{
    Millis,
    base::{Id, time::Timing},
    fleet::view::Entry,
    lease::placement::Weights,
};

/// Measured weights are stored once their sum has been off by this part for so many lease durations.
const DRIFT: f64 = 0.1;
const DRIFT_DURATIONS: Millis = 3;
/// A weight that is off by less than this part is then not worth a write.
const NEGLIGIBLE: f64 = 0.02;
/// In lease durations: how far back a mean reaches, and how long a measurement a stored weight counts as.
const MEAN_DURATIONS: Millis = 30;
const STORED_DURATIONS: Millis = 6;
/// Recent load that is off its mean by this factor is a change, and no noise.
const JUMP: f64 = 1.5;
/// In lease durations: a hold that reports nothing for this long drops the load that an earlier one measured.
const FORGET_DURATIONS: Millis = 360;

/// What one handler has reported. Each report stands until the next.
#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    reported: f64,
    /// Smoothed over a lease duration.
    recent: f64,
    /// Over the last `mean_over` milliseconds.
    mean: f64,
    mean_over: Millis,
    at: Millis,
}

impl Load {
    fn new(reported: f64, stored: u32, now: Millis, timing: Timing) -> Load {
        let (mean, mean_over) =
            if stored > 0 { (stored.into(), STORED_DURATIONS * timing.duration) } else { (reported, 0) };
        Load { reported, recent: mean, mean, mean_over, at: now }
    }

    fn pass_time(&mut self, now: Millis, timing: Timing) {
        let passed = now - std::mem::replace(&mut self.at, now);
        let towards =
            |value: f64, over: Millis| value + (self.reported - value) * passed as f64 / (passed + over).max(1) as f64;
        (self.recent, self.mean) = (towards(self.recent, timing.duration), towards(self.mean, self.mean_over));
        let has_jumped = self.recent > self.mean * JUMP || self.mean > self.recent * JUMP;
        self.mean_over = if has_jumped { 0 } else { (self.mean_over + passed).min(MEAN_DURATIONS * timing.duration) };
    }

    fn weight(&mut self, now: Millis, timing: Timing) -> u32 {
        self.pass_time(now, timing);
        let load = if self.mean_over >= timing.duration { self.mean } else { self.recent };
        ((load + 0.5) as u32).max(1)
    }
}

/// Whether this worker measures more than its rows say or less, and since when.
pub(super) type Drift = Option<(bool, Millis)>;

fn differs(measured: f64, stored: f64, part: f64) -> bool {
    (measured - stored).abs() > stored * part
}

impl Worker {
    pub(super) fn report_load(&mut self, hold: Id, reported: f64) {
        let (now, timing) = (self.cx.now.monotonic, self.cx.timing);
        let handler = self.keys.handlers.get_mut(hold);
        let Some(handler) = handler.filter(|_| check_load(reported, self.cx.has_heartbeats()).is_ok()) else { return };
        let load = handler.load.get_or_insert_with(|| {
            let stored = self.cx.table.get(&handler.key).map_or(0, |entry| entry.placement.weights.measured);
            Load::new(reported, stored, now, timing)
        });
        load.pass_time(now, timing);
        load.reported = reported;
    }

    /// The release carries a weight that is far off, or the next holder would have to find that out again.
    pub(super) fn store_last_weight(&mut self, hold: Id) {
        let Some(Handler { key, load: Some(load), .. }) = self.keys.handlers.get_mut(hold) else { return };
        let Some(weights) = self.cx.table.get(key).map(Entry::listed_weights) else { return };
        let measured = load.weight(self.cx.now.monotonic, self.cx.timing);
        if differs(measured.into(), weights.effective().into(), DRIFT) {
            self.with_hold(hold, |held, _| held.store_weights(Weights { measured, ..weights }));
        }
    }

    pub(super) fn store_weights(&mut self) {
        if !self.cx.has_heartbeats() {
            return;
        }
        let (now, timing, table) = (self.cx.now.monotonic, self.cx.timing, &self.cx.table);
        let (mut measured, mut stored) = (0.0, 0.0);
        // Each with the weights that its row should have in any case, and the one that has been measured.
        let mut changes: Vec<(Arc<str>, Weights, Option<u32>)> = Vec::new();
        for handler in self.keys.handlers.working_mut() {
            let Some(entry) = table.get(&handler.key) else { continue };
            let mut weights = entry.listed_weights();
            if handler.load.is_none() && now >= handler.started_at + FORGET_DURATIONS * timing.duration {
                weights.measured = 0;
            }
            let weight = handler.load.as_mut().map_or(weights.effective(), |load| load.weight(now, timing));
            measured += f64::from(weight);
            stored += f64::from(weights.effective());
            let is_off = differs(weight.into(), weights.effective().into(), NEGLIGIBLE);
            if is_off || weights != entry.placement.weights {
                changes.push((handler.key.clone(), weights, is_off.then_some(weight)));
            }
        }

        let is_more = differs(measured, stored, DRIFT).then_some(measured > stored);
        self.drift = is_more.map(|is_more| self.drift.filter(|drift| drift.0 == is_more).unwrap_or((is_more, now)));
        let is_due = self.drift.take_if(|(_, since)| now >= *since + DRIFT_DURATIONS * timing.duration).is_some();
        for (key, mut weights, weight) in changes {
            weights.measured = weight.filter(|_| is_due).unwrap_or(weights.measured);
            if self.cx.table.get(&key).is_some_and(|entry| entry.placement.weights != weights) {
                self.keys.update(&key, &mut self.cx, |state, _| state.held().map(|held| held.store_weights(weights)));
            }
        }
    }
}
