//! The testing kit, and through its stream a consumer's handlers.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use leasekit::{
    BoxError, CancellationToken, CheckpointError, Error, WindUpReason, memory, share,
    testing::{LastBatch, MemoryStream, TestBatch, TestHold},
};
use tokio::time::sleep;

#[tokio::test]
async fn a_hold_stores_and_refuses_as_a_workers_does() -> Result<(), BoxError> {
    let test = TestHold::new("a", Some("3"));
    let hold = test.hold();
    test.wind_up();
    assert_eq!((hold.cursor(), hold.wind_up_reason()), (Some("3"), Some(WindUpReason::Handoff)));
    hold.checkpoint("4").await?;
    assert!(matches!(hold.checkpoint("x".repeat(1 << 20)).await, Err(CheckpointError::Refused(_))));
    hold.finish().await?;
    assert_eq!((test.checkpoints(), test.is_finished(), hold.is_held()), (vec!["4".into()], true, false));
    Ok(())
}

#[tokio::test]
async fn a_batch_never_moves_back_or_beyond_its_records() -> Result<(), BoxError> {
    let test = TestBatch::new([("a", "1"), ("b", "2"), ("a", "3")]);
    let batch = test.batch();
    batch.checkpoint_position(&batch.records()[1].position()).await?;
    assert!(batch.checkpoint_at(&batch.records()[0]).await.is_err());
    assert!(batch.checkpoint_position(&"9".repeat(40).parse()?).await.is_err());
    test.clone().last(LastBatch::WindUp).batch().checkpoint().await?;
    test.lose();
    assert!(matches!(batch.checkpoint().await, Err(CheckpointError::Lost(_))));
    assert_eq!(test.checkpoints(), [1, 2].map(|at| batch.records()[at].sequence_number.clone()));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn each_shard_has_a_start_and_an_end_through_a_split_and_a_merge() -> Result<(), BoxError> {
    let (stream, stop, story) = (MemoryStream::new(1), CancellationToken::new(), Arc::new(Mutex::new(Vec::new())));
    stream.put("key", "1");
    stream.split(&stream.open_shards()[0]);
    stream.put("key", "2");
    stream.merge(&stream.open_shards()[0], &stream.open_shards()[1]);
    stream.put("key", "3");

    let told = story.clone();
    let consume =
        stream.consume(memory()).fan_out("app").idle_interval(Duration::from_secs(20)).cancel_on(stop.clone());
    let reading = consume.run_shards(move |mut shard| {
        let told = told.clone();
        async move {
            let mut seen = String::new();
            while let Some(batch) = shard.next().await {
                seen.extend(batch.records().iter().map(|record| String::from_utf8_lossy(&record.data)));
                match batch.last() {
                    Some(last) => seen += &format!(" {last:?}"),
                    None if batch.records().is_empty() && !seen.ends_with("idle") => seen += " idle",
                    None => {}
                }
            }
            told.lock().unwrap().push(seen);
            Ok(())
        }
    });
    let stopping = async {
        sleep(Duration::from_secs(120)).await;
        stop.cancel();
    };
    tokio::join!(reading, stopping).0?;
    let mut story = story.lock().unwrap().clone();
    story.retain(|seen| seen != " ShardEnd");
    assert_eq!(story, ["1 ShardEnd", "2 ShardEnd", "3 idle WindUp"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_failed_assertion_ends_a_worker_that_stops_on_errors() {
    let stream = MemoryStream::new(2);
    stream.put("key", "1");
    let consume = || stream.consume(memory()).stop_on_error(true);
    for outcome in [
        share(memory()).keys(["a"]).stop_on_error(true).run(|_| async { panic!("2 is not 3") }).await,
        consume().run(|_| async { panic!("2 is not 3") }).await,
        consume().run_shards(|_| async { Err("2 is not 3".into()) }).await,
    ] {
        assert!(
            matches!(&outcome, Err(Error::Handler { message, .. }) if message.contains("2 is not 3")),
            "{outcome:?}"
        );
    }
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn a_checkpoint_in_a_transaction_needs_no_database() {
    use leasekit::postgres::{tokio_postgres::NoTls, with_function};
    let (store, test) = (leasekit::postgres("host=127.0.0.1 port=1".parse().unwrap(), NoTls), TestHold::new("a", None));
    let transaction = || with_function(async |_, _| Ok(String::new()));
    store.checkpoint_in(transaction(), &test.hold(), "page-1").await.unwrap();
    test.lose();
    assert!(leasekit::is_lease_lost(&store.checkpoint_in(transaction(), &test.hold(), "page-2").await.unwrap_err()));
    assert_eq!(test.checkpoints(), ["page-1"]);
}
