//! What every worker loads: workers, locks, lookups, and the stores in memory and SQLite.

use serde::Deserialize;

use super::Refusal;
use crate::{
    Millis,
    base::WindUpReason,
    fleet::directory::{Buckets, Directory, Holder, buckets},
    kcl::{self, Lease},
    lease::{HashRange, Position},
    lock::{self, Contender},
    store::{self, Outcome, Rounds, Row, StoreError, Write},
    stores::sqlite,
    stream::{self, RecordFailure, StreamWorker},
    worker::{self, Metric, PrometheusText, Restart, Snapshot, Worker},
};

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct NoSettings {}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct BucketSettings {
    count: u64,
}

/// A worker's metrics, by their values, and its labels.
type Series = (Vec<Option<f64>>, Vec<(String, String)>);
/// Expired, available, shutdown requested, blocked, eligible for graceful shutdown, and the actual owner.
type Verdict = (bool, bool, bool, bool, bool, Option<String>);

module! {
    /// Workers, locks, lookups, KCL's classes, and the stores in memory and SQLite.
    Main;

    kinds {
        worker(settings: worker::Settings, seed) -> Worker = Worker::new(settings, seed)?;
        stream(settings: stream::Settings, seed) -> StreamWorker = StreamWorker::new(settings, seed)?;
        contender(settings: lock::Settings, seed) -> Contender = Contender::new(settings, seed)?;
        directory(_: NoSettings as "object", _) -> Rounds<Directory> = Rounds::new(Directory::default());
        buckets(settings: BucketSettings, _) -> Buckets = buckets(settings.count)?;
        kclJob(task: kcl::Task, seed) -> Rounds<kcl::Job> = Rounds::new(kcl::Job::new(task, seed));
        kclTaker(settings: kcl::TakerSettings, seed) -> Rounds<kcl::Taker> = Rounds::new(kcl::Taker::new(settings, seed)?);
    }

    functions {
        checkSettings(settings: worker::Settings as "Given<Settings>") -> Restart = settings.check().map(|()| settings.restart())?;
        checkStreams(settings: stream::Settings as "Given<StreamSettings>") -> () = settings.check()?;
        checkLoad(load: f64, has_heartbeats: bool) -> () = worker::check_load(load, has_heartbeats)?;
        idleReadings(has_run: Option<bool>) -> (Snapshot, Vec<Metric>) =
            readings(if has_run == Some(true) { Snapshot::default() } else { Snapshot::unstarted() });
        prometheus(workers: Vec<Series>) -> String = prometheus(workers)?;
        monitorReused() -> String = worker::MONITOR_REUSED.into();
        noWorkerRows(method: String) -> String = worker::no_worker_rows(&method).to_string();
        describeWindUp(reason: WindUpReason, key: String) -> String = worker::Event::WindingUp { key, reason }.to_string();
        bucketKeys(count: f64) -> Vec<String> = buckets(count as u64)?.keys();
        bucketOf(count: f64, text: String) -> String = buckets(count as u64)?.key_of(&text);

        parsePosition(text: String) -> (String, String) = parse_position(&text)?;
        checkDelivered(position: String, delivered: Option<String>) -> () = stream::check_delivered(&position, delivered.as_deref())?;
        checkRecordAttempts(most: u64) -> () = stream::check_record_attempts(most)?;
        recordFailed(index: usize, attempt: u32, most: Option<u64>, is_stopping: bool) -> RecordFailure =
            RecordFailure::new(index, attempt, most, is_stopping);
        isLeftOver(records: usize, is_last: bool, waited_ms: Millis) -> bool = stream::is_left_over(records, is_last, waited_ms);

        checkContender(settings: lock::Settings as "Given<TurnSettings>") -> () = settings.check()?;
        parseSpan(text: String) -> f64 = lock::parse_span(&text)? as f64;
        turnCondition() -> (&str, &str) = (lock::KEY_ATTRIBUTE, lock::CONDITION);
        zookeeperLingerMs(session_timeout_ms: Millis) -> Millis = lock::zookeeper_linger_ms(session_timeout_ms);

        apply(row: Option<Row>, write: Write) -> Outcome = store::apply(row.as_ref(), &write)?;
        checkScope(scope: String) -> () = store::check_scope(&scope)?;
        workersTable(lease_table: String) -> String = store::workers_table(&lease_table);

        sqliteFormat() -> sqlite::Format = sqlite::FORMAT;
        sqliteInspect(path: String, application_id: i64, version: i64, objects: i64) -> bool =
            sqlite::inspect(&path, application_id, version, objects)?;
        sqliteSchedulerScope(scope: String, name: String) -> String = sqlite::scheduler_scope(&scope, &name);
        sqliteCreated(path: String) -> String = sqlite::created(&path);
        sqliteCheckVersion(version: String) -> () = sqlite::check_version(&version)?;
        sqliteIsBusy(code: String) -> bool = sqlite::is_busy(&code);
        sqliteFailure(path: String, code: String, detail: String) -> StoreError = sqlite::failure(&path, &code, &detail);

        kclNew(key: String, stream: Option<String>) -> Lease =
            stream.map_or_else(|| Lease::new(&key), |stream| Lease::multi_stream(&stream, &key));
        kclJudge(lease: Lease, duration_ms: f64, now_ms: f64) -> Verdict = judge(&lease, duration_ms as u64, now_ms as u64);
        kclUpdate(lease: Lease, other: Lease) -> Lease = updated(lease, &other);
        kclCopy(lease: Lease) -> Lease = lease.copy();
        kclEquals(lease: Lease, other: Lease) -> bool = lease == other;
        kclCheckHashRange(lease: Lease, other: Lease) -> () =
            { lease }.set_hash_range(other.hash_range().unwrap_or(HashRange { start: 0, end: 0 }))?;
    }
}

