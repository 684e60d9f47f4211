//! From a URL and the variables to a store.

use std::{path::PathBuf, sync::Arc};

use crate::postgres::{PostgresStore, store::postgres};
use leasekit_core::stores::postgres::Table;
use tokio_postgres::Config;

use super::{
    Url,
    keywords::{DRIVERS, is_among},
    passfile,
    tls::Tls,
    wrong,
};
use leasekit_core::base::InvalidSetting;

impl Url {
    /// The file that `name` gives, or else the one at `default` in the home folder, if that exists.
    pub(super) fn file(&self, name: &str, default: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(default)).filter(|it| it.exists()))
    }

    pub fn store(mut self) -> Result<PostgresStore, InvalidSetting> {
        self.complete()?;
        let url = Arc::new(self);
        let (mode, tls) = Tls::new(url.clone())?;
        let quote = |value: &str| value.replace('\\', r"\\").replace('\'', r"\'");
        let known = url.0.iter().filter(|(name, _)| is_among(DRIVERS, name));
        let keywords: String = known.map(|(name, value)| format!("{name}='{}' ", quote(value))).collect();
        let config: Config = format!("{keywords}sslmode={mode}").parse().map_err(|error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default();
            wrong(&format!("cannot be used: {cause}; correct it in the URL, or in its PG… variable"))
        })?;

        let (names, foreign_schema) = (url.names(), url.foreign_schema());
        Table::new(&names)?;
        let mut store = postgres(config, tls);
        if url.get("password").is_none() {
            let read = move |server: Config| passfile::password(&url, &server).unwrap_or_default();
            store = store.password(move |server| std::future::ready(Ok(read(server))));
        }
        let store = names.schema.into_iter().fold(store, PostgresStore::schema);
        let store = names.table.into_iter().fold(store, PostgresStore::table);
        let store = names.scope.into_iter().fold(store, PostgresStore::scope);
        Ok(foreign_schema.into_iter().fold(store, PostgresStore::foreign_schema))
    }
}
