//! A turn in etcd, taken as `etcdctl lock` and `etcdctl elect` take theirs.
//!
//! Each contender puts `NAME/<lease id>` under a lease of its own, and the lowest create revision wins.
//! A semaphore's key ends in `-ofN`, and the lowest N win.
//! Keys of longer names are passed by. etcdctl waits for those too, which makes it later and never earlier.
//! One watch covers every such key. Its events come in order, so when the last key ahead of its own goes
//! and its own has not, that proves a contender's turn as a read at that revision would, and saves the round trip.

mod calls;
mod watch;
mod wire;

use calls::Call;
use watch::Watch;
pub use wire::HttpCall;
use wire::{Entry, Refusal, Response};

use super::{
    Etcd, Leader, Outcome, Protocol, Reply, Request,
    announcement::read_services,
    state::{BlockedBy, ContenderState, Phase},
    wrong_reply,
};
use crate::{
    Millis, Now,
    base::EndReason,
    store::{StoreError, StoreErrorKind},
};

/// This contender's key, and those that were there before it.
struct Place {
    created: u64,
    modified: u64,
    ahead: Vec<String>,
}

pub(super) struct EtcdProtocol {
    cluster: Etcd,
    endpoint: usize,
    token: Option<String>,
    is_token_new: bool,
    is_authentication_off: bool,
    /// Failures in a row that show a wrong setup.
    misfits: usize,
    /// Whether an observer has found that the oldest key under its name can be a longer name's.
    has_nested_names: bool,
    call: Call,
    has_just_renewed: bool,
    lease: Option<u64>,
    place: Option<Place>,
    /// Whether this contender's key is still to be deleted before the lease is revoked, to learn if it was there.
    must_delete: bool,
    may_have_deleted: bool,
    must_revoke: bool,
    must_read: bool,
    /// Whether the latest read left after the watch had started.
    read_follows_watch: bool,
    watch: Watch,
    /// When to start the watch afresh. A connection can die in silence.
    watch_at: Millis,
    unread: Vec<u8>,
}

fn key_of(name: &str, lease: u64, promises_services: bool) -> String {
    format!("{name}/{lease:x}{}", if promises_services { "-services" } else { "" })
}

impl Place {
    /// A contender that disagrees on the number of permits is told so, and leaves.
    fn has_room(&self, turn: &mut ContenderState) -> bool {
        let ahead: Vec<u32> = self.ahead.iter().map(|key| wire::permits_of(key)).collect();
        turn.has_room_behind(&ahead).map_err(|error| turn.leave(Outcome::Failed { error })) == Ok(true)
    }
}

impl EtcdProtocol {
    pub fn new(cluster: Etcd, turn: &mut ContenderState) -> EtcdProtocol {
        let (endpoint, token) = turn.memo().unwrap_or_default();
        let token = (!token.is_empty()).then(|| token.to_owned());
        turn.requests.spare_endpoints = cluster.endpoints.len() as u32 - 1;
        EtcdProtocol {
            endpoint: endpoint as usize % cluster.endpoints.len(),
            cluster,
            token,
            is_token_new: false,
            is_authentication_off: false,
            misfits: 0,
            has_nested_names: false,
            call: Call::Grant,
            has_just_renewed: false,
            lease: None,
            place: None,
            must_delete: false,
            may_have_deleted: false,
            must_revoke: false,
            must_read: turn.is_observer(),
            read_follows_watch: false,
            watch: Watch::Off,
            watch_at: 0,
            unread: Vec::new(),
        }
    }

    fn key(&self, turn: &ContenderState) -> String {
        let key = key_of(&turn.settings.name, self.lease.unwrap_or(0), turn.promises_services());
        if turn.permits() > 1 { format!("{key}-of{}", turn.permits()) } else { key }
    }