exported!(Worker as "WorkerMachine", steps, |worker, now| {
    snapshot() -> Snapshot = worker.snapshot(now);
    readings() -> (Snapshot, Vec<Metric>) = readings(worker.snapshot(now));
    heldKeys() -> Vec<String> = worker.held_keys(now);
    holderOf(key: String) -> Option<Holder> = worker.holder_of(&key, now);
});

exported!(StreamWorker as "StreamMachine", steps, |streams, now| {
    snapshot() -> Snapshot = streams.snapshot(now);
    readings() -> (Snapshot, Vec<Metric>) = readings(streams.snapshot(now));
    heldKeys() -> Vec<String> = streams.worker().held_keys(now);
    holderOf(key: String) -> Option<Holder> = streams.worker().holder_of(&key, now);
});

exported!(Rounds<Directory> as "DirectoryMachine", steps, |directory, _| {
    holderOf(key: String) -> Option<Holder> = directory.procedure.holder_of(&key);
    holderIn(buckets: u64, text: String) -> Option<Holder> = directory.procedure.holder_in(self::buckets(buckets)?, &text)?;
});

exported!(Buckets as "BucketsMachine", |buckets, _| {
    keys() -> Vec<String> = buckets.keys();
    keyOf(text: String) -> String = buckets.key_of(&text);
});

exported!(Rounds<kcl::Taker> as "TakerMachine", steps, |taker, _| {
    restart() -> () = taker.restart();
    leases() -> &[Lease] as "Lease[]" = taker.procedure.leases();
});

exported!(Contender as "ContenderMachine", steps, |_, _| {});
exported!(Rounds<kcl::Job> as "JobMachine", steps, |_, _| {});

pub(super) fn readings(snapshot: Snapshot) -> (Snapshot, Vec<Metric>) {
    let metrics = snapshot.metrics();
    (snapshot, metrics)
}

fn prometheus(workers: Vec<Series>) -> Result<String, Refusal> {
    let mut text = PrometheusText::default();
    for (values, labels) in workers {
        let labels: Vec<(&str, &str)> = labels.iter().map(|(name, value)| (&**name, &**value)).collect();
        text.add(values, &labels).map_err(Refusal::words)?;
    }
    Ok(text.render())
}

/// The sequence and the sub-sequence number.
fn parse_position(text: &str) -> Result<(String, String), Refusal> {
    let position: Position = text.parse().map_err(Refusal::words)?;
    Ok((position.sequence().into(), position.sub_sequence().to_string()))
}

fn judge(lease: &Lease, duration: Millis, now: Millis) -> Verdict {
    (
        lease.is_expired(duration, now),
        lease.is_available(duration, now),
        lease.shutdown_requested(),
        lease.blocked_on_pending_checkpoint(now),
        lease.is_eligible_for_graceful_shutdown(),
        lease.actual_owner().map(Into::into),
    )
}

fn updated(mut lease: Lease, other: &Lease) -> Lease {
    lease.update(other);
    lease
}
