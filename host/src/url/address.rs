//! What a URL names.

use std::{path::PathBuf, sync::Arc};

use leasekit_core::base::InvalidSetting;
use percent_encoding::percent_decode_str;

use crate::store::{Store, memory::memory};

/// The forms that there are, each on a line of its own.
pub const KINDS: &str = "
  sqlite:/PATH/TO/JOB.db                    for one machine
  postgres://USER@HOST/DATABASE?scope=JOB
  dynamodb://TABLE
  etcd://HOST:2379                          for locks and elections; etcds:// has TLS
  zk://HOST:2181                            for locks and elections";

#[derive(Clone)]
pub enum Address {
    Memory,
    Sqlite { path: PathBuf, scope: Option<String> },
    Dynamodb { table: String, home_region: Option<String> },
    Postgres(String),
    Etcd { servers: String, tls: bool },
    Zookeeper(String),
}

impl Address {
    /// An error completes a sentence about the URL. `login` says where a user and a password go.
    pub fn parse(text: &str, login: &str) -> Result<Address, String> {
        // A line end from a file of settings would otherwise name a second SQLite file.
        let text = text.trim();
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        match (scheme, rest.strip_prefix("//").unwrap_or(rest)) {
            ("postgres" | "postgresql", _) => Ok(Address::Postgres(text.into())),
            // SQLAlchemy's URLs name their driver.
            (_, rest) if scheme.starts_with("postgresql+") => Ok(Address::Postgres(format!("postgresql://{rest}"))),
            ("sqlite", rest) => parse_sqlite(rest).map_err(Into::into),
            ("dynamodb", "") => Err("lacks a table; name a table, as in dynamodb://leases".into()),
            ("dynamodb", address) => parse_dynamodb(address).ok_or_else(|| {
                "takes only a table's name or ARN, and ?home_region=REGION; give the rest in AWS_PROFILE or the other AWS variables".into()
            }),
            ("etcd" | "etcds" | "zk", "") => Err("lacks a host; name the servers, as in etcd://HOST:PORT,HOST:PORT".into()),
            ("etcd" | "etcds" | "zk", servers) if servers.contains(['@', '?']) => Err(format!("takes only servers; {login}")),
            ("etcd" | "etcds", servers) => Ok(Address::Etcd { servers: servers.into(), tls: scheme == "etcds" }),
            ("zk", servers) => Ok(Address::Zookeeper(servers.into())),
            _ if text.is_empty() => Err(format!("is empty; give one of these:{KINDS}")),
            _ => Err(format!("is of no known kind; give one of these:{KINDS}")),
        }
    }

    /// For a library. A command would share memory with nobody.
    pub fn parse_or_memory(text: &str) -> Result<Address, InvalidSetting> {
        match text.trim() {
            "memory" | "memory:" | "memory://" => Ok(Address::Memory),
            _ => Address::parse(text, "give the user and the password as options")
                .map_err(|fault| InvalidSetting::new(format!("the store's URL {fault}"))),
        }
    }

    /// The store, not yet opened.
    #[allow(unused_variables, reason = "a build may have no store that is created")]
    pub async fn store(&self, creates: bool) -> Result<Arc<dyn Store>, InvalidSetting> {
        match self {
            Address::Memory => Ok(Arc::new(memory())),
            #[cfg(feature = "sqlite")]
            Address::Sqlite { path, scope } => {
                let store = crate::store::sqlite::sqlite(path).create(creates);
                Ok(Arc::new(scope.iter().fold(store, |store, scope| store.scope(scope))))
            }
            #[cfg(not(feature = "sqlite"))]
            Address::Sqlite { .. } => Err(super::missing_feature("SQLite", "sqlite")),
            #[cfg(feature = "open-dynamodb")]
            Address::Dynamodb { table, home_region } => {
                let client = aws_sdk_dynamodb::Client::new(&super::aws::config().await);
                Ok(super::aws::store(client, table, home_region.as_deref(), creates))
            }
            #[cfg(not(feature = "open-dynamodb"))]
            Address::Dynamodb { .. } => Err(super::missing_feature("URLs for DynamoDB", "open-dynamodb")),
            #[cfg(feature = "open-postgres")]
            Address::Postgres(url) => Ok(Arc::new(super::postgres::Url::parse(url)?.store()?.create(creates))),
            #[cfg(not(feature = "open-postgres"))]
            Address::Postgres(_) => Err(super::missing_feature("URLs for PostgreSQL", "open-postgres")),
            Address::Etcd { .. } | Address::Zookeeper(_) => Err(InvalidSetting::new(
                "etcd and ZooKeeper serve only locks and elections; give a SQLite, PostgreSQL or DynamoDB store".into(),
            )),
        }
    }
}

fn parse_sqlite(text: &str) -> Result<Address, &'static str> {
    const FORM: &str = "takes only a file's path and a scope, as in sqlite:leases.db or sqlite:leases.db?scope=billing";
    let (path, query) = text.split_once('?').map_or((text, None), |(path, query)| (path, Some(query)));
    if path.is_empty() {
        return Err("lacks a path; name a file, as in sqlite:leases.db");
    }
    // Each would silently name a file of its own, beside the one that was meant.
    if path == ":memory:" || (path.contains(':') && path.contains('@')) {
        return Err(FORM);
    }
    let scope = |query: &str| {
        let name = query.strip_prefix("scope=").filter(|name| !name.is_empty() && !name.contains('&'))?;
        Some(percent_decode_str(name).decode_utf8().ok()?.into_owned())
    };
    Ok(Address::Sqlite { path: path.into(), scope: query.map(|query| scope(query).ok_or(FORM)).transpose()? })
}

fn parse_dynamodb(address: &str) -> Option<Address> {
    let (table, region) = address.split_once("?home_region=").map_or((address, None), |(table, it)| (table, Some(it)));
    let is_region = |it: &str| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (!table.contains(['@', '?']) && region.is_none_or(is_region))
        .then(|| Address::Dynamodb { table: table.into(), home_region: region.map(Into::into) })
}
