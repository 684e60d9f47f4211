//! Back-offs, keys that come and go, and semaphores through the Rust host. Their rules are tested in the simulator.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use leasekit::{Hold, Monitor, RetryAfter, lock, memory, share};
use tokio::time::{Instant, sleep};

#[tokio::test(start_paused = true)]
async fn the_policy_or_the_error_says_when_a_key_runs_again() {
    let (began, tries) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let worker = share(memory()).keys(["named", "plain"]).retry(Duration::from_secs(30), None);
    let handler = |hold: Hold| {
        tries.lock().unwrap().push((hold.key().to_owned(), began.elapsed().as_secs() / 10));
        async move {
            match hold.key() {
                _ if began.elapsed().as_secs() > 5 => Ok(hold.finish().await?),
                "named" => Err(RetryAfter::new(Duration::from_secs(100), "429").into()),
                _ => Err("down".into()),
            }
        }
    };
    worker.run(handler).await.unwrap();
    assert_eq!(tries.lock().unwrap()[2..], [("plain".into(), 3), ("named".into(), 10)]);
}

#[tokio::test(start_paused = true)]
async fn a_refresh_starts_a_new_key_at_once() {
    let (monitor, keys) = (Monitor::new(), Arc::new(Mutex::new(vec!["a"])));
    let listed = keys.clone();
    let worker = share(memory()).monitor(monitor.clone());
    let worker = worker.keys_from(move || std::future::ready(Ok(listed.lock().unwrap().clone())));
    tokio::spawn(worker.run(|_| std::future::pending()));
    sleep(Duration::from_secs(2)).await;
    keys.lock().unwrap().push("b");
    monitor.refresh_keys();
    sleep(Duration::from_millis(50)).await;
    assert_eq!(monitor.held_keys().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_semaphore_has_as_many_turns_as_permits() {
    let store = memory();
    let partner = lock(store.clone(), "partner").permits(2);
    let (first, _second) = (partner.acquire().await.unwrap(), partner.acquire().await.unwrap());
    let rival = lock(store.clone(), "partner").permits(2);
    assert!(rival.try_acquire().await.unwrap().is_none());
    let refusal = lock(store, "partner").permits(3).acquire().await.unwrap_err();
    assert!(refusal.to_string().contains("with 2 as its number of permits"), "{refusal}");
    first.release().await.unwrap();
    assert!(rival.try_acquire().await.unwrap().is_some());
}
