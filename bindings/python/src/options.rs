//! Reading Python's arguments, with errors that name them.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use leasekit::{Key, limits::MAX_KEYS};
use pyo3::{
    conversion::FromPyObjectOwned,
    exceptions::PyTypeError,
    prelude::*,
    types::{PyBytes, PyDict, PyString},
};

pub trait Argument: for<'py> FromPyObjectOwned<'py> {
    const WANTED: &str;
}

macro_rules! arguments {
    ($($type:ty => $wanted:literal,)*) => {
        $(impl Argument for $type {
            const WANTED: &str = $wanted;
        })*
    };
}

arguments! {
    bool => "True or False",
    u32 => "a whole number from 0 to 4294967295",
    u64 => "a whole number that is not negative",
    String => "a str without lone surrogates",
    Vec<String> => "a list of str",
    PathBuf => "a path",
    Duration => "a timedelta that is not negative, such as timedelta(seconds=10)",
    SystemTime => "a datetime after 1970 with a time zone, such as datetime.now(UTC)",
}

/// It does not quote the value, which may be a secret.
pub fn wrong_type(name: &str, given: &Bound<'_, PyAny>, wanted: &str) -> PyErr {
    let kind = given.get_type().name().map(|it| it.to_string()).unwrap_or_default();
    PyTypeError::new_err(format!("{name} must be {wanted}, and this {kind} is not"))
}

pub fn read<T: Argument>(name: &str, given: &Bound<'_, PyAny>) -> PyResult<T> {
    given.extract().map_err(|_| wrong_type(name, given, T::WANTED))
}

/// Keyword arguments. `None` is the same as leaving one out.
pub struct Options<'py>(Bound<'py, PyDict>);

impl<'py> Options<'py> {
    pub fn new(given: &Bound<'py, PyDict>) -> PyResult<Options<'py>> {
        given.copy().map(Options)
    }

    pub fn take_any(&self, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(Some(self.0.call_method1("pop", (name, None::<()>))?).filter(|it| !it.is_none()))
    }

    pub fn take<T: Argument>(&self, name: &str) -> PyResult<Option<T>> {
        self.take_any(name)?.map(|it| read(name, &it)).transpose()
    }

    pub fn is_on(&self, name: &str) -> PyResult<bool> {
        Ok(self.take(name)?.unwrap_or(false))
    }

    /// A name, or a `ZoneInfo`, which prints as its name.
    pub fn take_zone(&self) -> PyResult<Option<String>> {
        self.take_any("time_zone")?.map(|zone| zone.str()?.extract()).transpose()
    }

    /// Refuses what nobody has taken.
    pub fn finish(self) -> PyResult<()> {
        match self.0.keys().iter().next() {
            Some(name) => Err(PyTypeError::new_err(format!("got an unexpected keyword argument {name:?}"))),
            None => Ok(()),
        }
    }
}

/// Gives each option that is there to the builder's method of the same name.
macro_rules! apply {
    ($builder:ident, $options:ident, $($name:ident: $type:ty),* $(,)?) => {
        $(if let Some(it) = $options.take::<$type>(stringify!($name))? {
            $builder = $builder.$name(it);
        })*
    };
}

pub(crate) use apply;

/// A text is iterable too, and would give a key for each letter.
fn items<'py>(given: &Bound<'py, PyAny>) -> PyResult<impl Iterator<Item = PyResult<Bound<'py, PyAny>>>> {
    let is_text = given.is_instance_of::<PyString>() || given.is_instance_of::<PyBytes>();
    let items = given.try_iter().ok().filter(|_| !is_text);
    // An endless iterator ends here. The margin is for repeats.
    Ok(items.ok_or_else(|| wrong_type("keys", given, "a list of str"))?.take(MAX_KEYS * 100))
}

pub fn keys_of(given: &Bound<'_, PyAny>) -> PyResult<Vec<Key>> {
    let key = |item: Bound<'_, PyAny>| {
        if item.is_instance_of::<PyString>() || !item.hasattr("parents")? {
            return read::<String>("a key", &item).map(Key::new);
        }
        let key = Key::new(read::<String>("a key", &item.getattr("key")?)?);
        let key = key.after(read::<Vec<String>>("parents", &item.getattr("parents")?)?);
        match item.getattr("weight")? {
            weight if weight.is_none() => Ok(key),
            weight => Ok(key.weight(read("weight", &weight)?)),
        }
    };
    items(given)?.map(|item| key(item?)).collect()
}

/// One key or many.
pub fn names_of(given: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    if given.is_instance_of::<PyString>() || given.try_iter().is_err() {
        return Ok(vec![read("a key", given)?]);
    }
    items(given)?.map(|item| read("a key", &item?)).collect()
}
