//! The `--store` flag, and the variable that stands in for it.

use std::{
    convert::Infallible,
    env::{self, VarError},
    path::Path,
    str::FromStr,
    sync::{Arc, OnceLock},
};

use leasekit::{
    Store,
    url::{Address, KINDS},
};

use crate::failure::Failure;

const VARIABLE: &str = "LEASEKIT_STORE";
/// The flag's default. With clap's own `env`, the variable would clash with the flags that `--store` excludes.
pub const FROM_VARIABLE: &str = "$LEASEKIT_STORE";
/// What the README's first command makes, and what earlier versions used when no store was named.
const LOCAL_FILE: &str = "leasekit.db";

/// A command has one store.
pub static OPENED: OnceLock<Arc<dyn Store>> = OnceLock::new();

#[derive(Clone)]
pub enum StoreAddress {
    Named(Address),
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
    let parsed = Address::parse(text, "give the user with --user, and the password in LEASEKIT_PASSWORD");
    parsed.map_or_else(|fault| StoreAddress::Wrong(format!("{source} {fault}")), StoreAddress::Named)
}

/// Cancels what is still under way, which would otherwise outlive the process on the server.
#[cfg(feature = "postgres")]
pub async fn close() {
    if let Some(store) = OPENED.get().and_then(leasekit::postgres::PostgresStore::of) {
        store.close().await;
    }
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
    pub async fn existing_store(&self) -> Result<Arc<dyn Store>, Failure> {
        match self {
            StoreAddress::Unnamed if Path::new(LOCAL_FILE).exists() => {
                StoreAddress::Named(Address::Sqlite { path: LOCAL_FILE.into(), scope: None }).store(false).await
            }
            _ => self.store(false).await,
        }
    }

    /// What it names, if this build has that.
    pub fn named(&self) -> Result<&Address, Failure> {
        match self {
            #[cfg(not(feature = "aws"))]
            StoreAddress::Named(Address::Dynamodb { .. }) => Err(Failure::missing_feature("DynamoDB", "aws")),
            #[cfg(not(feature = "postgres"))]
            StoreAddress::Named(Address::Postgres(_)) => Err(Failure::missing_feature("PostgreSQL", "postgres")),
            #[cfg(not(feature = "etcd"))]
            StoreAddress::Named(Address::Etcd { .. }) => Err(Failure::missing_feature("etcd", "etcd")),
            #[cfg(not(feature = "zookeeper"))]
            StoreAddress::Named(Address::Zookeeper(_)) => Err(Failure::missing_feature("ZooKeeper", "zookeeper")),
            StoreAddress::Named(address) => Ok(address),
            StoreAddress::Unnamed => Err(unnamed()),
            StoreAddress::Wrong(fault) => Err(Failure::Advice(fault.clone())),
        }
    }

    /// The store, not yet opened.
    pub async fn store(&self, creates: bool) -> Result<Arc<dyn Store>, Failure> {
        let address = match self {
            // No feature would make a store of these.
            StoreAddress::Named(cluster @ (Address::Etcd { .. } | Address::Zookeeper(_))) => cluster,
            _ => self.named()?,
        };
        let store = address.store(creates).await?;
        _ = OPENED.set(store.clone());
        Ok(store)
    }
}
