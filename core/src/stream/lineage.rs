//! One stream's shards beside their rows, and the writes that bring the rows in step.
//!
//! The first sync, the children of a shard that ends, repair and the hole audit are all one rule. A shard without a
//! row is *past* if the application has moved beyond it, and otherwise *pending*. A pending shard gets its row when a
//! parent ends, or when nothing is left to read before it. A missing parent row counts as finished, so a row is only
//! ever created after those of its pending parents.

use super::{
    KinesisError, Shard, Start,
    context::Context,
    dynamodb,
    identity::{check_row, wrong_stream},
    listing::covers,
    rows::{self, Stored, StreamKeys},
};
use crate::{
    Millis,
    lease::attribute::{CHILDREN, STREAM_IDENTITY},
    store::{Value, Write},
};

/// How many lease durations a row stays after it was seen finished. It far outlasts any plan that could revive the shard.
const CLEANUP_DURATIONS: Millis = 30;

#[derive(Debug, Default)]
pub(super) struct Node {
    pub id: String,
    /// `None` if the stream does not list it.
    pub shard: Option<Shard>,
    pub row: Option<Stored>,
    /// Where its children start, while this worker holds it and has handled its last record.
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
            (None, Some(row)) => row.inherited_time(),
            _ => None,
        }
    }
}

/// What a plan has worked out about one node.
#[derive(Clone, Debug, Default)]
struct Relations {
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
    pub keys: StreamKeys,
    /// In order of id, and so parents first.
    pub nodes: Vec<Node>,
    pub is_dynamodb: bool,
    /// Whether the stream takes no more records, and makes no more shards.
    pub is_disabled: bool,
    /// A shard with a lower id that the last listing lacked is past retention. A higher one is only too new for it.
    horizon: String,
    /// Whether the last scan found no progress, so that rows which are missing belong to the first sync.
    is_new: bool,
    /// Whether a hole waits for a second scan.
    pub has_unconfirmed_hole: bool,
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

    /// Whether the last listing showed that a shard takes no more records.
    pub fn has_closed(&self, id: &str) -> bool {
        self.has_expired(id) || self.get(id).and_then(|node| node.shard.as_ref()).is_some_and(|shard| !shard.is_open)
    }

    /// Whether a shard is past retention.
    pub fn has_expired(&self, id: &str) -> bool {
        !self.is_listed(id) && *id < *self.horizon
    }

    /// Whether a shard's first records may be past retention. Only DynamoDB's ids tell.
    pub fn may_be_trimmed(&self, id: &str) -> bool {
        self.is_dynamodb && self.is_listed(id) && *id < *self.horizon
    }

    /// Whether the stream is disabled, and the table shows all of it as read.
    pub fn is_exhausted(&self) -> bool {
        let relations = || self.relations(false);
        self.is_disabled && self.rows().all(Stored::is_finished) && !relations().iter().any(|it| it.is_pending)
    }

