//! What a row says about where its key should run, and whether it should.

use super::attribute::{LOAD, WEIGHT};
use crate::store::{Edit, Value, Write};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Placement {
    pub weights: Weights,
    pub is_paused: bool,
    /// Whether an operator has moved it to its owner. Balancing then leaves it there.
    pub is_pinned: bool,
    /// The number of buckets, on the row that states it. Otherwise 0.
    pub buckets: u32,
}

/// Each is 0 if the row has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Weights {
    pub listed: u32,
    pub measured: u32,
}

impl Weights {
    /// What the key counts for.
    pub fn effective(self) -> u32 {
        if self.measured > 0 { self.measured } else { self.listed.max(1) }
    }

    pub fn add_to(self, write: Write) -> Write {
        let edit = |weight: u32| if weight > 0 { Edit::Set(Value::number(weight.into())) } else { Edit::Remove };
        write.edit(WEIGHT, edit(self.listed)).edit(LOAD, edit(self.measured))
    }
}
