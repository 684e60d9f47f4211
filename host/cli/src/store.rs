//! The `--store` flag, and the variable that stands in for it.

use std::{
    convert::Infallible,
    env::{self, VarError},
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use leasekit::Store;
use percent_encoding::percent_decode_str;

use crate::failure::Failure;

const VARIABLE: &str = "LEASEKIT_STORE";
/// The flag's default. With clap's own `env`, the variable would clash with the flags that `--store` excludes.
pub const FROM_VARIABLE: &str = "$LEASEKIT_STORE";
/// What the README's first command makes, and what earlier versions used when no store was named.
const LOCAL_FILE: &str = "leasekit.db";

const KINDS: &str = "
  sqlite:/PATH/TO/JOB.db                    for one machine
  postgres://USER@HOST/DATABASE?scope=JOB
  dynamodb://TABLE
  etcd://HOST:2379                          for lock and elect; etcds:// has TLS
  zk://HOST:2181                            for lock and elect";

#[derive(Clone)]
#[cfg_attr(
    not(all(feature = "aws", feature = "etcd", feature = "zookeeper")),
    expect(dead_code, reason = "every build parses them")
)]
pub enum StoreAddress {
    Sqlite {
        path: PathBuf,
        scope: Option<String>,
    },
    Dynamodb {
        table: String,
        home_region: Option<String>,
    },
    Postgres(String),
    Etcd {
        servers: String,
        tls: bool,
    },
    Zookeeper(String),
    Unnamed,
    /// What is wrong. It is told when the store is needed, because clap would repeat the text with its password.
    Wrong(String),
}

impl FromStr for StoreAddress {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<StoreAddress, Infallible> {
        Ok(if text == FROM_VARIABLE { StoreAddress::from_variable() } else { parse(text, "--store") })
    }
}

fn parse(text: &str, source: &str) -> StoreAddress {
    let wrong = |fault: &str| StoreAddress::Wrong(format!("{source} {fault}"));
    // A line end from a file of settings would otherwise name a second SQLite file.
    let text = text.trim();
    let (scheme, rest) = text.split_once(':').unwrap_or_default();
    match (scheme, rest.strip_prefix("//").unwrap_or(rest)) {
        ("postgres" | "postgresql", _) => StoreAddress::Postgres(text.into()),
        ("sqlite", rest) => parse_sqlite(rest).unwrap_or_else(wrong),
        ("dynamodb", "") => wrong("lacks a table; name a table, as in dynamodb://leases"),
        ("dynamodb", address) => parse_dynamodb(address).unwrap_or_else(|| {
            wrong("takes only a table's name or ARN, and ?home_region=REGION; give the rest in AWS_PROFILE or the other AWS variables")
        }),
        ("etcd" | "etcds" | "zk", "") => wrong("lacks a host; name the servers, as in etcd://HOST:PORT,HOST:PORT"),
        ("etcd" | "etcds" | "zk", servers) if servers.contains(['@', '?']) => {
            wrong("takes only servers; give the user with --user, and the password in LEASEKIT_PASSWORD")
        }
        ("etcd" | "etcds", servers) => StoreAddress::Etcd { servers: servers.into(), tls: scheme == "etcds" },
        ("zk", servers) => StoreAddress::Zookeeper(servers.into()),
        _ if text.is_empty() => wrong(&format!("is empty; give one of these:{KINDS}")),
        _ => wrong(&format!("is of no known kind; give one of these:{KINDS}")),
    }
}

fn parse_sqlite(text: &str) -> Result<StoreAddress, &'static str> {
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
    Ok(StoreAddress::Sqlite { path: path.into(), scope: query.map(|query| scope(query).ok_or(FORM)).transpose()? })
}

fn parse_dynamodb(address: &str) -> Option<StoreAddress> {
    let (table, region) = address.split_once("?home_region=").map_or((address, None), |(table, it)| (table, Some(it)));
    let is_region = |it: &str| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (!table.contains(['@', '?']) && region.is_none_or(is_region))
        .then(|| StoreAddress::Dynamodb { table: table.into(), home_region: region.map(Into::into) })
}

fn unnamed() -> Failure {
    Failure::Advice(format!(
        "no store is named; give --store or set {VARIABLE}, the same for all processes of one job:{KINDS}\n\
         Earlier versions used {LOCAL_FILE} in the current folder. To go on with that file, add --store sqlite:{LOCAL_FILE}"
    ))
}

impl StoreAddress {
    pub fn from_variable() -> StoreAddress {
        match env::var(VARIABLE) {
            Ok(text) if !text.trim().is_empty() => parse(&text, VARIABLE),
            Err(VarError::NotUnicode(_)) => StoreAddress::Wrong(format!("{VARIABLE} is not UTF-8; set it again")),
            _ => StoreAddress::Unnamed,
        }
    }

    /// For an operator's commands, which create nothing and so cannot split a job.
    pub fn or_local_file(&self) -> StoreAddress {
        match self {
            StoreAddress::Unnamed if Path::new(LOCAL_FILE).exists() => {
                StoreAddress::Sqlite { path: LOCAL_FILE.into(), scope: None }
            }
            _ => self.clone(),
        }
    }

    /// The store, not yet opened.
    pub async fn store(&self, creates: bool) -> Result<Arc<dyn Store>, Failure> {
        match self {
            StoreAddress::Sqlite { path, scope } => Ok(Arc::new(
                scope.iter().fold(leasekit::sqlite(path).create(creates), |store, scope| store.scope(scope)),
            )),
            #[cfg(feature = "aws")]
            StoreAddress::Dynamodb { table, home_region } => {
                let client = aws_sdk_dynamodb::Client::new(&crate::aws::config().await);
                Ok(crate::aws::store(client, table, home_region.as_deref(), creates))
            }
            #[cfg(not(feature = "aws"))]
            StoreAddress::Dynamodb { .. } => Err(Failure::missing_feature("DynamoDB", "aws")),
            #[cfg(feature = "postgres")]
            StoreAddress::Postgres(url) => Ok(Arc::new(crate::postgres::Url::parse(url)?.store()?.create(creates))),
            #[cfg(not(feature = "postgres"))]
            StoreAddress::Postgres(_) => Err(Failure::missing_feature("PostgreSQL", "postgres")),
            StoreAddress::Etcd { .. } | StoreAddress::Zookeeper(_) => Err(Failure::Usage(
                "etcd and ZooKeeper serve only lock and elect; give --store a SQLite, PostgreSQL or DynamoDB store"
                    .into(),
            )),
            StoreAddress::Unnamed => Err(unnamed()),
            StoreAddress::Wrong(fault) => Err(Failure::Advice(fault.clone())),
        }
    }
}
