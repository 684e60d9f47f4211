//! One stream's shards beside their rows, and the writes that bring the rows in step.
//!
//! The first sync, the children of a shard that ends, repair and the hole audit are all one rule. A shard without a
//! row is *past* if the application has moved beyond it, and otherwise *pending*. A pending shard gets its row when a
//! parent ends, or when nothing is left to read before it. A missing parent row counts as finished, so a row is only
//! ever created after those of its pending parents.

use super::{
    KinesisError, Shard, Start,
    context::Context,
    identity::{check_row, wrong_stream},
    rows::{self, Family, Stored},
    survey::covers,
};
use crate::{
    Millis,
    lease::attribute::{CHILDREN, STREAM_IDENTITY},
    store::{Value, Write},
};

/// How many paces a row stays after it was seen finished. It far outlasts any plan that could revive the shard.
const CLEANUP_PACES: Millis = 30;

#[derive(Debug, Default)]
pub(super) struct Node {
    pub id: String,
    /// `None` if the stream does not list it.
    pub shard: Option<Shard>,
    pub row: Option<Stored>,
    /// Where its children start, while I hold it and have handled its last record.
    pub closing: Option<Start>,
    /// Whether its children have rows, so that it may be finished.
    pub is_closed: bool,
    finished_since: Option<Millis>,
    /// When a scan first showed it as a hole.
    hole_since: Option<Millis>,
}

impl Node {
    /// The time that it was to be read from, while it has no record from after that.
    fn sought_time(&self) -> Option<Millis> {
        match (self.closing, &self.row) {
            (Some(Start::Time(time)), _) => Some(time),
            (None, Some(row)) if row.is_at("AT_TIMESTAMP") => row.start_ms,
            _ => None,
        }
    }
}

/// What a plan has worked out about one node.
#[derive(Clone, Debug, Default)]
struct Kin {
    parents: Vec<usize>,
    children: Vec<usize>,
    row_above: bool,
    row_below: bool,
    started_below: bool,
    is_pending: bool,
    is_wanted: bool,
}

#[derive(Debug, Default)]
pub(super) struct Lineage {
    pub family: Family,
    /// In order of id, and so parents first.
    pub nodes: Vec<Node>,
    /// The highest id of the last listing.
    newest: String,
    /// Whether the last scan found no progress, so that rows which are missing belong to the first sync.
    is_new: bool,
    /// Whether a hole waits for a second scan.
    pub has_doubts: bool,
}

impl Lineage {
    fn find(&self, id: &str) -> Result<usize, usize> {
        self.nodes.binary_search_by(|node| (*node.id).cmp(id))
    }

    pub fn get(&self, id: &str) -> Option<&Node> {
        self.nodes.get(self.find(id).ok()?)
    }

    pub fn node(&mut self, id: &str) -> &mut Node {
        let at = self.find(id).unwrap_or_else(|at| {
            self.nodes.insert(at, Node { id: id.to_owned(), ..Node::default() });
            at
        });
        &mut self.nodes[at]
    }

    fn is_listed(&self, id: &str) -> bool {
        self.get(id).is_some_and(|node| node.shard.is_some())
    }

    /// Whether a shard is past retention. One with a higher id than any listed is only too new for the listing.
    pub fn has_expired(&self, id: &str) -> bool {
        !self.is_listed(id) && *id < *self.newest
    }

    pub fn listed(&mut self, shards: Vec<Shard>) {
        self.nodes.iter_mut().for_each(|node| node.shard = None);
        for shard in shards {
            self.newest.clone_from(&shard.id);
            let node = self.node(&shard.id);
            node.shard = Some(shard);
        }
    }

    /// Takes in the `ChildShards` of a shard's last page. Returns whether they spare a listing.
    pub fn learn_children(&mut self, children: Vec<Shard>) -> bool {
        let is_enough = !children.is_empty()
            && children
                .iter()
                .all(|child| !child.parents.is_empty() && child.parents.iter().all(|id| self.is_listed(id)));
        for child in children.into_iter().filter(|_| is_enough) {
            self.node(&child.id).shard.get_or_insert(child);
        }
        is_enough
    }

