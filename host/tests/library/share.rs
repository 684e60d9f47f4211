//! Workers on a healthy store.

use std::sync::{Arc, Mutex};

use leasekit::{store::Value, *};

use crate::fixture::*;

on_both_engines!(
    a_handoff_carries_the_last_checkpoint,
    children_wait_and_the_worker_stops_when_all_is_finished,
    a_prepared_checkpoint_reaches_the_next_holder,
    a_shard_has_a_position_and_keeps_unknown_attributes,
    polled_keys_come_and_go_and_a_failed_listing_removes_nothing,
    the_cap_is_kept,
    a_failure_during_a_wind_up_is_reported_and_a_loss_is_none,
    a_hurried_stop_ends_a_deaf_handler_on_time,
);

async fn a_handoff_carries_the_last_checkpoint(engine: Engine) {
    let store = memory();
    let worker = |name: &str| {
        Running::start(engine.share(&store).keys(["a", "b", "c", "d"]).worker(name), |hold| async move {
            hold.signal().cancelled().await;
            Ok(hold.checkpoint(format!("left by {}", hold.token())).await?)
        })
    };
    let first = worker("first");
    until("one has all", || first.held().len() == 4).await;
    let before = first.held();
    let second = worker("second");
    until("each has two", || first.held().len() == 2 && second.held().len() == 2).await;
    for hold in second.held() {
        let former = before.iter().find(|former| former.key() == hold.key()).unwrap();
        assert_eq!(former.wind_up_reason(), Some(WindUpReason::Handoff));
        assert_eq!(former.check().unwrap_err().reason(), EndReason::Released);
    }

    first.stop().await;
    until("the other has all", || second.held().len() == 4).await;
    for former in before {
        let hold = second.hold(former.key()).await;
        assert!(hold.token() > former.token());
        assert_eq!(hold.cursor().unwrap(), format!("left by {}", former.token()));
        assert!(matches!(former.checkpoint("late").await, Err(CheckpointError::Lost(_))));
    }
}

async fn children_wait_and_the_worker_stops_when_all_is_finished(engine: Engine) {
    let worker = Running::idle(engine.share(&memory()).keys([Key::new("child").after(["parent"]), "parent".into()]));
    let parent = worker.hold("parent").await;
    worker.reports(r#""child" waits for ["parent"]"#).await;
    tokio::time::sleep(LEASE * 3).await;
    assert_eq!(worker.held().len(), 1);

    parent.finish().await.unwrap();
    assert_eq!(parent.ended().await.reason(), EndReason::Finished);
    worker.hold("child").await.finish().await.unwrap();
    worker.task.await.unwrap().unwrap();
}

async fn a_prepared_checkpoint_reaches_the_next_holder(engine: Engine) {
    let store = memory();
    let first = Running::idle(engine.share(&store).keys(["a"]));
    let hold = first.hold("a").await;
    assert_eq!((hold.cursor(), hold.position(), hold.prepared()), (None, None, None));
    hold.checkpoint("SHARD_END").await.unwrap();
    hold.prepare("next", Some(vec![0, 255])).await.unwrap();
    first.stop().await;

    let second = Running::idle(engine.share(&store));
    let hold = second.hold("a").await;
    assert_eq!((hold.cursor(), hold.position()), (Some("SHARD_END"), None));
    assert_eq!(hold.prepared(), Some(&Prepared::new("next".into(), Some(vec![0, 255]))));
}

async fn a_shard_has_a_position_and_keeps_unknown_attributes(engine: Engine) {
    let (store, number) = (memory(), |digits: &str| Value::Number(digits.into()));
    let shard = [
        ("leaseCounter", number("9007199254740993")),
        ("ownerSwitchesSinceCheckpoint", number("0")),
        ("checkpoint", Value::Text("500".into())),
        ("checkpointSubSequenceNumber", number("2")),
        ("theirs", Value::Bytes(vec![1, 2, 3])),
    ];
    put(&store, "shardId-0", &shard).await;
    let worker = Running::idle(engine.share(&store));
    let hold = worker.hold("shardId-0").await;
    assert_eq!((hold.token(), hold.position()), (9_007_199_254_740_994, Position::new("500", 2).ok()));
    assert!(matches!(hold.checkpoint("page-2").await, Err(CheckpointError::Refused(_))));
    hold.checkpoint("600").await.unwrap();
    worker.stop().await;

    let row = item(&store, "shardId-0").await;
    assert_eq!((&row["checkpoint"]["S"], &row["theirs"]["B"]), (&"600".into(), &"AQID".into()));
}

async fn polled_keys_come_and_go_and_a_failed_listing_removes_nothing(engine: Engine) {
    let listed = Arc::new(Mutex::new(vec!["a"]));
    let source = listed.clone();
    let worker = Running::idle(engine.share(&memory()).keys_from(move || {
        let keys = source.lock().unwrap().clone();
        assert_ne!(keys, ["panic"], "a bug in the listing");
        async move { if keys == ["fail"] { Err("the directory is down".into()) } else { Ok(keys) } }
    }));
    let hold = worker.hold("a").await;
    for (keys, words) in [("fail", "the directory is down"), ("panic", "a bug in the listing"), ("", "a key is empty")]
    {
        *listed.lock().unwrap() = vec![keys];
        worker.reports(words).await;
        tokio::time::sleep(LEASE * 2).await;
        assert!(hold.is_held());
    }
    *listed.lock().unwrap() = vec!["b"];
    worker.hold("b").await;
    hold.ended().await;
    assert_eq!(hold.wind_up_reason(), Some(WindUpReason::Removed));
}

async fn the_cap_is_kept(engine: Engine) {
    let worker = Running::idle(engine.share(&memory()).keys(["a", "b", "c"]).max_leases(2));
    tokio::time::sleep(LEASE * 5).await;
    assert_eq!((worker.held().len(), worker.holds.lock().unwrap().len()), (2, 2));
}

async fn a_hurried_stop_ends_a_deaf_handler_on_time(engine: Engine) {
    let (store, hurry) = (memory(), CancellationToken::new());
    let share = engine.share(&store).keys(["a"]).hurry_on(hurry.clone()).wind_up_timeout(LEASE / 10);
    let worker = Running::start(share, |_| std::future::pending());
    let hold = worker.hold("a").await;
    let deadline = hold.deadline();
    hurry.cancel();
    hold.deadline_changed(deadline).await;
    assert_eq!(hold.wind_up_reason(), Some(WindUpReason::Stopping));
    // The wall clock is not paused, and takes its share.
    assert!((LEASE / 20..=LEASE / 10).contains(&hold.remaining()));
    assert_eq!(hold.ended().await.reason(), EndReason::WindUpTimeout);
    worker.task.await.unwrap().unwrap();
    assert!(item(&store, "a").await.get("leaseOwner").is_none());
}

async fn a_failure_during_a_wind_up_is_reported_and_a_loss_is_none(engine: Engine) {
    let worker = Running::start(engine.share(&memory()).keys(["flush", "loss"]), |hold| async move {
        if hold.key() == "loss" {
            hold.finish().await?;
            hold.checkpoint("late").await?;
        }
        hold.signal().cancelled().await;
        Err("the flush failed".into())
    });
    worker.hold("flush").await;
    worker.reports("the lease is finished").await;
    let events = worker.events.clone();
    worker.stop().await;
    let mut events = events.lock().unwrap();
    events.retain(|event| matches!(event, Event::HandlerFailed { .. }));
    assert_eq!(*events, [Event::HandlerFailed { key: "flush".into(), error: "the flush failed".into() }]);
}
