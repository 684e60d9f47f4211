//! The properties file of KCL's MultiLang daemon, as the flags that it stands for.

mod clients;
mod credentials;
mod file;
mod table;

use std::{path::Path, time::Duration};

pub use clients::Clients;
use file::Properties;
use leasekit_core::stream::Start;
pub use table::Safeguards;

use super::{Consume, multilang::WindUps};
use crate::{failure::Failure, store::StoreAddress};

/// With any of these, KCL polls unless it is told otherwise.
const POLLING_KEYS: [&str; 5] = [
    "maxRecords",
    "idleTimeBetweenReadsInMillis",
    "retryGetRecordsInSeconds",
    "maxGetRecordsThreadPool",
    "millisBehindLatestThresholdForReducedTps",
];

/// What has no flag.
#[derive(Default)]
pub struct Extras {
    pub clients: Clients,
    pub safeguards: Safeguards,
    pub wind_ups: Option<WindUps>,
    pub keeps_finished_shards: bool,
}

/// Sets `flags` as the file says, with KCL's defaults.
pub fn apply(path: &Path, flags: &mut Consume) -> Result<Extras, Failure> {
    let wrong = |fault: String| Failure::Usage(format!("the properties file {path:?} {fault}"));
    let mut file = Properties::read(path).map_err(wrong)?;
    let extras = follow(&mut file, flags).map_err(wrong)?;
    let ignored = file.rest().map_err(wrong)?;
    ignored.iter().try_for_each(|key| clients::check_ignored(key)).map_err(wrong)?;
    if !ignored.is_empty() {
        tracing::warn!("these keys of {path:?} have no effect in leasekit: {ignored:?}");
    }
    Ok(extras)
}

/// An error completes a sentence about the file.
fn follow(file: &mut Properties, flags: &mut Consume) -> Result<Extras, String> {
    let application = file.required("applicationName")?;
    flags.multilang = true;
    flags.command = file.required("executableName")?.split_whitespace().map(Into::into).collect();
    let (arn, name) = (file.text("streamArn")?, file.text("streamName")?);
    // KCL reads the stream of that name in its own account and region, and its samples have a made-up ARN.
    let named = arn.map(|arn| arn.split_once(":stream/").map_or(&*arn, |(_, name)| name).to_owned());
    flags.streams = vec![named.or(name).ok_or("lacks streamName or streamArn; add one")?];
    flags.from = start(file)?;
    tables(file, &application, flags)?;
    retrieval(file, application, flags)?;
    leases(file, flags)?;
    Ok(Extras {
        wind_ups: Some(time_limits(file, flags)?),
        clients: Clients::read(file)?,
        safeguards: Safeguards::read(file)?,
        keeps_finished_shards: file.flag("cleanupLeasesUponShardCompletion")? == Some(false),
    })
}

fn tables(file: &mut Properties, application: &str, flags: &mut Consume) -> Result<(), String> {
    let table = file.text("tableName")?.unwrap_or(application.into());
    let home_region = file.text("leasekitHomeRegion")?;
    flags.common.store = StoreAddress::Named(leasekit::url::Address::Dynamodb { table, home_region });
    // Before KCL 3, an application with a `tableName` could have a name that no table can.
    let can_name_table = application.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
    for (flag, key, suffix) in [
        (&mut flags.kcl.kcl_coordinator_table, "coordinatorStateTableName", "CoordinatorState"),
        (&mut flags.kcl.kcl_metrics_table, "workerMetricsTableName", "WorkerMetricStats"),
    ] {
        *flag = flag.take().or(file.text(key)?).or(can_name_table.then(|| format!("{application}-{suffix}")));
    }
    Ok(())
}

fn start(file: &mut Properties) -> Result<Start, String> {
    let position = file.word("initialPositionInStream", &["LATEST", "TRIM_HORIZON", "AT_TIMESTAMP"])?;
    let mut seconds = |key| file.number::<u32>(key).map_err(|fault| fault + " of seconds since 1970");
    let time = match (seconds("initialPositionInStreamExtended")?, position) {
        // Only KCL 1 knows this key.
        (None, None | Some("AT_TIMESTAMP")) => seconds("timestampAtInitialPositionInStream")?,
        (time, _) => time,
    };
    match (time, position) {
        (Some(seconds), _) => Ok(Start::Time(u64::from(seconds) * 1000)),
        (_, None | Some("LATEST")) => Ok(Start::Latest),
        (_, Some("TRIM_HORIZON")) => Ok(Start::Oldest),
        _ => Err("starts AT_TIMESTAMP, but lacks initialPositionInStreamExtended; add it".into()),
    }
}

fn retrieval(file: &mut Properties, application: String, flags: &mut Consume) -> Result<(), String> {
    let fans_out = match file.word("retrievalMode", &["DEFAULT", "FANOUT", "POLLING"])? {
        None | Some("DEFAULT") => !POLLING_KEYS.iter().any(|key| file.sets(key)),
        Some(mode) => mode == "FANOUT",
    };
    let (arn, name) = (file.text("fanoutConfig.consumerArn")?, file.text("fanoutConfig.consumerName")?);
    flags.fan_out = fans_out.then(|| arn.or(name).unwrap_or(application));
    flags.max_records = file.nonzero("maxRecords")?.unwrap_or(flags.max_records);
    flags.poll_interval = Duration::from_millis(file.nonzero("idleTimeBetweenReadsInMillis")?.unwrap_or(1500).max(200));
    flags.min_read_interval = flags.poll_interval;
    // KCL calls for every empty page, and for every empty event.
    let empty_interval = if fans_out { Duration::from_secs(5) } else { flags.poll_interval };
    let calls_when_empty = file.flag("callProcessRecordsEvenForEmptyRecordList")? == Some(true);
    flags.idle_interval = calls_when_empty.then_some(empty_interval);
    Ok(())
}

fn leases(file: &mut Properties, flags: &mut Consume) -> Result<(), String> {
    flags.worker = flags.worker.take().or(file.text("workerIdentifier")?.or(file.text("workerId")?));
    flags.common.lease_duration = Duration::from_millis(file.nonzero("failoverTimeMillis")?.unwrap_or(10_000));
    flags.max_leases = file.nonzero("maxLeasesForWorker")?.filter(|most| *most < i32::MAX as u32);
    Ok(())
}

fn time_limits(file: &mut Properties, flags: &mut Consume) -> Result<WindUps, String> {
    let limit = match file.number("timeoutInSeconds")? {
        Some(0) => return Err("has 0 for timeoutInSeconds, which no processor can meet; remove it for no limit".into()),
        Some(seconds) => Duration::from_secs(seconds),
        None => Duration::MAX,
    };
    flags.response_timeout.get_or_insert(limit);
    let handoff = Duration::from_millis(file.number("gracefulLeaseHandoffTimeoutMillis")?.unwrap_or(30_000));
    // Without the key KCL gives no time at all, and the next holder gets the records since the last checkpoint again.
    let stop = file.nonzero("shutdownGraceMillis")?.map(Duration::from_millis);
    flags.wind_up_timeout = Some(handoff.max(stop.unwrap_or_default()));
    Ok(WindUps { handoff, stop })
}
