//! One worker's memory of the table: who has each row, and how long the row has stood still.

mod backdate;
mod entry;
mod long_rows;
mod names;
mod parents;
mod sweep;

use entry::Lineage;
pub(crate) use entry::{Entry, State};
pub(crate) use names::{ME, NOBODY, Name, Names};

use crate::{
    Millis, Now,
    base::{
        bytes::is_same,
        hash::{Map, rank},
        limits::MAX_COUNTER,
        time::{Exchange, Timing},
    },
    lease::{
        Problem,
        attribute::{COUNTER, ENTITY_TYPE, KEY},
        back_off::BackOff,
        decode::{Decoded, decode_text},
        sighting::{Seen, Sighting},
        writes::Ownership,
    },
    store::Row,
};

/// Something about a row that the user should hear once.
#[derive(Debug)]
pub(crate) enum Finding {
    Bad(Problem),
    Blocked { key: String, parents: Vec<String> },
}

/// What a list says of a key.
#[derive(Debug, Default)]
pub(crate) struct Listed {
    pub parents: Vec<String>,
    /// 0 if it states none.
    pub weight: u32,
}

/// Whether a response can be older than what this worker already knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Scan,
    Consistent,
}

#[derive(Debug)]
pub(crate) struct TableView {
    timing: Timing,
    entries: Map<Box<str>, Entry>,
    pub names: Names,
    /// Whether every row is wanted, not only the listed keys.
    wants_all: bool,
    /// If there are any, a lease whose key starts with none of them is ignored.
    prefixes: Vec<String>,
    /// Whether a list can name parents. A take plan's cannot.
    pub lists_parents: bool,
    listed_parents: Map<String, Vec<String>>,
    /// For keys whose holder lost the row without being told: when its hold is surely over.
    quarantines: Map<String, Millis>,
    /// The keys that back off.
    back_offs: Map<String, BackOff>,
    /// The holder of each long row that has vanished. It may work on for a day, unless it is told or is gone.
    lost_holders: Map<String, String>,
    /// While it is there, it gains the key of each row that is found with other owners or in another state.
    pub changed: Option<Vec<String>>,
    /// When a row last came without a readable key. It could be any row that seems absent.
    keyless_at: Option<Millis>,
    /// Scans return rows in one order, so the next row is usually the next entry.
    expected_index: usize,
    names_in_use: usize,
    pub findings: Vec<Finding>,
    /// It rises with every change that could alter a plan. The checkpoints of peers do not.
    pub revision: u64,
}

impl TableView {
    pub fn new(me: &str, timing: Timing, wants_all: bool) -> TableView {
        TableView {
            timing,
            entries: Map::default(),
            names: Names::new(me),
            wants_all,
            prefixes: Vec::new(),
            lists_parents: true,
            listed_parents: Map::default(),
            quarantines: Map::default(),
            back_offs: Map::default(),
            lost_holders: Map::default(),
            changed: None,
            keyless_at: None,
            expected_index: 0,
            names_in_use: 0,
            findings: Vec::new(),
            revision: 0,
        }
    }

    /// Makes it want the rows that start with one of these, and no others.
    pub fn want_prefixes(&mut self, prefixes: Vec<String>) {
        self.wants_all = !prefixes.is_empty();
        self.entries.retain(|key, _| prefixes.iter().any(|prefix| key.starts_with(prefix)));
        self.prefixes = prefixes;
        self.revision += 1;
    }

    pub fn reserve(&mut self, rows: usize) {
        self.entries.reserve_exact(rows);
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.entries.iter().map(|(key, entry)| (&**key, entry))
    }

    /// Indexes hold until the next [`TableView::sweep`].
    pub fn at(&self, index: usize) -> (&str, &Entry) {
        self.entries.get_index(index).map(|(key, entry)| (&**key, entry)).expect("an index since the last sweep")
    }

    pub fn index_of(&self, key: &str) -> Option<usize> {
        self.entries.get_index_of(key)
    }

    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub fn ownership<'a>(&'a self, key: &'a str, entry: &Entry) -> Ownership<'a> {
        let (owner, checkpoint_owner) = (self.names.id(entry.owner), self.names.id(entry.checkpoint_owner));
        Ownership { key, counter: entry.counter, owner, checkpoint_owner }
    }

