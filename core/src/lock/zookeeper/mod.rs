//! A turn in ZooKeeper, taken as Curator's `InterProcessSemaphoreV2`, its mutex and `LeaderLatch` take theirs.
//!
//! Both start in a line of ephemeral sequential nodes. The first in a latch's line leads. The first in a
//! semaphore's line adds a node under `leases`, holds once no more than the permits are there, and leaves the line.
//!
//! A latch node's data is never changed: Curator's next candidate would take the change for its one
//! notification, and then miss the deletion. A leader's news go into a node beside the election's.

mod calls;
mod line;
mod names;
mod observer;
mod survey;
mod wire;

use ZookeeperOperation::*;
use calls::Purpose;
use names::is_in_order;
pub(super) use wire::check_path;
pub use wire::{ZookeeperAnswer, ZookeeperCall, ZookeeperOperation, code, linger_ms};

use super::{
    Leader, Protocol, Reply, Request, Role,
    state::{ContenderState, Phase},
    wrong_reply,
};
use crate::{
    Millis, Now,
    base::{EndReason, json::push_string},
    store::StoreError,
};

/// What a waiter, a holder or an observer does next when nothing is more urgent.
#[derive(Clone, PartialEq, Eq)]
enum Stage {
    /// Work out the next stage from the nodes that this contender has.
    Start,
    /// Watch the node ahead in the line. An observer reads the leader's.
    Behind(String),
    Lease,
    /// List this folder, where another kind of recipe would have its nodes.
    Survey(String),
    /// An observer reads the leader's news.
    /// With whether it has promised services.
    News(Leader, bool),
    /// An observer watches for a node to appear.
    Absent(String),
    /// Wait for a watch to fire.
    Idle,
}

/// In the name of a candidate's node, this says that it does not count as leading before it has its news.
const PROMISE: &str = "services-";

pub(super) struct CuratorProtocol {
    path: String,
    /// The folder of the line, and what its names have before their number.
    folder: String,
    marker: &'static str,
    /// Starts the name of every node that this contender creates.
    signature: String,
    asked_timeout: Millis,
    is_connected: bool,
    stage: Stage,
    in_line: Option<String>,
    lease: Option<String>,
    token: Option<u64>,
    /// The node with the leader's news, from the first try to create it, and whether it is known to exist.
    news: Option<(String, bool)>,
    /// Whether the news are stored, and only proof of still leading is missing.
    is_news_stored: bool,
    /// Nodes to delete, the last first. A leftover would block everybody for as long as the session lives.
    trash: Vec<String>,
    /// A folder in which a create may have landed unseen, and whether the server has since caught up with this contender.
    unswept: Option<(String, bool)>,
    missing_parents: Vec<String>,
    /// The node whose deletion tells whether the hold was still this contender's.
    releasing: Option<String>,
    /// The node of another kind of recipe that the last survey found.
    rival: Option<String>,
    /// When an observer looks again although no watch has fired.
    look_at: Millis,
    sent: Sent,
}

/// The latest call.
#[derive(Clone)]
struct Sent {
    purpose: Purpose,
    operation: ZookeeperOperation,
    path: String,
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

impl CuratorProtocol {
    pub fn new(turn: &mut ContenderState) -> CuratorProtocol {
        let path = wire::path_of(&turn.settings.name);
        let (high, low) = (turn.rng.next(), turn.rng.next());
        let mut uuid = format!("{high:016x}{low:016x}");
        for at in [20, 16, 12, 8] {
            uuid.insert(at, '-');
        }
        let is_lock = turn.settings.role == Role::Lock;
        CuratorProtocol {
            folder: if is_lock { format!("{path}/locks") } else { path.clone() },
            marker: if is_lock { "lock-" } else { "latch-" },
            path,
            signature: format!("_c_{uuid}-{}", if turn.promises_services() { PROMISE } else { "" }),
            asked_timeout: turn.duration,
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
            rival: None,
            look_at: 0,
            sent: Sent { purpose: Purpose::Session, operation: Connect, path: String::new() },
        }
    }

    fn own(&self) -> Option<&String> {
        self.lease.as_ref().or(self.in_line.as_ref())
    }

    fn news_path(&self, token: u64) -> String {
        format!("{}.leader-{token}", self.path)
    }

    /// Gives up every node, to leave or to join again at the back.
    fn discard(&mut self, turn: &mut ContenderState) {
        let news = self.news.take().map(|(path, _)| path);
        self.trash.extend([news, self.in_line.take(), self.lease.take()].into_iter().flatten());
        self.token = None;
        self.look_again(turn);
    }

    fn look_again(&mut self, turn: &mut ContenderState) {
        turn.drop_watches();
        self.stage = Stage::Start;
    }

    /// The nodes go with the session. If the server has yet to notice, a later listing finds them.
    fn session_ended(&mut self, turn: &mut ContenderState) {
        self.displaced(EndReason::Expired, turn);
        self.is_connected = false;
        self.unswept = None;
        self.trash.clear();
    }

