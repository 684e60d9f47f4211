//! The task that runs one scheduler's orders.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use leasekit_core::{
    base::{Id, Machine, Step, limits::MAX_DURATION_MS},
    scheduler::{
        self,
        caller::{Action, Input, Order, Outcome},
    },
};
use tokio::{
    sync::{oneshot, watch},
    task::JoinHandle,
};

use super::calls::{answer, kind_of};
use crate::{
    base::{
        clock::{Clock, random_seed},
        driver::{Driver, Inbox},
        panics::locked,
    },
    store::Store,
};

type Waiting = Mutex<HashMap<Id, oneshot::Sender<Outcome>>>;

/// Dropping it ends the task.
pub(super) struct Caller {
    task: JoinHandle<()>,
    inbox: Inbox<Input>,
    /// The task owns it, so that its end drops every sender.
    waiting: std::sync::Weak<Waiting>,
    last_call: Id,
}

impl Caller {
    pub fn start(rows: Arc<dyn Store>, nudges: watch::Sender<()>) -> Caller {
        let (mut driver, senders) = (Driver::new(Clock::start()), Arc::<Waiting>::default());
        let (inbox, waiting) = (driver.inbox(), Arc::downgrade(&senders));
        let mut machine = scheduler::Caller::new(kind_of(&*rows), random_seed());
        let step = move |now: leasekit_core::Now, input| {
            let Step { actions, wake_at } = machine.step(now, input);
            Ok::<_, ()>(Step { actions, wake_at: wake_at.or(Some(now.monotonic + MAX_DURATION_MS)) })
        };
        let act = move |action, driver: &mut Driver<Input>| {
            match action {
                Action::Call { id, call } => {
                    let rows = rows.clone();
                    driver.spawn(id, async move { Input::Answered { id, answer: answer(&*rows, call, false).await } });
                }
                Action::Cancel { id } => driver.cancel(id),
                Action::Done { call, outcome } => _ = locked(&senders).remove(&call)?.send(outcome),
                Action::Nudge => nudges.send_replace(()),
            }
            None
        };
        Caller { task: tokio::spawn(async move { _ = driver.run(step, act).await }), inbox, waiting, last_call: 0 }
    }

    /// The task also ends with the runtime that it was started on.
    pub fn has_ended(&self) -> bool {
        self.task.is_finished()
    }

    pub fn order(&mut self, order: Order) -> oneshot::Receiver<Outcome> {
        let (sender, outcome) = oneshot::channel();
        self.last_call += 1;
        if let Some(waiting) = self.waiting.upgrade() {
            locked(&waiting).insert(self.last_call, sender);
        }
        self.inbox.send(Input::Order { call: self.last_call, order });
        outcome
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.task.abort();
    }
}
