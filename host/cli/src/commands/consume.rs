//! `leasekit consume`: a stream's records as JSON lines.

use std::{
    io::{self, Write},
    sync::{Arc, OnceLock, mpsc},
    time::{Duration, SystemTime},
};

use aws_sdk_kinesis::primitives::{DateTime, DateTimeFormat};
use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use clap::Args;
use leasekit::{
    BoxError, CancellationToken,
    kinesis::{Batch, Record, Start},
};
use serde::Serialize;
use tokio::sync::oneshot;

use crate::{
    failure::Failure,
    flags::{Common, duration},
    signals::Stop,
    store::aws_config,
};

/// Small enough that a slow reader takes one within a wind-up.
const PIECE_BYTES: usize = 16 << 10;

const DETAILS: &str = r#"Each line has stream, shard, sequenceNumber, subSequenceNumber, partitionKey, arrivedAtMs and data (in base64). A record
counts as handled once its line is written. The first SIGTERM or SIGINT hands the shards over, and a second hurries.

Exit status:
  0  A signal asked for a stop, or the reader of the output has gone
  1  The store, a stream or the output is unusable, or the table belongs to another stream
  2  A flag or a setting is wrong

Examples:
  leasekit consume clicks --from latest | jq -r '.data | @base64d'
  leasekit consume clicks --from 2026-03-01T09:00:00Z --store dynamodb://clicks-to-warehouse"#;

/// Print the records of a Kinesis stream as JSON lines
///
/// Start it as often as you like, on one store: the workers split the shards, and resume from their checkpoints.
#[derive(Args)]
#[command(after_help = DETAILS)]
pub struct Consume {
    /// The stream's name or ARN. Several imply --multi-stream
    #[arg(value_name = "STREAM", required = true)]
    streams: Vec<String>,
    /// Where to begin if the store has no checkpoints: oldest, latest, a time (RFC 3339), or how long ago (15m)
    #[arg(long, value_name = "START", default_value = "oldest", value_parser = start, allow_hyphen_values = true)]
    from: Start,
    /// Use KCL's multi-stream keys, even for one stream
    #[arg(long)]
    multi_stream: bool,
    /// A name for people to read; it need not be unique [default: the host name]
    #[arg(long, value_name = "NAME")]
    worker: Option<String>,
    /// The most shards that this worker holds [default: no limit]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_leases: Option<u32>,
    /// The most records between checkpoints
    #[arg(long, value_name = "N", default_value_t = 10_000, allow_negative_numbers = true)]
    max_records: u32,
    /// How often a shard that has caught up is read
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = duration, allow_hyphen_values = true)]
    poll_interval: Duration,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    kcl: crate::kcl::KclFlags,
}

pub fn start(text: &str) -> Result<Start, &'static str> {
    let exact = |text: &str| DateTime::from_str(text, DateTimeFormat::DateTimeWithOffset).ok();
    let ago = || Some(DateTime::from(SystemTime::now().checked_sub(humantime::parse_duration(text).ok()?)?));
    match text {
        "oldest" => Ok(Start::Oldest),
        "latest" => Ok(Start::Latest),
        _ => (exact(text).or_else(|| exact(&format!("{text}T00:00:00Z"))).or_else(ago))
            .and_then(|time| Some(Start::Time(time.to_millis().ok()?.try_into().ok()?)))
            .ok_or("write oldest, latest, a time such as 2026-03-01T09:00:00Z, or how long ago, such as 15m"),
    }
}

