//! Setting a worker up, and keeping it running.

use std::{collections::HashSet, fmt, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use leasekit_core::{
    base::{Id, limits::MAX_KEYS},
    worker::{Action, Event, Input, KclSettings, Key, Keys, Settings, no_worker_rows},
};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    holds::Holds,
    host::{Application, Exit},
};
use crate::{
    base::{
        clock::{millis, random_seed},
        driver::Driver,
        error::{BoxError, Error, is_loss},
        panics::catch_handler_panic,
    },
    engine::{Engine, Shared},
    hold::Hold,
    monitor::Monitor,
    store::{Store, Tables},
};

type Lister = Box<dyn FnMut() -> BoxFuture<'static, Result<Vec<Key>, String>> + Send>;
type Listener = Box<dyn FnMut(&Event) + Send>;

/// Sets up a worker that shares keys with every other worker on `store`. Nothing happens until [`Share::run`].
///
/// Without [`keys`](Share::keys) or [`keys_from`](Share::keys_from), it shares the rows that exist.
pub fn share(store: impl Store) -> Share {
    let mut settings = Settings::default();
    settings.worker = crate::base::name::host_name();
    settings.heartbeats = store.heartbeats_by_default();
    Share {
        tables: Tables { leases: Arc::new(store), workers: None },
        settings,
        engine: Engine::default(),
        lister: None,
        listener: None,
        monitor: None,
        cancel: CancellationToken::new(),
        hurry: CancellationToken::new(),
    }
}

/// A worker's setup, from [`share`].
#[must_use = "a worker does nothing until `run` is awaited"]
pub struct Share {
    pub(super) tables: Tables,
    pub(crate) settings: Settings,
    pub(crate) engine: Engine,
    pub(super) lister: Option<Lister>,
    pub(crate) listener: Option<Listener>,
    pub(super) monitor: Option<Monitor>,
    pub(super) cancel: CancellationToken,
    pub(super) hurry: CancellationToken,
}

impl Share {
    /// Shares these keys: strings, or [`Key`]s with parents or weights. The worker stops when all of them are finished.
    pub fn keys(mut self, keys: impl IntoIterator<Item = impl Into<Key>>) -> Share {
        let (mut listed, mut names) = (Vec::<Key>::new(), HashSet::new());
        // One too many is enough to be refused, and the rest may not fit in memory.
        for key in keys.into_iter().map(Into::<Key>::into) {
            if names.len() > MAX_KEYS {
                break;
            }
            if names.insert(key.key.clone()) || !key.parents.is_empty() || key.weight.is_some() {
                listed.push(key);
            }
        }
        self.settings.keys = Keys::Fixed(listed);
        self
    }

