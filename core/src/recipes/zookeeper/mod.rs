//! A turn in ZooKeeper, taken as Curator's `InterProcessSemaphoreMutex` and `LeaderLatch` take theirs.
//!
//! Both start in a line of ephemeral sequential nodes. The first in a latch's line leads. The first in a
//! mutex's line adds a node under `leases`, holds once that is the only one there, and leaves the line.
//!
//! A latch node's data is never changed: Curator's next candidate would take the change for its one
//! notification, and then miss the deletion. A leader's news go into a node beside the election's.

mod observer;
mod wire;

pub(super) use wire::check_path;
pub use wire::{ZookeeperAnswer, ZookeeperCall, ZookeeperOperation, code};

use super::{
    Leader, Protocol, Reply, Request, Role,
    seat::{Obstacle, Phase, Seat},
    wrong_reply,
};
use crate::{Millis, Now, dynamodb::item::push_string, store::StoreError, worker::EndReason};
use ZookeeperOperation::*;

/// What a waiter, a holder or an observer does next when nothing is more urgent.
#[derive(Clone, PartialEq, Eq)]
enum Stage {
    /// Work out the next stage from the nodes that I have.
    Start,
    /// Watch the node ahead of mine. An observer reads the leader's.
    Behind(String),
    Lease,
    /// An observer reads the leader's news.
    News(Leader),
    /// An observer watches for a node to appear.
    Absent(String),
    /// Wait for a watch to fire.
    Idle,
}

/// Why a call was sent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Session,
    Discard,
    Sweep,
    Parent,
    Renew,
    Publish,
    Stage,
}

pub(super) struct CuratorProtocol {
    path: String,
    /// The folder of the line, and what its names have before their number.
    line: (String, &'static str),
    /// Starts the name of every node that I create.
    signature: String,
    asked_timeout: Millis,
    is_connected: bool,
    stage: Stage,
    in_line: Option<String>,
    lease: Option<String>,
    token: Option<u64>,
    /// The node with my news, from the first try to create it, and whether I know that it exists.
    news: Option<(String, bool)>,
    /// Whether the news are stored, and only proof that I still lead is missing.
    is_news_stored: bool,
    /// Nodes to delete, the last first. A leftover would block everybody for as long as the session lives.
    trash: Vec<String>,
    /// A folder in which a create may have landed unseen, and whether the server has since caught up with me.
    unswept: Option<(String, bool)>,
    missing_parents: Vec<String>,
    /// The node whose deletion tells whether the hold was still mine.
    releasing: Option<String>,
    /// When an observer looks again although no watch has fired.
    look_at: Millis,
    sent: (Purpose, ZookeeperOperation, String),
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// Curator orders a line by the text after the last marker.
fn rank<'a>(name: &'a str, marker: &str) -> &'a str {
    name.rsplit_once(marker).map_or(name, |(_, number)| number)
}

impl CuratorProtocol {
    pub fn new(seat: &mut Seat) -> CuratorProtocol {
        let path = wire::path_of(&seat.settings.name);
        let (high, low) = (seat.rng.next(), seat.rng.next());
        let mut uuid = format!("{high:016x}{low:016x}");
        [20, 16, 12, 8].into_iter().for_each(|at| uuid.insert(at, '-'));
        CuratorProtocol {
            line: if seat.settings.role == Role::Lock {
                ([&path, "/locks"].concat(), "lock-")
            } else {
                (path.clone(), "latch-")
            },
            path,
            signature: format!("_c_{uuid}-"),
            asked_timeout: seat.duration,
            is_connected: false,
            is_news_stored: false,
            stage: Stage::Start,
            in_line: None,
            lease: None,
            token: None,
            news: None,
            trash: Vec::new(),
            unswept: None,
            missing_parents: Vec::new(),
            releasing: None,
            look_at: 0,
            sent: (Purpose::Session, Connect, String::new()),
        }
    }

    fn own(&self) -> Option<&String> {
        self.lease.as_ref().or(self.in_line.as_ref())
    }

    fn news_path(&self, token: u64) -> String {
        format!("{}.leader-{token}", self.path)
    }

    /// Gives up every node, to leave or to join again at the back.
    fn discard(&mut self, seat: &mut Seat) {
        let news = self.news.take().map(|(path, _)| path);
        self.trash.extend([news, self.in_line.take(), self.lease.take()].into_iter().flatten());
        self.token = None;
        self.look_again(seat);
    }

    fn look_again(&mut self, seat: &mut Seat) {
        seat.drop_watches();
        self.stage = Stage::Start;
    }

    fn displaced(&mut self, reason: EndReason, seat: &mut Seat) {
        seat.lose(reason);
        seat.released(Some(reason));
        self.discard(seat);
    }

