//! How each attribute of a lease is read.

use std::borrow::Cow;

use super::{attribute::*, back_off::BackOff, decode::LeaseView, position::is_sequence};
use crate::{
    base::{
        bytes::is_digits,
        limits::{MAX_COUNTER, MAX_DURATION_MS, MAX_WEIGHT},
    },
    store::item,
};

const POSITION: &str = "a sequence number or a sentinel such as TRIM_HORIZON (S)";
const LARGEST_HASH_KEY: &str = "340282366920938463463374607431768211455";

/// An error says what the value should have been.
type Read<T> = Result<T, &'static str>;

/// Takes in one attribute.
pub(super) type Reader = for<'a> fn(&mut LeaseView<'a>, &Raw<'a>) -> Read<()>;

/// An attribute's value.
pub(super) struct Raw<'a> {
    pub json: &'a str,
    /// `S` or `N` if `text` is known to be its content, and otherwise 0.
    pub tag: u8,
    pub text: &'a str,
}

/// The digits of a hash key, without leading zeros. They are in the order of the numbers, which are dear to make.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct HashKey<'a>(usize, Cow<'a, str>);

impl HashKey<'_> {
    pub fn number(&self) -> u128 {
        self.1.bytes().fold(0, |number, digit| number * 10 + u128::from(digit - b'0'))
    }
}

impl<'a> From<&'a str> for Raw<'a> {
    fn from(json: &'a str) -> Raw<'a> {
        Raw { json, tag: 0, text: "" }
    }
}

impl<'a> Raw<'a> {
    #[inline(always)]
    fn scalar(&self, tag: &str) -> Option<Cow<'a, str>> {
        if tag.as_bytes()[0] == self.tag { Some(Cow::Borrowed(self.text)) } else { item::scalar(self.json, tag) }
    }

    fn text(&self) -> Read<Cow<'a, str>> {
        self.scalar("S").ok_or("a string (S)")
    }

    fn set(&self) -> Read<Vec<String>> {
        item::text_set(self.json).ok_or("a string set (SS)")
    }

    fn flag(&self) -> Read<bool> {
        item::boolean(self.json).ok_or("a boolean (BOOL)")
    }

    fn count(&self) -> Read<u64> {
        let count = self.scalar("N").and_then(|digits| item::parse_whole(&digits));
        count.filter(|count| *count <= MAX_COUNTER).ok_or("a whole number from 0 to 2^63-1 (N)")
    }

    fn duration(&self) -> Read<u64> {
        self.count().ok().filter(|ms| *ms <= MAX_DURATION_MS).ok_or("a whole number of milliseconds, at most a day (N)")
    }

    fn weight(&self) -> Read<u32> {
        item::number_up_to(self.json, MAX_WEIGHT).ok_or("a whole number from 1 to 1000000000 (N)")
    }

    fn position(&self) -> Read<Cow<'a, str>> {
        self.scalar("S").filter(|text| is_sequence(text)).ok_or(POSITION)
    }

    /// KCL writes an empty string for none.
    fn pending(&self) -> Read<Option<Cow<'a, str>>> {
        if self.text().is_ok_and(|text| text.is_empty()) { Ok(None) } else { self.position().map(Some) }
    }

    fn hash_key(&self) -> Read<Option<HashKey<'a>>> {
        let mut digits = self.text()?;
        if digits.is_empty() {
            return Ok(None);
        }
        if let [b'0', _, ..] = digits.as_bytes() {
            let zeros = digits.len() - digits.trim_start_matches('0').len().max(1);
            digits = digits[zeros..].to_owned().into();
        }
        let fits = (digits.len(), &*digits) <= (LARGEST_HASH_KEY.len(), LARGEST_HASH_KEY);
        match fits && is_digits(&digits) {
            true => Ok(Some(HashKey(digits.len(), digits))),
            false => Err("a decimal hash key below 2^128 (S)"),
        }
    }
}