    pub fn forget_rows(&mut self) {
        self.nodes.retain_mut(|node| node.row.take().is_some() || node.shard.is_some() || node.closing.is_some());
    }

    /// Takes in a row of this stream's.
    pub fn see(&mut self, row: Stored) -> Result<(), KinesisError> {
        check_row(&row, &self.family)?;
        let id = self.family.shard_id(&row.key).unwrap_or_default().to_owned();
        self.node(&id).row = Some(row);
        Ok(())
    }

    /// Draws the conclusions of a complete scan.
    pub fn scanned(&mut self, from: Start, now: Millis) {
        let is_untouched = |row: &Stored| if from == Start::Latest { row.is_at("LATEST") } else { !row.has_started() };
        let is_new = self.rows().all(is_untouched);
        self.is_new = is_new;
        for node in &mut self.nodes {
            let is_finished = node.row.as_ref().is_some_and(Stored::is_finished);
            node.finished_since = is_finished.then(|| node.finished_since.unwrap_or(now));
        }
    }

    fn rows(&self) -> impl Iterator<Item = &Stored> {
        self.nodes.iter().filter_map(|node| node.row.as_ref())
    }

    /// Holds the rows that only KCL has seen against the listing. Returns one whose checkpoint Kinesis can judge.
    pub fn vet(&self) -> Result<Option<&Node>, KinesisError> {
        let mut witness = None;
        for node in &self.nodes {
            let Some(Stored { lease: Some(lease), identity: None, .. }) = &node.row else { continue };
            let fits = match &node.shard {
                Some(shard) => lease.hash_range.is_none_or(|range| range == shard.hash_range),
                // A row can be newer than the listing, but then so are its parents' ends.
                None => self.has_expired(&node.id) || !lease.parents.is_empty(),
            };
            if !fits || !lease.is_shard {
                return Err(wrong_stream(&format!("a stream with another {:?}", node.id), &self.family));
            }
            if node.shard.is_some() && lease.position.is_record() {
                witness = Some(node);
            }
        }
        Ok(witness)
    }

