//! Records as JSON lines on standard output. A record is handled when its line has left the output.

use std::{
    io,
    sync::{Arc, OnceLock, mpsc},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use leasekit::{
    BoxError, CancellationToken, CheckpointError,
    kinesis::{Batch, Record},
};
use serde::Serialize;
use tokio::sync::oneshot;

use super::outlet::Outlet;

/// Small enough that a slow reader takes one within a wind-up.
const PIECE_BYTES: usize = 16 << 10;
/// Between two looks at a pipe. Nothing wakes a writer when it is empty.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ChangeLine<'a> {
    stream: &'a str,
    shard: &'a str,
    sequence_number: &'a str,
    record: serde_json::Value,
}

fn push_change(lines: &mut Vec<u8>, batch: &Batch, record: &Record) -> serde_json::Result<()> {
    let (sequence_number, record) = (&record.sequence_number, serde_json::from_slice(&record.data)?);
    let line = ChangeLine { stream: batch.stream(), shard: batch.shard(), sequence_number, record };
    serde_json::to_writer(&mut *lines, &line).map(|()| lines.push(b'\n'))
}

/// Whole lines of one batch. The answer is where in the output they begin, once their write is over.
type Piece = (Batch, Vec<u8>, oneshot::Sender<u64>);

/// Standard output, on a thread of its own: a full pipe must hold up neither renewals nor the exit.
#[derive(Clone)]
pub struct Output {
    pieces: mpsc::Sender<Piece>,
    outlet: Arc<Outlet>,
    hurry: CancellationToken,
    is_dynamodb: bool,
    pub fault: Arc<OnceLock<io::Error>>,
}

impl Output {
    pub fn start(hurry: CancellationToken, is_dynamodb: bool) -> io::Result<Output> {
        let (pieces, queue) = mpsc::channel::<Piece>();
        let output = Output { pieces, outlet: Outlet::new()?.into(), hurry, is_dynamodb, fault: Arc::default() };
        let Output { outlet, hurry, fault, .. } = output.clone();
        std::thread::Builder::new().spawn(move || {
            for (_, lines, answer) in queue.iter().filter(|(batch, ..)| batch.is_held()) {
                let (start, outcome) = (outlet.written(), outlet.write(&lines));
                _ = answer.send(start);
                if let Err(error) = outcome {
                    _ = fault.set(error);
                    return hurry.cancel();
                }
            }
        })?;
        Ok(output)
    }

    pub async fn print(self, batch: Batch) -> Result<(), BoxError> {
        let mut printing = Printing { output: &self, batch: &batch, ends: Vec::new(), saved: 0 };
        printing.write().await?;
        if printing.await_reader().await? {
            return Ok(());
        }
        // Once the signal has fired, an error is no failure.
        batch.signal().cancelled().await;
        Err("the rest of the batch is left to the next holder".into())
    }
}

/// One batch on its way to the reader.
struct Printing<'a> {
    output: &'a Output,
    batch: &'a Batch,
    /// Where in the output each record's line ends.
    ends: Vec<u64>,
    /// How many records are checkpointed.
    saved: usize,
}

impl Printing<'_> {
    /// Writes lines until all are written, the output fails or the lease is about to move.
    async fn write(&mut self) -> Result<(), BoxError> {
        let batch = self.batch;
        let push = if self.output.is_dynamodb { push_change } else { push_line };
        let mut records = batch.records().iter().peekable();
        while records.peek().is_some() && !batch.signal().is_cancelled() {
            let (mut lines, mut ends) = (Vec::with_capacity(2 * PIECE_BYTES), Vec::new());
            while let Some(record) = records.next_if(|_| lines.len() < PIECE_BYTES) {
                push(&mut lines, batch, record)?;
                ends.push(lines.len() as u64);
            }
            let (answer, mut written) = oneshot::channel();
            _ = self.output.pieces.send((batch.clone(), lines, answer));
            let outcome = match batch.signal().run_until_cancelled(&mut written).await {
                Some(outcome) => outcome,
                // This piece may never get through, and what the reader has need not be printed again.
                None => tokio::join!(self.save(self.taken()), written).1,
            };
            let Ok(start) = outcome else { break };
            self.ends.extend(ends.iter().map(|end| start + end));
        }
        Ok(())
    }

    /// Waits until the reader has taken all that was written, or has gone. Returns whether it has the whole batch.
    async fn await_reader(&mut self) -> Result<bool, CheckpointError> {
        let mut pause = Duration::from_millis(1);
        loop {
            let is_abandoned = self.output.outlet.is_abandoned();
            if is_abandoned {
                self.output.hurry.cancel();
            }
            let is_over = is_abandoned || self.output.fault.get().is_some() || !self.batch.is_held();
            let taken = self.taken();
            if taken == self.batch.records().len() {
                return Ok(true);
            }
            if is_over || taken == self.ends.len() {
                return self.save(taken).await.map(|()| false);
            }
            // The wind-up may end before the reader has the rest.
            if self.batch.signal().is_cancelled() && taken > self.saved {
                self.save(taken).await?;
                pause = LONGEST_PAUSE;
            }
            tokio::time::sleep(pause).await;
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }

    /// How many records have wholly left the output.
    fn taken(&self) -> usize {
        let bytes = self.output.outlet.taken();
        self.ends.partition_point(|end| *end <= bytes)
    }

    async fn save(&mut self, count: usize) -> Result<(), CheckpointError> {
        if count > self.saved {
            self.batch.checkpoint_at(&self.batch.records()[count - 1]).await?;
            self.saved = count;
        }
        Ok(())
    }
}
