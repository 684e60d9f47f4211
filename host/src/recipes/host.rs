//! Carrying out what one contender answers, on any back end.

use std::sync::Arc;

use futures_util::StreamExt;
use leasekit_core::{
    base::{EndReason, InvalidSetting, Machine},
    lock::{Action, Backend, ConnectionState, Contender, Input, Leader, Outcome, Reply, Request, ZookeeperCall},
    store::{StoreError, StoreErrorKind},
};
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio_util::sync::CancellationToken;

use super::{
    backend::{Connection, unavailable},
    handle::{Listener, Shared},
    state::{Grant, TurnState},
};
use crate::base::{
    driver::Driver,
    error::LeaseLost,
    panics::{catch_listener_panic, locked},
    zone::zone_offsets,
};

/// `None` until an observer has found something.
pub(super) type Findings = watch::Sender<Option<Option<Leader>>>;

pub(super) struct Host {
    pub connection: Connection,
    pub protocol: Backend,
    pub turn_state: Arc<TurnState>,
    pub shared: Arc<Shared>,
    pub listener: Option<Listener>,
    pub findings: Findings,
    /// Keeps this process's other callers waiting.
    pub place: Option<OwnedSemaphorePermit>,
}

impl Host {
    pub async fn run(mut self, mut contender: Contender, mut driver: Driver<Input>) {
        let act = |action, driver: &mut Driver<Input>| {
            self.act(action, driver);
            None::<()>
        };
        driver.run(|now, input| Ok(contender.step(now, input)), act).await;
    }

    fn act(&mut self, action: Action, driver: &mut Driver<Input>) {
        let state = &self.turn_state.state;
        match action {
            Action::Send { id, request: Request::Zone(query) } => {
                let unknown =
                    |error: InvalidSetting| Reply::Failed(StoreError::new(StoreErrorKind::Invalid, error.to_string()));
                self.turn_state
                    .inbox
                    .send(Input::Replied { id, reply: zone_offsets(&query).map_or_else(unknown, Reply::Zone) });
            }
            Action::Send { id, request } => {
                driver.listen(id, (self.connection)(request).map(move |reply| Input::Replied { id, reply }));
            }
            Action::Cancel { id } => driver.cancel(id),
            Action::Period { name } => state.send_modify(|state| state.period = name),
            Action::Won { token, key, holder, window } => {
                driver.is_holding = true;
                _ = self.turn_state.grant.set(Grant { token, key, holder });
                state.send_modify(|state| state.window = window);
            }
            Action::Extend { window } => state.send_modify(|state| state.window = window),
            Action::Connection { state: news } => {
                state.send_modify(|state| {
                    state.suspended = news != ConnectionState::Reconnected;
                    match state.suspended || state.stopped {
                        true => state.signal.cancel(),
                        false => state.signal = CancellationToken::new(),
                    }
                });
                if let Some(listener) = &self.listener {
                    catch_listener_panic("on_connection", || listener(news));
                }
            }
            Action::End { reason, message } => self.end(LeaseLost::new(reason, message)),
            Action::Published { call, error } => driver.answer(call, error),
            Action::Observed { leader } => _ = self.findings.send_replace(Some(leader)),
            Action::Warn { message } => tracing::warn!(target: "leasekit", "{message}"),
            Action::Settled { outcome, memo } => {
                *locked(&self.shared.memo) = memo;
                self.place = None;
                state.send_modify(|state| state.outcome = Some(outcome));
            }
        }
    }

    fn end(&self, lost: LeaseLost) {
        self.turn_state.state.send_modify(|state| {
            state.ended = Some(lost);
            state.signal.cancel();
        });
        self.turn_state.report_loss();
    }
}

/// A host that panics, or goes down with its runtime, renews nothing any more.
impl Drop for Host {
    fn drop(&mut self) {
        if self.turn_state.state.borrow().outcome.is_some() {
            return;
        }
        // A session lives on without it, and so would its node.
        if self.protocol == Backend::Zookeeper {
            drop((self.connection)(Request::Zookeeper(ZookeeperCall::close(0))));
        }
        let mut outcome = Outcome::Failed { error: unavailable("the task that keeps the turn has stopped") };
        if self.turn_state.grant.get().is_some() && self.turn_state.state.borrow().ended.is_none() {
            let (reason, message) =
                (EndReason::Expired, format!("the hold on {:?} is over: its task has stopped", self.turn_state.name));
            self.end(LeaseLost::new(reason, message.clone()));
            outcome = Outcome::Lost { reason, message };
        }
        self.turn_state.state.send_modify(|state| state.outcome = Some(outcome));
    }
}
