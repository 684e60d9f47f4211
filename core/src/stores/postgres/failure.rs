//! What a failed statement means.

use serde::Deserialize;

use super::Table;
use crate::store::{
    StoreError,
    StoreErrorKind::{self, Denied, Invalid, MissingTable, Unavailable},
};

pub(super) const NO_SCHEMA: &str = "3F000";

/// Why a statement gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "PostgresFault"),
    schemars(rename = "PostgresFault")
)]
pub struct Fault {
    /// The SQLSTATE, or anything else if the server sent none.
    pub code: String,
    /// The server's or the driver's words.
    pub message: String,
}

impl Fault {
    /// Whether the server sent it. No SQLSTATE starts with an E, as Node's `EPIPE` does.
    pub fn is_from_server(&self) -> bool {
        self.code.len() == 5 && !self.code.starts_with('E')
    }

    /// Whether no other server of the same cluster would take this login either.
    pub fn is_final(&self) -> bool {
        matches!(&*self.code, "28P01" | "3D000")
    }

    /// Whether the statement has met a transaction that was open, and has spoilt it.
    pub fn is_in_transaction(&self) -> bool {
        matches!(&*self.code, "2D000" | "25001" | "25P02")
    }

    pub(super) fn is_duplicate(&self) -> bool {
        matches!(&*self.code, "23505" | "42P06" | "42P07" | "42710" | "42723")
    }

    fn says(&self, signs: &[&str]) -> bool {
        signs.iter().any(|sign| self.message.contains(sign))
    }

    /// Poolers have one or two codes for all their errors.
    fn sqlstate(&self) -> &str {
        match &*self.code {
            "08P01" | "XX000" if self.says(&["authentication failed", "user not found", "no such user"]) => "28P01",
            "08P01" | "XX000" if self.says(&["SSL required", "connection is insecure"]) => "28000",
            "08P01" if self.says(&["no such database"]) => "3D000",
            "08P01" if self.says(&["unsupported startup parameter"]) => "0A000",
            "08P01" if self.says(&["no more connections"]) => "53300",
            code => code,
        }
    }

    fn server_cause(&self) -> (StoreErrorKind, &'static str) {
        let code = self.sqlstate();
        match (code, code.get(..2).unwrap_or_default()) {
            (NO_SCHEMA | "42P01" | "42883", _) => {
                (MissingTable, "does not exist; check its name, start a worker, or run what `leasekit schema` prints")
            }
            _ if self.is_duplicate() => {
                (Invalid, "is not leasekit's, or lacks some of its objects; choose another name")
            }
            (_, "28") => (Denied, "refuses this login; check the user, the password, TLS and pg_hba.conf"),
            ("42501", _) => {
                (Denied, "needs rights that this user lacks; have an administrator run what `leasekit schema` prints")
            }
            // A setup that never could write is refused, and a failover is waited out.
            ("25006", _) => (Denied, "is on a server that is read-only, such as a replica; connect to the primary"),
            ("3D000", _) => (Invalid, "is in a database that does not exist; create that, or check its name"),
            ("53300", _) => (Unavailable, "is on a server that has no connection to spare; raise max_connections"),
            ("53100", _) => (Unavailable, "cannot grow; free some disk space"),
            ("55P03", _) => {
                (Unavailable, "is locked by another session; find that in pg_locks, and end its transaction")
            }
            ("57014", _) => (Unavailable, "answers too slowly; check the server's load and its synchronous replicas"),
            (_, "57") => (Unavailable, "is on a server that is starting, stopping or ending sessions"),
            _ if self.is_in_transaction() => (
                Invalid,
                "was called inside a transaction; give `query` a pool, or a client that runs no transaction, and leave \
                 none open in a hook for new connections",
            ),
            (_, "0A") => (Invalid, "needs something that this server or pooler lacks; check its kind and its version"),
            (_, "22") => (Invalid, "was given a value or a setting that the server cannot take; correct that"),
            (_, "23" | "P0") => (Invalid, "has a constraint or a trigger that refuses the write; remove that"),
            (_, "42") => (
                Invalid,
                "does not fit leasekit's SQL; check its name, and compare it with what `leasekit schema` prints",
            ),
            (_, "54") => (Invalid, "has met a limit of the server's; use shorter keys or smaller cursors"),
            (_, "40") => (Unavailable, "was in conflict with another transaction"),
            (_, "53") => (Unavailable, "is on a server that is out of resources; check its memory and its limits"),
            ("08P01", _) if self.says(&["config error"]) => {
                (Invalid, "is behind a pooler that is not set up for it; check the database's name and the user")
            }
            (_, "08") => (Unavailable, OUT_OF_REACH),
            _ => (Unavailable, "is on a server that fails the call; check its log"),
        }
    }

