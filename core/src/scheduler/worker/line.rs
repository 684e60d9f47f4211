//! Finding the keys that have been due longest, and claiming as many as the worker can start.

use std::sync::Arc;

use super::Context;
use crate::{
    Millis,
    base::{Id, hash::Map, time::back_off},
    scheduler::{
        port::{Purpose, Take},
        row::{Lane, NEVER, Sleeper},
        rules::{claim, holding},
    },
    store::{Listed, Outcome, Reply, Request},
    worker::Event,
};

const LONGEST_POLL_MS: Millis = 500;
/// The store works on one while the worker runs the keys of the other.
pub(super) const TAKES_AT_ONCE: usize = 2;
const MOST_IN_A_TAKE: usize = 500;
const MOST_LISTED: usize = 1000;
/// A wake is stamped a little before others can see it.
const COMMIT_MS: Millis = 1000;
/// An older reading of the store's time cannot bound a listing.
const READING_MS: Millis = 60_000;
/// After so many claims that others have won, what is left of a listing is not worth trying.
const MOST_COLLISIONS: u32 = 4;

/// One listing of every shard of the line.
#[derive(Debug)]
struct Round {
    unanswered: usize,
    limit: usize,
    rows: Vec<Sleeper>,
    /// The rows after this are out of order, since some shard has more before them.
    complete_until: Millis,
    has_failed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Line {
    /// When to look at the whole line again.
    poll_at: Millis,
    /// When to look sooner, because there may be more.
    look_at: Option<Millis>,
    /// Whether the look that is under way is such a whole one, and nothing has happened since it began.
    is_conclusive: bool,
    /// Whether the last such look found nothing.
    pub is_dry: bool,
    /// Looks in a row that have failed, or have shown only what is gone.
    setbacks: u32,

    /// With bulk calls: the limit of each take under way, and when that left.
    taking: Map<Id, (usize, Millis)>,
    /// Where the next take starts, and whether the last got all that it asked for.
    from_ms: Millis,
    is_long: bool,

    round: Option<Round>,
    /// The oldest is last.
    candidates: Vec<Sleeper>,
    listed_at: Millis,
    claiming: Map<Arc<str>, ()>,
    /// The revision at which each key was claimed or found unusable, while the index still shows that.
    spent: Map<String, Option<String>>,
    collisions: u32,
    /// Until then it picks among its candidates by chance, since other workers have the same.
    contended_until: Millis,
    /// Rows that are wakes, each with its key, for the worker to take.
    pub letters: Vec<(String, String)>,
}

fn poll_interval(cx: &Context) -> Millis {
    (cx.timing.duration / 20).min(LONGEST_POLL_MS)
}

impl Line {
    /// Takes in that keys may have become due.
    pub fn nudge(&mut self, now: Millis) {
        self.doubt();
        if self.setbacks == 0 {
            self.look_at = Some(now);
        }
    }

    pub fn doubt(&mut self) {
        (self.is_dry, self.is_conclusive) = (false, false);
    }

    /// Looks at the whole line as soon as it can.
    pub fn poll_soon(&mut self) {
        if self.setbacks == 0 && self.taking.is_empty() && self.round.is_none() {
            self.poll_at = 0;
        }
    }

    /// Lets a letter that could not be passed on come up again.
    pub fn list_again(&mut self, letter: &str) {
        self.spent.swap_remove(letter);
    }

    pub fn is_claiming(&self) -> bool {
        !self.taking.is_empty() || !self.claiming.is_empty()
    }

    /// Whether a claim of `key` that left by `time` may still start a run.
    pub fn may_have_claimed(&self, key: &str, time: Millis) -> bool {
        self.claiming.contains_key(key) || self.taking.values().any(|(_, sent_at)| *sent_at <= time)
    }

    /// It has nothing to do while it is full or waits for the store.
    pub fn wake_at(&self, room: usize, now: Millis) -> Option<Millis> {
        let at = self.look_at.map_or(self.poll_at, |at| at.min(self.poll_at));
        Some(at).filter(|at| *at > now && room > self.claimed_room())
    }

    fn claimed_room(&self) -> usize {
        self.claiming.len() + self.taking.values().map(|(limit, _)| limit).sum::<usize>()
    }