    pub fn wants(&self, entry: &Entry) -> bool {
        entry.listed || (self.wants_all && entry.state != State::Missing)
    }

    /// Whether this worker could run it, once it held it.
    pub fn is_runnable(&self, entry: &Entry) -> bool {
        let can_start = !entry.blocked && !entry.placement.is_paused;
        matches!(entry.state, State::Open | State::Missing) && can_start && self.wants(entry)
    }

    /// Who runs a key, as far as its row tells.
    pub fn holder_of(&self, key: &str) -> Option<&str> {
        self.names.id(self.get(key).filter(|entry| entry.state == State::Open && !entry.is_expired())?.holder())
    }

    /// The earliest time at which work on `key` cannot overlap a hold that the row no longer shows.
    pub fn safe_to_start_at(&self, key: &str) -> Millis {
        self.quarantines.get(key).copied().unwrap_or(0)
    }

    /// Each key whose row has a back-off, and when that ends or has ended.
    pub fn back_offs(&self, now: Now) -> impl Iterator<Item = (&str, Millis)> {
        self.back_offs
            .iter()
            .filter_map(move |(key, back_off)| Some((&**key, back_off.ends_at(self.get(key)?.first_seen, now))))
    }

    pub fn quarantine(&mut self, key: &str, until: Millis) {
        self.quarantines.insert(key.to_owned(), until.max(self.safe_to_start_at(key)));
    }

