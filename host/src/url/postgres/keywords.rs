//! What each parameter of a URL, and each `PG…` variable, comes to.
//!
//! Hosting services hand out URLs with the parameters of several drivers. One that is not known here is ignored, unless
//! that could make the connection less safe than was asked.

use super::{Url, wrong};
use leasekit_core::base::InvalidSetting;

const VARIABLES: [(&str, &str); 28] = [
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
    ("sslsni", "PGSSLSNI"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("requiressl", "PGREQUIRESSL"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("gssencmode", "PGGSSENCMODE"),
];
/// The driver reads these.
pub(super) const DRIVERS: &str = "host hostaddr port dbname user password options application_name connect_timeout \
    target_session_attrs load_balance_hosts channel_binding sslnegotiation keepalives keepalives_idle \
    keepalives_interval keepalives_retries";
const OURS: &str = "scope table leasekit_scope leasekit_table leasekit_schema passfile ssl requiressl sslaccept sslmode \
    sslrootcert sslcert sslkey sslsni ssl_min_protocol_version keepalives_count fallback_application_name";
/// Those of libpq, Prisma, node-postgres, JDBC, pgx and hosting services that change nothing for leasekit.
const HARMLESS: &str = "schema client_encoding tcp_user_timeout sslcompression sslpassword sslkeylogfile sslcertmode \
    ssl_max_protocol_version gssencmode gsslib gssdelegation krbsrvname min_protocol_version max_protocol_version \
    pgbouncer supa connection_limit pool_timeout socket_timeout statement_cache_size uselibpqcompat statement_timeout \
    query_timeout lock_timeout idle_in_transaction_session_timeout search_path currentSchema timezone TimeZone \
    ApplicationName prepareThreshold pool pool_max_conns pool_min_conns default_query_exec_mode serverVersion charset";
/// An unknown name with one of these in it is about safety, or is a misspelling of one that is.
const GUARDED: [&str; 8] = ["ssl", "tls", "cert", "require", "auth", "channel", "gss", "leasekit"];

pub(super) fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|it| it == name)
}

impl Url {
    /// Adds the variables and the defaults, and puts other drivers' words into libpq's.
    pub(super) fn complete(&mut self) -> Result<(), InvalidSetting> {
        // An empty scope is more likely an unset variable in a script than a wish for the default.
        self.0.retain(|name, value| !value.is_empty() || name.ends_with("scope") || name.starts_with("leasekit_"));
        self.translate_ssl()?;
        for (name, variable) in VARIABLES {
            self.fill(name, std::env::var(variable).ok().filter(|value| !value.is_empty()));
        }
        self.translate_ssl()?;
        self.0.iter().try_for_each(|(name, value)| check(name, value))?;

        // The driver needs a host for TLS. The sockets are where Debian's libpq looks, and where others do.
        self.fill("host", self.get("hostaddr").or(Some("/var/run/postgresql,/tmp".into())));
        self.fill("user", whoami::username().ok());
        self.fill("application_name", self.get("fallback_application_name").or(Some("leasekit".into())));
        self.fill("keepalives_retries", self.get("keepalives_count"));
        if let Some(wanted) = self.0.get_mut("target_session_attrs") {
            match &**wanted {
                "primary" => *wanted = "read-write".into(),
                "standby" => *wanted = "read-only".into(),
                "prefer-standby" => *wanted = "any".into(),
                _ => {}
            }
        }
        Ok(())
    }

    fn fill(&mut self, name: &str, value: Option<String>) {
        if let Some(value) = value {
            self.0.entry(name.into()).or_insert(value);
        }
    }

    fn translate_ssl(&mut self) -> Result<(), InvalidSetting> {
        // Prisma's way to ask for verification.
        if self.get("sslaccept").is_some_and(|it| it == "strict") {
            self.0.insert("sslmode".into(), "verify-full".into());
            self.fill("sslrootcert", Some("system".into()));
        }
        let mode = match (self.get("ssl").as_deref(), self.get("requiressl").as_deref()) {
            (Some("true" | "1" | "require" | "no-verify"), _) | (_, Some("1")) => Some("require"),
            (Some("false" | "0"), _) => Some("disable"),
            (Some(_), _) => return Err(wrong("have an unknown value for ssl; give true, or use sslmode")),
            (None, _) => None,
        };
        // With the system's roots the default is stricter than that.
        let is_stricter = mode == Some("require") && self.get("sslrootcert").is_some_and(|it| it == "system");
        self.fill("sslmode", mode.filter(|_| !is_stricter).map(Into::into));
        Ok(())
    }
}

fn check(name: &str, value: &str) -> Result<(), InvalidSetting> {
    let is_demand = matches!((name, value), ("gssencmode", "require") | ("sslcertmode", "require" | "disable"));
    if name == "service" {
        return Err(wrong("name a service, and leasekit reads no service file; put its settings into the URL"));
    } else if !is_demand && [DRIVERS, OURS, HARMLESS].iter().any(|names| is_among(names, name)) {
        return Ok(());
    } else if GUARDED.iter().any(|part| name.to_lowercase().contains(part)) {
        let variable = VARIABLES.iter().find(|it| it.0 == name).map(|it| format!(" (or {})", it.1)).unwrap_or_default();
        return Err(wrong(&format!(
            "have {name:?}{variable}, which leasekit cannot follow and is not safe to ignore; check its spelling, or \
             leave it out"
        )));
    }
    tracing::warn!(target: "leasekit", "the parameter {name:?} of the PostgreSQL URL is not known, and is ignored");
    Ok(())
}