    /// Takes in a list of every contender's key.
    fn listed(&mut self, response: &Response, turn: &mut ContenderState) {
        let entries = response.ranges().next().unwrap_or_default();
        let key = wire::encode(&self.key(turn));
        let Some(mine) = entries.iter().find(|entry| entry.key == key) else {
            return self.displaced(EndReason::Deleted, turn);
        };
        let (created, modified) = (mine.create_revision, mine.mod_revision);
        let older = entries.iter().filter(|entry| entry.create_revision < created);
        let older = older.filter(|entry| !wire::is_nested(&entry.key, &turn.settings.name));
        let mut ahead: Vec<String> = older.map(|entry| entry.key.clone()).collect();
        match &self.place {
            Some(place) if place.created != created => return self.displaced(EndReason::Deleted, turn),
            // An event can overtake the reply to a read, and nobody can get ahead of this contender later.
            Some(place) => ahead.retain(|key| place.ahead.contains(key)),
            None if self.call != Call::Enter => return,
            None => {}
        }
        let is_first = self.place.insert(Place { created, modified, ahead }).has_room(turn);
        turn.blocked_by = if is_first { BlockedBy::None } else { BlockedBy::LiveHolder };
        if is_first && self.take_turn(turn) && self.watch == Watch::Off {
            // Most holds are over by then, and need no watch.
            self.watch_at = turn.now.monotonic + turn.timing().short_interval() / 10;
        }
    }

    fn take_turn(&mut self, turn: &mut ContenderState) -> bool {
        let wins = self.place.as_ref().is_some_and(|place| turn.win(place.created, &self.key(turn)));
        self.must_delete |= wins;
        // A waiter whose lease is in doubt renews it, and then looks again.
        self.must_read |= turn.phase == Phase::Waiting;
        wins
    }

    /// This contender's key is gone. A holder has lost, and a waiter joins again at the back.
    fn displaced(&mut self, reason: EndReason, turn: &mut ContenderState) {
        turn.lose(reason);
        turn.released(Some(reason).filter(|_| !self.may_have_deleted));
        self.place = None;
        self.must_delete = false;
        self.must_read = false;
        // Events that are on their way speak of this contender's former place.
        self.stop_watching(0, turn);
    }

    fn lease_ended(&mut self, turn: &mut ContenderState) {
        if self.call != Call::Revoke || turn.phase == Phase::Waiting {
            self.displaced(EndReason::Expired, turn);
        }
        self.lease = None;
        self.must_revoke = false;
    }

    fn observed(&mut self, response: &Response, turn: &mut ContenderState) {
        let mut found = response.ranges();
        let (oldest, services) = (found.next().unwrap_or_default(), found.next().and_then(<[Entry]>::first));
        let leader = oldest.iter().find(|entry| !wire::is_nested(&entry.key, &turn.settings.name));
        if leader.is_none() && !oldest.is_empty() && !self.has_nested_names {
            (self.has_nested_names, self.must_read) = (true, true);
            return;
        }
        let services = services.filter(|services| leader.is_some_and(|leader| leader.lease == services.lease));
        let promises = |leader: &Entry| {
            let lease = leader.lease.as_ref().and_then(|lease| lease.parse().ok());
            lease.is_some_and(|lease| leader.key == wire::encode(&key_of(&turn.settings.name, lease, true)))
        };
        let leader = leader.filter(|leader| services.is_some() || !promises(leader));
        turn.observe(leader.map(|leader| Leader {
            value: leader.text(),
            token: leader.create_revision,
            services: services.map_or(Vec::new(), |services| read_services(&services.text())),
        }));
    }

    fn succeeded(&mut self, response: &Response, sent_at: Now, turn: &mut ContenderState) -> Result<(), StoreError> {
        let result = if self.call == Call::KeepAlive { response.result.as_deref() } else { Some(response) };
        let Some(result) = result.filter(|result| result.header.is_some()) else {
            return Err(StoreError::new(StoreErrorKind::Unavailable, "the answer is not etcd's; check the address"));
        };
        match self.call {
            Call::Authenticate => self.token = Some(result.token.clone()),
            Call::Grant => {
                self.lease = Some(result.lease);
                self.renewed(result, sent_at, turn);
            }
            Call::KeepAlive => self.renewed(result, sent_at, turn),
            Call::Read if turn.is_observer() => self.observed(result, turn),
            Call::Enter | Call::Read | Call::Publish => {
                if self.call == Call::Publish && result.succeeded {
                    turn.published();
                }
                if self.read_follows_watch {
                    self.watch = Watch::Trusted;
                }
                self.listed(result, turn);
            }
            Call::Delete if result.succeeded || self.may_have_deleted => {
                turn.released(None);
                self.must_delete = false;
            }
            Call::Delete => self.displaced(EndReason::Deleted, turn),
            Call::Revoke => self.lease_ended(turn),
            Call::Watch => {}
        }
        Ok(())
    }