    /// Drivers tell these apart only in words.
    fn driver_cause(&self) -> (StoreErrorKind, &'static str) {
        if self.code == "Settings" || self.says(&["invalid number of ports", "hostaddr"]) {
            (Invalid, "has settings that the driver cannot use; correct them")
        } else if self.says(&["UnsupportedCertVersion"]) {
            (Invalid, "is on a server with an X.509 version 1 certificate; issue one of version 3")
        } else if self.says(&["certificate"]) {
            (Denied, "is on a server that TLS cannot agree with; check the certificates and the host's name")
        } else if self.says(&["not support SSL", "not support TLS", "channel binding"]) {
            (Denied, "is on a server without the TLS that is asked for; turn it on there, or check sslmode")
        } else if self.says(&["password missing", "assword must be a", "authentication error"]) {
            (Denied, "needs a login that the driver cannot give; check the password")
        } else if self.says(&["does not allow writes"]) {
            (Unavailable, "is read-only on each server that answers; promote one, or add the primary")
        } else {
            (Unavailable, OUT_OF_REACH)
        }
    }
}

const OUT_OF_REACH: &str = "is out of reach; check the server and the network";

impl Table {
    pub(super) fn error(&self, kind: StoreErrorKind, fault: &str) -> StoreError {
        StoreError::new(kind, format!("{self} {fault}"))
    }

    /// It never names the server or the user, whose settings can hold a password.
    pub fn failure(&self, fault: &Fault) -> StoreError {
        let (kind, words) = if fault.is_from_server() { fault.server_cause() } else { fault.driver_cause() };
        let code = if fault.is_from_server() { format!("SQLSTATE {}: ", fault.code) } else { String::new() };
        let detail = if fault.message.is_empty() { String::new() } else { format!(" ({code}{})", fault.message) };
        self.error(kind, &format!("{words}{detail}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stores::postgres::Names;

    #[test]
    fn only_the_network_is_blamed_on_the_network() {
        let table = Table::new(&Names::default()).unwrap();
        for (code, message, kind, words) in [
            ("0A000", "", Invalid, "lacks"),
            ("22P05", "", Invalid, "cannot take"),
            ("42703", "", Invalid, "does not fit"),
            ("54000", "", Invalid, "a limit"),
            ("55P03", "", Unavailable, "locked"),
            ("XX001", "invalid page", Unavailable, "check its log (SQLSTATE XX001: invalid page)"),
            ("08P01", "no such database: shop", Invalid, "database that does not exist"),
            ("XX000", "Tenant or user not found", Denied, "refuses this login"),
            ("DEPTH_ZERO_SELF_SIGNED_CERT", "self-signed certificate", Denied, "certificates"),
            ("", "invalid configuration: password missing", Denied, "check the password"),
            ("EPIPE", "write EPIPE", Unavailable, "network"),
        ] {
            let error = table.failure(&Fault { code: code.into(), message: message.into() });
            assert!(error.kind == kind && error.message.contains(words), "{code}: {error:?}");
        }
    }
}
