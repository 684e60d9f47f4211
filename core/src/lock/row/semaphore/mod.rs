//! A permit of a semaphore, on one row of a store.
//!
//! A contender enters by adding its attribute, with a write that nobody can make it lose. The reply shows all who came
//! before it, and it holds once fewer than the permits are left of those. An attribute that has gone never comes back,
//! so the last of any holders has seen all the others, and waiters are served in order.

mod writes;

use super::{
    MOST_WASTED_CLAIMS,
    line::{Entry, Line, Sightings, owner_for, permits_of},
    table_check::TableCheck,
    too_slow,
};
use crate::{
    Millis, Now,
    base::{EndReason, hash::Map, time::back_off},
    lease::{
        attribute::LOCK_PREFIX,
        lock::{CONTENDER, PERMIT_PREFIX},
    },
    lock::{
        Protocol, Reply, Request,
        state::{BlockedBy, ContenderState, Phase},
        wrong_reply,
    },
    store::{self, Outcome, StoreError},
};

/// So many rejections in a row are normal.
const FREE_REJECTIONS: u32 = 3;
/// Of its attributes that may have landed, it keeps so many to remove. Earlier ones expire.
const MOST_STRAYS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Call {
    Read,
    Check(TableCheck),
    Enter,
    Renew,
    Evict,
    Leave,
}

struct Place {
    name: String,
    token: u64,
    /// Those who came first, and are still there.
    ahead: Map<String, ()>,
}

pub(in crate::lock) struct SemaphoreProtocol {
    key: String,
    owner: String,
    /// Starts the name of each attribute of its own.
    signature: String,
    writes: u32,
    call: Call,
    /// As last seen.
    line: Option<Line>,
    place: Option<Place>,
    /// Attributes that it has tried to add. The last is that of the latest try.
    strays: Vec<String>,
    sightings: Sightings,
    /// When the first entry of another expires, and its index. The write that removes it expects its value, and so is the proof.
    next_expiry: Option<(Millis, usize)>,
    /// Its writes in a row that were confirmed too late to start a turn, and until when it therefore stays out.
    wasted_claims: u32,
    rests_until: Millis,
    /// While the row has another owner: its counter, and since when.
    foreign: Option<(u64, Millis)>,
    has_foreign_moved: bool,
    table_check: Option<TableCheck>,
    must_read: bool,
    read_at: Millis,
    /// Since the line ahead last moved.
    reads: u32,
    rejections: u32,
    /// Whether notifications reach this process, and how many of those ahead they have named since the last request.
    hears: bool,
    rumoured_gone: usize,
}

impl SemaphoreProtocol {
    pub fn new(turn: &mut ContenderState) -> SemaphoreProtocol {
        let key = [LOCK_PREFIX, &turn.settings.name].concat();
        turn.listen(&key);
        let (counter, rest) = turn.memo().unwrap_or_default();
        let (since, hears) = rest.split_once(' ').unwrap_or_default();
        let (foreign, hears) = (since.parse().ok().map(|since| (counter, since)), hears == "true");
        SemaphoreProtocol {
            key,
            owner: owner_for(turn.permits()),
            signature: format!("{CONTENDER}{:016x}.", turn.rng.next()),
            writes: 0,
            call: Call::Read,
            line: None,
            place: None,
            strays: Vec::new(),
            sightings: Sightings::default(),
            next_expiry: None,
            wasted_claims: 0,
            rests_until: 0,
            foreign,
            has_foreign_moved: false,
            table_check: Some(TableCheck::ReadMark),
            must_read: false,
            read_at: 0,
            reads: 0,
            rejections: 0,
            hears,
            rumoured_gone: 0,
        }
    }

    fn is_open(&self, line: &Line) -> bool {
        line.owner.as_ref() == Some(&self.owner)
    }

