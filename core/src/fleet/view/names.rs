//! Worker ids as small numbers, since thousands of rows share a few of them.

use crate::base::{
    bytes::is_same,
    hash::{Map, rank},
};

/// An index into [`Names`].
pub(crate) type Name = u32;

pub(crate) const ME: Name = 0;
pub(crate) const NOBODY: Name = Name::MAX;

/// Each id with its rank.
#[derive(Debug)]
pub(crate) struct Names(Map<Box<str>, u32>);

impl Names {
    pub fn new(me: &str) -> Names {
        let mut names = Names(Map::default());
        names.intern(Some(me), NOBODY);
        names
    }

    /// `likely` saves the hashing when it is right.
    pub fn intern(&mut self, id: Option<&str>, likely: Name) -> Name {
        let Some(id) = id else { return NOBODY };
        if self.id(likely).is_some_and(|known| is_same(known.as_bytes(), id.as_bytes())) {
            return likely;
        }
        self.0.get_index_of(id).unwrap_or_else(|| self.0.insert_full(id.into(), rank(id)).0) as Name
    }

    pub fn id(&self, name: Name) -> Option<&str> {
        self.0.get_index(name as usize).map(|(id, _)| &**id)
    }

    pub fn me(&self) -> &str {
        self.id(ME).expect("my id is interned first")
    }

    pub fn rank(&self, name: Name) -> u32 {
        self.0[name as usize]
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