    /// The call that is due now, if any, and whether it sets a watch.
    fn next_call(&self, seat: &Seat) -> Option<(Purpose, ZookeeperOperation, String, bool)> {
        let plain = |purpose, operation, path: &str| Some((purpose, operation, path.to_owned(), false));
        let renewal = self.own().filter(|_| seat.must_renew());
        if !self.is_connected {
            return plain(Purpose::Session, Connect, "/").filter(|_| seat.phase != Phase::Leaving);
        }
        // Other work comes first after a renewal, or a slow server would leave time for renewals only.
        if let Some(own) = renewal.filter(|_| self.sent.0 != Purpose::Renew) {
            return plain(Purpose::Renew, Check, own);
        }
        if let Some(path) = self.trash.last() {
            return plain(Purpose::Discard, Delete, path);
        }
        if let Some((folder, has_caught_up)) = &self.unswept {
            return plain(Purpose::Sweep, if *has_caught_up { List } else { Check }, folder);
        }
        if seat.phase == Phase::Leaving {
            return None;
        }
        if let Some(path) = self.missing_parents.last() {
            return plain(Purpose::Parent, CreateParent, path);
        }
        if let (true, Some(token), Some(own)) = (seat.notice.is_unpublished(), self.token, self.own()) {
            return match &self.news {
                Some(_) if self.is_news_stored => plain(Purpose::Publish, Check, own),
                Some((path, true)) => plain(Purpose::Publish, Set, path),
                _ => plain(Purpose::Publish, Create, &self.news_path(token)),
            };
        }
        let (folder, marker) = &self.line;
        let (operation, path, watch) = match (&self.stage, self.own()) {
            (Stage::Idle, _) => return plain(Purpose::Renew, Check, renewal?),
            (Stage::Behind(path), _) => (Get, path.clone(), true),
            (Stage::News(leader), _) => (Get, self.news_path(leader.token), true),
            (Stage::Absent(path), _) => (Exists, path.clone(), true),
            (Stage::Lease, _) => (Enqueue, format!("{}/leases/{}lease-", self.path, self.signature), false),
            _ if seat.is_observer() => (List, folder.clone(), true),
            (_, None) => (Enqueue, format!("{folder}/{}{marker}", self.signature), false),
            (_, Some(own)) if seat.phase == Phase::Holding => (Get, own.clone(), true),
            (_, Some(_)) if self.lease.is_none() && seat.settings.role == Role::Lock => (List, folder.clone(), false),
            (_, Some(own)) if self.token.is_none() => (Get, own.clone(), false),
            (_, Some(own)) => (List, parent(own).to_owned(), self.lease.is_some()),
        };
        Some((Purpose::Stage, operation, path, watch))
    }

    /// Marks for deletion whatever I made in `folder` and no longer use. Returns the other names.
    fn sweep(&mut self, folder: &str, mut names: Vec<String>) -> Vec<String> {
        names.retain(|name| {
            let path = Some(format!("{folder}/{name}"));
            let is_stray = name.starts_with(&self.signature) && path != self.in_line && path != self.lease;
            self.trash.extend(path.filter(|_| is_stray));
            !is_stray
        });
        names
    }

    fn listed(&mut self, folder: &str, names: Vec<String>, seat: &mut Seat) {
        let names = self.sweep(folder, names);
        let Some(own) = self.own().cloned() else { return };
        let Some(mine) = names.iter().find(|name| **name == own[folder.len() + 1..]) else {
            return self.displaced(EndReason::Deleted, seat);
        };
        let marker = self.line.1;
        let ahead =
            names.iter().filter(|name| rank(name, marker) < rank(mine, marker)).max_by_key(|name| rank(name, marker));
        seat.obstacle = Obstacle::Rival;
        match (ahead, self.token) {
            _ if self.lease.is_some() && names.len() > 1 => self.stage = Stage::Idle,
            (Some(name), _) => self.stage = Stage::Behind(format!("{folder}/{name}")),
            (None, None) => (self.stage, seat.obstacle) = (Stage::Lease, Obstacle::None),
            (None, Some(token)) => {
                // If my session is in doubt, a renewal comes next and then another look.
                seat.obstacle = Obstacle::None;
                if seat.win(token, &own) {
                    self.trash.extend(self.in_line.take_if(|_| self.lease.is_some()));
                    self.releasing = Some(own);
                }
                self.look_again(seat);
            }
        }
    }

    fn advanced(&mut self, path: &str, answer: ZookeeperAnswer, sent_at: Now, seat: &mut Seat) {
        let is_own = self.own().is_some_and(|own| own == path);
        match (self.sent.1, answer.code == code::OK) {
            (Enqueue, true) => {
                let node = answer.names.first().map(|name| format!("{}/{name}", parent(path)));
                *if parent(path) == self.line.0 { &mut self.in_line } else { &mut self.lease } = node;
                self.stage = Stage::Start;
                seat.confirm(sent_at);
            }
            (Enqueue, false) => self.missing_parents.push(parent(path).to_owned()),
            (List, _) => self.listed(path, answer.names, seat),
            (_, false) if is_own => self.displaced(EndReason::Deleted, seat),
            (_, false) => self.look_again(seat),
            (_, true) if is_own && self.token.is_none() => self.token = answer.czxid.parse().ok(),
            (_, true) => self.stage = Stage::Idle,
        }
    }
}

