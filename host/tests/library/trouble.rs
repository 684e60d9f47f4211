//! Workers with bad settings, bad rows, bad handlers and a bad store.

use std::{sync::atomic::Ordering::SeqCst, time::Duration};

use leasekit::{limits::*, store::Value, *};

use crate::fixture::*;

on_both_engines!(
    an_impossible_setting_is_refused_before_the_store_is_opened,
    oversized_progress_is_refused_and_the_hold_goes_on,
    a_damaged_row_is_reported_and_left_alone,
    an_outage_ends_holds_on_time_and_the_worker_recovers,
    a_taken_row_refuses_the_checkpoint,
    a_handler_that_fails_or_panics_is_run_again,
    a_row_gets_the_text_of_an_error_only_by_option,
);

async fn an_impossible_setting_is_refused_before_the_store_is_opened(engine: Engine) {
    let store = Switched::default();
    let share = || engine.share(&store);
    for (share, words) in [
        (share().lease_duration(Duration::ZERO), "lease duration"),
        (share().lease_duration(Duration::MAX), "lease duration"),
        (share().wind_up_timeout(Duration::ZERO), "wind-up timeout"),
        (share().leave_timeout(Duration::MAX), "leave timeout"),
        (share().max_leases(0), "max leases"),
        (share().worker(""), "worker name"),
        (share().keys([""; 0]), "list of keys is empty"),
        (share().keys(["k".repeat(MAX_KEY_BYTES + 1)]), "1025 bytes"),
        (share().keys((0..=MAX_KEYS).map(|n| n.to_string())), "more than 100000 keys"),
        (share().keys([Key::new("a").after(["a"])]), "cycle"),
    ] {
        let error = refusal(share).await;
        assert!(matches!(error, Error::Setting(_)));
        assert_says(error, words);
    }
    assert!(!store.opened.load(SeqCst));
}

async fn oversized_progress_is_refused_and_the_hold_goes_on(engine: Engine) {
    let worker = Running::idle(engine.share(&memory()).keys(["a"]));
    let hold = worker.hold("a").await;
    assert_says(hold.checkpoint("x".repeat(MAX_CURSOR_BYTES + 1)).await.unwrap_err(), "65536");
    assert_says(hold.prepare("x", Some(vec![0; MAX_STATE_BYTES + 1])).await.unwrap_err(), "65536");
    hold.checkpoint("x".repeat(MAX_CURSOR_BYTES)).await.unwrap();
}