    fn others<'a>(&self, line: &'a Line) -> impl Iterator<Item = &'a Entry> {
        line.entries.values().filter(|entry| !entry.name.starts_with(&self.signature))
    }

    /// When a write that expects the counter can take the row from its other owner.
    fn opens_at(&self, line: &Line, turn: &ContenderState) -> Millis {
        let wait = line.duration.max(turn.duration);
        match self.foreign {
            Some((_, since)) if !turn.is_surely_past(line.renewed_at, wait) => since + wait,
            _ => 0,
        }
    }

    fn find_next_expiry(&self, line: &Line, turn: &ContenderState) -> Option<(Millis, usize)> {
        let expires_at = |entry: &Entry| match turn.is_surely_past(entry.renewed_at(), entry.duration()) {
            true => 0,
            false => self.sightings.expires_at(entry, turn.now.monotonic),
        };
        let others = line.entries.values().zip(0..).filter(|(entry, _)| !entry.name.starts_with(&self.signature));
        others.map(|(entry, index)| (expires_at(entry), index)).min()
    }

    /// The call that is due, or else when one will be.
    fn next_call(&self, turn: &ContenderState) -> Result<Call, Millis> {
        let now = turn.now.monotonic;
        let read = || if self.read_at <= now { Ok(Call::Read) } else { Err(self.read_at) };
        let (line, place) = match (&self.line, &self.place) {
            _ if self.rests_until > now => return Err(self.rests_until),
            _ if self.must_read => return Ok(Call::Read),
            (Some(line), Some(place)) => (line, place),
            (Some(Line { counter: None, .. }), _) => return Ok(self.table_check.map_or(Call::Enter, Call::Check)),
            (Some(line), _) if self.opens_at(line, turn) > now => {
                return read().map_err(|at| at.min(self.opens_at(line, turn)));
            }
            _ => return Ok(Call::Enter),
        };
        let must_renew = turn.must_renew() || line.duration < turn.duration;
        let expires_at = self.next_expiry.map_or(Millis::MAX, |(at, _)| at);
        // Other work comes first after a renewal, or a slow store would leave time for renewals only.
        if expires_at <= now && (!must_renew || self.call == Call::Renew) {
            return Ok(Call::Evict);
        }
        let left = place.ahead.len().saturating_sub(self.rumoured_gone);
        match turn.phase {
            _ if must_renew => Ok(Call::Renew),
            Phase::Holding => Err(Millis::MAX),
            _ if left < turn.permits() as usize => Ok(Call::Read),
            _ => read(),
        }
        .map_err(|at| at.min(expires_at).min(turn.renew_at()))
    }

    /// Takes in the row as it really is.
    fn see(&mut self, line: Line, turn: &mut ContenderState) -> Result<(), StoreError> {
        let is_open = self.is_open(&line);
        if self.place.take_if(|place| !is_open || line.get(&place.name).is_none()).is_some() {
            let reason = if line.counter.is_some() { EndReason::Taken } else { EndReason::Deleted };
            turn.lose(reason);
        }
        self.sightings.see(&line, turn.now.monotonic);
        self.next_expiry = self.find_next_expiry(&line, turn);
        self.reads += 1;
        let is_foreign = line.owner.is_some() && !is_open;
        let former = self.foreign.take();
        if let Some(counter) = line.counter.filter(|_| is_foreign) {
            self.has_foreign_moved |= former.is_some_and(|(seen, _)| seen != counter) && self.line.is_some();
            self.foreign = former.filter(|(seen, _)| *seen == counter).or(Some((counter, turn.now.monotonic)));
        }
        let line = self.line.insert(line);
        if turn.phase != Phase::Waiting {
            return Ok(());
        }

        turn.blocked_by = BlockedBy::None;
        if let Some(place) = &mut self.place {
            let count = place.ahead.len();
            place.ahead.retain(|name, ()| line.get(name).is_some());
            self.reads = if place.ahead.len() < count { 1 } else { self.reads };
            let is_live = |name: &&String| line.get(name).is_some_and(|entry| !entry.seems_late(turn.now.wall));
            let (permits, live) = (turn.permits() as usize, place.ahead.keys().filter(is_live).count());
            if place.ahead.len() >= permits {
                // Whoever is still there after a lease duration has renewed, whatever its clock says.
                let are_alive = live >= permits || turn.has_waited(line.duration + turn.timing().short_interval());
                turn.blocked_by = if are_alive { BlockedBy::LiveHolder } else { BlockedBy::SilentHolder };
            } else if line.duration >= turn.duration {
                let has_won = turn.win(place.token, &[PERMIT_PREFIX, &turn.settings.name].concat());
                self.wasted_claims += u32::from(!has_won && matches!(self.call, Call::Enter | Call::Renew));
            }
        } else if let Some(owner) = line.owner.as_ref().filter(|_| is_foreign) {
            if line.has_token && (self.has_foreign_moved || turn.now.wall.abs_diff(line.renewed_at) < line.duration) {
                return Err(turn.disagreement(permits_of(owner).unwrap_or(1)));
            }
            turn.blocked_by = BlockedBy::SilentHolder;
        }
        // Its entry would keep a permit for nobody, so it is left to expire.
        if let Some(place) = self.place.take_if(|_| self.wasted_claims >= MOST_WASTED_CLAIMS) {
            self.strays.push(place.name);
            (self.wasted_claims, self.rests_until) = (0, turn.now.monotonic + 2 * turn.duration);
            return Err(too_slow(turn));
        }
        // Each read carries the whole line, so a waiter reads less often for each round of turns that is ahead of it.
        let rounds = self.place.as_ref().map_or(0, |place| place.ahead.len() as Millis) / Millis::from(turn.permits());
        let poll = turn.timing().handoff_poll_interval().max(1);
        let delay = rounds.max(1) * if self.hears { poll } else { back_off(poll / 20, self.reads, poll) };
        self.read_at = turn.now.monotonic + turn.rng.between(delay - delay / 4, delay);
        Ok(())
    }

    /// Takes in that its own latest write was applied.
    fn applied(&mut self, line: &Line, sent_at: Now, turn: &mut ContenderState) {
        match self.call {
            Call::Enter => {
                let ahead = self.others(line).map(|entry| (entry.name.clone(), ())).collect();
                let name = std::mem::take(&mut self.strays).pop().unwrap_or_default();
                self.place = Some(Place { name, token: line.counter.unwrap_or(0), ahead });
                turn.confirm(sent_at);
            }
            Call::Renew => turn.confirm(sent_at),
            Call::Leave => (self.place, self.strays) = (None, Vec::new()),
            _ => {}
        }
    }
}