    pub fn listed(&mut self, shards: Vec<Shard>, wall: Millis) {
        for node in &mut self.nodes {
            node.shard = None;
        }
        // DynamoDB makes the shards of its partitions side by side, so one can be listed later than a newer one.
        let newest = || shards.last().map(|shard| shard.id.clone()).unwrap_or_default();
        self.horizon = if self.is_dynamodb { dynamodb::horizon(wall) } else { newest() };
        for shard in shards {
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
        check_row(&row, &self.keys)?;
        let id = self.keys.shard_id(&row.key).unwrap_or_default().to_owned();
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

    /// Checks that the rows which only KCL has written fit the listing. Returns one whose checkpoint Kinesis can judge.
    pub fn validate(&self) -> Result<Option<&Node>, KinesisError> {
        let mut probe = None;
        for node in &self.nodes {
            let Some(Stored { lease: Some(lease), identity: None, .. }) = &node.row else { continue };
            let fits = match &node.shard {
                Some(shard) => lease.hash_range.is_none_or(|range| range == shard.hash_range),
                None if dynamodb::is_shard_id(&node.id) != self.is_dynamodb => false,
                None if self.has_expired(&node.id) => true,
                // A row can be newer than the listing, but then so are its parents' ends.
                None => lease.parents.iter().any(|parent| !self.is_dynamodb || self.is_listed(parent)),
            };
            if !fits || !lease.is_shard {
                return Err(wrong_stream(&format!("a stream with another {:?}", node.id), &self.keys));
            }
            // No two streams of DynamoDB have a shard id in common.
            if node.shard.is_some() && lease.position.is_record() && !self.is_dynamodb {
                probe = Some(node);
            }
        }
        Ok(probe)
    }

    fn relations(&self, skips_history: bool) -> Vec<Relations> {
        let mut relations = vec![Relations::default(); self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate() {
            let stored = node.row.as_ref().and_then(|row| row.lease.as_ref()).map(|lease| &lease.parents);
            for id in node.shard.as_ref().map(|shard| &shard.parents).or(stored).into_iter().flatten() {
                if let Some(parent) = self.find(id).ok().filter(|parent| *parent < at) {
                    relations[at].row_above |= relations[parent].row_above || self.nodes[parent].row.is_some();
                    relations[at].parents.push(parent);
                    relations[parent].children.push(at);
                }
            }
        }
        for (at, node) in self.nodes.iter().enumerate().rev() {
            let Relations { row_above, row_below, started_below, .. } = relations[at];
            if let (Some(shard), None) = (&node.shard, &node.row) {
                let is_history = !shard.is_open && !relations[at].children.is_empty();
                let is_past = started_below || (!row_above && (row_below || (skips_history && is_history)));
                relations[at].is_pending = !is_past;
            }
            for parent in relations[at].parents.clone() {
                relations[parent].row_below |= row_below || node.row.is_some();
                relations[parent].started_below |= started_below || node.row.as_ref().is_some_and(Stored::has_started);
            }
        }
        relations
    }

    /// The writes that can be made now, in any order. Plan again once their outcomes are taken in.
    pub fn plan(&mut self, scanned_at: Millis, cx: &Context) -> Vec<Write> {
        let from = cx.settings.from;
        let mut relations = self.relations(self.is_new && from == Start::Latest);
        // Workers that start together, or after one that crashed halfway, agree on one moment.
        let latest = self.rows().filter_map(|row| row.start_ms).min().unwrap_or(cx.started_at);
        let mut writes = Vec::new();
        self.has_unconfirmed_hole = false;

        for at in (0..self.nodes.len()).rev() {
            let hole_since = self.nodes[at].hole_since.take();
            let node = &self.nodes[at];
            let Some(shard) = node.shard.as_ref().filter(|_| relations[at].is_pending) else {
                writes.extend(self.maintain(at, &relations, cx));
                continue;
            };
            let parents = || relations[at].parents.iter().map(|parent| &self.nodes[*parent]);
            let has_ended = |node: &Node| node.closing.is_some() || node.row.as_ref().is_some_and(Stored::is_finished);
            let is_wanted = relations[at].is_wanted || parents().any(has_ended);
            let pending: Vec<usize> =
                relations[at].parents.iter().copied().filter(|at| relations[*at].is_pending).collect();
            if !pending.is_empty() {
                for parent in pending {
                    relations[parent].is_wanted |= is_wanted;
                }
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
            } else if hole_since.is_some_and(|since| since + cx.duration / 5 <= scanned_at) {
                if from == Start::Latest { Start::Oldest } else { from }
            } else {
                // One scan can miss a new row, whose ancestors then look like a hole.
                self.nodes[at].hole_since = hole_since.or(Some(cx.now.monotonic));
                self.has_unconfirmed_hole = true;
                continue;
            };
            // A parent that is gone from both the stream and the table would only delay the start.
            let exists = |parent: &&Node| parent.shard.is_some() || parent.row.is_some();
            let parents: Vec<String> = parents().filter(exists).map(|parent| parent.id.clone()).collect();
            writes.push(self.keys.create(shard, &parents, start, latest, cx.now.wall));
        }
        if writes.is_empty() {
            for at in 0..self.nodes.len() {
                self.nodes[at].is_closed = self.nodes[at].closing.is_some() && self.is_succeeded(at, &relations);
            }
        }
        writes
    }

    /// Whether everything that follows a shard has a row, or needs none any more.
    fn is_succeeded(&self, at: usize, relations: &[Relations]) -> bool {
        let (node, children) = (&self.nodes[at], &relations[at].children);
        let mut ranges = children.iter().filter_map(|child| Some(self.nodes[*child].shard.as_ref()?.hash_range));
        let are_known = match &node.shard {
            // Nothing tells whether a second child is still to be listed. It gets its row at the next audit.
            Some(_) if self.is_dynamodb => self.is_disabled || ranges.next().is_some(),
            Some(shard) => covers(shard.hash_range, &mut ranges),
            None => self.has_expired(&node.id),
        };
        are_known && children.iter().all(|child| !relations[*child].is_pending)
    }

    /// The write that an existing row needs, if any.
    fn maintain(&self, at: usize, relations: &[Relations], cx: &Context) -> Option<Write> {
        let node = &self.nodes[at];
        let row = node.row.as_ref()?;
        let lease = row.lease.as_ref()?;
        let children = || relations[at].children.iter().map(|child| &self.nodes[*child]);
        if row.identity.is_none() {
            return Some(rows::add(&row.key, STREAM_IDENTITY, Value::text(&self.keys.identity)));
        }
        if (node.closing.is_none() && !row.is_finished()) || !self.is_succeeded(at, relations) {
            return None;
        }
        if lease.children.is_empty() && children().next().is_some() {
            return Some(rows::add(&row.key, CHILDREN, Value::TextSet(children().map(|it| it.id.clone()).collect())));
        }
        // Started children are the only proof, once this row is gone, that a listed shard is not to be read again.
        let have_started = children().all(|it| it.row.as_ref().is_some_and(Stored::has_started));
        let is_provable = node.shard.is_none() || (have_started && children().next().is_some());
        let is_kept = cx.settings.keep_finished_shards && node.shard.is_some();
        let is_first = relations[at].parents.iter().all(|parent| self.nodes[*parent].row.is_none());
        let is_old = node.finished_since? + CLEANUP_DURATIONS * cx.duration <= cx.now.monotonic;
        (row.is_finished() && is_provable && !is_kept && is_first && is_old).then(|| rows::delete(&row.key))
    }
}
