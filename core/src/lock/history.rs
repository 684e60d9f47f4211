//! What a lock's row says of the runs of `once`.

use super::period::{DAY_MS, Span, timestamp};
use crate::{
    Millis,
    base::{json::RawObject, zone::UTC},
    lease::lock::{ARCHIVED, DONE, DONE_AT, DONE_FROM, DONE_SPAN, PERIOD, RUN, STARTED_AT, TIME_ZONE, TOKEN},
    store::{StoreError, item},
};

/// Clocks that differ by less than this, or by less than a period, are taken for sound.
const USUAL_SKEW_MS: Millis = 300_000;

#[derive(Debug, Default)]
pub(super) struct History {
    /// The latest named periods that are done, the last first.
    pub names: Vec<String>,
    /// The latest of them that has a row of its own.
    pub archived: Option<String>,
    /// When the latest fixed period that is done began, and when its caller asked.
    done: Option<(Millis, Millis)>,
    /// `None` before the first run.
    pub zone: Option<String>,
    /// The period that the latest turn is for, until it has succeeded.
    pub running: Option<String>,
    /// The latest turn's token, if it has succeeded.
    pub succeeded: Option<u64>,
}

impl History {
    pub fn read(row: &RawObject<'_>) -> History {
        let text = |name| row.get(name).and_then(item::text).map(String::from);
        let number = |name| row.get(name).and_then(item::whole_number);
        let numbers = |name| -> Vec<u64> { text(name).unwrap_or_default().split(' ').flat_map(str::parse).collect() };
        let (token, started_at, has_succeeded) = (number(TOKEN), number(STARTED_AT), number(DONE_AT).is_some());
        // A release that knows no zones writes neither of the lists, so each counts only if it fits the rest.
        let done = number(DONE_FROM).map(|mark| match numbers(DONE_SPAN)[..] {
            [marked, from, asked_at] if marked == mark => (from, asked_at),
            _ => (mark, started_at.filter(|_| has_succeeded).unwrap_or(mark)),
        });
        let is_plain_lock = matches!(numbers(RUN)[..], [at, run] if Some(at) == started_at && Some(run) != token);
        History {
            names: text(DONE).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default(),
            archived: text(ARCHIVED),
            done,
            zone: text(TIME_ZONE).or_else(|| started_at.map(|_| UTC.into())),
            running: text(PERIOD).filter(|_| !has_succeeded && !is_plain_lock),
            succeeded: token.filter(|_| has_succeeded),
        }
    }

    /// Whether a fixed period needs no run. It also needs none once a later one is done.
    pub fn covers(&self, span: Span, wall: Millis) -> Result<bool, StoreError> {
        let Some((from, asked_at)) = self.done else { return Ok(false) };
        if from > wall + span.length.max(USUAL_SKEW_MS) {
            return Err(StoreError::invalid(format!(
                "the period {} is recorded as done, and this clock says {}; set the clocks right, and if that run's was \
                 wrong, delete the row",
                timestamp(from.min(1 << 48), 0),
                timestamp(wall, 0)
            )));
        }
        if !span.is_regular {
            return Ok(from.max(asked_at) >= span.from);
        }
        // The rest is for a run that had other edges: another zone, other rules for the zone, or a release without zones.
        let until = from + span.length;
        let was_asked_within = asked_at.min(until - 1) >= span.from;
        let is_much_the_same = span.length >= DAY_MS && wall < until && span.from < from + span.length / 2;
        Ok(from >= span.from || was_asked_within || is_much_the_same)
    }
}