impl Protocol for SemaphoreProtocol {
    fn send(&mut self, turn: &mut ContenderState) -> Option<Millis> {
        if turn.phase != Phase::Waiting {
            turn.drop_watches();
        }
        let call = match turn.phase {
            Phase::Leaving if self.must_read => Call::Read,
            Phase::Leaving if self.has_traces() => Call::Leave,
            Phase::Leaving => return turn.finish(),
            _ => match self.next_call(turn) {
                Ok(call) => call,
                Err(at) => return Some(at),
            },
        };
        let request = match call {
            Call::Read => store::Request::Get { key: self.key.clone() },
            Call::Check(check) => check.request(),
            Call::Enter => store::Request::Write(self.enter(turn)),
            Call::Renew => store::Request::Write(self.renew(turn)),
            Call::Evict => store::Request::Write(self.evict(turn)),
            Call::Leave => store::Request::Write(self.leave(turn)),
        };
        self.call = call;
        self.rumoured_gone = 0;
        turn.send(Request::Store(request), false)
    }

    fn receive(&mut self, reply: Reply, sent_at: Now, turn: &mut ContenderState) -> Result<(), StoreError> {
        use store::Reply::{Found, Missing, Written};
        let Reply::Store(reply) = reply else { return Err(wrong_reply()) };
        if let Call::Check(check) = self.call {
            return check.next(&reply).map(|next| self.table_check = next);
        }
        let is_applied = matches!(reply, Written(Outcome::Applied(_)));
        if matches!(reply, Written(_)) {
            self.rejections = if is_applied { 0 } else { self.rejections + 1 };
            if self.rejections > FREE_REJECTIONS {
                turn.pause(self.rejections - FREE_REJECTIONS);
            }
        }
        self.must_read = false;
        let line = match reply {
            Found(row) | Written(Outcome::Applied(Some(row)) | Outcome::Rejected(Some(row))) => {
                Line::read(&self.key, row).inspect_err(|_| {
                    turn.lose(EndReason::Damaged);
                    (self.place, self.line, self.strays) = (None, None, Vec::new());
                })?
            }
            Missing => Line::default(),
            Written(Outcome::Rejected(None)) => {
                self.must_read = true;
                return Ok(());
            }
            _ => return Err(wrong_reply()),
        };
        if is_applied {
            self.applied(&line, sent_at, turn);
        } else if !self.is_open(&line) {
            // Its own release leaves no owner, and the user's client may have sent that twice.
            if turn.phase == Phase::Leaving && self.place.is_some() && (line.owner.is_some() || line.counter.is_none())
            {
                turn.released(Some(if line.counter.is_some() { EndReason::Taken } else { EndReason::Deleted }));
            }
            self.strays.clear();
        }
        self.see(line, turn)
    }

    fn failed(&mut self, error: StoreError, _turn: &mut ContenderState) -> StoreError {
        error
    }

    /// A notification proves nothing, since anyone can send one. It only says when a read is worth it.
    fn notified(&mut self, reply: Reply, _turn: &mut ContenderState) {
        let Reply::Heard(payload) = reply else { return };
        self.hears = true;
        let is_ahead = |name: &&str| self.place.as_ref().is_some_and(|place| place.ahead.contains_key(*name));
        self.rumoured_gone += payload.split(' ').skip(1).filter(is_ahead).count();
    }

    fn memo(&self) -> String {
        let (counter, since) = self.foreign.map_or((0, String::new()), |(counter, at)| (counter, at.to_string()));
        format!("{counter} {since} {}", self.hears)
    }
}
