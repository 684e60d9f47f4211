//! `postgres://…`, with the `PG…` variables and files that libpq reads. No message here repeats a value.

#[cfg(feature = "open-postgres")]
mod config;
#[cfg(feature = "open-postgres")]
mod keywords;
#[cfg(feature = "open-postgres")]
mod passfile;
#[cfg(feature = "open-postgres")]
mod tls;

use std::collections::BTreeMap;

use leasekit_core::stores::postgres::Names;
use percent_encoding::percent_decode_str;

use leasekit_core::base::InvalidSetting;

/// A URL as libpq's keywords. The driver's own parser of URLs fills in defaults, which would hide the variables.
pub struct Url(BTreeMap<String, String>);

fn wrong(fault: &str) -> InvalidSetting {
    InvalidSetting::new(format!("the PostgreSQL settings {fault}"))
}

impl Url {
    pub fn parse(url: &str) -> Result<Url, InvalidSetting> {
        const FORM: &str = "write postgres://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE, and in a password %40 for @";
        let rest = url.split_once("://").ok_or_else(|| wrong(&format!("are no URL; {FORM}")))?.1;
        let (login, rest) = rest.split_once('@').filter(|(login, _)| !login.contains('/')).unwrap_or(("", rest));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, database) = place.split_once('/').unwrap_or((place, ""));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (hosts, ports): (Vec<&str>, Vec<&str>) = (servers.split(','))
            .map(|server| server.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((server, "")))
            .map(|(host, port)| (host.trim_matches(['[', ']']), port))
            .unzip();
        // The rest of a password that was cut in the wrong place must not reach a server, or a message.
        if place.contains('@') || !ports.concat().bytes().all(|digit| digit.is_ascii_digit()) {
            return Err(wrong(&format!("have an unreadable host or port; {FORM} and %2F for /")));
        }
        let (hosts, ports) = (hosts.join(","), if ports.concat().is_empty() { String::new() } else { ports.join(",") });
        let parts = [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
        let mut settings = BTreeMap::new();
        let parameters = query.split('&').filter(|it| !it.is_empty()).map(|it| it.split_once('='));
        for parameter in parts.into_iter().filter(|(_, value)| !value.is_empty()).map(Some).chain(parameters) {
            let (name, value) = parameter.ok_or_else(|| wrong(&format!("have a parameter without a value; {FORM}")))?;
            let value = percent_decode_str(value).decode_utf8().map_err(|_| wrong("are not UTF-8; check each %"))?;
            settings.insert(name.to_owned(), value.into_owned());
        }
        Ok(Url(settings))
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    pub fn names(&self) -> Names {
        let mut names = Names::default();
        let ours = |name| self.get(&format!("leasekit_{name}"));
        names.schema = ours("schema");
        names.table = ours("table").or_else(|| self.get("table"));
        names.scope = ours("scope").or_else(|| self.get("scope"));
        names
    }

    /// What `schema` names, which is Prisma's parameter, unless it cannot be mistaken for ours.
    pub fn foreign_schema(&self) -> Option<String> {
        self.get("schema").filter(|schema| schema != "leasekit" && self.names().schema.is_none())
    }
}
