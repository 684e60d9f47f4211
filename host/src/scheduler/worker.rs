//! Setting a scheduler's worker up, and carrying out what is particular to it.

use std::{sync::Arc, time::Duration};

use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, select},
};
use leasekit_core::{
    Millis,
    base::Id,
    scheduler::{
        caller::PATIENCE_MS,
        worker::{Action, Input, LEAST_FOR_MS, Settings, Tally},
    },
    worker::{self, Event},
};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    Run, Scheduler,
    calls::{answer, kind_of},
    times::system_time,
};
use crate::{
    base::{
        clock::{millis, random_seed},
        driver::{Driver, Inbox},
        error::{BoxError, Error},
        logs_info,
        pace::prefer,
    },
    engine::{Engine, Shared},
    hold::Hold,
    monitor::Monitor,
    store::{Store, StoreError, memory::memory},
    worker::{
        holds::Holds,
        host::Application,
        share::{Share, share, spawn_handler},
    },
};

/// A worker's setup, from [`Scheduler::worker`].
#[derive(Debug)]
#[must_use = "a worker does nothing until `run` or `run_due` is awaited"]
pub struct Worker {
    scheduler: Scheduler,
    share: Share,
    settings: Settings,
}

type Handler<'a> = &'a mut (dyn FnMut(Run) -> BoxFuture<'static, Result<(), BoxError>> + Send);

impl Worker {
    pub(super) fn new(scheduler: Scheduler) -> Worker {
        // A scheduler without rows refuses to run.
        let rows = scheduler.rows().cloned().unwrap_or_else(|_| Arc::new(memory()));
        Worker { share: share(rows).heartbeats(false), scheduler, settings: Settings::default() }
    }

    /// The most runs at a time: 10 by default, and up to 10,000.
    pub fn concurrency(mut self, most: u32) -> Worker {
        self.settings.concurrency = Some(most);
        self
    }

    /// Winds a run up after so long, and counts it as failed. There is no limit by default.
    pub fn timeout(mut self, timeout: Duration) -> Worker {
        self.settings.timeout_ms = Some(millis(timeout));
        self
    }

    /// Gives a key up after so many runs in a row have failed or crashed, on any worker. There is no limit by default.
    pub fn max_attempts(self, most: u32) -> Worker {
        Worker { share: self.share.max_attempts(most), ..self }
    }

    /// See [`Share::retry`]. Here `max` is an hour by default.
    pub fn retry(self, min: impl Into<Option<Duration>>, max: impl Into<Option<Duration>>) -> Worker {
        Worker { share: self.share.retry(min, max), ..self }
    }

    /// See [`Share::worker`].
    pub fn name(self, name: impl Into<String>) -> Worker {
        Worker { share: self.share.worker(name), ..self }
    }

    /// See [`Share::lease_duration`]. A dead worker's keys run again after about one and a half of it.
    pub fn lease_duration(self, duration: Duration) -> Worker {
        Worker { share: self.share.lease_duration(duration), ..self }
    }

    /// See [`Share::wind_up_timeout`].
    pub fn wind_up_timeout(self, timeout: Duration) -> Worker {
        Worker { share: self.share.wind_up_timeout(timeout), ..self }
    }

    /// How long a stopping worker lets its runs go on before it winds them up. 0.7 lease durations by default.
    pub fn leave_timeout(self, timeout: Duration) -> Worker {
        Worker { share: self.share.leave_timeout(timeout), ..self }
    }

    /// See [`Share::stop_on_error`].
    pub fn stop_on_error(self, on: bool) -> Worker {
        Worker { share: self.share.stop_on_error(on), ..self }
    }

    /// See [`Share::store_error_text`].
    pub fn store_error_text(self, on: bool) -> Worker {
        Worker { share: self.share.store_error_text(on), ..self }
    }

    /// Stops cleanly when `token` is cancelled: it starts no run, and lets those under way end.
    pub fn cancel_on(self, token: CancellationToken) -> Worker {
        Worker { share: self.share.cancel_on(token), ..self }
    }

    /// Stops in a hurry when `token` is cancelled: every run winds up at once.
    pub fn hurry_on(self, token: CancellationToken) -> Worker {
        Worker { share: self.share.hurry_on(token), ..self }
    }

    /// See [`Share::on_event`].
    pub fn on_event(self, listener: impl FnMut(&Event) + Send + 'static) -> Worker {
        Worker { share: self.share.on_event(listener), ..self }
    }

    /// Lets `monitor` show and drain this worker. Its max leases lowers the concurrency.
    pub fn monitor(self, monitor: Monitor) -> Worker {
        Worker { share: self.share.monitor(monitor), ..self }
    }

    /// See [`Share::component`].
    #[cfg(feature = "component")]
    pub fn component(self, component: crate::engine::component::Component) -> Worker {
        Worker { share: self.share.component(component), ..self }
    }

    /// Runs `handler`, as a tokio task, for each key that is due, until it is cancelled.
    ///
    /// A handler that returns completes its run. One that fails or panics is tried again after a back-off. One that
    /// returns after its signal was cancelled has completed nothing, so the key runs again.
    ///
    /// # Errors
    ///
    /// An impossible setting, or a store that is unusable. A store that is only away is waited for.
    pub async fn run<F>(mut self, mut handler: impl FnMut(Run) -> F + Send) -> Result<(), Error>
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let handler = &mut |run| handler(run).boxed();
        let mut running = self.application(handler)?;
        self.share.keep_running(&mut running).await
    }

    /// Like [`run`](Worker::run), but it returns when nothing is due, and within `limit`.
    ///
    /// Only a call whose limit is well above the lease duration can take over a run that was cut off.
    ///
    /// # Errors
    ///
    /// Those of `run`, or that the store never answered.
    pub async fn run_due<F>(mut self, limit: Duration, mut handler: impl FnMut(Run) -> F + Send) -> Result<Tally, Error>
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.settings.for_ms = Some(millis(limit));
        let handler = &mut |run| handler(run).boxed();
        let mut running = self.application(handler)?;
        let opening = self.scheduler.open(limit.min(Duration::from_millis(PATIENCE_MS)));
        timeout(limit, opening).await.unwrap_or_else(|_| Err(StoreError::late().into()))?;
        self.share.keep_hosting(running.start(random_seed())?, &mut running).await?;
        Ok(running.tally)
    }

    fn application<'a>(&self, handler: Handler<'a>) -> Result<Running<'a>, Error> {
        let (rows, mut settings) = (self.scheduler.rows()?.clone(), self.settings.clone());
        (settings.worker, settings.store) = (self.share.settings.clone(), kind_of(&*rows));
        settings.is_quiet = self.share.listener.is_none() && !logs_info();
        settings.check()?;
        Ok(Running {
            scheduler: self.scheduler.clone(),
            engine: self.share.engine.clone(),
            began: Instant::now(),
            inbox: None,
            starting: (0, 0),
            tally: Tally::default(),
            rows,
            settings,
            handler,
        })
    }
}

