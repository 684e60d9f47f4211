//! How a host keeps a connection, so that it never harms the server and comes back soon after that does.
//!
//! - It connects outside any call's time limit. One attempt gets [`Limits::connect_ms`]. Beside it a hasty one is
//!   started, and replaced, every [`Limits::hasty_ms`], so that neither a slow server nor a lost packet keeps it out.
//! - It closes the connection of a call that is given up. That is not enough: a server that waits for a lock or a
//!   synchronous replica does not notice, and keeps the backend. So it connects again at once, and first runs
//!   [`Statement::cancel`]. No call is sent while an earlier one may still be waiting.
//! - It sends no cancel request of the protocol's. Some proxies drop those, and PgBouncer 1.18 crashes if their sender
//!   hangs up first, as tokio-postgres does, and as any sender must when the server is silent.
//! - The connection is closed before the call is cancelled. A cancelled wait for a synchronous replica looks like
//!   success, and a pooler could by then have given the backend to someone else.

use serde::Serialize;

use super::Statement;
use crate::Millis;

/// `pg_stat_activity` shows 1,024 bytes of a statement.
const LONGEST_SHOWN: usize = 900;

/// The time limits of a connection.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "PostgresLimits"),
    schemars(rename = "PostgresLimits")
)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// For connecting. A paused serverless database can take nearly that long to resume.
    pub connect_ms: Millis,
    /// For a hasty attempt to connect, and for a read that can be repeated, on a connection that may be stale.
    pub hasty_ms: Millis,
    /// For a statement. A worker gives its own calls up sooner.
    pub answer_ms: Millis,
    /// For a call that nobody waits for any more to end by itself, which saves its connection.
    pub grace_ms: Millis,
    /// The least time between two warnings from [`what_held_up`].
    pub warning_ms: Millis,
    /// For cancelling a call when the store is no longer used.
    pub parting_ms: Millis,
}

/// The limits of every host.
pub const LIMITS: Limits = Limits {
    connect_ms: 30_000,
    hasty_ms: 2_000,
    answer_ms: 15_000,
    grace_ms: 50,
    warning_ms: 30_000,
    parting_ms: 2_000,
};

impl Statement {
    /// Marks it with its connection's random `tag`.
    #[must_use]
    pub fn tagged(&self, tag: u64) -> Statement {
        // Before a semicolon, each tag would get an entry of its own in pg_stat_statements.
        let (text, comment) = (&self.text, format!("/* leasekit {tag:016x} */"));
        let text = if text.len() > LONGEST_SHOWN { format!("{comment} {text}") } else { format!("{text}; {comment}") };
        Statement { text, parameter: self.parameter.clone() }
    }

    /// Cancels what still runs for the closed connection that had `tag`. Its answer is for [`what_held_up`].
    pub fn cancel(tag: u64) -> Statement {
        // A role that a hook has set may not see its own user's sessions. The tag is split, so that this lacks it.
        Statement::plain(format!(
            "SET LOCAL ROLE NONE; SELECT pg_cancel_backend(pid) || ' ' || wait_event_type || ' ' || wait_event \
             FROM pg_stat_activity \
             WHERE state = 'active' AND strpos(query, '/* leasekit ' || '{tag:016x}') > 0"
        ))
    }
}

/// What to warn of, given the answer to [`Statement::cancel`]. A caller that has timed out knows only that.
pub fn what_held_up(answer: &str) -> Option<&'static str> {
    match answer.split_once(' ')?.1 {
        "IPC SyncRep" => Some(
            "a call to PostgreSQL was cancelled while it waited for a synchronous replica; bring the replica back, or \
             change synchronous_standby_names",
        ),
        wait if wait.starts_with("Lock ") => Some(
            "a call to PostgreSQL was cancelled because a table or a row is locked by another session; find that in \
             pg_locks, and end its transaction",
        ),
        _ => None,
    }
}
