//! Which keys this worker is to share.

mod bucket_count;
mod key_list;
mod listing;

use bucket_count::BucketCount;
pub(super) use key_list::KeyList;
use listing::Listing;

use super::{Action, Context, Event, Key, Keys, warnings::Warnings};
use crate::{
    Millis,
    base::{
        Id, WindUpReason,
        text::{Escaped, count, excerpt},
    },
    fleet::{
        directory::Buckets,
        view::{Entry, State},
    },
    hold::{HoldSet, set::Intake},
};

/// How many of the keys that were given up an error names.
const KEYS_NAMED: usize = 10;

#[derive(Debug)]
pub(super) struct Wanted {
    /// A fixed list, until the first step brings the time.
    initial: Vec<Key>,
    pub is_fixed: bool,
    listing: Option<Listing>,
    /// Whether it knows which keys to share.
    pub is_known: bool,
    pub bucket_count: BucketCount,
}

impl Wanted {
    pub fn new(keys: Keys) -> Wanted {
        Wanted {
            is_fixed: matches!(keys, Keys::Fixed(_)),
            listing: (keys == Keys::Polled).then(Listing::default),
            is_known: keys != Keys::Polled,
            initial: if let Keys::Fixed(keys) = keys { keys } else { Vec::new() },
            bucket_count: BucketCount::default(),
        }
    }

    /// A fixed list, the first time.
    pub fn take_initial(&mut self) -> Option<Vec<Key>> {
        Some(std::mem::take(&mut self.initial)).filter(|keys| !keys.is_empty())
    }

    /// Takes in that a listing is answered, and returns whether that is the newest answer.
    pub fn accept(&mut self, id: Id, cx: &Context) -> bool {
        self.listing.as_mut().is_some_and(|listing| listing.accept(id, cx))
    }

    pub fn refresh(&mut self) {
        self.listing.iter_mut().for_each(Listing::refresh);
    }

    /// Whether this listing was asked for by a refresh.
    pub fn is_refreshing(&self, id: Id) -> bool {
        self.listing.as_ref().is_some_and(|listing| listing.refreshing == Some(id))
    }

    /// Asks for a listing if that is due. Returns when to wake.
    pub fn send(&mut self, cx: &mut Context) -> Option<Millis> {
        let listing = self.listing.as_mut()?;
        listing.send(cx);
        Some(listing.next_at)
    }

    pub fn set(&mut self, keys: &[Key], holds: &mut HoldSet, warnings: &mut Warnings, cx: &mut Context) {
        // A list with nothing but bad keys is more likely a broken listing than the end of all work.
        let list = KeyList::read(keys, cx.has_heartbeats());
        let KeyList { keys: listed, faults } =
            match list.and_then(|it| if it.keys.is_empty() { it.require_sound() } else { Ok(it) }) {
                Ok(list) => list,
                Err(error) => return cx.report(Event::ListingFailed { error: error.to_string() }),
            };
        self.is_known = true;
        self.bucket_count.list(Buckets::among(listed.keys().copied()));
        warnings.bad_keys(&faults, cx);
        warnings.listed(listed.keys().copied(), cx);
        let now = cx.now.monotonic;
        if cx.table.list(listed.into_iter(), now) {
            warnings.is_list_new = true;
            cx.plan_by(now);
        }
        holds.give_up_where(WindUpReason::Removed, cx, |key, _, cx| {
            !cx.table.get(key).is_some_and(|entry| entry.listed)
        });
    }

    /// Whether no key of a fixed list is left to run. It reports those that were given up.
    pub fn is_done(&self, holds: &HoldSet, cx: &mut Context) -> bool {
        if !self.is_fixed {
            return false;
        }
        let (table, given_up) = (&cx.table, &holds.handlers.given_up);
        let is_open = |entry: &Entry| entry.listed && entry.state != State::Finished;
        let open = || table.entries().filter(|entry| is_open(entry));
        let failed: Vec<_> = given_up.iter().filter(|(key, _)| table.get(key).is_some_and(is_open)).collect();
        let waiting = if failed.is_empty() { 0 } else { open().filter(|entry| entry.blocked).count() };
        if open().nth(failed.len() + waiting).is_some() {
            return false;
        }
        if !failed.is_empty() && holds.intake == Intake::Open {
            let mut message = format!("gave up {}", count(failed.len(), "key"));
            if waiting > 0 {
                message += &format!(", so {waiting} more cannot start");
            }
            for (key, error) in failed.iter().take(KEYS_NAMED) {
                message += &format!("; {:?} failed with: {}", excerpt(key), Escaped(error));
            }
            let keys = failed.iter().map(|(key, _)| key.to_string()).collect();
            cx.push(Action::GaveUp { keys, message });
        }
        true
    }
}
