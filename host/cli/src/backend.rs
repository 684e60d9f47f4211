//! The `--store` flag of locks and elections, which also takes etcd and ZooKeeper, and the flags that go with those.

use std::path::PathBuf;

use clap::Args;
use leasekit::{
    recipes::Backend,
    url::{Access, Address},
};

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
        let address = self.store.named()?;
        let mut access = Access { user: self.user.clone(), open_acl: self.open_acl, ..Access::default() };
        (access.cacert, access.cert, access.key) = (self.cacert.clone(), self.cert.clone(), self.key.clone());
        if self.user.is_some() && matches!(address, Address::Etcd { .. } | Address::Zookeeper(_)) {
            let missing = |_| Failure::Usage(format!("--user needs the password in {PASSWORD_VARIABLE}"));
            access.password = Some(std::env::var(PASSWORD_VARIABLE).map_err(missing)?);
        }
        match address.cluster(&access)? {
            Some(backend) => Ok(backend),
            None => Ok(self.store.store(!self.no_create).await?.into()),
        }
    }
}