    fn kin(&self, skips_history: bool) -> Vec<Kin> {
        let mut kin = vec![Kin::default(); self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate() {
            let stored = node.row.as_ref().and_then(|row| row.lease.as_ref()).map(|lease| &lease.parents);
            for id in node.shard.as_ref().map(|shard| &shard.parents).or(stored).into_iter().flatten() {
                if let Some(parent) = self.find(id).ok().filter(|parent| *parent < at) {
                    kin[at].row_above |= kin[parent].row_above || self.nodes[parent].row.is_some();
                    kin[at].parents.push(parent);
                    kin[parent].children.push(at);
                }
            }
        }
        for (at, node) in self.nodes.iter().enumerate().rev() {
            let Kin { row_above, row_below, started_below, .. } = kin[at];
            if let (Some(shard), None) = (&node.shard, &node.row) {
                let is_past = started_below || (!row_above && (row_below || (skips_history && !shard.is_open)));
                kin[at].is_pending = !is_past;
            }
            for parent in kin[at].parents.clone() {
                kin[parent].row_below |= row_below || node.row.is_some();
                kin[parent].started_below |= started_below || node.row.as_ref().is_some_and(Stored::has_started);
            }
        }
        kin
    }

    /// The writes that can be made now, in any order. Plan again once their outcomes are taken in.
    pub fn plan(&mut self, scanned_at: Millis, cx: &Context) -> Vec<Write> {
        let from = cx.settings.from;
        let mut kin = self.kin(self.is_new && from == Start::Latest);
        // Workers that start together, or after one that crashed halfway, agree on one moment.
        let latest = self.rows().filter_map(|row| row.start_ms).min().unwrap_or(cx.started_at);
        let mut writes = Vec::new();
        self.has_doubts = false;

        for at in (0..self.nodes.len()).rev() {
            let hole_since = self.nodes[at].hole_since.take();
            let node = &self.nodes[at];
            let Some(shard) = node.shard.as_ref().filter(|_| kin[at].is_pending) else {
                writes.extend(self.tend(at, &kin, cx));
                continue;
            };
            let parents = || kin[at].parents.iter().map(|parent| &self.nodes[*parent]);
            let has_ended = |node: &Node| node.closing.is_some() || node.row.as_ref().is_some_and(Stored::is_finished);
            let is_wanted = kin[at].is_wanted || parents().any(has_ended);
            let pending: Vec<usize> = kin[at].parents.iter().copied().filter(|at| kin[*at].is_pending).collect();
            if !pending.is_empty() {
                pending.into_iter().for_each(|parent| kin[parent].is_wanted |= is_wanted);
                continue;
            }
            let start = if parents().any(|parent| parent.row.is_some()) {
                if !is_wanted {
                    continue;
                }
                // Never "latest": records reach a child before its row exists. A time holds only if it does for
                // every parent, or the keys of one that is further back would lose records.
                let time = parents().filter(|parent| parent.row.is_some()).map(Node::sought_time).min();
                time.flatten().map_or(Start::Oldest, Start::Time)
            } else if self.is_new {
                from
            } else if hole_since.is_some_and(|since| since + cx.pace / 5 <= scanned_at) {
                if from == Start::Latest { Start::Oldest } else { from }
            } else {
                // One scan can miss a new row, whose ancestors then look like a hole.
                self.nodes[at].hole_since = hole_since.or(Some(cx.now.monotonic));
                self.has_doubts = true;
                continue;
            };
            // A parent that is gone from both the stream and the table would only delay the start.
            let exists = |parent: &&Node| parent.shard.is_some() || parent.row.is_some();
            let parents: Vec<String> = parents().filter(exists).map(|parent| parent.id.clone()).collect();
            writes.push(self.family.create(shard, &parents, start, latest, cx.now.wall));
        }
        if writes.is_empty() {
            for at in 0..self.nodes.len() {
                self.nodes[at].is_closed = self.nodes[at].closing.is_some() && self.is_succeeded(at, &kin);
            }
        }
        writes
    }

    /// Whether everything that follows a shard has a row, or needs none any more.
    fn is_succeeded(&self, at: usize, kin: &[Kin]) -> bool {
        let (node, children) = (&self.nodes[at], &kin[at].children);
        let mut ranges = children.iter().filter_map(|child| Some(self.nodes[*child].shard.as_ref()?.hash_range));
        let are_known = match &node.shard {
            Some(shard) => covers(shard.hash_range, &mut ranges),
            None => self.has_expired(&node.id),
        };
        are_known && children.iter().all(|child| !kin[*child].is_pending)
    }

    /// The write that an existing row needs, if any.
    fn tend(&self, at: usize, kin: &[Kin], cx: &Context) -> Option<Write> {
        let node = &self.nodes[at];
        let row = node.row.as_ref()?;
        let lease = row.lease.as_ref()?;
        let children = || kin[at].children.iter().map(|child| &self.nodes[*child]);
        if row.identity.is_none() {
            return Some(rows::add(&row.key, STREAM_IDENTITY, Value::text(&self.family.identity)));
        }
        if (node.closing.is_none() && !row.is_finished()) || !self.is_succeeded(at, kin) {
            return None;
        }
        if lease.children.is_empty() && children().next().is_some() {
            return Some(rows::add(&row.key, CHILDREN, Value::TextSet(children().map(|it| it.id.clone()).collect())));
        }
        // Started children are the only proof, once this row is gone, that a listed shard is not to be read again.
        let is_provable = node.shard.is_none() || children().all(|it| it.row.as_ref().is_some_and(Stored::has_started));
        let is_first = kin[at].parents.iter().all(|parent| self.nodes[*parent].row.is_none());
        let is_old = node.finished_since? + CLEANUP_PACES * cx.pace <= cx.now.monotonic;
        (row.is_finished() && is_provable && is_first && is_old).then(|| rows::delete(&row.key))
    }
}
