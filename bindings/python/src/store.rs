//! A store, or a back end that has only locks and elections.

use std::sync::Arc;

use leasekit::{
    recipes::Backend,
    url::{Access, Address},
};
use pyo3::{prelude::*, types::PyDict};

use crate::{
    call::Call,
    errors::{Raise, json},
    options::Options,
    runtime::Owned,
};

type Rows = Result<Arc<dyn leasekit::Store>, leasekit::InvalidSetting>;

#[pyclass(frozen)]
pub struct Store {
    opened: Owned<(Rows, Backend)>,
    #[pyo3(get)]
    is_sqlite: bool,
}

impl Store {
    pub fn rows(&self) -> PyResult<Arc<dyn leasekit::Store>> {
        self.opened.get()?.0.clone().map_err(Raise::raise)
    }

    pub fn backend(&self) -> PyResult<Backend> {
        Ok(self.opened.get()?.1.clone())
    }
}

#[pymethods]
impl Store {
    /// It starts no thread, so that a server can still fork its workers.
    #[new]
    fn new(py: Python<'_>, url: &str, options: &Bound<'_, PyDict>) -> PyResult<Store> {
        let (address, options) = (Address::parse_or_memory(url).map_err(Raise::raise)?, Options::new(options)?);
        let creates = options.take("create")?.unwrap_or(true);
        let access = Access {
            user: options.take("user")?,
            password: options.take("password")?,
            open_acl: options.is_on("open_acl")?,
            cacert: options.take("cacert")?,
            cert: options.take("cert")?,
            key: options.take("key")?,
        };
        options.finish()?;
        let open = async {
            let rows = address.store(creates).await;
            match address.cluster(&access)? {
                Some(backend) => Ok((rows, backend)),
                None => rows.map(|rows| (Ok(rows.clone()), rows.into())),
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let opened = py.detach(|| runtime.block_on(open)).map_err(Raise::raise)?;
        Ok(Store { opened: Owned::new(opened), is_sqlite: matches!(address, Address::Sqlite { .. }) })
    }

    fn why(&self, key: String) -> PyResult<Call> {
        let operate = leasekit::operate::operate(self.rows()?);
        Ok(Call::of(async move { operate.why(key).await.map(json) }))
    }
}