    /// Shares the keys that `list` returns, and asks it again about twice per lease duration.
    ///
    /// A key that is no longer listed is wound up, and its row is kept. A failed listing removes nothing, and a
    /// listing's bad keys are reported and skipped.
    pub fn keys_from<F, K>(mut self, mut list: impl FnMut() -> F + Send + 'static) -> Share
    where
        F: Future<Output = Result<K, BoxError>> + Send + 'static,
        K: IntoIterator<Item: Into<Key>>,
    {
        self.settings.keys = Keys::Polled;
        self.lister = Some(Box::new(move || {
            let listing = catch_handler_panic(|| {
                let listing = list();
                async { Ok(listing.await?.into_iter().map(Into::into).collect()) }
            });
            Box::pin(async { listing.await.map_err(|thrown| thrown.text) })
        }));
        self
    }

    /// A name for people to read; the host name by default. It need not be unique, because every start adds a nonce.
    pub fn worker(mut self, name: impl Into<String>) -> Share {
        self.settings.worker = Some(name.into());
        self
    }

    /// How long a lease outlives its last renewal: 10 s by default, and 100 ms to a day.
    ///
    /// A shorter one recovers from a crash sooner, but writes more often and rides out less of a stall.
    pub fn lease_duration(mut self, duration: Duration) -> Share {
        self.settings.lease_duration_ms = Some(millis(duration));
        self
    }

    /// The most leases that this worker holds. There is no limit by default.
    pub fn max_leases(mut self, most: u32) -> Share {
        self.settings.max_leases = Some(most);
        self
    }

    /// Gives a key up after its handler has failed `most` times in a row on this worker. There is no limit by default.
    ///
    /// A worker with a fixed list then ends with [`Error::GaveUp`], once all its other keys are finished.
    pub fn max_attempts(mut self, most: u32) -> Share {
        self.settings.max_attempts = Some(most);
        self
    }

    /// How long the whole fleet leaves a key alone after its handler has failed. It starts at `min`, and doubles with each
    /// failure in a row up to `max`. By default that is from a tenth of the lease duration to six of them.
    pub fn retry(mut self, min: impl Into<Option<Duration>>, max: impl Into<Option<Duration>>) -> Share {
        (self.settings.retry.min_ms, self.settings.retry.max_ms) = (min.into().map(millis), max.into().map(millis));
        self
    }

    /// Winds a handler up that has neither checkpointed nor called [`Hold::alive`] for so long, and counts it as failed.
    /// There is no limit by default.
    pub fn progress_timeout(mut self, timeout: Duration) -> Share {
        self.settings.progress_timeout_ms = Some(millis(timeout));
        self
    }

    /// Whether a handler's first error or panic stops the worker, which then ends with [`Error::Handler`].
    ///
    /// It is off by default, and errors are retried. Turn it on in tests, so that a failed assertion fails them.
    pub fn stop_on_error(mut self, on: bool) -> Share {
        self.settings.stop_on_error = on;
        self
    }

    /// Whether the row of a key whose work fails gets the start of the error's text, for `leasekit status` to show.
    ///
    /// By default it gets only the error's type, or its [code](crate::CodedError), since errors can quote secrets.
    pub fn store_error_text(mut self, on: bool) -> Share {
        self.settings.store_error_text = on;
        self
    }

    /// How long a handler gets to return once it is asked to, before its hold ends. One lease duration by default.
    pub fn wind_up_timeout(mut self, timeout: Duration) -> Share {
        self.settings.wind_up_timeout_ms = Some(millis(timeout));
        self
    }

    /// How long a stopping worker works on while peers come for its leases. 0.7 lease durations by default.
    pub fn leave_timeout(mut self, timeout: Duration) -> Share {
        self.settings.leave_timeout_ms = Some(millis(timeout));
        self
    }

    /// Whether this worker renews one row of its own, and not each key's; off by default, except on PostgreSQL.
    ///
    /// The store's bill then follows the number of workers. It needs the store's [second table](Store::worker_rows),
    /// and a lease duration of at most an hour. Handlers see no difference.
    pub fn heartbeats(mut self, on: bool) -> Share {
        self.settings.heartbeats = on;
        self
    }

    /// How much this worker can carry, compared with its peers: 1 by default, and up to 1,000,000. It needs heartbeats.
    pub fn capacity(mut self, capacity: u32) -> Share {
        self.settings.capacity = Some(capacity.into());
        self
    }

    /// Where others can reach this worker, in any form of up to 256 bytes. It needs heartbeats.
    ///
    /// leasekit only passes it on, to whoever [looks a key up](crate::directory).
    pub fn address(mut self, address: impl Into<String>) -> Share {
        self.settings.address = Some(address.into());
        self
    }

    /// How to behave beside KCL workers. By default the worker finds out by itself.
    pub fn kcl(mut self, settings: KclSettings) -> Share {
        self.settings.kcl = settings;
        self
    }

    /// Leaves the fleet cleanly when `token` is cancelled: each lease is handed to a peer or released.
    pub fn cancel_on(mut self, token: CancellationToken) -> Share {
        self.cancel = token;
        self
    }

    /// Leaves in a hurry when `token` is cancelled: every handler winds up at once, without waiting for peers.
    pub fn hurry_on(mut self, token: CancellationToken) -> Share {
        self.hurry = token;
        self
    }

    /// Calls `listener` with every event. Events also go to `tracing`, with the target `leasekit`.
    ///
    /// Renewals wait while it runs, so it must not block. If it panics, the worker logs that and goes on.
    pub fn on_event(mut self, listener: impl FnMut(&Event) + Send + 'static) -> Share {
        self.listener = Some(Box::new(listener));
        self
    }

    /// Lets `monitor` show and steer this worker.
    pub fn monitor(mut self, monitor: Monitor) -> Share {
        self.monitor = Some(monitor);
        self
    }

    /// Runs the core from a WASM component instead of natively. The worker behaves the same.
    ///
    /// If the component traps, every hold ends with [`EngineFailed`](crate::EndReason::EngineFailed), nothing more is
    /// written for them, and after a pause the worker starts again under a new identity.
    #[cfg(feature = "component")]
    pub fn component(mut self, component: crate::engine::component::Component) -> Share {
        self.engine = Engine::Component(component);
        self
    }

    /// Runs `handler`, as a tokio task, for each key that this worker gets, until it is cancelled or every key
    /// of a fixed list is finished.
    ///
    /// A handler that returns releases its lease. One that fails or panics releases it too, and this worker leaves
    /// the key alone for longer each time. Once its signal is cancelled, a failure is only reported, and a
    /// [`LeaseLost`](crate::LeaseLost) is none. Dropping the future ends every hold at once, aborts the handlers and
    /// leaves the leases to expire.
    ///
    /// # Errors
    ///
    /// An impossible setting, an unusable component or an unusable store, each before any lease is written. Later,
    /// a table that is gone, or keys that were given up.
    pub async fn run<F>(mut self, mut handler: impl FnMut(Hold) -> F + Send) -> Result<(), Error>
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let start = &mut |hold| handler(hold).boxed();
        self.keep_running(&mut Sharing { engine: self.engine.clone(), settings: self.settings.clone(), start }).await
    }