    /// Replaces the list of wanted keys. Returns whether any is new, or has other parents.
    pub fn list<'a>(&mut self, keys: impl Iterator<Item = (&'a str, Listed)>, now: Millis) -> bool {
        let was_listed: Vec<bool> = self.entries.values_mut().map(|entry| std::mem::take(&mut entry.listed)).collect();
        let former_parents = std::mem::take(&mut self.listed_parents);
        let (mut grew, mut has_new_weight, mut count) = (false, false, 0);
        for (key, Listed { parents, weight }) in keys {
            let index = self.locate(key, now);
            grew |= was_listed.get(index) != Some(&true);
            self.entries[index].listed = true;
            has_new_weight |= std::mem::replace(&mut self.entries[index].listed_weight, weight) != weight;
            count += 1;
            let former = former_parents.get(key).map_or(&[][..], Vec::as_slice);
            let are_parents_new = former.len() != parents.len() || parents.iter().any(|it| !former.contains(it));
            if !parents.is_empty() {
                self.listed_parents.insert(key.to_owned(), parents);
            }
            if are_parents_new {
                self.parents_changed(index);
                grew = true;
            }
        }
        let has_shrunk = count < was_listed.iter().filter(|was| **was).count();
        self.revision += u64::from(grew || has_shrunk || has_new_weight);
        grew
    }

    pub fn observe(&mut self, seen: Seen<'_>, exchange: Exchange, source: Source) {
        let now = exchange.received_at;
        match seen {
            Seen::Lease(lease)
                if !self.prefixes.is_empty() && !self.prefixes.iter().any(|it| lease.key.starts_with(it)) => {}
            Seen::Lease(lease) if lease.counter == MAX_COUNTER && !lease.finished => {
                self.unusable(lease.key, now, |_| Some(Problem::new(lease.key, COUNTER, "cannot go above 2^63-1")));
            }
            Seen::Lease(lease) => self.sight(&lease, exchange, source),
            Seen::Other(key) => self.unusable(key, now, |entry| {
                entry.listed.then(|| Problem::new(key, ENTITY_TYPE, "says that the row with this key is not a lease"))
            }),
            Seen::Bad(problem) if problem.key.is_empty() => {
                if self.keyless_at.replace(now).is_none() {
                    self.findings.push(Finding::Bad(problem.clone()));
                }
            }
            Seen::Bad(problem) => self.unusable(&problem.key, now, |_| Some(problem.clone())),
        }
    }

    /// Takes in a row that was asked for by its key.
    pub fn observe_row<'a>(&mut self, key: &str, row: &'a Row, exchange: Exchange, source: Source) -> Decoded<'a> {
        let decoded = match decode_text(row.as_str()) {
            Decoded::Bad(problem) => Decoded::Bad(Problem { key: key.to_owned(), ..problem }),
            Decoded::Lease(lease) if lease.sighting().key != key => {
                Decoded::Bad(Problem::new(key, KEY, "names another row"))
            }
            decoded => decoded,
        };
        self.observe(decoded.seen(), exchange, source);
        decoded
    }

    /// Takes in a consistent read that found no row.
    pub fn observe_missing(&mut self, key: &str, now: Millis) {
        if let Some(index) = self.index_of(key) {
            self.vanish(index, now);
        }
    }

    fn locate(&mut self, key: &str, now: Millis) -> usize {
        let index = match self.entries.get_index(self.expected_index) {
            Some((expected, _)) if is_same(expected.as_bytes(), key.as_bytes()) => self.expected_index,
            _ => match self.entries.get_index_of(key) {
                Some(index) => index,
                None => self.entries.insert_full(key.into(), Entry::missing(rank(key), now)).0,
            },
        };
        self.expected_index = index + 1;
        index
    }

    fn unusable(&mut self, key: &str, now: Millis, problem: impl FnOnce(&Entry) -> Option<Problem>) {
        let index = self.locate(key, now);
        let entry = &mut self.entries[index];
        entry.last_seen = now;
        if std::mem::replace(&mut entry.state, State::Unusable) != State::Unusable {
            self.findings.extend(problem(entry).map(Finding::Bad));
            self.note_change(index);
        }
    }

    fn note_change(&mut self, index: usize) {
        self.revision += 1;
        if let (Some(changed), Some((key, _))) = (&mut self.changed, self.entries.get_index(index)) {
            changed.push(key.to_string());
        }
    }

    fn sight(&mut self, lease: &Sighting<'_>, exchange: Exchange, source: Source) {
        let index = self.locate(lease.key, exchange.received_at);
        let entry = &mut self.entries[index];
        let had_row = matches!(entry.state, State::Open | State::Finished);

        // 1. A write's reply shows the counter 8, or a request for the lease.
        // 2. A scan that lags a little still shows 7, or no request. It must not undo what is known.
        let lost_request = lease.counter == entry.counter && entry.in_handoff() && lease.checkpoint_owner.is_none();
        let may_lag = source == Source::Scan && exchange.sent_at < entry.last_seen + self.timing.max_scan_lag();
        if had_row && may_lag && (lease.counter < entry.counter || lost_request) {
            return;
        }

        let (former_holder, former_outline, was_abandoned) = (entry.holder(), entry.outline(), entry.is_abandoned());
        let former_details = (entry.is_long, entry.leaving, entry.started);
        let is_own_row_moved = source == Source::Scan && entry.owner == ME && lease.counter != entry.counter;
        entry.owner = self.names.intern(lease.owner, entry.owner);
        entry.checkpoint_owner = self.names.intern(lease.checkpoint_owner, entry.checkpoint_owner);
        if had_row && lease.counter == entry.counter && entry.holder() == former_holder {
            // The row stood still until this request left, at least.
            let still_for = exchange.sent_at.saturating_sub(entry.first_seen);
            entry.still_for = entry.still_for.max(still_for.try_into().unwrap_or(u32::MAX));
        } else {
            // From the receipt: the holder may have sent this write at any time before.
            entry.first_seen = exchange.received_at;
            entry.still_for = 0;
        }
        entry.counter = lease.counter;
        entry.last_seen = exchange.received_at;
        entry.is_long = lease.is_long();
        entry.wait = match was_abandoned && entry.is_long && entry.holder() == former_holder {
            true => 0,
            false => lease.stated_duration().unwrap_or(0).max(self.timing.duration) as u32,
        };
        entry.state = if lease.finished { State::Finished } else { State::Open };
        entry.written_by_leasekit = lease.written_by_leasekit;
        entry.leaving = lease.leaving;
        entry.is_failing = lease.is_failing;
        entry.placement = lease.placement;
        let has_new_parents = entry.sight_parents(lease, had_row, exchange.received_at);
        let has_new_details = former_details != (entry.is_long, entry.leaving, entry.started);
        self.revision += u64::from(has_new_parents || has_new_details || is_own_row_moved);
        let former_back_off = match lease.back_off {
            Some(back_off) => self.back_offs.insert(lease.key.into(), back_off),
            None => self.back_offs.swap_remove(lease.key),
        };
        if entry.outline() != former_outline || former_back_off != lease.back_off {
            self.note_change(index);
        }
    }
}
