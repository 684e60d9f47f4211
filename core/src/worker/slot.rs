//! The conversation with the store about one key. At most one request is awaited at a time.

use super::{
    Action, Context, EndReason, Id, WindUpReason,
    bid::{Bid, Intent, Move},
};
use crate::{
    Millis, Now,
    dynamodb::decode::{Decoded, decode_text},
    lease::{Problem, attribute::KEY},
    observer::{Entry, Exchange, Source},
    store::{Outcome, Reply, Request, Row},
    tenure::Tenure,
    time::back_off,
};

/// After this many claims that landed and were confirmed too late, or never, the worker is too slow.
const MOST_WASTED_CLAIMS: u32 = 3;
/// With back-off, this many failures take about a lease duration.
const MOST_SETBACKS: u32 = 8;

#[derive(Debug)]
pub(crate) enum Role {
    Bid(Bid),
    Tenure(Box<Tenure>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Read,
    Bid(Move),
    Renew,
    Release,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Flight {
    pub id: Id,
    pub(super) sent_at: Now,
    pub(super) purpose: Purpose,
}

#[derive(Debug)]
pub(crate) struct Slot {
    pub role: Role,
    pub flight: Option<Flight>,
    /// Whether the row must be read before anything is written.
    must_read: bool,
    /// Whether the last write may have been applied without my knowing.
    unsure: bool,
    /// Whether a forced claim may have been applied, so that its victim may still be working.
    forced: bool,
    /// Requests that made no progress since the last that did.
    setbacks: u32,
    /// How many different counters I have tried to claim, and the last of them.
    claims: (u32, Option<u64>),
    retry_at: Millis,
    /// Its place in the worker's timers.
    pub timer: Option<Millis>,
    /// Whether it is waiting for its turn to send.
    pub queued: bool,
}

impl Slot {
    pub fn new(bid: Bid) -> Slot {
        Slot {
            role: Role::Bid(bid),
            flight: None,
            must_read: false,
            unsure: false,
            forced: false,
            setbacks: 0,
            claims: (0, None),
            retry_at: 0,
            timer: None,
            queued: false,
        }
    }

    pub fn tenure(&mut self) -> Option<&mut Tenure> {
        match &mut self.role {
            Role::Tenure(tenure) => Some(tenure),
            Role::Bid(_) => None,
        }
    }

    /// Whether it uses up part of the worker's cap.
    pub fn is_load(&self) -> bool {
        match &self.role {
            Role::Bid(bid) => bid.welcome,
            Role::Tenure(_) => true,
        }
    }

    pub fn next_move(&self, key: &str, cx: &Context) -> Option<Move> {
        let Role::Bid(bid) = &self.role else { return None };
        bid.next_move(key, self.forced || cx.observer.quiet_at(key) > cx.now.monotonic, cx)
    }

    /// Whether my claims keep the row alive although none gives me a hold.
    pub fn is_too_slow(&self) -> bool {
        self.is_load() && self.claims.0 >= MOST_WASTED_CLAIMS && self.unsure
    }

    /// Whether a bid's writes keep failing. My own row is worth waiting for, unless the store is known to be up.
    pub fn is_unwritable(&self, key: &str, cx: &Context) -> bool {
        let Role::Bid(bid) = &self.role else { return false };
        let can_lapse = bid.intent.is_some() || cx.observer.get(key).is_some_and(Entry::is_expired);
        bid.welcome && self.unsure && self.setbacks >= MOST_SETBACKS && can_lapse
    }

    /// Whether a renewal is late from waiting in line or from failing again and again, not from one lost request.
    pub fn falls_behind(&self, cx: &Context) -> bool {
        self.setbacks != 1 && matches!(&self.role, Role::Tenure(tenure) if tenure.is_late(cx))
    }

    /// Forgets what the planner wanted, unless a write for it may have landed.
    pub fn forget_plan(&mut self) {
        if let (Role::Bid(bid), None, false) = (&mut self.role, self.flight, self.unsure) {
            bid.intent = None;
        }
    }

    /// Gives the key up: a handler winds up, and a bid takes my name off the row.
    pub fn give_up(&mut self, reason: WindUpReason, cx: &mut Context) {
        match &mut self.role {
            Role::Tenure(tenure) => tenure.wind_up(reason, cx),
            Role::Bid(bid) => (bid.intent, bid.welcome) = (None, false),
        }
    }

    pub fn pass_time(&mut self, cx: &mut Context) {
        if let Some(tenure) = self.tenure() {
            tenure.pass_time(cx);
        }
    }

    pub fn times_out_at(&self, cx: &Context) -> Option<Millis> {
        self.flight.map(|flight| flight.sent_at.monotonic + cx.timing.request_timeout())
    }

    /// When the next request should leave, or `None` if there will be none.
    pub fn send_at(&self, key: &str, polls_by_scan: bool, cx: &Context) -> Option<Millis> {
        let due_at = match (&self.role, self.next_move(key, cx)) {
            (Role::Tenure(tenure), _) if tenure.is_over() => return None,
            _ if self.must_read => 0,
            (Role::Tenure(tenure), _) => tenure.write_at(),
            (Role::Bid(_), Some(Move::Await)) if polls_by_scan => Millis::MAX,
            (Role::Bid(bid), Some(Move::Await)) => bid.polled_at + bid.poll_interval(cx.now.monotonic, cx.timing),
            (Role::Bid(_), None) if !self.unsure => return None,
            (Role::Bid(_), _) => 0,
        };
        Some(due_at.max(self.retry_at))
    }

    /// Sends the request that is due. It is built only now, so that it carries the newest progress.
    pub fn send(&mut self, key: &str, cx: &mut Context) -> Id {
        let next_move = self.next_move(key, cx);
        let write = match &mut self.role {
            _ if self.must_read => None,
            Role::Tenure(tenure) => {
                let (write, releases) = tenure.write(cx.me());
                Some((write, if releases { Purpose::Release } else { Purpose::Renew }))
            }
            Role::Bid(_) => next_move
                .zip(cx.observer.get(key))
                .and_then(|(chosen, entry)| Some((chosen.write(key, entry, cx)?, Purpose::Bid(chosen)))),
        };
        let (request, purpose) = match write {
            Some((write, purpose)) => (Request::Write(write), purpose),
            None => (Request::Get { key: key.to_owned() }, Purpose::Read),
        };
        let counter = cx.observer.get(key).filter(|_| purpose == Purpose::Bid(Move::Claim)).map(|entry| entry.counter);
        if counter.is_some() && counter != self.claims.1 {
            self.claims = (self.claims.0 + 1, counter);
        }
        if let (Role::Bid(bid), Purpose::Bid(Move::Request)) = (&mut self.role, purpose) {
            bid.has_asked = true;
        }
        self.forced |= purpose == Purpose::Bid(Move::Force);
        let id = cx.new_id();
        self.flight = Some(Flight { id, sent_at: cx.now, purpose });
        cx.actions.push(Action::Send { id, request });
        id
    }

    /// Takes in the reply to the awaited request. Returns whether a planned move was turned down.
    pub fn receive(&mut self, key: &str, reply: &Reply, cx: &mut Context) -> bool {
        let flight = self.flight.take().expect("only a reply to the awaited request gets here");
        let exchange = Exchange { sent_at: flight.sent_at.monotonic, received_at: cx.now.monotonic };
        let is_read = flight.purpose == Purpose::Read;
        match reply {
            Reply::Written(Outcome::Applied(Some(row))) if !is_read => {
                (self.setbacks, self.unsure) = (0, false);
                self.applied(flight, observe(key, row, exchange, cx), cx);
            }
            Reply::Written(Outcome::Rejected(row)) if !is_read => {
                // One rejection is normal, and a run of them must not become a tight loop.
                self.set_back(2, cx);
                self.must_read = row.is_none();
                if let Some(row) = row {
                    self.learn(Some(observe(key, row, exchange, cx)), cx);
                }
                if let Role::Bid(bid) = &mut self.role {
                    return bid.intent.take().is_some_and(|intent| intent != Intent::Create);
                }
            }
            Reply::Found(row) if is_read => self.learn(Some(observe(key, row, exchange, cx)), cx),
            Reply::Missing if is_read => {
                cx.observer.observe_missing(key, cx.now.monotonic);
                self.learn(None, cx);
            }
            // Unknown. The same counter is expected again, so at most one of the tries can land.
            _ => {
                self.unsure |= !is_read;
                self.set_back(0, cx);
            }
        }
        false
    }

    fn set_back(&mut self, free_tries: u32, cx: &mut Context) {
        self.setbacks += 1;
        if self.setbacks > free_tries {
            // A hold is worth insisting on while it lasts. After that, ask no more often than renewals would.
            let longest = if self.tenure().is_some() { cx.timing.beat() } else { cx.timing.longest_retry() };
            self.retry_at = cx.jittered(back_off(cx.timing.beat() / 10, self.setbacks - free_tries, longest));
        }
    }

    fn applied(&mut self, flight: Flight, row: Decoded<'_>, cx: &mut Context) {
        match (&mut self.role, row) {
            (Role::Tenure(tenure), Decoded::Lease(lease)) => {
                tenure.confirm(flight.sent_at, flight.purpose == Purpose::Release, lease.sighting().finished, cx);
            }
            (Role::Tenure(tenure), _) => tenure.lose(EndReason::Damaged, cx),
            (Role::Bid(bid), row) => {
                (bid.intent, bid.polled_at) = (None, cx.now.monotonic);
                let claimed = matches!(flight.purpose, Purpose::Bid(Move::Claim | Move::Force));
                bid.has_asked &= !claimed;
                // A claim that took this long leaves no time to renew. The row names me, so I claim it again.
                let is_fresh = cx.now.is_before(flight.sent_at.plus(cx.timing.scan()));
                if let (Decoded::Lease(lease), true) = (row, claimed && is_fresh && bid.welcome) {
                    let lease = lease.into_lease();
                    if std::mem::take(&mut self.forced) {
                        cx.observer.quarantine(&lease.key, cx.now.monotonic + cx.timing.duration);
                    }
                    let quiet_at = cx.observer.quiet_at(&lease.key);
                    self.role = Role::Tenure(Box::new(Tenure::new(lease, flight.sent_at, quiet_at, cx)));
                }
            }
        }
    }

    /// Takes in the row as it really is.
    fn learn(&mut self, row: Option<Decoded<'_>>, cx: &mut Context) {
        (self.must_read, self.unsure) = (false, false);
        match (&mut self.role, row) {
            (Role::Bid(bid), _) => bid.polled_at = cx.now.monotonic,
            (Role::Tenure(tenure), Some(Decoded::Lease(lease))) => tenure.reconcile(&lease.into_lease(), cx),
            (Role::Tenure(tenure), Some(_)) => tenure.lose(EndReason::Damaged, cx),
            (Role::Tenure(tenure), None) => tenure.lose(EndReason::Deleted, cx),
        }
    }
}

fn observe<'a>(key: &str, row: &'a Row, exchange: Exchange, cx: &mut Context) -> Decoded<'a> {
    let decoded = match decode_text(row.as_str()) {
        Decoded::Bad(problem) => Decoded::Bad(Problem { key: key.to_owned(), ..problem }),
        Decoded::Lease(lease) if lease.sighting().key != key => {
            Decoded::Bad(Problem::new(key, KEY, "names another row"))
        }
        decoded => decoded,
    };
    cx.observer.observe(decoded.seen(), exchange, Source::Consistent);
    decoded
}
