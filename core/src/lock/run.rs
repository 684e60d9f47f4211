//! One call of `once`: its period, what it must find out before it may claim, and what it writes.

use super::{
    Period, Request, Settings,
    history::History,
    period::{HOUR_MS, Span},
};
use crate::{
    Millis,
    base::{
        hash::digest,
        json::push_string,
        zone::{UTC, ZoneOffsets, ZoneQuery},
    },
    lease::{
        attribute::{ENTITY_TYPE, LOCK_PREFIX},
        lock::{
            ARCHIVE_ENTITY, ARCHIVED, DONE, DONE_AT, DONE_FROM, DONE_SPAN, PERIOD, RUN, STARTED_AT, TIME_ZONE, VALUE,
        },
    },
    store::{self, StoreError, Value, Write},
};

/// Names have no order, so a lock's row lists this many. Each gets a row of its own before it leaves the list.
const LISTED: usize = 100;
/// It gets that long before it must, because earlier releases shorten the list and make no rows.
const ONLY_LISTED: usize = 50;

/// What has to happen between reading a lock's row and claiming it.
pub(super) enum Errand {
    LookUpZone(String),
    /// With the latest name on the list. The answer holds for as long as that stays the same.
    SearchArchive(String),
    Archive(String),
}

#[derive(Debug)]
pub(super) struct Run {
    period: Period,
    asked_at: Millis,
    pub name: String,
    span: Option<Span>,
    /// The zone that the name and the span are in, and the one that they should be in.
    zone: String,
    wanted_zone: String,
    /// As last seen. A claim expects that row's counter, so the holder knows all of it.
    pub history: History,
    searched_at: Option<String>,
    is_in_archive: bool,
    archived: Option<String>,
    /// Whether the latest holder that it has seen is at something else than this period.
    pub is_behind: bool,
    /// Whether its turn has been suspended or lost. The work may then have returned without being done.
    pub was_interrupted: bool,
    pub has_succeeded: bool,
}

impl Run {
    /// It counts in UTC until it has seen the row.
    pub fn new(period: Period, asked_at: Millis) -> Run {
        let (name, span) = period.at(asked_at, &ZoneOffsets::default());
        Run {
            period,
            asked_at,
            name,
            span,
            zone: UTC.into(),
            wanted_zone: UTC.into(),
            history: History::default(),
            searched_at: None,
            is_in_archive: false,
            archived: None,
            is_behind: false,
            was_interrupted: false,
            has_succeeded: false,
        }
    }

    pub fn learn(&mut self, history: History, settings: &Settings) {
        if self.period.follows_zone() {
            let zone = settings.time_zone.as_ref().or(history.zone.as_ref()).or(settings.local_time_zone.as_ref());
            self.wanted_zone = zone.map_or(UTC, |zone| zone).into();
        }
        self.history = history;
        if self.wanted_zone == UTC {
            self.place_in(UTC.into(), &ZoneOffsets::default());
        }
    }

    pub fn place_in(&mut self, zone: String, offsets: &ZoneOffsets) {
        (self.name, self.span) = self.period.at(self.asked_at, offsets);
        self.zone = zone;
    }

    /// The zone on the row and this run's, if its claim changes the one to the other.
    pub fn change_of_zone(&self) -> Option<(&str, &str)> {
        let former = self.history.zone.as_deref().filter(|former| self.period.follows_zone() && *former != self.zone);
        Some((former?, &self.zone))
    }

    /// How long it waits by default. Behind a run that hangs, cron's calls for later periods must not pile up for ever.
    pub fn default_wait(&self) -> Option<Millis> {
        match self.is_behind {
            true => self.span.map(|span| span.until.saturating_sub(self.asked_at).max(HOUR_MS)),
            false => Some(0),
        }
    }

    pub fn is_done(&self, wall: Millis) -> Result<bool, StoreError> {
        match self.span {
            None => Ok(self.is_in_archive || self.history.names.contains(&self.name)),
            Some(_) if self.zone != self.wanted_zone => Ok(false),
            Some(span) => self.history.covers(span, wall),
        }
    }

    pub fn errand(&self) -> Option<Errand> {
        if self.span.is_some() {
            return (self.zone != self.wanted_zone).then(|| Errand::LookUpZone(self.wanted_zone.clone()));
        }
        let names = &self.history.names;
        if names.len() >= LISTED && self.searched_at.as_ref() != names.first() {
            return Some(Errand::SearchArchive(names[0].clone()));
        }
        let is_archived =
            |name: &&String| [&self.archived, &self.history.archived].iter().any(|it| it.as_ref() == Some(name));
        names.iter().take_while(|name| !is_archived(name)).skip(ONLY_LISTED).last().cloned().map(Errand::Archive)
    }

    pub fn request(&self, errand: &Errand, lock: &str) -> Request {
        // A lock's name can fill a key by itself, and a store need not take every character in one.
        let key_of = |period: &str| {
            let mut key = format!("{LOCK_PREFIX}{:016x}:", digest(lock));
            push_string(&mut key, period);
            key
        };
        match errand {
            Errand::LookUpZone(name) => {
                let reach = self.period.reach(self.asked_at);
                let (from_ms, until_ms) = (self.asked_at.saturating_sub(reach), self.asked_at + reach);
                Request::Zone(ZoneQuery { name: name.clone(), from_ms, until_ms })
            }
            Errand::SearchArchive(_) => Request::Store(store::Request::Get { key: key_of(&self.name) }),
            Errand::Archive(name) => Request::Store(store::Request::Write(
                Write::to(&key_of(name)).set(ENTITY_TYPE, Value::text(ARCHIVE_ENTITY)).set(VALUE, Value::text(lock)),
            )),
        }
    }

    pub fn searched(&mut self, latest: String, is_found: bool) {
        (self.searched_at, self.is_in_archive) = (Some(latest), is_found);
    }

    pub fn archived(&mut self, name: String) {
        self.archived = Some(name);
    }

    pub fn add_start(&self, claim: Write, token: &str, wall: Millis) -> Write {
        let mut claim = claim.set(PERIOD, Value::text(&self.name)).set(STARTED_AT, Value::number(wall)).remove(DONE_AT);
        if self.period.follows_zone() {
            claim = claim.set(TIME_ZONE, Value::text(&self.zone));
        }
        if let Some(name) = &self.archived {
            claim = claim.set(ARCHIVED, Value::text(name));
        }
        claim.set(RUN, Value::Text(format!("{wall} {token}")))
    }

    pub fn add_success(&self, write: Write, wall: Millis) -> Write {
        let write = write.set(DONE_AT, Value::number(wall));
        if let Some(Span { from, last_in_utc, .. }) = self.span {
            let span = format!("{last_in_utc} {from} {}", self.asked_at);
            return write.set(DONE_FROM, Value::number(last_in_utc)).set(DONE_SPAN, Value::Text(span));
        }
        let earlier = self.history.names.iter().filter(|name| **name != self.name).take(LISTED - 1);
        let names: Vec<&String> = [&self.name].into_iter().chain(earlier).collect();
        write.set(DONE, Value::Text(serde_json::to_string(&names).expect("texts are always valid JSON")))
    }
}
