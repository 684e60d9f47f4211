//! Workers that renew one row of their own.

use leasekit::{
    operate::{FindingKind, operate},
    store::*,
    *,
};

use crate::fixture::*;

on_both_engines!(
    keys_are_kept_without_renewals_and_handed_over_with_their_checkpoints,
    a_worker_whose_row_is_fenced_stops_and_comes_back,
    the_leases_of_a_dead_worker_are_stranded_until_a_rescue,
    heartbeats_name_what_they_lack,
);

const KEYS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

async fn holding_all(share: Share) -> Running {
    let worker = Running::idle(share.keys(KEYS));
    until("it holds every key", || worker.held().len() == KEYS.len()).await;
    worker
}

async fn keys_are_kept_without_renewals_and_handed_over_with_their_checkpoints(engine: Engine) {
    let store = memory();
    let first = holding_all(engine.share(&store).heartbeats(true)).await;
    first.hold("a").await.checkpoint("7").await.unwrap();
    let row = item(&store, "a").await;
    tokio::time::sleep(LEASE * 5).await;
    assert_eq!((item(&store, "a").await, first.holds.lock().unwrap().len()), (row, KEYS.len()));
    assert_eq!(first.held().len(), KEYS.len());

    let second = Running::idle(engine.share(&store).heartbeats(true).keys(KEYS));
    until("they share", || second.held().len() == KEYS.len() / 2).await;
    first.stop().await;
    assert_eq!(second.hold("a").await.cursor(), Some("7"));
}

async fn a_worker_whose_row_is_fenced_stops_and_comes_back(engine: Engine) {
    let store = memory();
    let worker = holding_all(engine.share(&store).heartbeats(true)).await;
    let hold = worker.hold("a").await;
    let id = item(&store, "a").await["leaseOwner"]["S"].as_str().unwrap().to_owned();
    put(&store.worker_rows().unwrap(), &id, &[("dead", Value::Text("fenced".into()))]).await;
    worker.reports("fenced or deleted").await;
    assert!(!hold.is_held() && hold.signal().is_cancelled());
    assert!(worker.hold("a").await.token() > hold.token());
}

async fn the_leases_of_a_dead_worker_are_stranded_until_a_rescue(engine: Engine) {
    let store = memory();
    holding_all(engine.share(&store).heartbeats(true)).await.task.abort();
    let heir = Running::idle(engine.share(&store).keys(KEYS));
    let findings = operate(store.clone()).doctor().await.unwrap().findings;
    assert!(findings.iter().any(|finding| finding.kind == FindingKind::Stranded), "{findings:?}");

    assert_eq!(operate(store.clone()).rescue().await.unwrap().changes.len(), KEYS.len());
    tokio::time::sleep(LEASE * 3).await;
    assert!(heir.held().is_empty());
    assert!(operate(store.clone()).execute().rescue().await.unwrap().complete);
    until("the heir holds every key", || heir.held().len() == KEYS.len()).await;
}

async fn heartbeats_name_what_they_lack(engine: Engine) {
    let error = refusal(engine.share(&Switched::default()).keys(KEYS).heartbeats(true)).await;
    assert!(error.to_string().contains("worker_rows"), "{error}");
    let error = refusal(engine.share(&memory()).keys(KEYS).heartbeats(true).lease_duration(LEASE * 4)).await;
    assert!(error.to_string().contains("heartbeats"), "{error}");
}
