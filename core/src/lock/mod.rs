//! Locks and elections: one machine, with one vocabulary, over three protocols.
//! It may use `stores` and the layers below that.
//!
//! A [`Contender`] lives for one turn. It waits, holds, and takes its traces away again. An observer is a
//! contender that only reads.
//!
//! ```
//! use leasekit_core::{Now, base::Machine, lock::{Action, Contender, Input, Role, Settings}};
//!
//! let mut contender = Contender::new(Settings::new("nightly-report", Role::Lock), 7)?;
//! let step = contender.step(Now { monotonic: 0, wall: 1_800_000_000_000 }, Input::Tick);
//! assert!(matches!(step.actions[..], [Action::Send { .. }]), "it starts by reading the lock's row");
//! # Ok::<(), leasekit_core::base::InvalidSetting>(())
//! ```

mod announcement;
mod etcd;
mod history;
mod message;
mod period;
mod permits;
mod row;
mod run;
mod settings;
mod state;
mod zookeeper;

pub use etcd::HttpCall;
pub use message::{Action, ConnectionState, Deadlines, Input, Leader, Outcome, Reply, Request};
pub use period::{Period, parse_span};
pub use row::{CONDITION, KEY_ATTRIBUTE};
pub use settings::{Backend, Etcd, Role, Settings};
use state::{ContenderState, Phase};
pub use zookeeper::{
    ZookeeperAnswer, ZookeeperCall, ZookeeperOperation, code as zookeeper_code, linger_ms as zookeeper_linger_ms,
};

use crate::{
    Millis, Now,
    base::{Id, InvalidSetting, Machine, Step},
    store::{StoreError, StoreErrorKind},
};

/// One way to decide whose turn it is. The [`ContenderState`] keeps every deadline, so a protocol only converses.
trait Protocol: Send {
    /// Sends the next request, or returns when to be asked again. Nothing is awaited when this is called.
    fn send(&mut self, turn: &mut ContenderState) -> Option<Millis>;

    /// Takes in the first reply to the awaited request.
    fn receive(&mut self, reply: Reply, sent_at: Now, turn: &mut ContenderState) -> Result<(), StoreError>;

    /// Takes in that the awaited request got no usable answer. Returns the error in the user's terms.
    fn failed(&mut self, error: StoreError, turn: &mut ContenderState) -> StoreError;

    /// Takes in a later reply to a watch.
    fn notified(&mut self, _reply: Reply, _turn: &mut ContenderState) {}

    /// Applies deadlines of the protocol's own, and returns the next.
    fn pass_time(&mut self, _turn: &mut ContenderState) -> Option<Millis> {
        None
    }

    /// Is told that there is no more time to clean up.
    fn abandon(&mut self, _turn: &mut ContenderState) {}

    /// What the next contender for this name should know.
    fn memo(&self) -> String {
        String::new()
    }
}

/// One turn at a lock or an election.
pub struct Contender {
    turn: ContenderState,
    protocol: Box<dyn Protocol>,
}

impl std::fmt::Debug for Contender {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.turn.id)
    }
}

impl Contender {
    /// A contender with a new identity. `seed` must be random, and new every time.
    pub fn new(settings: Settings, seed: u64) -> Result<Contender, InvalidSetting> {
        settings.check()?;
        let mut turn = ContenderState::new(settings, seed);
        let protocol: Box<dyn Protocol> = match turn.settings.backend.clone() {
            Backend::Store if turn.permits() > 1 => Box::new(row::SemaphoreProtocol::new(&mut turn)),
            Backend::Store => Box::new(row::RowProtocol::new(&mut turn)),
            Backend::Etcd(cluster) => Box::new(etcd::EtcdProtocol::new(cluster, &mut turn)),
            Backend::Zookeeper => Box::new(zookeeper::CuratorProtocol::new(&mut turn)),
        };
        Ok(Contender { turn, protocol })
    }

    fn replied(&mut self, id: Id, reply: Reply) {
        if let Some(sent_at) = self.turn.take_request(id) {
            let result = match reply {
                Reply::Failed(error) | Reply::Store(crate::store::Reply::Failed(error)) => Err(error),
                reply => self.protocol.receive(reply, sent_at, &mut self.turn),
            };
            match result {
                Ok(()) => self.turn.answered(),
                Err(error) => self.failed(id, error),
            }
        } else if self.turn.is_watching(id) {
            self.protocol.notified(reply, &mut self.turn);
        }
    }

    fn failed(&mut self, id: Id, error: StoreError) {
        self.turn.cancel(id);
        let error = self.protocol.failed(error, &mut self.turn);
        self.turn.failed(error);
    }

    /// Sends whatever is due, and returns when to wake.
    fn advance(&mut self) -> Option<Millis> {
        let (turn, protocol) = (&mut self.turn, &mut self.protocol);
        let protocol_at = protocol.pass_time(turn);
        turn.check_wait();
        if turn.is_out_of_time() {
            protocol.abandon(turn);
            turn.finish();
        }
        let mut send_at = None;
        while turn.may_send() {
            let phase = turn.phase;
            send_at = protocol.send(turn);
            if phase == turn.phase {
                break;
            }
        }
        if turn.should_settle() {
            turn.settle(protocol.memo());
        }
        let protocol_at = protocol_at.filter(|_| turn.phase != Phase::Leaving);
        [turn.wake_at(), send_at, protocol_at].into_iter().flatten().min().filter(|_| turn.phase != Phase::Done)
    }
}

impl Machine for Contender {
    type Input = Input;
    type Action = Action;

    fn step(&mut self, now: Now, input: Input) -> Step<Action> {
        // An overdue hold ends first, so that no input can revive it.
        self.turn.pass_time(now);
        self.protocol.pass_time(&mut self.turn);
        match input {
            Input::Tick => {}
            Input::Replied { id, reply } => self.replied(id, reply),
            Input::Publish { call, service, text } => self.turn.publish(call, service, text),
            Input::Succeeded { call, unaware } => self.turn.succeed(call, unaware),
            Input::Stop => self.turn.stop(),
        }
        if let Some(id) = self.turn.take_overdue_request() {
            self.failed(id, StoreError::new(StoreErrorKind::Unavailable, "no answer came in time"));
        }
        let wake_at = self.advance();
        Step { actions: self.turn.take_actions(), wake_at }
    }
}

/// A host answered one protocol's request with another's reply.
fn wrong_reply() -> StoreError {
    StoreError::invalid("the reply does not fit the request")
}