    /// Opens the store, which it waits for, and runs the worker.
    pub(crate) async fn keep_running(&mut self, application: &mut impl Application) -> Result<(), Error> {
        let machine = application.start(random_seed())?;
        self.tables.leases.check_scope()?;
        if self.settings.heartbeats {
            self.tables.workers = Some(self.tables.leases.worker_rows().ok_or_else(|| no_worker_rows("worker_rows"))?);
        }
        let (cancel, hurry) = (&self.cancel, &self.hurry);
        let Some(opened) = cancel.run_until_cancelled(hurry.run_until_cancelled(self.tables.open())).await.flatten()
        else {
            return Ok(());
        };
        opened?;
        self.keep_hosting(machine, application).await
    }

    /// Replaces the worker whenever its engine fails.
    pub(crate) async fn keep_hosting<A: Application>(
        &mut self,
        mut machine: Shared<A::Input, A::Action>,
        application: &mut A,
    ) -> Result<(), Error> {
        let (cancel, hurry, restart) = (self.cancel.clone(), self.hurry.clone(), self.settings.restart());
        loop {
            let mut handlers = match self.host(machine, application).await {
                Exit::Stopped(error) => return error.map_or(Ok(()), Err),
                Exit::EngineFailed(handlers) => handlers,
            };
            let returned = async { while handlers.join_next().await.is_some() {} };
            _ = hurry.run_until_cancelled(timeout(Duration::from_millis(restart.wind_up_timeout_ms), returned)).await;
            // No handler of the new worker may start beside one of the old.
            let pause = async { tokio::join!(handlers.shutdown(), sleep(Duration::from_millis(restart.pause_ms))) };
            if cancel.run_until_cancelled(hurry.run_until_cancelled(pause)).await.flatten().is_none() {
                return Ok(());
            }
            machine = application.start(random_seed())?;
        }
    }
}

/// A handler for each key.
struct Sharing<'a> {
    engine: Engine,
    settings: Settings,
    start: &'a mut (dyn FnMut(Hold) -> BoxFuture<'static, Result<(), BoxError>> + Send),
}

impl Application for Sharing<'_> {
    type Input = Input;
    type Action = Action;

    fn start(&self, seed: u64) -> Result<Shared<Input, Action>, Error> {
        // A component would refuse it with another kind of error.
        self.settings.check()?;
        self.engine.start(self.settings.clone(), seed)
    }

    fn act(&mut self, action: Action, _: &Holds, _: &mut Driver<Input>) -> Option<Action> {
        Some(action)
    }

    fn started(&mut self, id: Id, hold: &Hold, driver: &mut Driver<Input>) {
        spawn_handler(id, hold, driver, || (self.start)(hold.clone()));
    }
}

/// Runs a hold's handler as a task, and tells the machine how it has ended.
pub(crate) fn spawn_handler<I: Default + From<Input> + Send + 'static>(
    id: Id,
    hold: &Hold,
    driver: &mut Driver<I>,
    start: impl FnOnce() -> BoxFuture<'static, Result<(), BoxError>>,
) {
    let work = catch_handler_panic(|| {
        let (signal, work) = (hold.signal().clone(), start());
        // The end of the hold has an event of its own.
        async move {
            work.await.or_else(|error| if signal.is_cancelled() && is_loss(&*error) { Ok(()) } else { Err(error) })
        }
    });
    let (hold, work, inbox) = (id, driver.pacer.pace(work), driver.inbox());
    driver.spawn(hold, async move {
        Input::Returned { hold, error: work.await.err().map(|it| it.tell(hold, &inbox)) }.into()
    });
}

impl fmt::Debug for Share {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Share")
            .field("settings", &self.settings)
            .field("engine", &self.engine)
            .finish_non_exhaustive()
    }
}