async fn a_damaged_row_is_reported_and_left_alone(engine: Engine) {
    let store = memory();
    put(&store, "bad", &[("leaseCounter", Value::Text("seven".into()))]).await;
    let before = store.get("bad").await;
    let worker = Running::idle(engine.share(&store).keys(["bad", "good"]));
    worker.hold("good").await;
    worker.reports(r#"row "bad" is skipped until it is mended or deleted: leaseCounter"#).await;
    tokio::time::sleep(LEASE * 3).await;
    assert_eq!(worker.held().len(), 1);
    worker.stop().await;
    assert_eq!(store.get("bad").await, before);
}

async fn an_outage_ends_holds_on_time_and_the_worker_recovers(engine: Engine) {
    let store = Switched::default();
    let worker = Running::idle(engine.share(&store).keys(["a"]));
    let hold = worker.hold("a").await;
    hold.checkpoint("safe").await.unwrap();
    store.down.store(true, SeqCst);
    let down_at = tokio::time::Instant::now();

    let Err(CheckpointError::Lost(lost)) = hold.checkpoint("doomed").await else { panic!("it was acknowledged") };
    assert!(down_at.elapsed() < LEASE);
    assert_eq!((lost.reason(), hold.remaining()), (EndReason::Expired, Duration::ZERO));
    assert!(hold.signal().is_cancelled());
    worker.reports("the store did not answer in time").await;

    tokio::time::sleep(LEASE * 10).await;
    store.down.store(false, SeqCst);
    let next = worker.hold("a").await;
    assert!(next.token() > hold.token() && !hold.is_held());
    assert_eq!(next.cursor(), Some("safe"));
}

async fn a_taken_row_refuses_the_checkpoint(engine: Engine) {
    let store = memory();
    let worker = Running::idle(engine.share(&store).keys(["a"]));
    let hold = worker.hold("a").await;
    put(&store, "a", &[("leaseOwner", Value::Text("thief".into()))]).await;
    assert_says(hold.checkpoint("late").await.unwrap_err(), "someone else took the row");
    assert_eq!(hold.check().unwrap_err().reason(), EndReason::Taken);
}

async fn a_handler_that_fails_or_panics_is_run_again(engine: Engine) {
    let mut runs = 0;
    let worker = Running::start(engine.share(&memory()).keys(["a"]), move |hold| {
        runs += 1;
        assert_ne!(runs, 1, "a bug in the call");
        async move {
            assert_ne!(runs, 2, "a bug in the future");
            if runs == 3 {
                "seven".parse::<u8>()?;
            }
            Ok(hold.finish().await?)
        }
    });
    for words in ["a bug in the call", "a bug in the future", "invalid digit", "the lease is finished"] {
        worker.reports(words).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_panicking_listener_stops_no_renewal() {
    let share = Engine::Native.share(&memory()).keys(["a"]).on_event(|_| panic!("a bug in the listener"));
    let run = share.run(|hold| async move {
        tokio::time::sleep(LEASE * 3).await;
        Ok(hold.finish().await?)
    });
    tokio::time::timeout(LEASE * 4, run).await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn dropping_the_worker_ends_its_holds_and_aborts_its_handlers() {
    let aborted = CancellationToken::new();
    let witness = aborted.clone();
    let worker = Running::start(Engine::Native.share(&memory()).keys(["a"]), move |_| {
        let on_drop = witness.clone().drop_guard();
        async move {
            let _on_drop = on_drop;
            std::future::pending().await
        }
    });
    let hold = worker.hold("a").await;
    worker.task.abort();
    assert!(worker.task.await.unwrap_err().is_cancelled());
    assert!(!hold.is_held() && hold.signal().is_cancelled());
    assert_says(hold.checkpoint("late").await.unwrap_err(), "its worker was dropped");
    until("the handler is dropped", || aborted.is_cancelled()).await;
}

#[tokio::test(start_paused = true)]
async fn a_stop_interrupts_the_opening_of_the_store() {
    let store = Switched::default();
    store.down.store(true, SeqCst);
    let worker = Running::idle(Engine::Native.share(&store));
    until("it is opening", || store.opened.load(SeqCst)).await;
    worker.stop().await;
}

const SECRET_URL: &str = "postgres://app:Hunter2@db/orders";

/// What the row says of a handler's failure.
async fn note_of(share: impl FnOnce(&store::MemoryStore) -> Share, fail: fn() -> Result<(), BoxError>) -> String {
    let store = memory();
    share(&store).keys(["a"]).max_attempts(1).run(|_| async move { fail() }).await.unwrap_err();
    item(&store, "a").await["leasekitError"]["S"].as_str().unwrap().to_owned()
}

async fn a_row_gets_the_text_of_an_error_only_by_option(engine: Engine) {
    let note = note_of(|store| engine.share(store), || Err(SECRET_URL.into())).await;
    assert!(note.starts_with("an error, at 20"), "{note}");
    assert_says(
        note_of(|store| engine.share(store).store_error_text(true), || Err(SECRET_URL.into())).await,
        SECRET_URL,
    );
}

#[tokio::test(start_paused = true)]
async fn a_row_gets_the_type_or_the_code_of_an_error() {
    type Failure = fn() -> Result<(), BoxError>;
    let failures: [(Failure, &str); 5] = [
        (|| Ok(SECRET_URL.parse::<u8>().map(drop)?), "ParseIntError"),
        (|| Err(std::io::Error::new(std::io::ErrorKind::TimedOut, SECRET_URL).into()), "TimedOut"),
        (|| Err(CodedError::new("HTTP 503", SECRET_URL).into()), "HTTP 503"),
        (|| Err(CodedError::new(SECRET_URL, "a misused code").into()), "an error"),
        (|| panic!("{SECRET_URL}"), "a panic"),
    ];
    for (fail, kind) in failures {
        let note = note_of(|store| Engine::Native.share(store), fail).await;
        assert!(note.starts_with(&format!("{kind}, at ")) && !note.contains("Hunter2"), "{note}");
    }
}
