//! Sharing the runtime's threads between handlers that compute and the calls that keep their holds.
//!
//! A runtime runs every task that is ready before it looks at its sockets and timers again. So once handlers have kept
//! its threads busy for a while, they wait in line until the store's calls have come back.

use std::{
    collections::BTreeSet,
    future::poll_fn,
    pin::pin,
    sync::{Arc, Mutex},
    task::Poll,
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio::{
    runtime::Handle,
    time::{Instant, sleep},
};

use super::panics::locked;

/// A shorter poll is not counted.
const LEAST_WORK: Duration = Duration::from_millis(1);
/// How long each thread may compute between two rests.
const PATIENCE: Duration = Duration::from_millis(100);
/// Time for the worker to see its timers, and to start the calls that are due.
const SHORTEST_REST: Duration = Duration::from_millis(2);
/// For a store that does not answer. Handlers never wait for longer than they have run.
const LONGEST_REST: Duration = Duration::from_secs(1);

/// The numbers of the calls under way, and the last one given out. Every worker yields to all of them.
static CALLS: Mutex<(BTreeSet<u64>, u64)> = Mutex::new((BTreeSet::new(), 0));

struct Call(u64);

impl Drop for Call {
    fn drop(&mut self) {
        locked(&CALLS).0.remove(&self.0);
    }
}

/// Makes handlers yield to a call, from now until it ends.
pub(crate) fn prefer<F: Future>(call: F) -> impl Future<Output = F::Output> {
    let (under_way, last) = &mut *locked(&CALLS);
    *last += 1;
    under_way.insert(*last);
    let registered = Call(*last);
    async move {
        let _registered = registered;
        call.await
    }
}

#[derive(Clone, Default)]
pub(crate) struct Pacer(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// For how long each thread has computed since the last rest.
    worked: Mutex<Duration>,
    /// First come, first served.
    line: tokio::sync::Mutex<()>,
}

impl Pacer {
    /// Runs `work`, and makes it wait its turn whenever it is woken while a rest is due.
    pub fn pace<F: Future + Send>(&self, work: F) -> impl Future<Output = F::Output> + Send + use<F> {
        let shared = self.0.clone();
        async move {
            let (mut work, mut turn) = (pin!(work), None::<BoxFuture<'_, ()>>);
            poll_fn(|cx| {
                if turn.is_none() && (shared.is_rest_due() || shared.line.try_lock().is_err()) {
                    turn = Some(Box::pin(shared.turn()));
                }
                if turn.as_mut().is_some_and(|turn| turn.as_mut().poll(cx).is_pending()) {
                    return Poll::Pending;
                }
                turn = None;
                let began = Instant::now();
                let polled = work.as_mut().poll(cx);
                shared.count(began.elapsed());
                polled
            })
            .await
        }
    }
}

impl Shared {
    fn count(&self, took: Duration) {
        if took >= LEAST_WORK {
            *locked(&self.worked) += took / Handle::current().metrics().num_workers() as u32;
        }
    }

    fn is_rest_due(&self) -> bool {
        *locked(&self.worked) >= PATIENCE
    }

    async fn turn(&self) {
        let first_in_line = self.line.lock().await;
        if self.is_rest_due() {
            let ends_at = Instant::now() + LONGEST_REST.min(*locked(&self.worked));
            sleep(SHORTEST_REST).await;
            let newest = locked(&CALLS).1;
            let is_awaited = || locked(&CALLS).0.first().is_some_and(|oldest| *oldest <= newest);
            while is_awaited() && Instant::now() < ends_at {
                sleep(LEAST_WORK).await;
            }
            *locked(&self.worked) = Duration::ZERO;
        }
        drop(first_in_line);
        // The task that a thread woke last runs next on that thread, and no other can take it. That must not be the
        // next in line, or handlers would compute one at a time.
        tokio::spawn(async {});
    }
}

/// For a loop over work that may never wait.
#[cfg(feature = "_streams")]
pub(crate) struct Pauses(Instant);

#[cfg(feature = "_streams")]
impl Pauses {
    pub fn new() -> Pauses {
        Pauses(Instant::now())
    }

    pub async fn take_if_due(&mut self) {
        if self.0.elapsed() >= PATIENCE / 2 {
            tokio::task::yield_now().await;
            self.0 = Instant::now();
        }
    }
}
