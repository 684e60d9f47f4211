//! Judging an end of a shard that names no children. A response that merely lacks its iterator looks just the same,
//! and finishing the shard on that would skip the rest of it for good.

use crate::lease::Position;

/// So many refusals of an iterator take about a minute, and are no passing fault.
const LASTING_REFUSALS: u32 = 12;

/// How a closed shard has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    /// On a page that said that no record is newer.
    Newest,
    /// On a page that was behind, or did not say.
    Behind,
    /// There was no iterator to read with, as for a place after the last record.
    NoIterator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// Seek again.
    Doubtful,
    /// Seek again, and count it as a failed read.
    Unproven,
    /// A read that left after the shard had closed found nothing more.
    Confirmed,
    /// The shard has closed, and Kinesis keeps giving no iterator for it.
    Assumed,
}

/// The ends that came in one place since a listing showed the shard closed.
#[derive(Debug, Default)]
pub(super) struct ChildlessEnds {
    at: Option<Position>,
    count: u32,
    refusals: u32,
    is_proven: bool,
}

impl ChildlessEnds {
    /// Takes in a page that said that no record is newer. On kinesalite only those before the last do: the lag of that
    /// one is the time since the shard closed.
    ///
    /// It is no proof before the first end, since it may have come about like this:
    /// 1. A read of the open shard finds nothing more, and its page lacks the iterator.
    /// 2. A record is written, the shard closes, and a listing says so.
    /// 3. The page arrives.
    pub fn saw_newest(&mut self, at: &Position) {
        self.is_proven |= self.is_at(at);
    }

    /// Takes in one more end.
    pub fn judge(&mut self, at: &Position, end: End) -> Verdict {
        if end == End::Newest {
            self.saw_newest(at);
        }
        if !self.is_at(at) {
            *self = ChildlessEnds { at: Some(at.clone()), ..ChildlessEnds::default() };
        }
        self.count = self.count.saturating_add(1);
        self.refusals = if end == End::NoIterator { self.refusals + 1 } else { 0 };
        if self.is_proven {
            Verdict::Confirmed
        } else if self.refusals >= LASTING_REFUSALS {
            Verdict::Assumed
        } else if self.count > 1 {
            Verdict::Unproven
        } else {
            Verdict::Doubtful
        }
    }

    /// Whether the shard has ended in this place.
    pub fn is_at(&self, at: &Position) -> bool {
        self.at.as_ref() == Some(at)
    }

    /// Whether it keeps ending in this place, although records may follow.
    pub fn is_unproven(&self, at: &Position) -> bool {
        self.is_at(at) && self.count > 1 && !self.is_proven
    }
}

/// Whether a shard's sequence numbers are kinesalite's, and say that it closed no later than it began.
///
/// That server dates a new shard a second ahead. One that closes before then, with no record, has only a last page.
pub(super) fn is_stillborn(first: &str, last: &str) -> bool {
    let low_bits = |digits: &str| {
        digits.chars().try_fold(0_u128, |sum, it| Some(sum.wrapping_mul(10).wrapping_add(it.to_digit(10)?.into())))
    };
    let second = |bits: u128| (bits >> 36) & ((1 << 36) - 1);
    let is_closing = |bits: u128| bits >> 80 == (1 << 48) - 1;
    low_bits(first).zip(low_bits(last)).is_some_and(|(first, last)| is_closing(last) && second(last) <= second(first))
}
