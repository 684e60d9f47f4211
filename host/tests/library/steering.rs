//! Weights, lookups and orders.

use leasekit::{
    operate::{ChangeOutcome, LeaseState, LockState, operate},
    *,
};

use crate::fixture::*;

on_both_engines!(
    a_heavy_key_goes_to_the_larger_worker_whether_it_is_listed_or_reported,
    what_is_out_of_range_or_lacks_heartbeats_is_refused,
    a_monitor_and_a_directory_know_each_holder,
    another_number_of_buckets_is_refused,
    a_program_drains_itself_and_changes_its_cap,
    an_operator_drains_moves_pauses_and_removes,
);

fn keys() -> Vec<String> {
    buckets(12).unwrap().keys()
}

fn sharing(engine: Engine, store: &store::MemoryStore, name: &str) -> Share {
    engine.share(store).heartbeats(true).keys(keys()).worker(name).address(format!("http://{name}"))
}

async fn holding(worker: &Running, count: usize) {
    until(&format!("it holds {count} keys"), || worker.held().len() == count).await;
}

async fn a_heavy_key_goes_to_the_larger_worker_whether_it_is_listed_or_reported(engine: Engine) {
    for is_listed in [true, false] {
        let store = memory();
        let start = |name, capacity| {
            let heavy = if is_listed { Key::new("bucket-0").weight(33) } else { Key::new("bucket-0") };
            let share = sharing(engine, &store, name).keys(keys().into_iter().map(Key::new).chain([heavy]));
            Running::start(share.capacity(capacity), move |hold| async move {
                if !is_listed && hold.key() == "bucket-0" {
                    hold.report_load(33.0)?;
                }
                hold.signal().cancelled().await;
                Ok(())
            })
        };
        let (small, large) = (start("small", 1), start("large", 3));
        tokio::time::sleep(LEASE * 8).await;
        assert_eq!((small.held().len(), large.held()[0].key()), (11, "bucket-0"));
        let workers = operate(store).status().await.unwrap().workers;
        assert_eq!(workers.iter().map(|it| (it.load, it.capacity)).collect::<Vec<_>>(), [(33, 3), (11, 1)]);
    }
}

async fn what_is_out_of_range_or_lacks_heartbeats_is_refused(engine: Engine) {
    let (plain, beating) = (|| engine.share(&memory()), || engine.share(&memory()).heartbeats(true));
    assert_says(refusal(beating().keys([Key::new("a").weight(0)])).await, "choose 1 to 1000000000");
    assert_says(refusal(beating().capacity(1_000_001)).await, "choose 1 to 1000000");
    assert_says(refusal(beating().address("")).await, "give it 1 to 256");
    for share in [plain().keys([Key::new("a").weight(2)]), plain().capacity(2), plain().address("here")] {
        assert_says(refusal(share).await, "needs heartbeats");
    }
    let polled = Running::idle(plain().keys_from(|| async { Ok([Key::new("a").weight(2)]) }));
    polled.reports("a weight needs heartbeats").await;
    let hold = Running::idle(plain().keys(["a"])).hold("a").await;
    assert_says(hold.report_load(1.0).unwrap_err(), "needs heartbeats");
    assert_says(hold.report_load(f64::NAN).unwrap_err(), "report 0 to 1000000000");
}

async fn a_monitor_and_a_directory_know_each_holder(engine: Engine) {
    let (store, monitor) = (memory(), Monitor::new());
    let routes = directory(store.clone()).await.unwrap();
    let a = Running::idle(sharing(engine, &store, "a").monitor(monitor.clone()));
    let b = Running::idle(sharing(engine, &store, "b"));
    holding(&a, 6).await;
    holding(&b, 6).await;
    tokio::time::sleep(LEASE / 2).await;
    for (worker, address) in [(&a, "http://a"), (&b, "http://b")] {
        for hold in worker.held() {
            let found = operate(store.clone()).holder(hold.key()).await.unwrap();
            assert_eq!(found.as_ref().unwrap().address.as_deref(), Some(address));
            assert_eq!([monitor.holder_of(hold.key()), routes.holder_of(hold.key())], [found.clone(), found]);
            assert_eq!(monitor.held_keys().iter().any(|key| key == hold.key()), address == "http://a");
        }
    }
}

