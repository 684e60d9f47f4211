//! The conversation with the store about one key. At most one request is awaited at a time.

use super::{
    Context,
    acquisition::{Acquisition, Intent, Move},
    held::HeldLease,
};
use crate::{
    Millis, Now,
    base::{
        EndReason, Id, WindUpReason,
        time::{Exchange, back_off},
    },
    fleet::view::{Entry, Source},
    lease::decode::{Decoded, decode_text},
    store::{Outcome, Reply, Request, StoreError, StoreErrorKind},
};

/// After this many claims that landed and were confirmed too late, or never, the worker is too slow.
const MOST_WASTED_CLAIMS: u32 = 3;
/// With back-off, this many failures take about a lease duration.
const MOST_FAILURES: u32 = 8;
const WRONG_ROW: &str =
    "the store applied a write and returned another row than it left; run the conformance suite on it";

#[derive(Debug)]
pub(crate) enum Role {
    Acquiring(Acquisition),
    Held(Box<HeldLease>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Read,
    Acquire(Move),
    Renew,
    Release,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct InFlight {
    pub id: Id,
    pub(crate) sent_at: Now,
    pub(crate) purpose: Purpose,
}

#[derive(Debug)]
pub(crate) struct KeyState {
    pub role: Role,
    pub in_flight: Option<InFlight>,
    /// Whether the row must be read before anything is written.
    must_read: bool,
    /// Whether the last write may have been applied, although no reply said so.
    unsure: bool,
    /// If a forced claim may have been applied: for how long after that its victim may still be working.
    victim_wait: Option<Millis>,
    /// When the first of the writes left that have failed since one was answered or throttled.
    failing_since: Option<Millis>,
    /// Requests that made no progress since the last that did.
    failures: u32,
    /// How many different counters this worker has tried to claim, and the last of them.
    claims: u32,
    last_claimed: Option<u64>,
    retry_at: Millis,
    /// Its place in the worker's timers.
    pub timer: Option<Millis>,
    /// Whether it is waiting for its turn to send.
    pub queued: bool,
}

impl KeyState {
    pub fn new(acquisition: Acquisition) -> KeyState {
        KeyState {
            role: Role::Acquiring(acquisition),
            in_flight: None,
            must_read: false,
            unsure: false,
            victim_wait: None,
            failing_since: None,
            failures: 0,
            claims: 0,
            last_claimed: None,
            retry_at: 0,
            timer: None,
            queued: false,
        }
    }

    pub fn held(&mut self) -> Option<&mut HeldLease> {
        match &mut self.role {
            Role::Held(held) => Some(held),
            Role::Acquiring(_) => None,
        }
    }

    /// Whether its handler has a valid hold at `now`.
    pub fn is_held_at(&self, now: Now, cx: &Context) -> bool {
        let Role::Held(held) = &self.role else { return false };
        cx.is_valid_at(now) && held.hold.is_some() && held.ended.is_none() && held.deadline(now) > now.monotonic
    }

    /// Whether it uses up part of the worker's cap.
    pub fn is_load(&self) -> bool {
        match &self.role {
            Role::Acquiring(acquisition) => acquisition.wants_to_run,
            Role::Held(_) => true,
        }
    }

    pub fn next_move(&self, key: &str, cx: &Context) -> Option<Move> {
        let Role::Acquiring(acquisition) = &self.role else { return None };
        acquisition.next_move(key, self.victim_wait.is_some() || cx.table.safe_to_start_at(key) > cx.now.monotonic, cx)
    }

    /// Whether this worker's claims keep the row alive although none gives this worker a hold.
    pub fn is_too_slow(&self) -> bool {
        self.is_load() && self.claims >= MOST_WASTED_CLAIMS && self.unsure
    }

    /// Whether an acquisition's writes keep failing. This worker's own row is worth waiting for, unless the store is known to be up.
    pub fn is_unwritable(&self, key: &str, cx: &Context) -> bool {
        let Role::Acquiring(acquisition) = &self.role else { return false };
        let can_lapse = acquisition.intent.is_some() || cx.table.get(key).is_some_and(Entry::is_expired);
        acquisition.wants_to_run && self.unsure && self.failures >= MOST_FAILURES && can_lapse
    }

    /// Whether a renewal is late from waiting in line or from failing again and again, not from one lost request.
    pub fn falls_behind(&self, cx: &Context) -> bool {
        self.failures != 1 && matches!(&self.role, Role::Held(held) if held.is_late(cx))
    }

    /// Whether the reply to the awaited request can settle a write that peers must hear of.
    pub fn may_bring_news(&self) -> bool {
        match (self.in_flight.map(|in_flight| in_flight.purpose), &self.role) {
            (Some(Purpose::Read), Role::Acquiring(_)) => self.unsure || self.must_read,
            (Some(Purpose::Read), Role::Held(held)) => !held.is_working(),
            (Some(Purpose::Renew), Role::Held(held)) => held.has_new_weights(),
            (purpose, _) => !matches!(purpose, None | Some(Purpose::Acquire(Move::Probe))),
        }
    }

    /// Forgets what the planner wanted, unless a write for it may have landed.
    pub fn forget_plan(&mut self) {
        if let (Role::Acquiring(acquisition), None, false) = (&mut self.role, self.in_flight, self.unsure) {
            acquisition.intent = None;
        }
    }

    /// Gives the key up: a handler winds up, and an acquisition takes this worker's name off the row.
    pub fn give_up(&mut self, reason: WindUpReason, cx: &mut Context) {
        match &mut self.role {
            Role::Held(held) => held.wind_up(reason, cx),
            Role::Acquiring(acquisition) => {
                acquisition.intent = None;
                acquisition.wants_to_run = false;
            }
        }
    }

    pub fn renew_soon(&mut self) {
        if let Some(held) = self.held() {
            held.renew_soon();
        }
    }

    pub fn pass_time(&mut self, cx: &mut Context) {
        if let Some(held) = self.held() {
            held.pass_time(cx);
        }
    }

    pub fn times_out_at(&self, cx: &Context) -> Option<Millis> {
        self.in_flight.map(|in_flight| in_flight.sent_at.monotonic + cx.timing.request_timeout())
    }

    /// When the next request should leave, or `None` if there will be none.
    pub fn send_at(&self, key: &str, polls_by_scan: bool, cx: &Context) -> Option<Millis> {
        let due_at = match (&self.role, self.next_move(key, cx)) {
            (Role::Held(held), _) if held.is_over() => return None,
            _ if self.must_read => 0,
            (Role::Held(held), _) => held.write_at(),
            (Role::Acquiring(_), Some(Move::Await)) if polls_by_scan => Millis::MAX,
            (Role::Acquiring(acquisition), Some(Move::Await)) => {
                acquisition.polled_at + acquisition.poll_interval(cx.now.monotonic, cx.timing)
            }
            (Role::Acquiring(_), None) if !self.unsure => return None,
            (Role::Acquiring(_), _) => 0,
        };
        Some(due_at.max(self.retry_at))
    }

    /// The request that is due, which the caller must send. It is built only now, so that it carries the newest progress.
    pub fn send(&mut self, key: &str, cx: &mut Context) -> (Request, InFlight) {
        assert!(self.in_flight.is_none(), "one request is awaited at a time");
        let next_move = self.next_move(key, cx);
        let write = match &mut self.role {
            _ if self.must_read => None,
            Role::Held(held) => {
                let (write, releases) = held.write(cx);
                Some((write, if releases { Purpose::Release } else { Purpose::Renew }))
            }
            Role::Acquiring(_) => next_move
                .zip(cx.table.get(key))
                .and_then(|(chosen, entry)| Some((chosen.write(key, entry, cx)?, Purpose::Acquire(chosen)))),
        };
        let (request, purpose) = match write {
            Some((write, purpose)) => (Request::Write(write), purpose),
            None => (Request::Get { key: key.to_owned() }, Purpose::Read),
        };
        let counter = cx.table.get(key).filter(|_| purpose == Purpose::Acquire(Move::Claim)).map(|entry| entry.counter);
        if counter.is_some() && counter != self.last_claimed {
            self.claims += 1;
            self.last_claimed = counter;
        }
        if let Role::Acquiring(acquisition) = &mut self.role {
            acquisition.has_asked |= purpose == Purpose::Acquire(Move::Request);
            acquisition.intent.take_if(|intent| *intent == Intent::Probe);
        }
        if purpose == Purpose::Acquire(Move::Force) {
            self.victim_wait = cx.table.get(key).map(|entry| entry.wait.into());
        }
        let in_flight = InFlight { id: cx.new_id(), sent_at: cx.now, purpose };
        self.in_flight = Some(in_flight);
        (request, in_flight)
    }

    /// Turns an applied write into a failure if its row cannot be what the write left, as from a faulty custom store.
    pub fn check_reply(&self, key: &str, reply: Reply, cx: &Context) -> Reply {
        let (Reply::Written(Outcome::Applied(Some(row))), Some(in_flight)) = (&reply, self.in_flight) else {
            return reply;
        };
        let Decoded::Lease(lease) = decode_text(row.as_str()) else { return reply };
        let lease = lease.sighting();
        let fits = match (&self.role, in_flight.purpose) {
            _ if lease.key != key => true,
            (Role::Held(held), Purpose::Renew | Purpose::Release) => lease.counter == held.counter() + 1,
            (_, Purpose::Acquire(Move::Claim | Move::Force)) => lease.owner == Some(cx.me()),
            _ => true,
        };
        if fits { reply } else { Reply::Failed(StoreError::invalid(WRONG_ROW)) }
    }

    /// Takes in the reply to the awaited request, from [`KeyState::check_reply`]. Returns whether a planned move was turned down.
    pub fn receive(&mut self, key: &str, reply: &Reply, cx: &mut Context) -> bool {
        let in_flight = self.in_flight.take().expect("only a reply to the awaited request gets here");
        let exchange = Exchange { sent_at: in_flight.sent_at.monotonic, received_at: cx.now.monotonic };
        let is_read = in_flight.purpose == Purpose::Read;
        // The view keeps the wait, so that it outlasts this state and a reply that is lost.
        if let Some(wait) = self.victim_wait {
            cx.table.quarantine(key, cx.now.monotonic + wait);
        }
        let is_failing = matches!(reply, Reply::Failed(error) if error.kind != StoreErrorKind::Throttled);
        self.failing_since = is_failing.then(|| self.failing_since.unwrap_or(exchange.sent_at));
        let is_stuck = self.failing_since.is_some_and(|since| exchange.received_at >= since + cx.timing.validity());
        match reply {
            Reply::Written(Outcome::Applied(Some(row))) if !is_read => {
                self.failures = 0;
                self.unsure = false;
                self.applied(in_flight, cx.table.observe_row(key, row, exchange, Source::Consistent), cx);
            }
            Reply::Written(Outcome::Rejected(row)) if !is_read => {
                // One rejection is normal, and a run of them must not become a tight loop.
                self.back_off(2, cx);
                self.must_read = row.is_none();
                if let Some(row) = row {
                    self.learn(Some(cx.table.observe_row(key, row, exchange, Source::Consistent)), cx);
                }
                // Checkpoints are not announced, so the first try on a dead worker's row often has an old counter.
                let tries_again = row.is_some() && cx.table.get(key).is_some_and(Entry::is_abandoned);
                if let (Role::Acquiring(acquisition), false) = (&mut self.role, tries_again) {
                    return acquisition.intent.take().is_some_and(|intent| intent != Intent::Create);
                }
            }
            Reply::Found(row) if is_read => {
                self.learn(Some(cx.table.observe_row(key, row, exchange, Source::Consistent)), cx)
            }
            Reply::Missing if is_read => {
                cx.table.observe_missing(key, cx.now.monotonic);
                self.learn(None, cx);
            }
            // The outcome is unknown. The retry expects the same counter, so at most one of the tries can land.
            _ => {
                self.unsure |= !is_read && in_flight.purpose != Purpose::Acquire(Move::Probe);
                match (reply, self.held()) {
                    // The row went with its table, and a new table knows nothing of this hold.
                    (Reply::Failed(error), Some(held)) if error.kind == StoreErrorKind::MissingTable => {
                        held.lose(EndReason::Deleted, cx);
                    }
                    // A long row would keep the hold for a day, with a checkpoint that is never answered.
                    (_, Some(held)) if is_stuck && held.is_long() => held.lose(EndReason::Expired, cx),
                    (Reply::Failed(error), Some(_)) if error.is_conflict() => self.failures = 0,
                    _ => {}
                }
                self.back_off(0, cx);
            }
        }
        false
    }

    fn back_off(&mut self, free_tries: u32, cx: &mut Context) {
        self.failures += 1;
        if self.failures > free_tries {
            // A hold is worth insisting on while it lasts. After that, ask no more often than renewals would.
            let longest = if self.held().is_some() { cx.timing.short_interval() } else { cx.timing.longest_retry() };
            self.retry_at = cx.jittered(back_off(cx.timing.short_interval() / 10, self.failures - free_tries, longest));
        }
    }

    fn applied(&mut self, in_flight: InFlight, row: Decoded<'_>, cx: &mut Context) {
        match (&mut self.role, row) {
            (Role::Held(held), Decoded::Lease(lease)) => {
                held.confirm(in_flight.sent_at, in_flight.purpose == Purpose::Release, &lease.sighting(), cx);
            }
            (Role::Held(held), _) => held.lose(EndReason::Damaged, cx),
            (Role::Acquiring(acquisition), row) => {
                acquisition.intent = None;
                acquisition.polled_at = cx.now.monotonic;
                let claimed = matches!(in_flight.purpose, Purpose::Acquire(Move::Claim | Move::Force));
                acquisition.has_asked &= !claimed;
                // A claim that took this long leaves no time to renew. The row names this worker, which claims it again.
                let is_fresh = cx.now.is_before(in_flight.sent_at.plus(cx.timing.scan_interval()));
                if let (Decoded::Lease(lease), true) = (row, claimed && is_fresh && acquisition.wants_to_run) {
                    let lease = lease.into_lease();
                    self.victim_wait = None;
                    let safe_to_start_at = cx.table.safe_to_start_at(&lease.key);
                    let held = HeldLease::new(lease, self.last_claimed, in_flight.sent_at, safe_to_start_at, cx);
                    self.role = Role::Held(Box::new(held));
                }
            }
        }
    }

    /// Takes in the row as it really is.
    fn learn(&mut self, row: Option<Decoded<'_>>, cx: &mut Context) {
        self.must_read = false;
        self.unsure = false;
        match (&mut self.role, row) {
            (Role::Acquiring(acquisition), _) => acquisition.polled_at = cx.now.monotonic,
            (Role::Held(held), Some(Decoded::Lease(lease))) => held.reconcile(&lease.into_lease(), cx),
            (Role::Held(held), Some(_)) => held.lose(EndReason::Damaged, cx),
            (Role::Held(held), None) => held.lose(EndReason::Deleted, cx),
        }
    }
}
