//! The `--store` flag of locks and elections, which also takes etcd and ZooKeeper, and the flags that go with those.

use std::path::PathBuf;

use clap::Args;
use leasekit::recipes::Backend;

use crate::{failure::Failure, store::StoreAddress};

/// A flag would show the password to every user of the machine.
pub const PASSWORD_VARIABLE: &str = "LEASEKIT_PASSWORD";

#[derive(Args)]
pub struct BackendFlags {
    /// sqlite:PATH, dynamodb://TABLE, a postgres:// URL, etcd://HOST:PORT (etcds:// for TLS) or zk://HOST:PORT. Separate servers by commas
    #[arg(long, value_name = "STORE", default_value = crate::store::FROM_VARIABLE)]
    store: StoreAddress,
    /// On SQLite, DynamoDB and PostgreSQL: fail if the store is missing, so that a mistyped name cannot make a second lock
    #[arg(long)]
    no_create: bool,
    /// Authenticate to etcd or ZooKeeper as this user, with the password in LEASEKIT_PASSWORD
    #[arg(long, value_name = "USER")]
    user: Option<String>,
    /// Leave new ZooKeeper nodes open to all. By default they are for --user alone
    #[arg(long, requires = "user")]
    open_acl: bool,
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

impl BackendFlags {
    pub async fn backend(&self) -> Result<Backend, Failure> {
        let usage = |message: &str| Err(Failure::Usage(message.to_owned()));
        let is_named = !matches!(self.store, StoreAddress::Unnamed | StoreAddress::Wrong(_));
        match &self.store {
            #[cfg(feature = "etcd")]
            StoreAddress::Etcd { servers, tls } => {
                self.etcd(servers, if *tls || self.has_certificates() { "https" } else { "http" })
            }
            #[cfg(not(feature = "etcd"))]
            StoreAddress::Etcd { .. } => Err(Failure::missing_feature("etcd", "etcd")),
            _ if self.has_certificates() && is_named => {
                usage("--cacert, --cert and --key are for etcd only; leave them out")
            }
            #[cfg(feature = "zookeeper")]
            StoreAddress::Zookeeper(servers) => match &self.user {
                Some(user) if self.open_acl => {
                    Ok(leasekit::zookeeper(servers).user(user, password()?).open_acl().into())
                }
                Some(user) => Ok(leasekit::zookeeper(servers).user(user, password()?).into()),
                None => Ok(leasekit::zookeeper(servers).into()),
            },
            #[cfg(not(feature = "zookeeper"))]
            StoreAddress::Zookeeper(_) => Err(Failure::missing_feature("ZooKeeper", "zookeeper")),
            _ if self.user.is_some() && is_named => usage("--user is for etcd and ZooKeeper only; leave it out"),
            address => Ok(address.store(!self.no_create).await?.into()),
        }
    }

    fn has_certificates(&self) -> bool {
        self.cacert.is_some() || self.cert.is_some()
    }

    #[cfg(feature = "etcd")]
    fn etcd(&self, servers: &str, scheme: &str) -> Result<Backend, Failure> {
        let read = |path: &PathBuf| {
            crate::text::read(path).map_err(|fault| Failure::Usage(format!("the PEM file {path:?} {fault}")))
        };
        let url = |server: &str| {
            let server = server.trim().trim_end_matches('/');
            let has_port = server.rsplit(']').next().is_some_and(|end| end.contains(':'));
            format!("{scheme}://{server}{}", if has_port || server.is_empty() { "" } else { ":2379" })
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
        Ok(etcd.into())
    }
}

#[cfg(any(feature = "etcd", feature = "zookeeper"))]
fn password() -> Result<String, Failure> {
    std::env::var(PASSWORD_VARIABLE)
        .map_err(|_| Failure::Usage(format!("--user needs the password in {PASSWORD_VARIABLE}")))
}