impl Protocol for CuratorProtocol {
    fn send(&mut self, seat: &mut Seat) -> Option<Millis> {
        let now = seat.now.monotonic;
        if seat.phase == Phase::Leaving {
            self.discard(seat);
        } else if seat.is_observer() && self.stage == Stage::Idle && self.look_at <= now {
            self.look_again(seat);
        }
        let Some((purpose, operation, path, watch)) = self.next_call(seat) else {
            return match seat.phase {
                Phase::Leaving => seat.finish(),
                _ => Some(if seat.is_observer() { self.look_at } else { seat.renew_at() }),
            };
        };
        let mut data = String::new();
        match operation {
            Enqueue => data.clone_from(&seat.notice.value),
            Create | Set => {
                self.news.get_or_insert((path.clone(), false));
                data.extend([r#"{"services":"#, &seat.notice.send(), r#","value":"#]);
                push_string(&mut data, &seat.notice.value);
                data.push('}');
            }
            _ => {}
        }
        self.sent = (purpose, operation, path.clone());
        let session_timeout_ms = self.asked_timeout;
        seat.send(Request::Zookeeper(ZookeeperCall { operation, path, data, watch, session_timeout_ms }), watch)
    }

    fn receive(&mut self, reply: Reply, sent_at: Now, seat: &mut Seat) -> Result<(), StoreError> {
        let Reply::Zookeeper(answer) = reply else { return Err(wrong_reply()) };
        let (purpose, operation, path) = self.sent.clone();
        if answer.code == code::SESSION_EXPIRED && operation != Connect {
            // The nodes go with the session. If the server has yet to notice, a later listing finds them.
            self.displaced(EndReason::Expired, seat);
            (self.is_connected, self.unswept) = (false, None);
            self.trash.clear();
            return Ok(());
        }
        let exists = answer.code != code::NO_NODE;
        match answer.code {
            code::OK | code::NODE_EXISTS => {}
            code::NO_NODE if purpose != Purpose::Parent || !parent(&path).is_empty() => {}
            code => {
                // A refusal is definite, so the call has left nothing behind.
                self.sent.1 = Connect;
                return Err(wire::explain(code, &path));
            }
        }
        if answer.session_timeout_ms > 0 {
            seat.duration = answer.session_timeout_ms.min(u32::MAX.into());
        }
        match purpose {
            Purpose::Session => self.is_connected = true,
            Purpose::Discard => {
                self.trash.retain(|other| *other != path);
                if self.releasing.take_if(|own| *own == path).is_some() {
                    seat.released((!exists).then_some(EndReason::Deleted));
                }
            }
            Purpose::Sweep if operation == Check => self.unswept = Some((path, true)),
            Purpose::Sweep => {
                self.sweep(&path, answer.names);
                self.unswept = None;
            }
            Purpose::Parent if exists => _ = self.missing_parents.pop(),
            Purpose::Parent => self.missing_parents.push(parent(&path).to_owned()),
            Purpose::Renew | Purpose::Publish if operation == Check => {
                if !exists {
                    self.displaced(EndReason::Deleted, seat);
                    return Ok(());
                }
                seat.confirm(sent_at);
                if std::mem::take(&mut self.is_news_stored) {
                    seat.published();
                }
            }
            Purpose::Renew | Purpose::Publish => {
                (self.news, self.is_news_stored) = (Some((path, exists)), answer.code == code::OK);
            }
            Purpose::Stage if seat.is_observer() => self.observed(&path, answer, seat),
            Purpose::Stage => self.advanced(&path, answer, sent_at, seat),
        }
        Ok(())
    }

    fn failed(&mut self, error: StoreError, timed_out: bool, seat: &mut Seat) -> StoreError {
        let (_, operation, path) = &self.sent;
        if *operation == Enqueue {
            self.unswept = Some((parent(path).to_owned(), false));
        }
        // The delete may have landed, so a node that is missing next time proves nothing.
        self.releasing.take_if(|own| *operation == Delete && own == path);
        self.sent.0 = Purpose::Session;
        if !timed_out && error.is_transient() && seat.phase == Phase::Holding {
            seat.set_suspended(true);
        }
        self.look_again(seat);
        StoreError::new(error.kind, format!("ZooKeeper failed: {}", error.message))
    }

    fn notified(&mut self, reply: Reply, seat: &mut Seat) {
        if matches!(reply, Reply::Failed(_)) {
            seat.set_suspended(true);
        }
        if self.sent.0 == Purpose::Stage && matches!(self.sent.1, Get | Exists | List) {
            // Its answer could be older than this notification.
            seat.drop_request();
        }
        self.look_again(seat);
    }

    /// Ending the session is the one way left to be rid of my nodes.
    fn abandon(&mut self, seat: &mut Seat) {
        if self.is_connected {
            seat.drop_request();
            let (path, data, session_timeout_ms) = (self.path.clone(), String::new(), self.asked_timeout);
            let call = ZookeeperCall { operation: Close, path, data, watch: false, session_timeout_ms };
            seat.send_and_forget(Request::Zookeeper(call));
        }
    }
}
