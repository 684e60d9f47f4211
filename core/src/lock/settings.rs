//! How a contender is set up, and what makes a setup impossible.

use serde::Deserialize;

use super::{Period, announcement::Announcement};
use crate::{
    Millis,
    base::{
        InvalidSetting,
        limits::{MAX_CURSOR_BYTES, MAX_DURATION_MS, MIN_DURATION_MS},
        setting::{check_duration, check_worker_name},
        text::excerpt,
        time::DEFAULT_LEASE_DURATION_MS,
        zone,
    },
};

/// The longest name of a lock, an election or a service. With its prefix, a name still fits in a row's key.
pub(super) const MAX_NAME_BYTES: usize = 1000;

/// On a store, every renewal carries the entries of all holders.
const MAX_PERMITS: u32 = 100;

/// A contender's setup. `None` means the default, and D is the lease duration.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "TurnSettings"),
    schemars(rename = "TurnSettings")
)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The lock or election. On etcd it is the name that `etcdctl` takes, and on ZooKeeper the path that Curator takes.
    pub name: String,
    /// What the contender is for.
    pub role: Role,
    /// For a lock: how many turns there can be at a time; 1 by default.
    pub permits: Option<u32>,
    /// Whether the host takes [`Request::Listen`](super::Request::Listen).
    pub can_listen: bool,
    /// The protocol to speak.
    pub backend: Backend,
    /// A name for people to read; `worker` by default. The contender's id is this, `#` and a nonce.
    pub worker: Option<String>,
    /// What observers of an election see; the contender's id by default.
    pub value: Option<String>,
    /// The services that a candidate registers as it comes to lead, each with its address.
    pub services: Vec<(String, String)>,
    /// For a lock on a store: it is taken only if the work for this period is not done.
    pub period: Option<Period>,
    /// The zone whose clocks a fixed period follows; by default the one on the row.
    pub time_zone: Option<String>,
    /// The host's own zone, which a row gets at its first run unless another is given; UTC by default.
    pub local_time_zone: Option<String>,
    /// How long to wait; for ever by default. 0 is a try. An observer with any limit stops at its first finding.
    /// By default a contender for a period waits only for turns that are for something else.
    pub wait_ms: Option<Millis>,
    /// How long a hold outlives its last renewal; 10 s by default. etcd and ZooKeeper may grant another.
    pub lease_duration_ms: Option<Millis>,
    /// The time from one renewal to the next; D/3 by default, and at most D/2.
    pub renew_interval_ms: Option<Millis>,
    /// The pause after a failed request. By default it grows from D/100 to D/10.
    pub retry_delay_ms: Option<Millis>,
    /// How long a holder waits for an answer; by default D/5, and D/3 after a failure.
    pub renew_timeout_ms: Option<Millis>,
    /// How long anyone else waits for an answer; by default D/3, and at least 2 s.
    pub request_timeout_ms: Option<Millis>,
    /// How long an observer waits for an answer, and a waiter for a watch to start; the request timeout by default.
    pub observe_timeout_ms: Option<Millis>,
    /// On a store: how far any machine's wall clock can be from the true time. With it, one read proves a holder dead.
    pub max_clock_skew_ms: Option<Millis>,
    /// What the last contender for this name in this process left, on the same monotonic clock. Empty at first.
    pub memo: String,
}

/// What a contender is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// To hold a lock.
    #[default]
    Lock,
    /// To lead an election.
    Candidate,
    /// To learn who leads an election.
    Observer,
}

/// Where turns are decided.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Backend {
    /// In one row of a store.
    #[default]
    Store,
    /// In etcd, as `etcdctl lock` and `etcdctl elect` do it.
    Etcd(Etcd),
    /// In ZooKeeper, as Curator's `InterProcessSemaphoreMutex` and `LeaderLatch` do it.
    Zookeeper,
}

/// How to reach an etcd cluster.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default)]
pub struct Etcd {
    /// The members' client URLs, such as `https://etcd-1:2379`. After a failure the next one is used.
    pub endpoints: Vec<String>,
    /// The user to authenticate as, if any.
    pub user: Option<String>,
    /// That user's password.
    pub password: String,
}

