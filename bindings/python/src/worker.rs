//! `share`, and what every kind of worker has.

use std::time::Duration;

use leasekit::{CancellationToken, Event, kcl::KclSettings};
use pyo3::{prelude::*, types::PyDict};

use crate::{
    call::{Call, Port, Reply},
    errors::json,
    hold::handle,
    options::{Options, apply, keys_of},
    outbox::{is_crowded, value},
    runtime::Owned,
    store::Store,
};

/// How Python stops a worker.
#[pyclass(frozen)]
pub struct Stop(pub Owned<(CancellationToken, CancellationToken)>);

#[pymethods]
impl Stop {
    #[new]
    fn new() -> Stop {
        Stop(Owned::new(Default::default()))
    }

    fn leave(&self) -> PyResult<()> {
        self.0.get().map(|(leave, _)| leave.cancel())
    }

    fn hurry(&self) -> PyResult<()> {
        self.0.get().map(|(_, hurry)| hurry.cancel())
    }
}

/// Applies the options that every kind of worker has. It gives a function that makes the builder tell its events.
macro_rules! set_up {
    ($builder:ident, $options:ident, $stop:ident) => {{
        use std::time::Duration;
        let (leave, hurry) = $stop.0.get()?.clone();
        $builder = $builder.cancel_on(leave).hurry_on(hurry);
        if let Some(monitor) = $options.take_any("monitor")? {
            $builder = $builder.monitor(monitor.cast::<crate::monitor::Monitor>()?.get().monitor()?.clone());
        }
        crate::options::apply!($builder, $options, lease_duration: Duration, wind_up_timeout: Duration);
        crate::options::apply!($builder, $options, leave_timeout: Duration, stop_on_error: bool, store_error_text: bool);
        let has_listener = $options.take_any("on_event")?.is_some();
        $options.finish()?;
        move |port| match has_listener {
            true => $builder.on_event(move |event| crate::worker::tell_event(port, event)),
            false => $builder,
        }
    }};
}

pub(crate) use set_up;

pub fn tell(port: Port, details: String, level: leasekit::Level, message: String) {
    if !is_crowded() {
        port.post("event", value((details, crate::errors::word(level), message)));
    }
}

pub fn tell_event(port: Port, event: &Event) {
    tell(port, json(event), event.level(), event.to_string());
}

pub fn kcl_settings(options: &Options<'_>) -> PyResult<KclSettings> {
    let mut settings = KclSettings::default();
    if let Some(mode) = options.take::<String>("kcl_mode")? {
        let wrong = |_| crate::errors::InvalidSetting::new_err("kcl_mode must be auto, member or leaderless");
        settings = settings.mode(serde_json::from_value(mode.into()).map_err(wrong)?);
    }
    settings.coordinator_table = options.take("kcl_coordinator_table")?;
    settings.metrics_table = options.take("kcl_metrics_table")?;
    Ok(settings)
}

#[pyfunction]
pub fn share(store: &Store, options: &Bound<'_, PyDict>, stop: &Stop) -> PyResult<Call> {
    let (mut share, options) = (leasekit::share(store.rows()?), Options::new(options)?);
    let keys = options.take_any("keys")?;
    let has_lister = keys.as_ref().is_some_and(|keys| keys.is_callable());
    if let Some(keys) = keys.filter(|_| !has_lister) {
        share = share.keys(keys_of(&keys)?);
    }
    apply!(share, options, worker: String, max_leases: u32, max_attempts: u32, progress_timeout: Duration);
    apply!(share, options, heartbeats: bool, capacity: u32, address: String);
    share = share.kcl(kcl_settings(&options)?);
    share = share.retry(options.take::<Duration>("retry_min")?, options.take::<Duration>("retry_max")?);
    let connect = set_up!(share, options, stop);
    Ok(Call::with_jobs(move |port| {
        let list = move || async move {
            match port.ask("keys", value(None::<bool>)).await {
                Reply::Listed(keys) => Ok(keys),
                reply => reply.into_result().map(|()| unreachable!("a listing succeeds with keys")),
            }
        };
        let share = if has_lister { connect(port).keys_from(list) } else { connect(port) };
        share.run(move |hold| handle(port, hold, None))
    }))
}
