//! What a user can say about the KCL fleet beside a worker.

use serde::{Deserialize, Serialize};

use crate::stores::dynamodb::table::check_name;

/// How a worker behaves beside KCL workers. The default finds out by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct KclSettings {
    /// Whether a KCL 3 leader assigns the leases.
    pub mode: KclMode,
    /// KCL's coordinator table, if it is not the lease table's name with `-CoordinatorState`.
    pub coordinator_table: Option<String>,
    /// KCL's worker metrics table, if it is not the lease table's name with `-WorkerMetricStats`.
    pub metrics_table: Option<String>,
}

/// Whether a KCL 3 leader assigns the leases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum KclMode {
    /// Read KCL's coordinator state, but only once the table shows a write that is not a leasekit worker's.
    #[default]
    Auto,
    /// Read it from the start. Where it cannot be read, follow a leader for as long as KCL workers hold leases.
    Member,
    /// Read nothing, and always plan. This suits KCL 1 and 2.
    Leaderless,
}

impl KclSettings {
    /// States whether a KCL 3 leader assigns the leases.
    #[must_use]
    pub fn mode(self, mode: KclMode) -> KclSettings {
        KclSettings { mode, ..self }
    }

    /// Names KCL's coordinator table.
    #[must_use]
    pub fn coordinator_table(self, name: impl Into<String>) -> KclSettings {
        KclSettings { coordinator_table: Some(name.into()), ..self }
    }

    /// Names KCL's worker metrics table.
    #[must_use]
    pub fn metrics_table(self, name: impl Into<String>) -> KclSettings {
        KclSettings { metrics_table: Some(name.into()), ..self }
    }

    /// Says what is wrong, if anything is.
    pub(crate) fn check(&self) -> Result<(), String> {
        let mut names = [&self.coordinator_table, &self.metrics_table].into_iter().flatten();
        names.try_for_each(|name| check_name(name).map_err(|error| error.message))
    }
}
