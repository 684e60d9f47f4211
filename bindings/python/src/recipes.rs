//! Locks, elections and `once`.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use leasekit::recipes::{self, OnceOutcome, Period, WaitError};
use pyo3::{exceptions::PyTypeError, prelude::*, types::PyDict};
use tokio::sync::Mutex;

use crate::{
    call::{Call, Port},
    errors::json,
    options::{Options, apply, wrong_type},
    outbox::value,
    runtime::Owned,
    store::Store,
    turn::{Held, Turn},
};

/// Applies the options that all three have, and refuses any other.
macro_rules! set_up {
    ($builder:ident, $options:ident) => {
        apply!($builder, $options, worker: String, lease_duration: Duration, renew_interval: Duration);
        apply!($builder, $options, max_clock_skew: Duration);
        $options.finish()?;
    };
}

async fn work(port: Port, held: Held) -> Result<(), leasekit::BoxError> {
    port.ask("turn", value(Turn::new(held))).await.into_result()
}

#[pyclass(frozen)]
pub struct Lock(Owned<recipes::Lock>);

#[pymethods]
impl Lock {
    #[new]
    fn new(store: &Store, name: String, options: &Bound<'_, PyDict>) -> PyResult<Lock> {
        let (mut lock, options) = (leasekit::lock(store.backend()?, name), Options::new(options)?);
        apply!(lock, options, permits: u32);
        set_up!(lock, options);
        Ok(Lock(Owned::new(lock)))
    }

    fn is_held(&self) -> PyResult<bool> {
        Ok(self.0.get()?.is_held())
    }

    fn acquire(&self, timeout: Option<Duration>) -> PyResult<Call> {
        let lock = self.0.get()?.clone();
        Ok(Call::of(async move {
            let turn = match timeout {
                Some(limit) => lock.acquire_within(limit).await,
                None => lock.acquire().await,
            };
            turn.map(Held::Turn).map(Turn::new)
        }))
    }

    fn release(&self) -> PyResult<Call> {
        let lock = self.0.get()?.clone();
        Ok(Call::begun(async move { lock.release().await }))
    }
}

#[pyclass(frozen)]
pub struct Election(Owned<recipes::Election>);

#[pymethods]
impl Election {
    #[new]
    fn new(store: &Store, name: String, options: &Bound<'_, PyDict>) -> PyResult<Election> {
        let (mut election, options) = (leasekit::election(store.backend()?, name), Options::new(options)?);
        apply!(election, options, value: String);
        if let Some(given) = options.take_any("services")? {
            let services: BTreeMap<String, String> =
                given.extract().map_err(|_| wrong_type("services", &given, "a dict of names and addresses"))?;
            election = services.into_iter().fold(election, |election, (name, it)| election.service(name, it));
        }
        set_up!(election, options);
        Ok(Election(Owned::new(election)))
    }

    fn is_held(&self) -> PyResult<bool> {
        Ok(self.0.get()?.is_leader())
    }

    fn acquire(&self, timeout: Option<Duration>) -> PyResult<Call> {
        let election = self.0.get()?.clone();
        Ok(Call::of(async move {
            let leadership = match timeout {
                Some(limit) => election.campaign_within(limit).await,
                None => election.campaign().await,
            };
            leadership.map(Held::Leadership).map(Turn::new)
        }))
    }

    fn release(&self) -> PyResult<Call> {
        let election = self.0.get()?.clone();
        Ok(Call::begun(async move { election.resign().await }))
    }

    fn lead(&self) -> PyResult<Call> {
        let election = self.0.get()?.clone();
        Ok(Call::with_jobs(async move |port| election.lead(move |it| work(port, Held::Leadership(it))).await))
    }

    fn leader(&self) -> PyResult<Call> {
        let election = self.0.get()?.clone();
        Ok(Call::of(async move { election.leader().await.map(json) }))
    }

    fn observe(&self) -> PyResult<Call> {
        let election = self.0.get()?.clone();
        Ok(Call::of(async move { election.observe().await.map(|it| Observer(Owned::new(Arc::new(Mutex::new(it))))) }))
    }

    fn close(&self) -> PyResult<Call> {
        let election = self.0.get()?.clone();
        Ok(Call::begun(async move {
            election.close().await;
            Ok::<_, WaitError>(())
        }))
    }
}

#[pyclass(frozen)]
pub struct Observer(Owned<Arc<Mutex<recipes::Observer>>>);

#[pymethods]
impl Observer {
    fn next(&self) -> PyResult<Call> {
        let observer = self.0.get()?.clone();
        Ok(Call::of(async move { observer.lock().await.next().await.map(json) }))
    }
}

/// The call ends with the status and the period.
#[pyfunction]
pub fn once(store: &Store, name: String, options: &Bound<'_, PyDict>) -> PyResult<Call> {
    let options = Options::new(options)?;
    let (cron, named) = (options.take::<String>("cron")?, options.take::<String>("period")?);
    let period = match (options.take("every")?, options.take("offset")?, cron, named) {
        (Some(every), offset, None, None) => Period::every_with_offset(every, offset.unwrap_or_default()),
        (None, None, Some(pattern), None) => Period::cron(pattern),
        (None, None, None, Some(name)) => Period::named(name),
        _ => return Err(PyTypeError::new_err("give one of every, cron and period; only every takes an offset")),
    };
    let mut once = leasekit::once(store.rows()?, name, period);
    once = options.take_zone()?.into_iter().fold(once, recipes::Once::time_zone);
    apply!(once, options, wait: Duration);
    set_up!(once, options);
    Ok(Call::with_jobs(async move |port| {
        once.run(move |run| work(port, Held::Run(run))).await.map(|outcome| match outcome {
            OnceOutcome::Ran { period, .. } => ("ran", period),
            OnceOutcome::Done { period, .. } => ("done", period),
            OnceOutcome::Running { period, .. } => ("running", period),
            _ => unreachable!("the library and this crate are built together"),
        })
    }))
}