    /// Claims up to `room` keys, or looks for some.
    pub fn send(&mut self, room: usize, cx: &mut Context) {
        let (room, now) = (room.saturating_sub(self.claimed_room()), cx.now().monotonic);
        let is_poll = now >= self.poll_at;
        let wants_look = is_poll || self.look_at.is_some_and(|at| at <= now);
        if room == 0 || self.round.is_some() {
            return;
        }
        if cx.port.has_bulk() {
            let share = cx.settings.concurrency().div_ceil(TAKES_AT_ONCE).min(MOST_IN_A_TAKE);
            if (self.is_long || wants_look && self.taking.is_empty()) && cx.port.can_take() {
                self.take(room.min(share), is_poll, cx);
            }
            return;
        }
        // A listing that has waited for room would overtake what has come in front of it since.
        if now > self.listed_at + poll_interval(cx) || self.collisions >= MOST_COLLISIONS {
            self.candidates.clear();
        }
        let claimed = (0..room).take_while(|_| self.claim_next(cx)).count();
        if claimed < room && wants_look {
            self.list(is_poll, cx);
        }
    }

    fn begin_look(&mut self, is_poll: bool, cx: &mut Context) {
        (self.look_at, self.is_conclusive) = (None, is_poll && self.taking.is_empty() || !cx.port.has_bulk());
        if is_poll {
            let interval = poll_interval(cx);
            self.poll_at = cx.now().monotonic + cx.port.rng.between(interval * 9 / 10, interval);
        }
    }

    fn take(&mut self, limit: usize, is_poll: bool, cx: &mut Context) {
        self.begin_look(is_poll, cx);
        let id = cx.port.new_id();
        self.taking.insert(id, (limit, cx.now().monotonic));
        let (duration_ms, look_ms) = (cx.timing.duration, cx.timing.missed_renewal_after());
        let holding = holding("", &cx.me, duration_ms, cx.port.new_revision(), 1);
        let from_ms = if is_poll { 0 } else { self.from_ms };
        cx.port.take(Take { id, limit, from_ms, holding, duration_ms, look_ms }, is_poll);
    }

    /// Returns the rows that this worker now holds, the oldest first.
    pub fn taken(&mut self, id: Id, reply: Reply, cx: &mut Context) -> Vec<Sleeper> {
        let (limit, _) = self.taking.swap_remove(&id).expect("only a take has this reply");
        cx.counts.requests.scan += 1;
        let Reply::Listed(listed) = reply else {
            self.set_back(cx);
            return Vec::new();
        };
        self.setbacks = 0;
        cx.counts.requests.claim += listed.rows.len() as u64;
        self.is_dry = self.is_conclusive && listed.rows.is_empty() && listed.next.is_none();
        self.is_long = listed.rows.len() == limit;
        self.from_ms = if self.is_long { listed.count } else { cx.port.time().saturating_sub(COMMIT_MS) };
        if listed.next.is_some() {
            self.poll_at = 0;
        }
        let mut rows = self.decode(&listed, cx);
        rows.sort_by_key(Sleeper::due_at);
        rows
    }

    fn decode(&mut self, listed: &Listed, cx: &mut Context) -> Vec<Sleeper> {
        let decode = |row| match Sleeper::decode(row) {
            Ok(row) => Some(row),
            Err(problem) => {
                let key = problem.key.clone();
                if self.spent.insert(key.clone(), None).is_none() {
                    cx.report(Event::BadRow { problem });
                }
                // It stays spent for as long as it is listed.
                Some(Sleeper::missing(&key)).filter(|_| !cx.port.has_bulk())
            }
        };
        listed.rows.iter().filter_map(decode).collect()
    }

    fn set_back(&mut self, cx: &mut Context) {
        self.setbacks += 1;
        let interval = poll_interval(cx);
        let at = cx.now().monotonic + back_off(interval / 20, self.setbacks, interval);
        (self.look_at, self.poll_at, self.is_long) = (None, at, false);
    }