    fn renewed(&mut self, lease: &Response, sent_at: Now, turn: &mut ContenderState) {
        match lease.seconds.clamp(0, u32::MAX.into()).unsigned_abs() {
            0 => self.lease_ended(turn),
            seconds => {
                turn.duration = seconds * 1000;
                turn.confirm(sent_at);
                self.has_just_renewed = true;
            }
        }
    }
}

impl Protocol for EtcdProtocol {
    fn send(&mut self, turn: &mut ContenderState) -> Option<Millis> {
        if turn.phase == Phase::Leaving && self.lease.is_none() {
            return turn.finish();
        }
        let Some(mut call) = self.next_call(turn) else {
            return Some(if turn.is_observer() { self.watch_at } else { self.watch_at.min(turn.renew_at()) });
        };
        match call {
            _ if self.cluster.user.is_some() && self.token.is_none() && !self.is_authentication_off => {
                call = Call::Authenticate
            }
            Call::Watch => {
                self.stop_watching(turn.duration, turn);
                self.watch = Watch::Starting;
            }
            Call::Read => self.must_read = false,
            _ => {}
        }
        self.call = call;
        self.has_just_renewed = false;
        self.read_follows_watch = self.watch == Watch::Started;
        let (path, body) = self.render(call, turn);
        let url = format!("{}/v3/{path}", self.cluster.endpoints[self.endpoint].trim_end_matches('/'));
        let stream = call == Call::Watch;
        turn.send(
            Request::Http(HttpCall { url, body: body.to_string(), authorization: self.token.clone(), stream }),
            stream,
        )
    }

    fn receive(&mut self, reply: Reply, sent_at: Now, turn: &mut ContenderState) -> Result<(), StoreError> {
        let Reply::Http { status, body } = reply else { return Err(wrong_reply()) };
        if self.call == Call::Watch {
            // If the watch was refused, the read that follows says why.
            if status == 200 {
                self.streamed(&body, turn)
            } else {
                self.watch_broke(turn)
            }
            return Ok(());
        }
        match wire::read(status, &body) {
            // It has been turned on since.
            Err(Refusal::Other(error)) if error.kind == StoreErrorKind::Denied && self.is_authentication_off => {
                self.is_authentication_off = false;
                self.must_read = true;
            }
            Err(Refusal::Other(error)) => return Err(error),
            Err(Refusal::StaleToken(error)) => {
                self.token = None;
                self.must_read = true;
                // A token that lapses is routine. One that is refused as soon as it was issued is not.
                return if std::mem::take(&mut self.is_token_new) { Err(error) } else { Ok(()) };
            }
            Err(Refusal::AuthenticationOff) => {
                self.is_authentication_off = true;
                self.token = None;
                self.must_read = true;
            }
            Err(Refusal::LeaseNotFound) => self.lease_ended(turn),
            Ok(response) => self.succeeded(&response, sent_at, turn)?,
        }
        self.is_token_new = self.call == Call::Authenticate;
        Ok(())
    }

    fn failed(&mut self, error: StoreError, turn: &mut ContenderState) -> StoreError {
        let message = format!("etcd at {} failed: {}", self.cluster.endpoints[self.endpoint], error.message);
        self.may_have_deleted |= self.call == Call::Delete;
        self.must_revoke |= self.lease.is_some() && turn.has_lapsed();
        self.endpoint = (self.endpoint + 1) % self.cluster.endpoints.len();
        // A member that is cut off from the rest keeps its watches open, and tells them nothing.
        self.watch_broke(turn);
        self.misfits = if wire::shows_wrong_setup(&error) { self.misfits + 1 } else { 0 };
        let is_wrong = !turn.requests.has_reached && self.misfits >= self.cluster.endpoints.len();
        StoreError::new(if is_wrong && error.is_transient() { StoreErrorKind::Invalid } else { error.kind }, message)
    }

    fn notified(&mut self, reply: Reply, turn: &mut ContenderState) {
        match reply {
            Reply::Http { body, .. } => self.streamed(&body, turn),
            _ => self.watch_broke(turn),
        }
    }

    fn memo(&self) -> String {
        format!("{} {}", self.endpoint, self.token.as_deref().unwrap_or_default())
    }
}