/// A reader that makes one assignment.
macro_rules! reader {
    (|$view:ident, $value:ident| $assignment:expr) => {
        |$view, $value| {
            $assignment;
            Ok(())
        }
    };
}

pub(super) fn reader_of(name: &str) -> Reader {
    match name {
        KEY => reader!(|it, value| it.key = value.text().unwrap_or_default()),
        ENTITY_TYPE => reader!(|it, value| it.is_other = value.text().is_ok_and(|entity| entity != "LEASE")),
        COUNTER => reader!(|it, value| it.counter = Some(value.count()?)),
        OWNER => reader!(|it, value| it.owner = Some(value.text()?)),
        CHECKPOINT_OWNER => reader!(|it, value| it.checkpoint_owner = Some(value.text()?)),
        OWNER_SWITCHES => reader!(|it, value| it.owner_switches = Some(value.count()?)),
        CHECKPOINT => reader!(|it, value| it.sequence = value.position()?),
        CHECKPOINT_SUB => reader!(|it, value| it.sub_sequence = value.count()?),
        PENDING => reader!(|it, value| it.pending_sequence = value.pending()?),
        PENDING_SUB => reader!(|it, value| it.pending_sub_sequence = value.count()?),
        PENDING_STATE => reader!(|it, value| it.pending_state = Some(item::bytes(value.json).ok_or("binary (B)")?)),
        PARENTS => reader!(|it, value| it.parents = value.set()?),
        CHILDREN => reader!(|it, value| it.children = value.set()?),
        HASH_START => reader!(|it, value| it.hash_start = value.hash_key()?),
        HASH_END => reader!(|it, value| it.hash_end = value.hash_key()?),
        STREAM => reader!(|it, value| it.stream = Some(value.text()?)),
        SHARD_ID => reader!(|it, value| it.shard_id = Some(value.text()?)),
        THROUGHPUT => reader!(|it, value| it.throughput = Some(value.scalar("N").ok_or("a number (N)")?)),
        STAMP => reader!(|it, value| it.stamp = Some(value.count()?)),
        DURATION => reader!(|it, value| it.duration_ms = Some(value.duration()?)),
        LEAVING => reader!(|it, value| it.leaving = value.flag()?),
        WEIGHT => reader!(|it, value| it.weights.listed = value.weight()?),
        LOAD => reader!(|it, value| it.weights.measured = value.weight()?),
        BUCKETS => reader!(|it, value| it.buckets = value.weight()?),
        PAUSED => reader!(|it, value| it.is_paused = value.flag()?),
        MOVED_TO => reader!(|it, value| it.moved_to = Some(value.text()?)),
        CURSOR => |it, value| {
            it.takes_cursors = true;
            it.cursor = if value.tag == 0 && item::is_null(value.json) { None } else { Some(value.text()?) };
            Ok(())
        },
        PENDING_CURSOR => reader!(|it, value| it.pending_cursor = Some(value.text()?)),
        // These only inform, so nonsense in them stops no work.
        BEGAN_BY => reader!(|it, value| it.began_by = value.count().ok()),
        FAILURES => reader!(|it, value| it.failures.count = value.count().unwrap_or(0)),
        LAST_ERROR => reader!(|it, value| it.failures.error = value.text().unwrap_or_default().into()),
        FAILED_AFTER => reader!(|it, value| it.failures.after_ms = value.count().unwrap_or(0).min(MAX_DURATION_MS)),
        HELD_AT => reader!(|it, value| it.times.held_at = value.count().ok()),
        PROGRESS_AT => reader!(|it, value| it.times.progress_at = value.count().ok()),
        SUCCEEDED_AT => reader!(|it, value| it.times.succeeded_at = value.count().ok()),
        RETRY => reader!(|it, value| it.back_off = value.text().ok().and_then(|text| BackOff::parse(&text))),
        _ => |_, _| Ok(()),
    }
}
