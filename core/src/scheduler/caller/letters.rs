//! Wakes and timers for the application's own PostgreSQL transaction.
//!
//! They need no other connection, which a full pool would not have. Only a first order and a cron timer wait for an answer.

use serde::{Deserialize, Serialize};

use super::check_keys;
use crate::{
    Millis,
    base::{
        InvalidSetting,
        zone::{ZoneOffsets, ZoneQuery},
    },
    scheduler::{
        When,
        port::Letter,
        timer::{Timer, Zone},
    },
};

/// What a transaction sees of a scheduler's table.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Look {
    /// If it does not, the host opens the store.
    pub exists: bool,
    /// The store's time.
    pub time_ms: Millis,
}

/// What [`letters`] answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Letters {
    /// What to mail.
    Ready(String),
    /// Call again, with the time of a [`Look`].
    NeedsLook,
    /// Call again, with this query and its answer.
    NeedsZone(ZoneQuery),
}

/// What wakes `keys`, or with `when` schedules them. `has_mailed` says whether this process's last order got through.
pub fn letters(
    keys: &[String],
    when: Option<&When>,
    wall: Millis,
    has_mailed: bool,
    store_time: Option<Millis>,
    zone: Option<(ZoneQuery, ZoneOffsets)>,
) -> Result<Letters, InvalidSetting> {
    check_keys(keys)?;
    let timer = when.map(|when| Timer::new(when, wall)).transpose()?;
    let zone = zone.map(|(query, offsets)| Zone { query, offsets });
    let first_at = match (&timer, store_time) {
        // The table may be missing.
        (_, None) if !has_mailed => return Ok(Letters::NeedsLook),
        (Some(Timer::At(time)), _) => Some(*time),
        (Some(Timer::Cron(..)), None) => return Ok(Letters::NeedsLook),
        (Some(timer @ Timer::Cron(..)), Some(time)) => match timer.next("", time, zone.as_ref()) {
            Ok(Some(first_at)) => Some(first_at),
            Ok(None) => return Err(InvalidSetting("the cron pattern never fires again; choose another".into())),
            Err(query) => return Ok(Letters::NeedsZone(query)),
        },
        _ => None,
    };
    let timer = timer.map(|timer| timer.to_stored());
    let letters: Vec<Letter> = keys.iter().map(|key| Letter::new(key, timer.as_deref(), first_at)).collect();
    Ok(Letters::Ready(Letter::list(letters.iter())))
}
