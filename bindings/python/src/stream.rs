//! `consume`, and what its handlers are given.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use leasekit::{
    BoxError,
    kinesis::{self, GiveUp, ShardHold, Start},
    url::{aws, streams::Client},
};
use leasekit_core::scheduler::epoch_ms;
use pyo3::{prelude::*, types::PyDict};
use tokio::sync::Mutex;

use crate::{
    call::{Call, Port, Reply},
    errors::{InvalidSetting, json, word},
    hold::{Hold, ask},
    options::{Options, apply, names_of, read},
    outbox::value,
    runtime::Owned,
    store::Store,
    worker::{Stop, kcl_settings, set_up, tell},
};

/// One record of a shard.
#[pyclass(frozen, module = "leasekit")]
pub struct Record(kinesis::Record);

impl Record {
    pub fn record(&self) -> &kinesis::Record {
        &self.0
    }
}

#[pymethods]
impl Record {
    /// The payload. On DynamoDB Streams it is the change, in JSON.
    #[getter]
    fn data(&self) -> &[u8] {
        &self.0.data
    }

    /// The key that chose its shard.
    #[getter]
    fn partition_key(&self) -> &str {
        &self.0.partition_key
    }

    /// Its place in the shard. The parts of an aggregate share one.
    #[getter]
    fn sequence_number(&self) -> &str {
        &self.0.sequence_number
    }

    /// Its index inside an aggregate, and otherwise 0.
    #[getter]
    fn sub_sequence_number(&self) -> u32 {
        self.0.sub_sequence_number
    }

    /// About when the stream received it.
    #[getter]
    fn arrived_at(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.0.arrived_at_ms)
    }

    fn __repr__(&self) -> String {
        format!("<Record {}, {} bytes>", self.0.position(), self.0.data.len())
    }
}

#[pyclass(frozen)]
pub struct Batch(Owned<kinesis::Batch>);

impl Batch {
    fn new(batch: kinesis::Batch) -> Batch {
        Batch(Owned::new(batch))
    }

    pub fn batch(&self) -> PyResult<&kinesis::Batch> {
        self.0.get()
    }
}

#[pymethods]
impl Batch {
    fn hold(&self) -> PyResult<Hold> {
        Ok(Hold::new(self.batch()?.hold().clone(), None))
    }

    fn records(&self) -> PyResult<Vec<Record>> {
        Ok(self.batch()?.records().iter().cloned().map(Record).collect())
    }

    /// The stream, the shard, the lag, the attempt, and why it is the last.
    fn facts(&self) -> PyResult<(&str, &str, Duration, u32, Option<String>)> {
        self.batch().map(|it| (it.stream(), it.shard(), it.lag(), it.attempt(), it.last().map(word)))
    }

    fn checkpoint(&self, record: Option<&Record>) -> PyResult<Call> {
        let (batch, record) = (self.batch()?.clone(), record.map(|it| it.0.clone()));
        Ok(Call::of(async move {
            match record {
                Some(record) => batch.checkpoint_at(&record).await,
                None => batch.checkpoint().await,
            }
        }))
    }

    fn prepare(&self, record: &Record, state: Option<Vec<u8>>) -> PyResult<Call> {
        let (batch, record) = (self.batch()?.clone(), record.0.clone());
        Ok(Call::of(async move { batch.prepare(&record, state).await }))
    }
}

#[pyclass(frozen)]
pub struct Shard {
    batches: Owned<Arc<Mutex<ShardHold>>>,
    hold: Owned<leasekit::Hold>,
    #[pyo3(get)]
    stream: String,
    #[pyo3(get)]
    shard: String,
}

#[pymethods]
impl Shard {
    fn hold(&self) -> PyResult<Hold> {
        Ok(Hold::new(self.hold.get()?.clone(), None))
    }

    fn next(&self) -> PyResult<Call> {
        let batches = self.batches.get()?.clone();
        Ok(Call::of(async move { PyResult::Ok(batches.lock().await.next().await.map(Batch::new)) }))
    }
}

