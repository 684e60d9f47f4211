//! A fixed number of keys for a set that is too large to list. The names and the mapping are a stored format.
//!
//! Two numbers would map some text to two keys, so the first bucket's row states the fleet's. It is only one row, so that
//! a conditional write decides between workers that start together.

use crate::{
    base::{InvalidSetting, hash::digest, limits::MAX_KEYS},
    lease::attribute::{BUCKETS, KEY},
    store::{StoreError, Value, Write},
};

pub(crate) const FIRST_BUCKET: &str = "bucket-0";

/// The keys `bucket-0`, `bucket-1` and so on, and which of them any text belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buckets(u64);

/// `count` keys that stand for a set too large to list, such as users or devices.
///
/// # Errors
///
/// If `count` is not from 1 to 100,000.
pub fn buckets(count: u64) -> Result<Buckets, InvalidSetting> {
    match (1..=MAX_KEYS as u64).contains(&count) {
        true => Ok(Buckets(count)),
        false => Err(InvalidSetting(format!("the number of buckets is {count}; choose 1 to {MAX_KEYS}"))),
    }
}

fn key(number: u64) -> String {
    format!("bucket-{number}")
}

/// Which bucket a key is, if it is one.
pub(crate) fn bucket_number(text: &str) -> Option<u64> {
    text.strip_prefix("bucket-")?.parse().ok().filter(|number| *number < MAX_KEYS as u64 && key(*number) == text)
}

impl Buckets {
    /// The buckets among these distinct keys. A list is plain text, so they are known by their names, without a gap.
    pub(crate) fn among<'a>(keys: impl Iterator<Item = &'a str>) -> Option<Buckets> {
        let (count, end) = keys.filter_map(bucket_number).fold((0, 0), |(count, end), it| (count + 1, end.max(it + 1)));
        (count > 0 && count == end).then_some(Buckets(count))
    }

    /// How many there are.
    pub fn count(self) -> u64 {
        self.0
    }

    /// Holds this number against the one that the table states, which is 0 if it states none.
    pub(crate) fn check(self, stated: u32) -> Result<(), StoreError> {
        if stated == 0 || u64::from(stated) == self.0 {
            return Ok(());
        }
        let count = self.0;
        Err(StoreError::invalid(format!(
            "this store has {stated} buckets, not {count}, and two numbers would give some texts two holders; use \
             {stated}, or stop the fleet and run `leasekit rebucket {count}`"
        )))
    }

    /// Makes the first bucket's row state this number. The counter stays, so that its holder is not disturbed.
    pub(crate) fn state_on(self, write: Write) -> Write {
        write.set(BUCKETS, Value::number(self.0))
    }

    /// The same for a row that exists, and states that number or 0.
    pub(crate) fn state_instead_of(self, stated: u32) -> Write {
        let write = Write::to(FIRST_BUCKET).expecting(KEY, Some(Value::text(FIRST_BUCKET)));
        self.state_on(write.expecting(BUCKETS, (stated > 0).then(|| Value::number(stated.into()))))
    }

    /// The keys to share.
    pub fn keys(self) -> Vec<String> {
        (0..self.0).map(key).collect()
    }

    /// The key that `text` belongs to. It is the same in every host and every version.
    pub fn key_of(self, text: &str) -> String {
        // Lamping and Veach's jump hash: with more buckets, text only ever moves to a new one.
        let (mut state, mut bucket) = (digest(text), 0);
        loop {
            state = state.wrapping_mul(2_862_933_555_777_941_757).wrapping_add(1);
            match ((bucket + 1) << 31) / ((state >> 33) + 1) {
                next if next < self.0 => bucket = next,
                _ => return key(bucket),
            }
        }
    }
}
