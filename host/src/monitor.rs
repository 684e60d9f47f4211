//! Looking at a running worker from outside.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, Weak},
};

use leasekit_core::{Millis, worker::Snapshot};

use crate::{clock::Clock, engine::Machine, panics::locked};

/// A shard's lag is reported once per lease duration. After this many, the shard has left the worker.
const LAG_LIFETIME: Millis = 3;

/// Shows how one worker is, for health checks and metrics. Clones show the same worker.
///
/// ```
/// let monitor = leasekit::Monitor::new();
/// let worker = leasekit::share(leasekit::memory()).monitor(monitor.clone());
/// // In the handlers of /healthz and /metrics:
/// let status = if monitor.snapshot().healthy { 200 } else { 503 };
/// let body = monitor.snapshot().prometheus();
/// # assert!(status == 503 && body.contains("leasekit_leases_held 0"));
/// ```
#[derive(Clone, Default)]
pub struct Monitor(Arc<Mutex<Option<Watched>>>);

struct Watched {
    machine: Weak<Mutex<Machine>>,
    clock: Clock,
    lease_duration: Millis,
    /// Each shard's lag, and until when it counts.
    lags: HashMap<(String, String), (Millis, Millis)>,
}

impl Monitor {
    /// A monitor that shows a stopped worker until it is given to [`Share::monitor`](crate::Share::monitor).
    pub fn new() -> Monitor {
        Monitor::default()
    }

    /// How the worker is now. It makes no request, and works from any thread even if the worker's runtime is stuck.
    pub fn snapshot(&self) -> Snapshot {
        let snapshot = locked(&self.0).as_ref().and_then(|watched| {
            let now = watched.clock.now();
            let mut snapshot = locked(&*watched.machine.upgrade()?).snapshot(now)?;
            let lags = watched.lags.values().filter(|(_, until)| *until > now.monotonic);
            snapshot.lag_ms = lags.map(|(lag, _)| *lag).max();
            Some(snapshot)
        });
        snapshot.unwrap_or_default()
    }

    pub(crate) fn attach(&self, machine: &Arc<Mutex<Machine>>, clock: Clock, lease_duration: Millis) {
        *locked(&self.0) =
            Some(Watched { machine: Arc::downgrade(machine), clock, lease_duration, lags: HashMap::new() });
    }

    #[cfg_attr(not(feature = "kinesis"), expect(dead_code))]
    pub(crate) fn note_lag(&self, stream: &str, shard: &str, lag: Millis) {
        if let Some(Watched { clock, lease_duration, lags, .. }) = &mut *locked(&self.0) {
            let now = clock.now().monotonic;
            if lags.insert((stream.into(), shard.into()), (lag, now + LAG_LIFETIME * *lease_duration)).is_none() {
                lags.retain(|_, (_, until)| *until > now);
            }
        }
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Monitor").finish_non_exhaustive()
    }
}
