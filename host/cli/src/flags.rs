//! Flags that several commands share.

use std::time::{Duration, SystemTime};

use clap::Args;
use leasekit::{
    Buckets, Store,
    limits::{MAX_CAPACITY, MAX_KEYS},
};
use leasekit_core::stream::Start;
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

use crate::store::StoreAddress;

#[derive(Args)]
pub struct Common {
    /// Where the leases are: sqlite:PATH, dynamodb://TABLE or a postgres:// URL. It is created if it is missing
    #[arg(long, value_name = "STORE", default_value = crate::store::FROM_VARIABLE)]
    pub store: StoreAddress,
    /// Fail if the store is missing, so that a mistyped name cannot start a second fleet
    #[arg(long)]
    pub no_create: bool,
    /// How long a lease outlives its last renewal: 100ms to a day, or to an hour with heartbeats
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration, allow_hyphen_values = true)]
    pub lease_duration: Duration,
    /// Stop with status 3 when CMD first fails, and do not try again
    #[arg(long)]
    pub stop_on_error: bool,
    /// Store the start of a failure's words on its key's row, and not only the exit status. They can quote secrets
    #[arg(long)]
    pub store_error_text: bool,
    /// Renew one row for this worker, in a second table, and not each lease: far cheaper with many keys
    #[arg(long)]
    heartbeats: bool,
    /// Renew each lease, even on PostgreSQL, where heartbeats are the default
    #[arg(long, conflicts_with = "heartbeats")]
    no_heartbeats: bool,
    /// How much this worker can carry, compared with its peers: 1 to 1000000. It needs --heartbeats [default: 1]
    #[arg(long, value_name = "N", value_parser = capacity, allow_hyphen_values = true)]
    pub capacity: Option<u32>,
    /// Where others can reach this worker's work, for `leasekit holder` to print. It needs --heartbeats
    #[arg(long, value_name = "TEXT")]
    pub address: Option<String>,
    /// Serve /livez, /healthz, /readyz and /metrics on HOST:PORT, or on :PORT for every interface
    #[arg(long, value_name = "ADDRESS", value_parser = crate::http::address)]
    pub listen: Option<String>,
}

impl Common {
    pub fn has_heartbeats(&self, store: &dyn Store) -> bool {
        self.heartbeats || (store.heartbeats_by_default() && !self.no_heartbeats)
    }
}

fn capacity(text: &str) -> Result<u32, String> {
    text.parse().map_err(|_| format!("write a whole number from 1 to {MAX_CAPACITY}"))
}

pub fn buckets(text: &str) -> Result<Buckets, String> {
    let count = text.parse().map_err(|_| format!("write a whole number from 1 to {MAX_KEYS}"))?;
    leasekit::buckets(count).map_err(|error| error.to_string())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|_| "write a positive number and a unit, such as 500ms, 10s or 2m".into())
}

/// A time with its offset, or how long from now.
pub fn future_time(text: &str) -> Result<SystemTime, String> {
    let later = humantime::parse_duration(text).ok().and_then(|delay| SystemTime::now().checked_add(delay));
    let time = later.or_else(|| Some(OffsetDateTime::parse(text, &Rfc3339).ok()?.into()));
    time.ok_or_else(|| {
        "write a time with its offset, such as 2027-02-01T09:00:00Z, or how long from now, such as 15m".into()
    })
}

/// A place in a stream, for `consume --from` and `rewind --to`.
pub fn start(text: &str) -> Result<Start, &'static str> {
    match text {
        "oldest" => Ok(Start::Oldest),
        "latest" => Ok(Start::Latest),
        _ => epoch_ms(text)
            .map(Start::Time)
            .ok_or("write oldest, latest, a time such as 2026-03-01T09:00:00Z, or how long ago, such as 15m"),
    }
}

/// Reads a time, a date, or how long ago.
fn epoch_ms(text: &str) -> Option<u64> {
    if let Ok(ago) = humantime::parse_duration(text) {
        return SystemTime::UNIX_EPOCH.elapsed().ok()?.checked_sub(ago)?.as_millis().try_into().ok();
    }
    // The parser takes any character for the T, and `rewind --to` would then read some cursors as times.
    let text = if text.contains(['T', 't']) { text.to_owned() } else { format!("{text}T00:00:00Z") };
    (OffsetDateTime::parse(&text, &Rfc3339).ok()?.unix_timestamp_nanos() / 1_000_000).try_into().ok()
}

/// How long a key waits after CMD has failed.
#[derive(Args)]
pub struct Retry {
    /// How long the fleet leaves a key alone after CMD has failed. It doubles with each failure in a row [default: 0.1 lease durations]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    pub retry_min: Option<Duration>,
    /// The longest such wait [default: 6 lease durations, and for `work` an hour]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    pub retry_max: Option<Duration>,
}