pub(super) fn check_name(what: &str, name: &str) -> Result<(), InvalidSetting> {
    match name.len() {
        1..=MAX_NAME_BYTES => Ok(()),
        size => Err(InvalidSetting(format!("the {what} has {size} bytes; give it 1 to {MAX_NAME_BYTES}"))),
    }
}

impl Settings {
    /// The defaults, on a store.
    pub fn new(name: impl Into<String>, role: Role) -> Settings {
        Settings { name: name.into(), role, ..Settings::default() }
    }

    /// Checks everything, so that a host can refuse before it connects.
    pub fn check(&self) -> Result<(), InvalidSetting> {
        check_name("name", &self.name)?;
        check_worker_name(self.worker.as_deref())?;
        check_duration("lease duration", self.lease_duration_ms, MIN_DURATION_MS)?;
        let duration = self.lease_duration_ms.unwrap_or(DEFAULT_LEASE_DURATION_MS);
        for (name, value, least, most) in [
            ("renew interval", self.renew_interval_ms, 1, duration / 2),
            ("retry delay", self.retry_delay_ms, 1, duration / 2),
            ("renew timeout", self.renew_timeout_ms, 1, duration),
            ("request timeout", self.request_timeout_ms, 1, MAX_DURATION_MS),
            ("observe timeout", self.observe_timeout_ms, 1, MAX_DURATION_MS),
            ("max clock skew", self.max_clock_skew_ms, 0, MAX_DURATION_MS),
        ] {
            if let Some(value) = value.filter(|value| !(least..=most).contains(value)) {
                return Err(InvalidSetting(format!(
                    "the {name} is {value} ms; with a lease duration of {duration} ms, choose {least} to {most} ms"
                )));
            }
        }
        if let Some(size) = self.value.as_ref().map(String::len).filter(|size| *size > MAX_CURSOR_BYTES) {
            return Err(InvalidSetting(format!("the value has {size} bytes; keep it to {MAX_CURSOR_BYTES}")));
        }
        Announcement::new(self.value.clone().unwrap_or_default(), &self.services).map_err(InvalidSetting)?;
        match self.permits {
            Some(permits) if !(1..=MAX_PERMITS).contains(&permits) => {
                return Err(InvalidSetting(format!("the number of permits is {permits}; choose 1 to {MAX_PERMITS}")));
            }
            Some(_) if self.role != Role::Lock || self.period.is_some() => {
                return Err(InvalidSetting("only a lock has permits; leave them out".into()));
            }
            _ => {}
        }
        self.period.iter().try_for_each(Period::check)?;
        self.time_zone.as_deref().map_or(Ok(()), zone::check_name)?;
        match &self.backend {
            _ if self.time_zone.is_some() && matches!(self.period, None | Some(Period::Named(_))) => {
                Err(InvalidSetting("a named period has no time zone; leave it out".into()))
            }
            backend if self.period.is_some() && (*backend != Backend::Store || self.role != Role::Lock) => Err(
                InvalidSetting("only a lock's row can record a run; give a store, and not etcd or ZooKeeper".into()),
            ),
            Backend::Store => Ok(()),
            Backend::Etcd(cluster) => cluster.check(),
            Backend::Zookeeper => super::zookeeper::check_path(&self.name),
        }
    }
}

impl Etcd {
    fn check(&self) -> Result<(), InvalidSetting> {
        let is_url = |endpoint: &&String| {
            let rest = endpoint.strip_prefix("http://").or_else(|| endpoint.strip_prefix("https://"));
            let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"?#,".contains(&byte);
            rest.is_some_and(|rest| !rest.is_empty() && rest.bytes().all(is_plain))
        };
        let fault = match self.endpoints.iter().find(|endpoint| !is_url(endpoint)) {
            // It is not quoted, because it would show the password.
            _ if self.endpoints.iter().any(|endpoint| endpoint.contains('@')) => {
                "an etcd endpoint has a user in it; set the user and the password by themselves".to_owned()
            }
            Some(endpoint) => {
                // A query can have one too.
                let endpoint = endpoint.split_inclusive('?').next().unwrap_or_default();
                format!("{:?} is no etcd endpoint; write http://HOST:PORT or https://HOST:PORT", excerpt(endpoint))
            }
            None if self.endpoints.is_empty() => "the list of etcd endpoints is empty; give at least one".to_owned(),
            None => return Ok(()),
        };
        Err(InvalidSetting(fault))
    }
}
