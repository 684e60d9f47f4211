//! The `--store` flag of locks and elections, which also takes etcd and ZooKeeper, and the flags that go with those.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use clap::Args;
use leasekit::recipes::Backend;

use crate::{failure::Failure, store::StoreAddress};

/// A flag would show the password to every user of the machine.
pub const PASSWORD_VARIABLE: &str = "LEASEKIT_PASSWORD";

#[derive(Clone)]
enum Address {
    Store(StoreAddress),
    Etcd { servers: String, tls: bool },
    Zookeeper(String),
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Address, &'static str> {
        match text.split_once("://") {
            Some(("etcd" | "etcds" | "zk", "")) => Err("name the servers, as in etcd://HOST:PORT,HOST:PORT"),
            Some((scheme @ ("etcd" | "etcds"), servers)) => {
                Ok(Address::Etcd { servers: servers.into(), tls: scheme == "etcds" })
            }
            Some(("zk", servers)) => Ok(Address::Zookeeper(servers.into())),
            _ if text.starts_with("sqlite:") || text.starts_with("dynamodb:") => text.parse().map(Address::Store),
            _ => Err("a store is sqlite:PATH, dynamodb://TABLE, etcd://HOST:PORT, etcds://HOST:PORT or zk://HOST:PORT"),
        }
    }
}

#[derive(Args)]
pub struct BackendFlags {
    /// sqlite:PATH, dynamodb://TABLE, etcd://HOST:PORT (etcds:// for TLS) or zk://HOST:PORT. Separate servers by commas
    #[arg(long, value_name = "STORE", default_value = "sqlite:leasekit.db")]
    store: Address,
    /// Authenticate to etcd or ZooKeeper as this user, with the password in LEASEKIT_PASSWORD
    #[arg(long, value_name = "USER")]
    user: Option<String>,
    /// Use TLS with etcd, and trust these authorities (PEM) instead of the system's
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// Use TLS with etcd, and show this client certificate (PEM)
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// The client certificate's private key (PEM)
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
}

fn read(path: &Path) -> Result<String, Failure> {
    crate::text::read(path).map_err(|fault| Failure::Usage(format!("the PEM file {path:?} {fault}")))
}

impl BackendFlags {
    pub async fn backend(&self) -> Result<Backend, Failure> {
        let usage = |message: &str| Failure::Usage(message.to_owned());
        let password =
            || std::env::var(PASSWORD_VARIABLE).map_err(|_| usage("--user needs the password in LEASEKIT_PASSWORD"));
        let has_certificates = self.cacert.is_some() || self.cert.is_some();
        Ok(match &self.store {
            Address::Etcd { servers, tls } => {
                let scheme = if *tls || has_certificates { "https" } else { "http" };
                let url = |server: &str| {
                    let (server, port) = (server.trim().trim_end_matches('/'), ":2379");
                    let has_port = server.rsplit(']').next().is_some_and(|end| end.contains(':'));
                    format!("{scheme}://{server}{}", if has_port || server.is_empty() { "" } else { port })
                };
                let mut etcd = leasekit::etcd(servers.split(',').map(url));
                if let Some(user) = &self.user {
                    etcd = etcd.user(user, password()?);
                }
                if let Some(path) = &self.cacert {
                    etcd = etcd.ca(read(path)?);
                }
                if let (Some(cert), Some(key)) = (&self.cert, &self.key) {
                    etcd = etcd.client_certificate(read(cert)?, read(key)?);
                }
                etcd.into()
            }
            _ if has_certificates => return Err(usage("--cacert, --cert and --key are for etcd only; leave them out")),
            Address::Zookeeper(servers) => match &self.user {
                Some(user) => leasekit::zookeeper(servers).user(user, password()?).into(),
                None => leasekit::zookeeper(servers).into(),
            },
            _ if self.user.is_some() => return Err(usage("--user is for etcd and ZooKeeper only; leave it out")),
            Address::Store(address) => address.store().await.into(),
        })
    }
}
