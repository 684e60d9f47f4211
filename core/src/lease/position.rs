//! A place in a Kinesis shard, ordered as KCL orders it.

use std::{cmp::Ordering, fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::base::{
    bytes::is_digits,
    {limits::MAX_COUNTER, text::excerpt},
};

pub(crate) const TRIM_HORIZON: &str = "TRIM_HORIZON";
pub(crate) const SHARD_END: &str = "SHARD_END";
const STARTS: [&str; 3] = ["AT_TIMESTAMP", TRIM_HORIZON, "LATEST"];

/// A sequence number with a sub-sequence number, or one of KCL's four sentinels.
///
/// The order is `AT_TIMESTAMP`, `TRIM_HORIZON`, `LATEST`, the numbers by value, `SHARD_END`.
/// As text it is `SEQUENCE`, or `SEQUENCE:SUB` inside an aggregated record.
#[derive(Clone, Debug)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(type = "string"), schemars(with = "String"))]
pub struct Position {
    sequence: String,
    sub_sequence: u64,
}

/// Text that is not a [`Position`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a Kinesis position: give a sequence number (digits, then optionally \":\" and a sub-sequence \
     number), TRIM_HORIZON, LATEST, AT_TIMESTAMP or SHARD_END"
)]
pub struct InvalidPosition(String);

impl Position {
    /// Checks a position as KCL stores it. A sentinel's sub-sequence number is always 0.
    pub fn new(sequence: &str, sub_sequence: u64) -> Result<Position, InvalidPosition> {
        if !is_sequence(sequence) || sub_sequence > MAX_COUNTER {
            return Err(InvalidPosition(excerpt(sequence)));
        }
        let sub_sequence = if is_digits(sequence) { sub_sequence } else { 0 };
        Ok(Position { sequence: sequence.to_owned(), sub_sequence })
    }

    /// The oldest record that the shard still has.
    pub fn trim_horizon() -> Position {
        Position { sequence: TRIM_HORIZON.to_owned(), sub_sequence: 0 }
    }

    /// The position of a finished lease.
    pub fn shard_end() -> Position {
        Position { sequence: SHARD_END.to_owned(), sub_sequence: 0 }
    }

    /// The digits, or the sentinel's name.
    pub fn sequence(&self) -> &str {
        &self.sequence
    }

    /// The index inside an aggregated record.
    pub fn sub_sequence(&self) -> u64 {
        self.sub_sequence
    }

    /// Whether this names a record, not a sentinel.
    pub fn is_record(&self) -> bool {
        is_digits(&self.sequence)
    }

    /// Whether this is `SHARD_END`.
    pub fn is_end(&self) -> bool {
        self.sequence == SHARD_END
    }

    /// Without leading zeros, a longer number is larger and equal lengths compare as text.
    fn sort_key(&self) -> (usize, usize, &str, u64) {
        match STARTS.iter().position(|start| *start == self.sequence) {
            Some(start) => (start, 0, "", 0),
            None if self.is_end() => (STARTS.len() + 1, 0, "", 0),
            None => {
                let digits = self.sequence.trim_start_matches('0');
                (STARTS.len(), digits.len(), digits, self.sub_sequence)
            }
        }
    }
}

pub(crate) fn is_sequence(text: &str) -> bool {
    is_digits(text) || text == SHARD_END || STARTS.contains(&text)
}

impl FromStr for Position {
    type Err = InvalidPosition;

    fn from_str(text: &str) -> Result<Position, InvalidPosition> {
        let position = match text.split_once(':') {
            None => Position::new(text, 0).ok(),
            Some((sequence, sub)) if is_digits(sequence) && is_digits(sub) => {
                sub.parse().ok().and_then(|sub| Position::new(sequence, sub).ok())
            }
            Some(_) => None,
        };
        position.ok_or_else(|| InvalidPosition(excerpt(text)))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.sub_sequence {
            0 => out.write_str(&self.sequence),
            sub => write!(out, "{}:{sub}", self.sequence),
        }
    }
}

impl Serialize for Position {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Position {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Position, D::Error> {
        String::deserialize(input)?.parse().map_err(Error::custom)
    }
}

impl Ord for Position {
    fn cmp(&self, other: &Position) -> Ordering {
        self.sort_key().cmp(&other.sort_key())
    }
}

impl PartialOrd for Position {
    fn partial_cmp(&self, other: &Position) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Position {
    fn eq(&self, other: &Position) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Position {}
