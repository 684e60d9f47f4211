//! The time and the randomness that the core is given.

use std::time::{Duration, SystemTime};

use leasekit_core::{Millis, Now};
use tokio::time::Instant;

/// Both clocks. The monotonic one is tokio's, so a test that pauses time pauses leases too.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    origin: Instant,
}

impl Clock {
    pub fn start() -> Clock {
        Clock { origin: Instant::now() }
    }

    pub fn now(self) -> Now {
        let since_epoch = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Now { monotonic: millis(self.origin.elapsed()), wall: millis(since_epoch) }
    }

    pub fn instant(self, monotonic: Millis) -> Instant {
        self.origin + Duration::from_millis(monotonic)
    }

    /// Sleeps until the monotonic clock reads `at`, or for ever if there is no such time.
    pub async fn sleep_until(self, at: Option<Millis>) {
        match at {
            Some(at) => tokio::time::sleep_until(self.instant(at)).await,
            None => std::future::pending().await,
        }
    }
}

pub(crate) fn millis(duration: Duration) -> Millis {
    duration.as_millis().try_into().unwrap_or(Millis::MAX)
}

/// Two workers with one seed would have one identity, so there is no weaker source to fall back on.
pub(crate) fn random_seed() -> u64 {
    getrandom::u64().expect("the operating system supplies random numbers")
}