    fn displaced(&mut self, reason: EndReason, turn: &mut ContenderState) {
        turn.lose(reason);
        turn.released(Some(reason));
        self.discard(turn);
    }
}

impl Protocol for CuratorProtocol {
    fn send(&mut self, turn: &mut ContenderState) -> Option<Millis> {
        let now = turn.now.monotonic;
        if turn.phase == Phase::Leaving {
            self.discard(turn);
        } else if turn.is_observer() && self.stage == Stage::Idle && self.look_at <= now {
            self.look_again(turn);
        }
        let Some((purpose, operation, path, watch)) = self.next_call(turn) else {
            return match turn.phase {
                Phase::Leaving => turn.finish(),
                _ => Some(if turn.is_observer() { self.look_at } else { turn.renew_at() }),
            };
        };
        let mut data = String::new();
        match operation {
            Enqueue => data.clone_from(&turn.announcement.value),
            Create | Set => {
                self.news.get_or_insert((path.clone(), false));
                data.extend([r#"{"services":"#, &turn.announcement.send(), r#","value":"#]);
                push_string(&mut data, &turn.announcement.value);
                data.push('}');
            }
            _ => {}
        }
        self.sent = Sent { purpose, operation, path: path.clone() };
        let session_timeout_ms = self.asked_timeout;
        turn.send(Request::Zookeeper(ZookeeperCall { operation, path, data, watch, session_timeout_ms }), watch)
    }

    fn receive(&mut self, reply: Reply, sent_at: Now, turn: &mut ContenderState) -> Result<(), StoreError> {
        let Reply::Zookeeper(answer) = reply else { return Err(wrong_reply()) };
        let Sent { purpose, operation, path } = self.sent.clone();
        if answer.code == code::SESSION_EXPIRED && operation != Connect {
            self.session_ended(turn);
            return Ok(());
        }
        let exists = answer.code != code::NO_NODE;
        match answer.code {
            code::OK | code::NODE_EXISTS => {}
            code::NO_NODE if purpose != Purpose::Parent || !parent(&path).is_empty() => {}
            code => {
                // A refusal is definite, so the call has left nothing behind.
                self.sent.operation = Connect;
                return Err(wire::explain(code, &path));
            }
        }
        if answer.session_timeout_ms > 0 {
            turn.duration = answer.session_timeout_ms.min(u32::MAX.into());
        }
        match purpose {
            Purpose::Session => self.is_connected = true,
            Purpose::Discard => {
                self.trash.retain(|other| *other != path);
                if self.releasing.take_if(|own| *own == path).is_some() {
                    turn.released((!exists).then_some(EndReason::Deleted));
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
                    self.displaced(EndReason::Deleted, turn);
                    return Ok(());
                }
                turn.confirm(sent_at);
                if purpose == Purpose::Renew && turn.phase == Phase::Holding && self.stage == Stage::Idle {
                    self.stage = Stage::Survey(self.path.clone());
                }
                if std::mem::take(&mut self.is_news_stored) {
                    turn.published();
                }
            }
            Purpose::Renew | Purpose::Publish => {
                self.news = Some((path, exists));
                self.is_news_stored = answer.code == code::OK;
            }
            Purpose::Stage if turn.is_observer() => self.observed(&path, answer, turn),
            Purpose::Stage => self.advanced(&path, answer, sent_at, turn)?,
        }
        if self.in_line.as_ref().is_some_and(|node| !is_in_order(node, self.marker)) {
            self.discard(turn);
            let (folder, remedy) = (&self.folder, "delete it while nobody holds, or choose another name");
            return Err(StoreError::invalid(format!("the sequence numbers of {folder:?} are used up; {remedy}")));
        }
        Ok(())
    }

    fn failed(&mut self, error: StoreError, turn: &mut ContenderState) -> StoreError {
        let Sent { operation, path, .. } = &self.sent;
        if *operation == Enqueue {
            self.unswept = Some((parent(path).to_owned(), false));
        }
        // The delete may have landed, so a node that is missing next time proves nothing.
        self.releasing.take_if(|own| *operation == Delete && own == path);
        self.sent.purpose = Purpose::Session;
        if turn.has_lapsed() && !turn.is_observer() {
            self.abandon(turn);
            self.session_ended(turn);
        }
        self.look_again(turn);
        StoreError::new(error.kind, format!("ZooKeeper failed: {}", error.message))
    }

    fn notified(&mut self, reply: Reply, turn: &mut ContenderState) {
        // A session outlives its connection, so a holder goes on for as long as its last renewal vouches for it.
        if matches!(reply, Reply::Failed(_)) && turn.phase == Phase::Waiting {
            turn.set_suspended(true);
        }
        if self.sent.purpose == Purpose::Stage && matches!(self.sent.operation, Get | Exists | List) {
            // Its answer could be older than this notification.
            turn.drop_request();
        }
        self.look_again(turn);
    }

    /// Ending the session is the one way left to be rid of this contender's nodes.
    fn abandon(&mut self, turn: &mut ContenderState) {
        if self.is_connected {
            turn.drop_request();
            turn.send_and_forget(Request::Zookeeper(ZookeeperCall::close(self.asked_timeout)));
        }
    }
}
