//! Carrying out the actions of a worker that reads streams.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::BoxFuture;
use leasekit_core::{
    base::Id,
    stream::{Action, Call, Delivery, Input, Notice, Operation, Settings, StreamWorker, is_left_over},
    worker,
};
use tokio::{sync::mpsc, time::Instant};

use super::{holds::Holds, host::Application};
use crate::{
    base::{
        clock::millis,
        driver::{Driver, Inbox},
        error::{BoxError, Error, is_loss},
        log,
        panics::{catch_handler_panic, catch_listener_panic},
    },
    engine::Shared,
    hold::Hold,
    stream::{
        Batch, ShardHold,
        transport::{Transport, next},
    },
};

pub(super) type Listener<T> = Box<dyn FnMut(&T) + Send>;
type Work<T> = Arc<dyn Fn(T) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

pub(super) enum Handler {
    Batches(Work<Batch>),
    /// With the way to each handler that runs, by hold.
    Shards(Work<ShardHold>, HashMap<Id, mpsc::UnboundedSender<Delivery>>),
}

pub(super) struct Reading {
    pub settings: Settings,
    pub client: Box<dyn Transport>,
    pub on_notice: Listener<Notice>,
    pub on_lag: Listener<Lag>,
    pub handler: Handler,
    /// How to let each subscription read one more event.
    pub pulls: HashMap<Id, mpsc::UnboundedSender<()>>,
    pub failure: Option<Error>,
}

/// How far a held shard is behind.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lag {
    /// The stream, as it was given.
    pub stream: String,
    /// The shard's id.
    pub shard: String,
    /// How much older the oldest unhandled record is than the newest.
    pub lag: Duration,
}

impl Reading {
    fn call(&mut self, id: Id, call: Call, driver: &mut Driver<Input>) {
        let is_subscription = call.operation == Operation::SubscribeToShard;
        let (mut responses, pages) = (self.client.send(call), driver.inbox_for_pages());
        if !is_subscription {
            return driver.spawn(id, async move {
                pages.send(Input::Responded { id, response: next(&mut responses).await });
                Input::Tick
            });
        }
        let (pull, mut pulled) = mpsc::unbounded_channel();
        self.pulls.retain(|_, pull| !pull.is_closed());
        self.pulls.insert(id, pull);
        driver.spawn(id, async move {
            loop {
                pages.send(Input::Responded { id, response: next(&mut responses).await });
                if pulled.recv().await.is_none() {
                    return Input::Tick;
                }
            }
        });
    }
}

/// Tells the worker that the delivery which a shard's own handler has is handled.
fn acknowledger(hold: Id, driver: &Driver<Input>) -> impl Fn() + Send + Sync + use<> {
    let inbox = driver.inbox();
    move || inbox.send(Input::Handled { hold, error: None })
}

/// A shard's own handler, from its start to the input that says that it has returned.
async fn run_shard(
    work: Work<ShardHold>,
    shard: ShardHold,
    id: Id,
    hold: Hold,
    inbox: Inbox<worker::Input>,
    acknowledge: impl Fn(),
) -> Input {
    let (took_last, signal) = (shard.took_last.clone(), hold.signal().clone());
    let outcome = catch_handler_panic(move || async move {
        // The end of the hold has an event of its own.
        let is_over = |error: &BoxError| signal.is_cancelled() && is_loss(&**error);
        work(shard).await.map(|()| true).or_else(|error| if is_over(&error) { Ok(false) } else { Err(error) })
    });
    let outcome = outcome.await;
    if matches!(outcome, Ok(true)) && took_last.load(Relaxed) {
        acknowledge();
    }
    worker::Input::Returned { hold: id, error: outcome.err().map(|thrown| thrown.tell(id, &inbox)) }.into()
}

impl Application for Reading {
    type Input = Input;
    type Action = Action;

    fn start(&self, seed: u64) -> Result<Shared<Input, Action>, Error> {
        Ok(Arc::new(Mutex::new(StreamWorker::new(self.settings.clone(), seed)?)))
    }

    fn act(&mut self, action: Action, holds: &Holds, driver: &mut Driver<Input>) -> Option<worker::Action> {
        match action {
            Action::Worker(action) => return Some(action),
            action => self.read(action, holds, driver),
        }
        None
    }
}

impl Reading {
    fn read(&mut self, action: Action, holds: &Holds, driver: &mut Driver<Input>) {
        match (action, &mut self.handler) {
            (Action::Call { id, call }, _) => self.call(id, call, driver),
            (Action::Pull { id }, _) => _ = self.pulls.get(&id).map(|pull| pull.send(())),
            (Action::Open { hold, stream, shard }, Handler::Shards(work, open)) => {
                let Some(held) = holds.get(hold) else {
                    return driver.inbox().send(worker::Input::Returned { hold, error: None });
                };
                let (shard, deliveries) = ShardHold::new(held.clone(), stream, shard, acknowledger(hold, driver));
                open.retain(|_, deliveries| !deliveries.is_closed());
                open.insert(hold, deliveries);
                let run =
                    run_shard(work.clone(), shard, hold, held.clone(), driver.inbox(), acknowledger(hold, driver));
                driver.spawn(hold, driver.pacer.pace(run));
            }
            (Action::Close { hold }, Handler::Shards(_, open)) => _ = open.remove(&hold),
            (Action::Deliver { hold, delivery }, Handler::Shards(_, open)) => {
                _ = open.get(&hold).map(|deliveries| deliveries.send(delivery));
            }
            (Action::Deliver { hold, delivery }, Handler::Batches(work)) => {
                let Some(held) = holds.get(hold).filter(|held| held.is_held()) else {
                    return driver.inbox().send(Input::Handled { hold, error: Some("the hold is over".into()) });
                };
                let (work, batch) = (work.clone(), Batch::new(delivery, held.clone()));
                let (inbox, since) = (driver.inbox(), Instant::now());
                // Even the call is made in the task, so that it cannot hold up renewals.
                let handling = driver.pacer.pace(async move {
                    let is_late =
                        || is_left_over(batch.records().len(), batch.last().is_some(), millis(since.elapsed()));
                    if !batch.is_held() || (batch.signal().is_cancelled() && is_late()) {
                        return Input::Handled { hold, error: Some("the batch is left to the next holder".into()) };
                    }
                    let thrown = catch_handler_panic(|| work(batch)).await.err();
                    Input::Handled { hold, error: thrown.map(|thrown| thrown.tell(hold, &inbox)) }
                });
                driver.spawn(hold, handling);
            }
            (Action::Lag { stream, shard, lag_ms }, _) => {
                let lag = Lag { stream, shard, lag: Duration::from_millis(lag_ms) };
                catch_listener_panic("on_lag", || (self.on_lag)(&lag));
            }
            (Action::Notice { notice }, _) => {
                log(notice.level, &notice.message);
                catch_listener_panic("on_notice", || (self.on_notice)(&notice));
            }
            (Action::StreamFailed { error }, _) => self.failure = Some(error.into()),
            _ => {}
        }
    }
}