async fn another_number_of_buckets_is_refused(engine: Engine) {
    let (store, [ours, other]) = (memory(), [12, 13].map(|count| buckets(count).unwrap()));
    let worker = Running::idle(sharing(engine, &store, "a"));
    holding(&worker, 12).await;
    let routes = directory(store.clone()).await.unwrap();
    let words = "has 12 buckets, not 13";
    let ran = engine.share(&store).keys(other.keys()).run(|_: Hold| async { Ok(()) }).await;
    assert_says(ran.unwrap_err(), words);
    assert_says(routes.holder_in(other, "ada").unwrap_err(), words);
    assert_says(operate(store.clone()).holder_in(other, "ada").await.unwrap_err(), words);
    assert_says(operate(store.clone()).execute().rebucket(other).await.unwrap_err(), "stop the whole fleet");
    assert_eq!(routes.holder_in(ours, "ada").unwrap().unwrap().address.as_deref(), Some("http://a"));
}

async fn a_program_drains_itself_and_changes_its_cap(engine: Engine) {
    let (store, monitor) = (memory(), Monitor::new());
    monitor.set_max_leases(2).unwrap();
    let a = Running::idle(engine.share(&store).keys(keys()).monitor(monitor.clone()));
    let b = Running::idle(engine.share(&store).keys(keys()));
    holding(&b, 10).await;
    monitor.drain();
    holding(&b, 12).await;
    assert_eq!((monitor.snapshot().state, monitor.snapshot().healthy), (WorkerState::Draining, true));
    monitor.undrain();
    monitor.set_max_leases(None).unwrap();
    holding(&a, 6).await;
    assert_says(monitor.set_max_leases(0).unwrap_err(), "choose 1 or more");
}

async fn an_operator_drains_moves_pauses_and_removes(engine: Engine) {
    let store = memory();
    let operator = || operate(store.clone()).execute();
    let [a, b] = ["a", "b"].map(|name| Running::idle(sharing(engine, &store, name)));
    holding(&a, 6).await;
    assert!(operator().drain("a").await.unwrap().complete && a.held().is_empty());
    b.hold("bucket-0").await.checkpoint("7").await.unwrap();
    assert!(operator().undrain("a").await.unwrap().complete);
    assert!(operator().move_key("bucket-0", "a").await.unwrap().complete);
    assert_eq!(a.hold("bucket-0").await.cursor(), Some("7"));

    operator().pause("bucket-0").await.unwrap();
    assert_eq!(operator().status().await.unwrap().leases[0].state, LeaseState::Paused);
    assert_eq!(operator().resume("bucket-0").await.unwrap().changes[0].outcome, ChangeOutcome::Changed);

    let removed = operator().remove("bucket-0").await.unwrap();
    // Nobody holds it yet, so the removal does not wait to see it come back.
    assert_says(removed.notes.concat(), "creates it again, without its checkpoint");
    assert!(operator().undo(removed.undo.unwrap()).await.unwrap().complete);
    assert_eq!(item(&store, "bucket-0").await["leasekitCursor"]["S"], "7");
}

#[tokio::test(start_paused = true)]
async fn an_evicted_turn_is_over_before_the_next_begins() {
    let store = memory();
    let nightly = || lock(store.clone(), "nightly").lease_duration(LEASE);
    let turn = nightly().acquire().await.unwrap();
    assert_eq!(operate(store.clone()).status().await.unwrap().locks[0].state, LockState::Held);
    let next = async {
        let next = nightly().acquire().await.unwrap();
        assert!(!turn.is_held() && next.token() > turn.token());
    };
    let (evicted, ()) = tokio::join!(operate(store.clone()).execute().evict("nightly"), next);
    assert_eq!(evicted.unwrap().changes[0].outcome, ChangeOutcome::Changed);
}

#[test]
fn buckets_map_text_as_the_stored_sample_does() {
    let samples = include_str!("../../../tests/fixtures/formats/steering/buckets.json");
    for (count, text, key) in serde_json::from_str::<Vec<(u64, String, String)>>(samples).unwrap() {
        assert_eq!(buckets(count).unwrap().key_of(&text), key);
    }
}
