//! The checkpoints that a hold has put into the application's transactions, whose outcomes it never hears.
//!
//! Each names the one that it follows, and the store refuses it unless that is what it has. So a transaction that was
//! rolled back or lost stops all later progress, and one that is repeated cannot commit twice.

use std::{collections::VecDeque, sync::Arc};

use super::Link;

/// How many links, and how many bytes of their cursors, are kept to recognise a repeat.
const MOST_LINKS: usize = 256;
const MOST_BYTES: usize = 16 * 1024;

/// A checkpoint, or `None` before the first.
pub(super) type Cursor = Option<Arc<str>>;

#[derive(Debug, Default)]
pub(super) struct Chain {
    /// Each cursor, after the one that it follows. The first stays, since a retry of a whole handler begins there.
    links: VecDeque<(Cursor, Arc<str>)>,
    /// How often in a row the last was asked for again.
    repeats: u32,
    /// Whether its first try is known to have written nothing before it.
    is_bare: bool,
}

impl Chain {
    /// The link for a cursor that was asked for before. It takes the place of its first try, and of all after that.
    pub fn retry(&mut self, cursor: &str) -> Option<Link> {
        let index = self.links.iter().rposition(|(_, earlier)| **earlier == *cursor)?;
        self.repeats = if index + 1 == self.links.len() { self.repeats.saturating_add(1) } else { 0 };
        self.is_bare &= self.repeats > 0;
        self.links.truncate(index + 1);
        Some(self.last_link(true))
    }

    pub fn extend(&mut self, follows: Cursor, cursor: Arc<str>) -> Link {
        self.links.push_back((follows, cursor));
        (self.repeats, self.is_bare) = (0, false);
        let mut bytes: usize = self.links.iter().map(|(_, cursor)| cursor.len()).sum();
        while self.links.len() > MOST_LINKS || (bytes > MOST_BYTES && self.links.len() > 2) {
            bytes -= self.links.remove(1).map_or(0, |(_, cursor)| cursor.len());
        }
        self.last_link(false)
    }

    /// Takes the last link back if `is_void` says so of what it follows and of its cursor. Returns the former.
    pub fn retract(&mut self, is_void: impl Fn(Option<&str>, &str) -> bool) -> Option<Cursor> {
        let (follows, _) = self.links.pop_back_if(|(follows, cursor)| is_void(follows.as_deref(), cursor))?;
        (self.repeats, self.is_bare) = (0, false);
        Some(follows)
    }

    pub fn note_bare(&mut self, cursor: &str) {
        self.is_bare |= self.repeats == 0 && self.links.back().is_some_and(|(_, last)| **last == *cursor);
    }

    fn last_link(&self, is_retry: bool) -> Link {
        let (follows, cursor) = self.links.back().expect("a link was just made");
        let (follows, cursor) = (follows.as_deref().map(Into::into), cursor.to_string());
        Link { follows, cursor, is_retry, repeats: self.repeats, has_written: !self.is_bare }
    }
}
