//! `consume` against kinesalite. tests/system/streams has the fleets, through the command.

use std::{
    future::ready,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::Mutex,
    time::Duration,
};

use aws_sdk_kinesis::{Client, config::Credentials, primitives::Blob};
use leasekit::{
    CancellationToken, CheckpointError, Error, Position,
    kinesis::{Batch, GiveUp, KinesisErrorKind, LastBatch, NoticeKind, Record, consume, list_shards, measure_lag},
};
use tokio::{sync::mpsc, time::timeout};

use crate::support::PATIENCE;

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// The stream "clicks", with the records "0" to "4" in the first of its four shards.
async fn clicks() -> (Server, Client) {
    let shim = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/system/streams/shim.js");
    let mut server = Server(Command::new("node").arg(shim).stdout(Stdio::piped()).spawn().unwrap());
    let endpoint = BufReader::new(server.0.stdout.take().unwrap()).lines().next().expect("run tests/setup").unwrap();
    // The HTTP client comes with the command's features, so run this from the root.
    let config = aws_sdk_kinesis::Config::builder()
        .behavior_version(aws_sdk_kinesis::config::BehaviorVersion::latest())
        .region(aws_sdk_kinesis::config::Region::new("us-east-1"))
        .credentials_provider(Credentials::new("fake", "fake", None, None, "test"))
        .endpoint_url(endpoint);
    let client = Client::from_conf(config.build());
    client.create_stream().stream_name("clicks").shard_count(4).send().await.unwrap();
    timeout(PATIENCE, async { while list_shards(&client, "clicks").await.is_err() {} }).await.unwrap();
    for number in 0..5 {
        let put = client.put_record().stream_name("clicks").partition_key("a");
        put.data(Blob::new(number.to_string())).send().await.unwrap();
    }
    (server, client)
}

#[tokio::test]
async fn a_panic_is_retried_and_manual_checkpoints_decide_where_the_next_holder_resumes() {
    let ((_server, client), store) = (clicks().await, leasekit::memory());
    let (sender, mut batches) = mpsc::unbounded_channel();
    let (notify, mut notices) = mpsc::unbounded_channel();
    let start = |cancel: &CancellationToken| {
        let (sender, notify) = (sender.clone(), notify.clone());
        let consumer = consume(store.clone(), client.clone(), "clicks").manual_checkpoints().cancel_on(cancel.clone());
        tokio::spawn(consumer.on_notice(move |notice| _ = notify.send(notice.kind)).run(move |batch: Batch| {
            let sender = sender.clone();
            async move {
                if let [_, second, _, fourth, _] = batch.records() {
                    assert!(batch.attempt() > 1, "the sink is down");
                    batch.checkpoint_at(second).await?;
                    batch.prepare(fourth, Some(vec![7])).await?;
                }
                Ok(sender.send(batch)?)
            }
        }))
    };
    let mut next = async || timeout(PATIENCE, batches.recv()).await.unwrap().unwrap();

    let cancel = CancellationToken::new();
    let running = start(&cancel);
    let first = next().await;
    assert_eq!((first.attempt(), first.shard(), first.stream()), (2, "shardId-000000000000", "clicks"));
    assert!(std::iter::from_fn(|| notices.try_recv().ok()).any(|kind| kind == NoticeKind::BatchFailed));
    let mut foreign = first.records()[4].clone();
    foreign.lease_key = "shardId-000000000001".into();
    assert!(matches!(first.checkpoint_at(&foreign).await, Err(CheckpointError::Refused(_))));
    cancel.cancel();
    running.await.unwrap().unwrap();
    assert_eq!(next().await.last(), Some(LastBatch::WindUp));

    let _running = start(&CancellationToken::new());
    let resumed = next().await;
    assert_eq!(resumed.records(), &first.records()[2..]);
    assert!(resumed.token() > first.token());
    let prepared = resumed.prepared().unwrap();
    assert_eq!((&prepared.cursor, &prepared.state), (&first.records()[3].position().to_string(), &Some(vec![7])));
}

#[tokio::test]
async fn a_stream_can_be_surveyed_and_a_missing_one_is_an_error() {
    let (_server, client) = clicks().await;
    let shards = list_shards(&client, "clicks").await.unwrap();
    assert_eq!((shards.len(), shards[3].hash_range.end), (4, u128::MAX));
    let oldest = Position::trim_horizon();
    assert!(measure_lag(&client, "clicks", &shards[0].id, &oldest).await.unwrap() > Duration::ZERO);
    assert_eq!(measure_lag(&client, "clicks", &shards[1].id, &oldest).await, Ok(Duration::ZERO));

    let outcome = consume(leasekit::memory(), client, "nowhere").run(async |_| Ok(())).await;
    assert!(matches!(outcome, Err(Error::Kinesis(error)) if error.kind == KinesisErrorKind::MissingStream));
}

#[tokio::test]
async fn only_the_record_that_keeps_failing_is_given_up() {
    let (_server, client) = clicks().await;
    let (sender, mut log) = mpsc::unbounded_channel();
    let give_up = GiveUp::after(3, {
        let sender = sender.clone();
        move |record, error| {
            ready(sender.send(format!("gave up {}: {error}", record.data[0] as char)).map_err(Into::into))
        }
    });
    let tries: Mutex<[u32; 5]> = Mutex::default();
    let handler = move |record: Record, _| {
        let number = usize::from(record.data[0] - b'0');
        let tries = &mut tries.lock().unwrap()[number];
        *tries += 1;
        let is_sound = *tries > [0, 2, 2, 99, 0][number];
        ready(if is_sound { sender.send(number.to_string()).map_err(Into::into) } else { Err("broken".into()) })
    };
    let _running = tokio::spawn(consume(leasekit::memory(), client, "clicks").run_records(handler, give_up));
    for expected in ["0", "1", "2", "gave up 3: broken", "4"] {
        assert_eq!(timeout(PATIENCE, log.recv()).await.unwrap().unwrap(), expected);
    }
}
