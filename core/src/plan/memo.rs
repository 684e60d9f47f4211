//! What one plan tells the next. This is a stored format: a change needs a new version.
//!
//! A memo holds facts of the form "this was in the table by that time". They stay true, so an old memo, a replayed
//! one or another worker's can only make a plan more patient.
//!
//! The text is `lk1.` and the unpadded base64url of these. Hashes are little-endian, and other numbers are LEB128.
//!
//! ```text
//! table (8)  made_at  horizon  longest_wait
//! count, then for each row:       key (4)  version (8)  2 × (horizon − since) + held
//! count, then for each note:      note (8)  since
//! count, then for each deletion:  key (4)  safe_to_start_at
//! count, then for each full peer:   length  id  leases  idle_since + 1, or 0  full
//! checksum of the above (8)
//! ```

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};

use super::{MAX_ROWS, MemoStatus, settings::MAX_NOW};
use crate::{
    Millis,
    balance::FullPeer,
    base::hash::{Map, mix},
};

const PREFIX: &str = "lk1.";
/// More than a scan of the most rows can need.
const MAX_TEXT_BYTES: usize = 64 * MAX_ROWS;
/// No sum of a few numbers below this overflows.
const MAX_NUMBER: u64 = 4 * MAX_NOW;

/// One version of one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sight {
    pub key: u32,
    pub version: u64,
    /// The latest that it can have been when a response first showed this version.
    pub since: Millis,
    /// Whether someone may be working on it.
    pub is_held: bool,
}

#[derive(Debug, Default)]
pub(super) struct Memo {
    /// The earliest that it can have been when the memo was made.
    pub made_at: Millis,
    /// The longest that any of the rows takes to expire.
    pub longest_wait: Millis,
    pub rows: Vec<Sight>,
    /// Since when something has been so that outlasts a renewal, by its hash.
    pub notes: Map<u64, Millis>,
    /// For keys whose held row vanished: when that hold is surely over.
    pub deletions: Map<u64, Millis>,
    pub full_peers: Map<String, FullPeer>,
}

/// A change within any one group of eight bytes always changes the result.
pub(super) fn digest(seed: u64, bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks::<8>();
    let start = mix(seed.wrapping_add(0x9e37_79b9_7f4a_7c15) ^ bytes.len() as u64);
    let hash = words.iter().fold(start, |hash, word| mix(hash ^ u64::from_le_bytes(*word)));
    mix(hash ^ rest.iter().fold(0, |word, byte| word << 8 | u64::from(*byte)))
}

impl Memo {
    pub fn encode(&self, table: &str) -> String {
        let mut out = Writer(Vec::with_capacity(64 + 16 * self.rows.len()));
        let horizon = self.rows.iter().map(|row| row.since).max().unwrap_or(0);
        out.bytes(&digest(0, table.as_bytes()).to_le_bytes());
        out.number(self.made_at).number(horizon).number(self.longest_wait);
        out.number(self.rows.len() as u64);
        for row in &self.rows {
            out.bytes(&row.key.to_le_bytes()).bytes(&row.version.to_le_bytes());
            out.number(2 * (horizon - row.since) + u64::from(row.is_held));
        }
        out.number(self.notes.len() as u64);
        for (note, since) in &self.notes {
            out.bytes(&note.to_le_bytes()).number(*since);
        }
        out.number(self.deletions.len() as u64);
        for (key, safe_to_start_at) in &self.deletions {
            out.bytes(&(*key as u32).to_le_bytes()).number(*safe_to_start_at);
        }
        out.number(self.full_peers.len() as u64);
        for (id, peer) in &self.full_peers {
            out.number(id.len() as u64).bytes(id.as_bytes()).number(peer.count as u64);
            out.number(peer.idle_since.map_or(0, |since| since + 1)).number(peer.is_full.into());
        }
        let checksum = digest(0, &out.0);
        out.bytes(&checksum.to_le_bytes());
        [PREFIX, &BASE64.encode(out.0)].concat()
    }

