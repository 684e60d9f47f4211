//! A worker whose handlers keep the runtime busy slows down, and keeps its holds.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::FutureExt;
use leasekit::*;

use crate::fixture::*;

/// Moves the paused clock without giving the thread up.
fn compute(time: Duration) {
    tokio::time::advance(time).now_or_never();
}

#[tokio::test(start_paused = true)]
async fn handlers_that_compute_for_longer_than_the_lease_between_them_lose_no_hold() {
    let (runs, keys) = (Arc::new(AtomicUsize::new(0)), (0..24).map(|n| format!("k{n}")));
    let counted = runs.clone();
    let worker = Running::start(Engine::Native.share(&memory()).keys(keys), move |hold| {
        let runs = counted.clone();
        async move {
            while !hold.signal().is_cancelled() {
                compute(LEASE / 20);
                runs.fetch_add(1, SeqCst);
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            Ok(())
        }
    });
    while runs.load(SeqCst) < 200 {
        tokio::time::sleep(LEASE / 10).await;
    }
    assert_eq!((worker.held().len(), worker.holds.lock().unwrap().len()), (24, 24));
    worker.stop().await;
}