async fn handle_shard(port: Port, shard: ShardHold) -> Result<(), BoxError> {
    let (hold, stream, name) = (shard.hold().clone(), shard.stream().to_owned(), shard.shard().to_owned());
    let batches = Owned::new(Arc::new(Mutex::new(shard)));
    let shard = Shard { batches, hold: Owned::new(hold.clone()), stream, shard: name };
    match (ask(port, "shard", value(shard), &hold).await, hold.check()) {
        (Reply::Interrupted, Err(lost)) => Err(lost.into()),
        (Reply::Failed(failure), Err(lost)) if failure.is_loss => Err(lost.into()),
        (reply, _) => reply.into_result(),
    }
}

async fn handle_batch(port: Port, batch: kinesis::Batch) -> Result<(), BoxError> {
    ask(port, "batch", value(Batch::new(batch.clone())), batch.hold()).await.into_result()
}

async fn handle_record(port: Port, record: kinesis::Record, batch: kinesis::Batch) -> Result<(), BoxError> {
    ask(port, "record", value((Record(record), Batch::new(batch.clone()))), batch.hold()).await.into_result()
}

fn start_of(given: &Bound<'_, PyAny>) -> PyResult<Start> {
    match given.extract::<String>().as_deref() {
        Ok("oldest") => Ok(Start::Oldest),
        Ok("latest") => Ok(Start::Latest),
        Ok(_) => Err(InvalidSetting::new_err("start must be \"oldest\", \"latest\" or a datetime")),
        Err(_) => Ok(Start::Time(epoch_ms(read("start", given)?).unsigned_abs())),
    }
}

/// `unit` says what the handler takes: a `batch`, a `shard`, or a `record`, which is given up after so many `attempts`.
#[pyfunction]
pub fn consume(
    store: &Store,
    stream: &Bound<'_, PyAny>,
    unit: String,
    attempts: Option<u32>,
    options: &Bound<'_, PyDict>,
    stop: &Stop,
) -> PyResult<Call> {
    let (streams, options) = (names_of(stream)?, Options::new(options)?);
    let (region, endpoint) = (options.take("region")?, options.take::<String>("endpoint_url")?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut config = stream.py().detach(|| runtime.block_on(aws::config_in(region))).into_builder();
    if let Some(endpoint) = endpoint {
        config = config.endpoint_url(endpoint);
    }
    let client = Client::new(&config.build(), streams.first().map_or("", |it| it));
    let mut consume = client.consume(store.rows()?, &streams, stream.extract::<String>().is_err());
    if let Some(start) = options.take_any("start")? {
        consume = consume.from(start_of(&start)?);
    }
    apply!(consume, options, worker: String, max_leases: u32, heartbeats: bool, capacity: u32, address: String);
    apply!(consume, options, fan_out: String, max_records: u32, max_buffered_bytes: u64, idle_interval: Duration);
    apply!(consume, options, poll_interval: Duration, min_read_interval: Duration, checkpoint_interval: Duration);
    for (name, turn_on) in [
        ("manual_checkpoints", kinesis::Consume::manual_checkpoints as fn(_) -> _),
        ("keep_finished_shards", kinesis::Consume::keep_finished_shards),
        ("weigh_by_throughput", kinesis::Consume::weigh_by_throughput),
        ("skip_foreign_parts", kinesis::Consume::skip_foreign_parts),
    ] {
        consume = if options.is_on(name)? { turn_on(consume) } else { consume };
    }
    consume = consume.kcl(kcl_settings(&options)?);
    let connect = set_up!(consume, options, stop);
    Ok(Call::with_jobs(async move |port| {
        let consume = connect(port).on_notice(move |it| tell(port, json(it), it.level, it.message.clone()));
        let set_aside = move |record: kinesis::Record, _| async move {
            let key = record.lease_key.to_string();
            port.ask("give_up", value((Record(record), key))).await.into_result()
        };
        let give_up = attempts.map_or_else(GiveUp::never, |attempts| GiveUp::after(attempts, set_aside));
        match &*unit {
            "shard" => consume.run_shards(move |shard| handle_shard(port, shard)).await,
            "record" => consume.run_records(move |record, batch| handle_record(port, record, batch), give_up).await,
            _ => consume.run(move |batch| handle_batch(port, batch)).await,
        }
    }))
}
