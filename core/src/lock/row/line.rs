//! A semaphore's row: a lock's row whose owner is the number of permits, with an attribute for each contender.
//!
//! Every write of a contender moves the counter. So to a plain lock of any release, the row looks held until all are gone.

use super::format;
use crate::{
    Millis,
    base::{
        hash::{Map, digest},
        json::RawObject,
    },
    lease::{
        attribute::{COUNTER, DURATION, OWNER},
        lock::{CONTENDER, RENEWED_AT, STILL, TOKEN},
    },
    store::{Row, StoreError, item},
};

/// More would only make the row longer: the rest are counted once these are gone.
const MOST_SUSPECTS: usize = 16;

pub(super) fn owner_for(permits: u32) -> String {
    format!("{permits} permits")
}

/// A plain lock's holder has a `#` in its id, so it cannot look like this.
pub(super) fn permits_of(owner: &str) -> Option<u32> {
    owner.strip_suffix(" permits")?.parse().ok()
}

/// One contender, which holds or waits.
pub(super) struct Entry {
    pub name: String,
    /// How many writes it has sent, its lease duration, and its wall clock.
    pub value: String,
}

impl Entry {
    fn number(&self, index: usize) -> Millis {
        self.value.split(' ').nth(index).and_then(|digits| digits.parse().ok()).unwrap_or(0).min(1 << 48)
    }

    pub fn duration(&self) -> Millis {
        self.number(1)
    }

    pub fn renewed_at(&self) -> Millis {
        self.number(2)
    }

    /// It changes with each renewal.
    pub fn mark(&self) -> u64 {
        digest(&[&*self.name, &self.value].concat())
    }

    /// Its clock is only a hint.
    pub fn seems_late(&self, wall: Millis) -> bool {
        wall.abs_diff(self.renewed_at()) > self.duration() / 2
    }
}

#[derive(Default)]
pub(super) struct Line {
    /// `None` without a row.
    pub counter: Option<u64>,
    pub owner: Option<String>,
    /// An operator who ends a turn takes the row without one.
    pub has_token: bool,
    pub duration: Millis,
    pub renewed_at: Millis,
    /// By name.
    pub entries: Map<String, Entry>,
    /// How long each of some marks is known to have stood.
    stills: Vec<(u64, Millis)>,
}

impl Line {
    pub fn read(key: &str, mut row: Row) -> Result<Line, StoreError> {
        format::open(key, &mut row)?;
        let damaged = || StoreError::invalid(format!("the row {key:?} is damaged; mend it"));
        let row = RawObject::parse(row.as_str()).map_err(|_| damaged())?;
        let text = |name| row.get(name).and_then(item::text).map(String::from);
        let number = |name| row.get(name).and_then(item::whole_number);
        let entry = |(name, json): (&str, &str)| {
            Some((name.into(), Entry { name: name.into(), value: item::text(json)?.into() }))
        };
        let still = |pair: &str| pair.split_once(':').and_then(|(mark, ms)| mark.parse().ok().zip(ms.parse().ok()));
        Ok(Line {
            counter: Some(number(COUNTER).ok_or_else(damaged)?),
            owner: text(OWNER),
            has_token: number(TOKEN).is_some(),
            duration: number(DURATION).unwrap_or(0).min(1 << 48),
            renewed_at: number(RENEWED_AT).unwrap_or(0).min(1 << 48),
            entries: row.iter().filter(|(name, _)| name.starts_with(CONTENDER)).filter_map(entry).collect(),
            stills: text(STILL).unwrap_or_default().split(' ').filter_map(still).collect(),
        })
    }

    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.get(name)
    }
}

/// Since when each entry has stood still.
///
/// A contender may stay for much less than a lease duration. So each leaves on the row what it has counted, and the
/// next counts on from when it received that. Otherwise short turns would never win a dead holder's permit back.
#[derive(Default)]
pub(super) struct Sightings(Map<u64, (Millis, Millis)>);

impl Sightings {
    pub fn see(&mut self, line: &Line, now: Millis) {
        let former = std::mem::take(self);
        for mark in line.entries.values().map(Entry::mark) {
            let told = line.stills.iter().find(|(other, _)| *other == mark).map_or(0, |(_, ms)| (*ms).min(1 << 48));
            self.0.insert(mark, (now, former.still_for(mark, now).max(told)));
        }
    }

    fn still_for(&self, mark: u64, now: Millis) -> Millis {
        self.0.get(&mark).map_or(0, |(seen_at, before)| now - seen_at + before)
    }

    pub fn expires_at(&self, entry: &Entry, now: Millis) -> Millis {
        now + entry.duration().saturating_sub(self.still_for(entry.mark(), now))
    }

    /// For [`STILL`]. Each count leaves out the millisecond that rounding may have added.
    pub fn to_stored(&self, line: &Line, now: crate::Now) -> String {
        let suspects = line.entries.values().filter(|entry| entry.seems_late(now.wall)).take(MOST_SUSPECTS);
        let pair = |mark| format!("{mark}:{}", self.still_for(mark, now.monotonic).saturating_sub(1));
        suspects.map(Entry::mark).map(pair).collect::<Vec<_>>().join(" ")
    }
}
