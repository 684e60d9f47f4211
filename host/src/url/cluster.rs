//! Back ends on etcd and ZooKeeper.

use std::path::PathBuf;

use leasekit_core::base::InvalidSetting;

use super::Address;
use crate::recipes::Backend;

/// What a URL does not say of a cluster.
#[derive(Default)]
pub struct Access {
    pub user: Option<String>,
    pub password: Option<String>,
    pub open_acl: bool,
    pub cacert: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Address {
    /// `None` if it names a store.
    pub fn cluster(&self, access: &Access) -> Result<Option<Backend>, InvalidSetting> {
        let wrong = |fault: &str| Err(InvalidSetting::new(fault.into()));
        let has_certificates = access.cacert.is_some() || access.cert.is_some();
        let has_login = access.user.is_some() || access.password.is_some();
        let is_half =
            access.user.is_some() != access.password.is_some() || access.cert.is_some() != access.key.is_some();
        match self {
            Address::Etcd { .. } | Address::Zookeeper(_) if is_half => {
                wrong("give a user together with its password, and a certificate together with its key")
            }
            #[cfg(all(feature = "etcd", feature = "_text"))]
            Address::Etcd { servers, tls } => {
                etcd(servers, if *tls || has_certificates { "https" } else { "http" }, access).map(Some)
            }
            #[cfg(not(all(feature = "etcd", feature = "_text")))]
            Address::Etcd { .. } => Err(super::missing_feature("etcd", "etcd")),
            _ if has_certificates => wrong("cacert, cert and key are for etcd only; leave them out"),
            #[cfg(feature = "zookeeper")]
            Address::Zookeeper(servers) => {
                let mut zookeeper = crate::recipes::zookeeper::zookeeper(servers);
                if let Some((user, password)) = access.user.as_ref().zip(access.password.as_ref()) {
                    zookeeper = zookeeper.user(user, password);
                }
                Ok(Some(if access.open_acl { zookeeper.open_acl() } else { zookeeper }.into()))
            }
            #[cfg(not(feature = "zookeeper"))]
            Address::Zookeeper(_) => Err(super::missing_feature("ZooKeeper", "zookeeper")),
            _ if has_login => wrong("a user apart from the URL is for etcd and ZooKeeper only; leave it out"),
            _ => Ok(None),
        }
    }
}

#[cfg(all(feature = "etcd", feature = "_text"))]
fn etcd(servers: &str, scheme: &str, access: &Access) -> Result<Backend, InvalidSetting> {
    let read = |path: &PathBuf| {
        super::text::read(path).map_err(|fault| InvalidSetting::new(format!("the PEM file {path:?} {fault}")))
    };
    let url = |server: &str| {
        let server = server.trim().trim_end_matches('/');
        let has_port = server.rsplit(']').next().is_some_and(|end| end.contains(':'));
        format!("{scheme}://{server}{}", if has_port || server.is_empty() { "" } else { ":2379" })
    };
    let mut etcd = crate::recipes::etcd::etcd(servers.split(',').map(url));
    if let Some((user, password)) = access.user.as_ref().zip(access.password.as_ref()) {
        etcd = etcd.user(user, password);
    }
    if let Some(path) = &access.cacert {
        etcd = etcd.ca(read(path)?);
    }
    if let Some((cert, key)) = access.cert.as_ref().zip(access.key.as_ref()) {
        etcd = etcd.client_certificate(read(cert)?, read(key)?);
    }
    Ok(etcd.into())
}
