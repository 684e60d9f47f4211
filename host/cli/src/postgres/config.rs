//! From a URL and the variables to a store.

use std::path::PathBuf;

use leasekit::postgres::{PostgresStore, tokio_postgres::Config};
use leasekit_core::postgres::Table;

use super::{Url, passfile, tls, wrong};
use crate::failure::Failure;

const VARIABLES: [(&str, &str); 19] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("service", "PGSERVICE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];
/// The keywords that the driver does not know.
const OURS: [&str; 7] = ["schema", "table", "scope", "passfile", "sslrootcert", "sslcert", "sslkey"];

impl Url {
    /// The file that `name` gives, or else the one at `default` in the home folder, if that exists.
    pub(super) fn file(&self, name: &str, default: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(default)).filter(|it| it.exists()))
    }

    pub fn store(mut self) -> Result<PostgresStore, Failure> {
        for (name, variable) in VARIABLES {
            if let Some(value) = std::env::var(variable).ok().filter(|value| !value.is_empty()) {
                self.0.entry(name.into()).or_insert(value);
            }
        }
        if self.0.contains_key("service") {
            return Err(wrong("name a service, and leasekit reads no service file; put its settings into the URL"));
        }
        // The driver needs a host for TLS. The sockets are where Debian's libpq looks, and where others do.
        let host = self.get("hostaddr").unwrap_or_else(|| "/var/run/postgresql,/tmp".into());
        self.0.entry("host".into()).or_insert(host);
        self.0.entry("application_name".into()).or_insert_with(|| "leasekit".into());
        let (mode, tls) = tls::connector(&self)?;
        self.0.insert("sslmode".into(), mode.into());

        let quote = |value: &str| value.replace('\\', r"\\").replace('\'', r"\'");
        let known = self.0.iter().filter(|(name, _)| !OURS.contains(&name.trim_start_matches("leasekit_")));
        let keywords: String = known.map(|(name, value)| format!("{name}='{}' ", quote(value))).collect();
        let mut config: Config = keywords.parse().map_err(|error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default();
            wrong(&format!("cannot be used: {cause}; correct it in the URL, or in its PG… variable"))
        })?;
        if config.get_password().is_none()
            && let Some(password) = passfile::password(&self)
        {
            config.password(password);
        }

        let names = self.names();
        Table::new(&names).map_err(|error| Failure::Usage(error.to_string()))?;
        let store = names.schema.into_iter().fold(leasekit::postgres(config, tls), PostgresStore::schema);
        let store = names.table.into_iter().fold(store, PostgresStore::table);
        let store = self.foreign_schema().into_iter().fold(store, PostgresStore::foreign_schema);
        Ok(names.scope.into_iter().fold(store, PostgresStore::scope))
    }
}
