//! Looking at a worker, and finding a key.

use pyo3::prelude::*;

use crate::{
    errors::{Raise, json},
    runtime::Owned,
};

#[pyclass(frozen)]
pub struct Monitor(Owned<leasekit::Monitor>);

impl Monitor {
    pub fn monitor(&self) -> PyResult<&leasekit::Monitor> {
        self.0.get()
    }
}

#[pymethods]
impl Monitor {
    #[new]
    fn new() -> Monitor {
        Monitor(Owned::new(leasekit::Monitor::new()))
    }

    fn snapshot(&self) -> PyResult<String> {
        Ok(json(self.monitor()?.snapshot()))
    }

    fn prometheus(&self, labels: Vec<(String, String)>) -> PyResult<String> {
        let labels: Vec<(&str, &str)> = labels.iter().map(|(name, value)| (&**name, &**value)).collect();
        leasekit::prometheus(&[(&self.monitor()?.snapshot(), &labels)]).map_err(Raise::raise)
    }

    fn held_keys(&self) -> PyResult<Vec<String>> {
        Ok(self.monitor()?.held_keys())
    }

    fn holder_of(&self, key: &str) -> PyResult<Option<(String, Option<String>)>> {
        Ok(self.monitor()?.holder_of(key).map(|it| (it.holder, it.address)))
    }

    fn refresh_keys(&self) -> PyResult<()> {
        self.monitor().map(leasekit::Monitor::refresh_keys)
    }

    fn drain(&self) -> PyResult<()> {
        self.monitor().map(leasekit::Monitor::drain)
    }

    fn undrain(&self) -> PyResult<()> {
        self.monitor().map(leasekit::Monitor::undrain)
    }

    fn set_max_leases(&self, most: Option<u32>) -> PyResult<()> {
        self.monitor()?.set_max_leases(most).map_err(Raise::raise)
    }
}

#[pyfunction]
pub fn bucket_of(text: &str, count: u64) -> PyResult<String> {
    Ok(leasekit::buckets(count).map_err(Raise::raise)?.key_of(text))
}

#[pyfunction]
pub fn bucket_keys(count: u64) -> PyResult<Vec<String>> {
    Ok(leasekit::buckets(count).map_err(Raise::raise)?.keys())
}
