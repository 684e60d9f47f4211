//! The scheduler.

use std::time::{Duration, SystemTime};

use leasekit::scheduler::When;
use pyo3::{exceptions::PyTypeError, prelude::*, types::PyDict};

use crate::{
    call::Call,
    errors::{Raise, json},
    hold::handle,
    options::{Options, apply, names_of, read},
    runtime::Owned,
    store::Store,
    transaction::in_python,
    worker::{Stop, set_up},
};

#[pyclass(frozen)]
pub struct Scheduler(Owned<leasekit::scheduler::Scheduler>);

fn when_of(options: &Bound<'_, PyDict>) -> PyResult<When> {
    let options = Options::new(options)?;
    let given = (options.take("at")?, options.take("every")?, options.take::<String>("cron")?, options.take_zone()?);
    options.finish()?;
    match given {
        (Some(time), None, None, None) => Ok(When::at(time)),
        (None, Some(interval), None, None) => Ok(When::every(interval)),
        (None, None, Some(pattern), None) => Ok(When::cron(pattern)),
        (None, None, Some(pattern), Some(zone)) => Ok(When::cron_in(pattern, zone)),
        _ => Err(PyTypeError::new_err("give one of at, every and cron; only cron takes a time_zone")),
    }
}

#[pymethods]
impl Scheduler {
    #[new]
    fn new(store: &Store, name: &str) -> PyResult<Scheduler> {
        leasekit_core::store::check_scheduler_name(name).map_err(Raise::raise)?;
        Ok(Scheduler(Owned::new(leasekit::scheduler(store.rows()?, name))))
    }

    /// Without `when` it is a wake.
    fn order(&self, keys: &Bound<'_, PyAny>, when: Option<&Bound<'_, PyDict>>) -> PyResult<Call> {
        let (scheduler, keys, when) = (self.0.get()?.clone(), names_of(keys)?, when.map(when_of).transpose()?);
        Ok(Call::of(async move {
            match when {
                Some(when) => scheduler.schedule(keys, when).await,
                None => scheduler.wake(keys).await,
            }
        }))
    }

    fn order_in(&self, keys: &Bound<'_, PyAny>, when: Option<&Bound<'_, PyDict>>) -> PyResult<Call> {
        // An argument of the wrong type must fail the transaction too, or its change could commit without the wake.
        let order = names_of(keys).and_then(|keys| Ok((keys, when.map(when_of).transpose()?)));
        let (scheduler, order) = (self.0.get()?.clone(), order.map_err(|error| error.value(keys.py()).to_string()));
        Ok(Call::with_jobs(async move |port| scheduler.order_in(in_python(port), order).await))
    }

    fn change(&self, change: String, keys: &Bound<'_, PyAny>) -> PyResult<Call> {
        let (scheduler, keys) = (self.0.get()?.clone(), names_of(keys)?);
        Ok(Call::of(async move {
            match &*change {
                "unschedule" => scheduler.unschedule(keys).await,
                "remove" => scheduler.remove(keys).await,
                "pause" => scheduler.pause(keys).await,
                "resume" => scheduler.resume(keys).await,
                _ => unreachable!("Python names one of these"),
            }
        }))
    }

    fn rewind(&self, key: String, cursor: Option<String>) -> PyResult<Call> {
        let scheduler = self.0.get()?.clone();
        Ok(Call::of(async move { scheduler.rewind(key, cursor.as_deref()).await }))
    }

    fn get(&self, key: String) -> PyResult<Call> {
        let scheduler = self.0.get()?.clone();
        Ok(Call::of(async move { scheduler.get(key).await.map(json) }))
    }

    fn why(&self, key: String) -> PyResult<Call> {
        let scheduler = self.0.get()?.clone();
        Ok(Call::of(async move { scheduler.why(key).await.map(json) }))
    }

    fn status(&self) -> PyResult<Call> {
        let scheduler = self.0.get()?.clone();
        Ok(Call::of(async move { scheduler.status().await.map(json) }))
    }

    /// With a `limit` it is `run_due`.
    fn run(&self, limit: Option<&Bound<'_, PyAny>>, options: &Bound<'_, PyDict>, stop: &Stop) -> PyResult<Call> {
        let (mut worker, options) = (self.0.get()?.worker(), Options::new(options)?);
        let limit = limit.map(|it| read("limit", it)).transpose()?;
        apply!(worker, options, concurrency: u32, timeout: Duration, max_attempts: u32);
        worker = options.take::<String>("worker")?.into_iter().fold(worker, |worker, name| worker.name(name));
        worker = worker.retry(options.take::<Duration>("retry_min")?, options.take::<Duration>("retry_max")?);
        let connect = set_up!(worker, options, stop);
        Ok(Call::with_jobs(async move |port| {
            let handler = move |run: leasekit::scheduler::Run| handle(port, (*run).clone(), Some(run));
            match limit {
                Some(limit) => connect(port).run_due(limit, handler).await.map(json),
                None => connect(port).run(handler).await.map(json),
            }
        }))
    }
}

#[pyfunction]
pub fn next_times(
    when: &Bound<'_, PyDict>,
    key: &str,
    after: &Bound<'_, PyAny>,
    count: u32,
) -> PyResult<Vec<SystemTime>> {
    leasekit::scheduler::next_times(&when_of(when)?, key, read("after", after)?, count).map_err(Raise::raise)
}