    /// `latest` is the latest that it can be now.
    pub fn decode(text: &str, table: &str, latest: Millis) -> Result<Memo, MemoStatus> {
        // A file or a shell adds a line end.
        let text = text.trim_ascii();
        let Some(payload) = text.strip_prefix(PREFIX) else {
            let version = text.strip_prefix("lk").and_then(|rest| rest.split_once('.')).map(|(version, _)| version);
            return Err(match version {
                Some(version) if crate::base::bytes::is_digits(version) => MemoStatus::OtherVersion,
                _ if text.is_empty() => MemoStatus::Missing,
                _ => MemoStatus::Damaged,
            });
        };
        let bytes = Some(payload).filter(|text| text.len() <= MAX_TEXT_BYTES).and_then(|text| BASE64.decode(text).ok());
        let (content, checksum) = bytes.as_deref().and_then(<[u8]>::split_last_chunk).ok_or(MemoStatus::Damaged)?;
        if digest(0, content) != u64::from_le_bytes(*checksum) {
            return Err(MemoStatus::Damaged);
        }
        let mut reader = Reader(content);
        if u64::from_le_bytes(reader.array().ok_or(MemoStatus::Damaged)?) != digest(0, table.as_bytes()) {
            return Err(MemoStatus::OtherTable);
        }
        let memo = reader.memo().filter(|_| reader.0.is_empty()).ok_or(MemoStatus::Damaged)?;
        if memo.made_at > latest { Err(MemoStatus::Future) } else { Ok(memo) }
    }
}

struct Writer(Vec<u8>);

impl Writer {
    fn bytes(&mut self, bytes: &[u8]) -> &mut Writer {
        self.0.extend_from_slice(bytes);
        self
    }

    fn number(&mut self, mut number: u64) -> &mut Writer {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
        self
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*array)
    }

    fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..56).step_by(7) {
            let [byte] = self.array()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number).filter(|number| *number < MAX_NUMBER);
            }
        }
        None
    }

    fn count(&mut self) -> Option<usize> {
        Some(u32::try_from(self.number()?).ok()? as usize)
    }

    /// Nothing is allocated on the word of a count.
    fn memo(&mut self) -> Option<Memo> {
        let (made_at, horizon, longest_wait) = (self.number()?, self.number()?, self.number()?);
        let mut memo = Memo { made_at, longest_wait, ..Memo::default() };
        for _ in 0..self.count()? {
            let (key, version) = (u32::from_le_bytes(self.array()?), u64::from_le_bytes(self.array()?));
            let age = self.number()?;
            memo.rows.push(Sight { key, version, since: horizon.checked_sub(age / 2)?, is_held: age % 2 == 1 });
        }
        for _ in 0..self.count()? {
            memo.notes.insert(u64::from_le_bytes(self.array()?), self.number()?);
        }
        for _ in 0..self.count()? {
            memo.deletions.insert(u32::from_le_bytes(self.array()?).into(), self.number()?);
        }
        for _ in 0..self.count()? {
            let length = self.count()?;
            let id = str::from_utf8(self.0.split_off(..length)?).ok()?.to_owned();
            let (count, idle_since, is_full) = (self.count()?, self.number()?.checked_sub(1), self.number()? == 1);
            memo.full_peers.insert(id, FullPeer { count, idle_since, is_full });
        }
        Some(memo)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::plan::{Page, Planner, Settings, plan};

    const ROWS: &str = include_str!("../../tests/plans/sample-scan.json");
    const SAMPLE: &str = include_str!("../../tests/plans/sample-memo.txt");

    proptest! {
        /// Random damage never gets past the checksum, so this makes the checksum right again.
        #[test]
        fn a_forged_memo_cannot_panic(edits in vec((8..4096usize, any::<u8>(), 0..3), 1..6), kcl in any::<bool>()) {
            let mut bytes = BASE64.decode(&SAMPLE.trim()[PREFIX.len()..]).unwrap();
            bytes.truncate(bytes.len() - 8);
            for (at, byte, edit) in edits {
                let at = at % bytes.len();
                match edit {
                    0 => bytes[at] = byte,
                    1 => bytes.insert(at, byte),
                    _ => _ = bytes.remove(at),
                }
            }
            bytes.extend(digest(0, &bytes).to_le_bytes());
            let mut settings = Settings::new("sample", "me");
            settings.planner = if kcl { Planner::Kcl } else { Planner::Balanced };
            let memo = [PREFIX, &BASE64.encode(bytes)].concat();
            let next = plan(&settings, &[Page::Dynamodb(ROWS.into())], 1_800_000_020_000, Some(&memo)).unwrap();
            prop_assert!(next.ask_again_ms <= 5_000);
        }

        #[test]
        fn rows_come_back_as_they_were(rows in vec((any::<u32>(), any::<u64>(), 0..MAX_NOW, any::<bool>()), 0..40)) {
            let rows = rows.into_iter().map(|(key, version, since, is_held)| Sight { key, version, since, is_held });
            let memo = Memo { rows: rows.collect(), ..Memo::default() };
            prop_assert_eq!(Memo::decode(&memo.encode("t"), "t", 0).unwrap().rows, memo.rows);
        }
    }
}