struct Running<'a> {
    scheduler: Scheduler,
    rows: Arc<dyn Store>,
    engine: Engine,
    settings: Settings,
    began: Instant,
    handler: Handler<'a>,
    inbox: Option<Arc<Inbox<Input>>>,
    /// The attempt and the time of the run whose hold is being made.
    starting: (u64, Millis),
    tally: Tally,
}

impl Application for Running<'_> {
    type Input = Input;
    type Action = Action;

    fn start(&self, seed: u64) -> Result<Shared<Input, Action>, Error> {
        let mut settings = self.settings.clone();
        settings.for_ms = settings.for_ms.map(|all| all.saturating_sub(millis(self.began.elapsed())).max(LEAST_FOR_MS));
        self.engine.start_scheduler(settings, seed)
    }

    fn attach(&mut self, driver: &mut Driver<Input>) {
        self.inbox = Some(Arc::new(driver.inbox()));
        let changed =
            async |mut nudges: tokio::sync::watch::Receiver<()>| nudges.changed().await.ok().map(|()| ((), nudges));
        let local = stream::unfold(self.scheduler.0.nudges.subscribe(), changed);
        let told = self.rows.as_postgres().map_or_else(|| stream::empty().boxed(), |calls| calls.nudges());
        // The machine's ids begin at 1.
        driver.listen(0, select(local, told).map(|()| Input::Nudged));
    }

    fn act(&mut self, action: Action, _: &Holds, driver: &mut Driver<Input>) -> Option<worker::Action> {
        match action {
            Action::Worker(action) => return Some(action),
            Action::Run { grant, attempt, scheduled_for_ms } => {
                self.starting = (attempt, scheduled_for_ms);
                return Some(worker::Action::Start(grant));
            }
            Action::Call { id, call } => {
                let rows = self.rows.clone();
                driver
                    .spawn(id, prefer(async move { Input::Answered { id, answer: answer(&*rows, call, true).await } }));
            }
            Action::Tally { tally } => self.tally = tally,
        }
        None
    }

    fn started(&mut self, id: Id, hold: &Hold, driver: &mut Driver<Input>) {
        hold.scheduler().get_or_init(|| self.scheduler.0.name.clone());
        let (inbox, (attempt, time)) =
            (self.inbox.clone().expect("a driver is attached before it steps"), self.starting);
        spawn_handler(id, hold, driver, || {
            (self.handler)(Run::new(id, hold.clone(), attempt, system_time(time), inbox))
        });
    }
}
