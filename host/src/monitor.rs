//! Looking at a running worker from outside, and steering it. It may use `engine` and `base`.

use std::{
    fmt,
    sync::{Arc, Mutex, Weak},
};

use leasekit_core::{
    Now,
    base::InvalidSetting,
    fleet::directory::Holder,
    worker::{Input, Key, MONITOR_REUSED, Snapshot, check_max_leases},
};

use crate::{
    base::{clock::Clock, driver::Inbox, panics::locked},
    engine::Watched,
};

/// Shows how one worker is and who holds what, and steers that worker. Clones belong to the same worker.
///
/// No method makes a request, and each works from any thread even if the worker's runtime is stuck.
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
pub struct Monitor(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    watched: Option<Attached>,
    /// The last of each kind, for a worker that starts later or starts again.
    orders: Vec<Input>,
}

struct Attached {
    machine: Weak<Mutex<dyn Watched>>,
    clock: Clock,
    inbox: Inbox<Input>,
}

impl Monitor {
    /// A monitor that shows a stopped worker until it is given to [`Share::monitor`](crate::Share::monitor).
    pub fn new() -> Monitor {
        Monitor::default()
    }

    /// How the worker is now.
    pub fn snapshot(&self) -> Snapshot {
        let has_run = locked(&self.0).watched.is_some();
        let snapshot = self.read(|machine, now| machine.snapshot(now));
        snapshot.unwrap_or_else(|| if has_run { Snapshot::default() } else { Snapshot::unstarted() })
    }

    /// The keys on which the worker has a valid hold now, in no particular order.
    pub fn held_keys(&self) -> Vec<String> {
        self.read(|machine, now| machine.held_keys(now)).unwrap_or_default()
    }

    /// Who holds `key`, as the worker last saw it. It is a hint, so whoever gets a request must check its own hold.
    pub fn holder_of(&self, key: &str) -> Option<Holder> {
        self.read(|machine, now| machine.holder_of(key, now))
    }

    /// Makes the worker ask [for its keys](crate::Share::keys_from) now, and start those that are new.
    pub fn refresh_keys(&self) {
        self.order(Input::RefreshKeys {});
    }

    /// Replaces a fixed list, for the command's keys file.
    #[doc(hidden)]
    pub fn set_keys(&self, keys: Vec<Key>) {
        self.order(Input::SetKeys { keys });
    }

    /// Makes the worker hand every lease over, and stay up and healthy. It is done when it [holds none](Monitor::held_keys).
    pub fn drain(&self) {
        self.order(Input::Drain { on: true });
    }

    /// Ends a drain, so that the worker takes its share again.
    pub fn undrain(&self) {
        self.order(Input::Drain { on: false });
    }

    /// Changes the most leases that the worker holds; `None` is no limit. It hands over what is above that.
    ///
    /// # Errors
    ///
    /// If it is 0.
    pub fn set_max_leases(&self, most: impl Into<Option<u32>>) -> Result<(), InvalidSetting> {
        let most = most.into();
        check_max_leases(most).map(|()| self.order(Input::SetMaxLeases { most }))
    }

    fn read<T>(&self, read: impl FnOnce(&mut dyn Watched, Now) -> Option<T>) -> Option<T> {
        let state = locked(&self.0);
        let Attached { machine, clock, .. } = state.watched.as_ref()?;
        read(&mut *locked(&*machine.upgrade()?), clock.now())
    }

    fn order(&self, order: Input) {
        let mut state = locked(&self.0);
        if let Some(watched) = &state.watched {
            watched.inbox.send(order.clone());
        }
        state.orders.retain(|former| std::mem::discriminant(former) != std::mem::discriminant(&order));
        state.orders.push(order);
    }

    pub(crate) fn attach(&self, machine: &Arc<Mutex<dyn Watched>>, clock: Clock, inbox: Inbox<Input>) {
        let mut state = locked(&self.0);
        for order in &state.orders {
            inbox.send(order.clone());
        }
        let former = state.watched.replace(Attached { machine: Arc::downgrade(machine), clock, inbox });
        if former.is_some_and(|former| former.machine.strong_count() > 0) {
            tracing::warn!(target: "leasekit", "{MONITOR_REUSED}");
        }
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Monitor").finish_non_exhaustive()
    }
}
