//! The life of one worker: carrying out what the machine answers.

use leasekit_core::{
    base::{EndReason, Id, Level},
    store::StoreError,
    worker::{Action, Event, Input},
};
use tokio::task::JoinSet;

use super::{holds::Holds, share::Share};
use crate::{
    base::{
        clock::Clock,
        driver::Driver,
        error::{Error, LeaseLost},
        log,
        pace::prefer,
        panics::{catch_listener_panic, locked},
    },
    engine::Shared,
    hold::Hold,
    store::carry_out_once,
};

/// What the worker runs: a handler for each key, for batches of records, or for a scheduler's runs.
pub(crate) trait Application: Send {
    /// Those of its machine.
    type Input: Default + From<Input> + Send + 'static;
    type Action: 'static;

    fn start(&self, seed: u64) -> Result<Shared<Self::Input, Self::Action>, Error>;

    /// Carries out an action, or returns it if it is the same for all.
    fn act(&mut self, action: Self::Action, holds: &Holds, driver: &mut Driver<Self::Input>) -> Option<Action>;

    /// Takes in the driver of a machine that is about to start.
    fn attach(&mut self, _driver: &mut Driver<Self::Input>) {}

    /// Takes in a new hold.
    fn started(&mut self, _id: Id, _hold: &Hold, _driver: &mut Driver<Self::Input>) {}
}

pub(super) enum Exit {
    Stopped(Option<Error>),
    /// Every hold has ended. These are the handlers that are still winding up.
    EngineFailed(JoinSet<Id>),
}

impl Share {
    /// Dropping the future ends every hold, and then aborts every task.
    pub(super) async fn host<A: Application>(
        &mut self,
        machine: Shared<A::Input, A::Action>,
        application: &mut A,
    ) -> Exit {
        let mut driver = Driver::<A::Input>::new(Clock::start());
        let mut holds = Holds::default();
        let id = locked(&machine).snapshot(driver.clock.now()).and_then(|snapshot| snapshot.worker);
        tracing::info!(target: "leasekit", "started as {:?}", id.unwrap_or_default());
        if let Some(monitor) = &self.monitor {
            monitor.attach(&(machine.clone() as _), driver.clock, driver.inbox());
        }
        application.attach(&mut driver);
        driver.on_cancel(&self.hurry, Input::Stop { hurry: true }.into());
        driver.on_cancel(&self.cancel, Input::Stop { hurry: false }.into());

        let step = |now, input| locked(&machine).step(now, input).map_err(Err);
        let mut failure = None;
        let act = |action, driver: &mut Driver<A::Input>| {
            let mut ending = None;
            match application.act(action, &holds, driver)? {
                Action::GaveUp { keys, message } => _ = failure.get_or_insert(Error::GaveUp { keys, message }),
                Action::HandlerFailed { key, message } => _ = failure.get_or_insert(Error::Handler { key, message }),
                action => ending = self.act(action, &mut holds, driver, application),
            }
            driver.is_holding = !holds.is_empty();
            ending.map(Ok)
        };
        let cause = match driver.run(step, act).await.unwrap_or(Ok(None)) {
            Ok(error) => return Exit::Stopped(error.map(Error::from).or(failure)),
            Err(cause) => cause,
        };

        tracing::error!(target: "leasekit", "the engine failed, so every hold is over: {cause}");
        let (reason, holds) = (EndReason::EngineFailed, holds.take_all());
        for hold in holds.values() {
            hold.validity().end(LeaseLost::new(reason, reason.describe(hold.key())));
        }
        let handlers = driver.close(|id| holds.contains_key(&id));
        for hold in holds.values() {
            let event = Event::Lost { key: hold.key().to_owned(), reason };
            self.report(&event, event.level(), &event.to_string());
        }
        Exit::EngineFailed(handlers)
    }

    /// Returns something once the worker has stopped.
    fn act<A: Application>(
        &mut self,
        action: Action,
        holds: &mut Holds,
        driver: &mut Driver<A::Input>,
        application: &mut A,
    ) -> Option<Option<StoreError>> {
        match action {
            Action::Send { id, request } => {
                let (store, request) = self.tables.route(request);
                driver.spawn(
                    id,
                    prefer(async move { Input::Replied { id, reply: carry_out_once(&*store, request).await }.into() }),
                );
            }
            Action::Cancel { id } => driver.cancel(id),
            Action::ListKeys { id } => {
                let listing = self.lister.as_mut()?();
                driver.spawn(id, async move {
                    match listing.await {
                        Ok(keys) => Input::Listed { id, keys },
                        Err(message) => Input::ListingFailed { id, message },
                    }
                    .into()
                });
            }
            Action::Start(grant) => {
                let (id, hold) = (grant.hold, Hold::new(grant, self.settings.heartbeats, driver.clock, driver.inbox()));
                application.started(id, holds.insert(id, hold), driver);
            }
            Action::Extend { hold, until } => holds.extend(hold, until),
            Action::ExtendAll { until, except } => holds.extend_all(until, except, driver.clock),
            Action::WindUp { hold, reason } => holds.get(hold)?.validity().wind_up(reason),
            Action::End { hold, reason, message } => {
                holds.remove(hold)?.validity().end(LeaseLost::new(reason, message))
            }
            Action::Saved { call, error } => driver.answer(call, error),
            #[cfg(feature = "postgres")]
            Action::Linked { hold, link } => holds.get(hold)?.linked(link),
            Action::Report { event, level, message } => self.report(&event, level, &message),
            Action::Stopped { error } => return Some(error),
            _ => {}
        }
        None
    }

    fn report(&mut self, event: &Event, level: Level, message: &str) {
        log(level, message);
        if let Some(listener) = &mut self.listener {
            catch_listener_panic("on_event", || listener(event));
        }
    }
}