    fn list(&mut self, is_poll: bool, cx: &mut Context) {
        self.begin_look(is_poll, cx);
        let names = Lane::Waiting.names(cx.port.shards());
        let limit = ((4 * cx.settings.concurrency()).max(32) / names.len() + self.spent.len()).min(MOST_LISTED);
        let (rows, unanswered) = (Vec::new(), names.len());
        self.round = Some(Round { unanswered, limit, rows, complete_until: Millis::MAX, has_failed: false });
        let until = if cx.port.has_read_time_within(READING_MS) { cx.port.time_bounds().1 } else { NEVER };
        for name in names {
            cx.port.list(Purpose::Line, name, (0, until), Some(limit as u32));
        }
    }

    pub fn listed(&mut self, reply: Reply, cx: &mut Context) {
        let mut round = self.round.take().expect("only a listing has this reply");
        cx.counts.requests.scan += 1;
        round.unanswered -= 1;
        if let Reply::Listed(listed) = reply {
            let rows = self.decode(&listed, cx);
            if listed.rows.len() >= round.limit || listed.next.is_some() {
                let last = rows.iter().filter_map(|row| row.look_at).max();
                round.complete_until = round.complete_until.min(last.unwrap_or(Millis::MAX - 1));
            }
            round.rows.extend(rows);
        } else {
            round.has_failed = true;
        }
        if round.unanswered > 0 { self.round = Some(round) } else { self.choose(round, cx) }
    }

    fn choose(&mut self, Round { rows, complete_until, has_failed, .. }: Round, cx: &mut Context) {
        let (former, now) = (std::mem::take(&mut self.spent), cx.port.time());
        self.candidates.clear();
        for row in rows {
            if former.get(&row.key) == Some(&row.revision) {
                self.spent.insert(row.key, row.revision);
            } else if let Some(key) = row.wakes {
                self.spent.insert(row.key.clone(), row.revision);
                self.letters.push((row.key, key));
            } else if row.look_at.is_some_and(|at| at <= complete_until && (at <= now || row.owed_at.is_some())) {
                self.candidates.push(row);
            }
        }
        self.candidates.sort_by_key(|row| row.look_at);
        self.candidates.reverse();
        (self.collisions, self.listed_at) = (0, cx.now().monotonic);
        let is_empty = self.candidates.is_empty() && self.letters.is_empty();
        let has_more = complete_until < Millis::MAX || has_failed;
        self.is_dry = self.is_conclusive && is_empty && !has_more;
        if is_empty && has_more {
            return self.set_back(cx);
        }
        self.setbacks = 0;
        if has_more {
            self.look_at = Some(0);
        }
    }

    /// Returns whether there was a candidate.
    fn claim_next(&mut self, cx: &mut Context) -> bool {
        let Some(last) = self.candidates.len().checked_sub(1) else { return false };
        // Each worker still tries the oldest once in a while, so that chance starves no key.
        let by_chance = cx.now().monotonic < self.contended_until && !cx.port.rng.next().is_multiple_of(8);
        let row = self.candidates.remove(if by_chance { cx.port.rng.between(0, last as u64) as usize } else { last });
        let key: Arc<str> = row.key.as_str().into();
        if self.claiming.insert(key.clone(), ()).is_none() {
            let holding = holding(&key, &cx.me, cx.timing.duration, cx.port.new_revision(), cx.port.shards());
            cx.port.send(Purpose::Claim(key), Request::Write(claim(&row, holding, cx.timing, cx.port.time())));
            self.spent.insert(row.key, row.revision);
        }
        true
    }

    /// Returns the row, if this worker now holds it. One whose reply was lost is found when it misses its renewal.
    pub fn claimed(&mut self, key: &str, reply: Reply, cx: &mut Context) -> Option<Sleeper> {
        self.claiming.swap_remove(key);
        cx.counts.requests.claim += 1;
        let now = cx.now().monotonic;
        match reply {
            Reply::Written(Outcome::Applied(Some(row))) => match Sleeper::decode(&row) {
                Ok(row) => return Some(row).filter(|row| row.key == key && row.holder.as_deref() == Some(&cx.me)),
                Err(problem) => cx.report(Event::BadRow { problem }),
            },
            Reply::Written(_) => {
                self.collisions += 1;
                self.contended_until = now + cx.timing.scan_interval();
                self.nudge(now);
            }
            _ => {
                self.spent.swap_remove(key);
                self.candidates.clear();
                self.set_back(cx);
            }
        }
        None
    }
}