impl Consume {
    pub async fn execute(self) -> Result<(), Failure> {
        let stop = Stop::listen()?;
        let store = self.common.store.store().await;
        let client = aws_sdk_kinesis::Client::new(&aws_config().await);
        let mut consume = match &self.streams[..] {
            [stream] if !self.multi_stream => leasekit::kinesis::consume(store, client, stream),
            streams => leasekit::kinesis::consume_streams(store, client, streams),
        };
        consume = consume
            .from(self.from)
            .max_records(self.max_records)
            .poll_interval(self.poll_interval)
            .lease_duration(self.common.lease_duration)
            .kcl(self.kcl.into())
            .cancel_on(stop.leave)
            .hurry_on(stop.hurry.clone());
        if let Some(name) = self.worker {
            consume = consume.worker(name);
        }
        if let Some(most) = self.max_leases {
            consume = consume.max_leases(most);
        }

        let output = Output::start(stop.hurry)?;
        let fault = output.fault.clone();
        consume.run(move |batch| output.clone().print(batch)).await?;
        match fault.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            Some(error) => Err(Failure::Unusable(format!("cannot write the output: {error}"))),
            None => Ok(()),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    stream: &'a str,
    shard: &'a str,
    sequence_number: &'a str,
    sub_sequence_number: u32,
    partition_key: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    explicit_hash_key: Option<&'a str>,
    arrived_at_ms: u64,
    data: String,
}

fn push_line(lines: &mut Vec<u8>, batch: &Batch, record: &Record) -> serde_json::Result<()> {
    let line = Line {
        stream: batch.stream(),
        shard: batch.shard(),
        sequence_number: &record.sequence_number,
        sub_sequence_number: record.sub_sequence_number,
        partition_key: &record.partition_key,
        explicit_hash_key: record.explicit_hash_key.as_deref(),
        arrived_at_ms: record.arrived_at_ms,
        data: BASE64.encode(&record.data),
    };
    serde_json::to_writer(&mut *lines, &line).map(|()| lines.push(b'\n'))
}

/// Whole lines of one batch. The answer is dropped unless they are flushed.
type Piece = (Batch, Vec<u8>, oneshot::Sender<()>);

/// Standard output, on a thread of its own: a full pipe must hold up neither renewals nor the exit.
#[derive(Clone)]
struct Output {
    pieces: mpsc::Sender<Piece>,
    fault: Arc<OnceLock<io::Error>>,
}

impl Output {
    fn start(hurry: CancellationToken) -> io::Result<Output> {
        let (pieces, queue) = mpsc::channel::<Piece>();
        let output = Output { pieces, fault: Arc::default() };
        let fault = output.fault.clone();
        std::thread::Builder::new().spawn(move || {
            let mut stdout = io::stdout().lock();
            for (_, lines, flushed) in queue.iter().filter(|(batch, ..)| batch.is_held()) {
                if let Err(error) = stdout.write_all(&lines).and_then(|()| stdout.flush()) {
                    _ = fault.set(error);
                    return hurry.cancel();
                }
                _ = flushed.send(());
            }
        })?;
        Ok(output)
    }

    async fn print(self, batch: Batch) -> Result<(), BoxError> {
        let (records, mut printed) = (batch.records(), 0);
        let save = async |printed: usize| match printed.checked_sub(1) {
            Some(last) => batch.checkpoint_at(&records[last]).await,
            None => Ok(()),
        };
        while printed < records.len() && !batch.signal().is_cancelled() {
            let (mut lines, mut end) = (Vec::with_capacity(2 * PIECE_BYTES), printed);
            while end < records.len() && lines.len() < PIECE_BYTES {
                push_line(&mut lines, &batch, &records[end])?;
                end += 1;
            }
            let (answer, mut flushed) = oneshot::channel();
            _ = self.pieces.send((batch.clone(), lines, answer));
            let outcome = match batch.signal().run_until_cancelled(&mut flushed).await {
                Some(outcome) => outcome,
                // This piece may never get through, and what is before it need not be printed again.
                None => tokio::join!(save(printed), flushed).1,
            };
            match outcome {
                Ok(()) => printed = end,
                Err(_) => batch.signal().cancelled().await,
            }
        }
        if printed == records.len() {
            return Ok(());
        }
        save(printed).await?;
        Err("the rest of the batch is left to the next holder".into())
    }
}
