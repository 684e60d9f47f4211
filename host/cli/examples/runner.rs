//! The Rust side of `tests/system/postgres/scheduler-fleet.test.js`: `runner JOB URL PLACE`.
//!
//! PLACE is a schema, or a table if URL is `dynamodb`.

use std::time::Duration;

use leasekit::{
    BoxError,
    postgres::{
        PostgresStore, TransactionError,
        tokio_postgres::{Config, NoTls},
    },
    scheduler::{KeyState, Run, Scheduler, When},
};
use rustix::time::{ClockId, clock_gettime};

/// The clock that Node's `hrtime` reads.
fn microseconds() -> i64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec * 1_000_000 + time.tv_nsec / 1000
}

/// Prints when it began and ended, if the key was surely held for all of that time.
async fn handle(run: Run) -> Result<(), BoxError> {
    let began = microseconds();
    tokio::time::sleep(Duration::from_millis(2)).await;
    if run.token().is_multiple_of(7) {
        run.checkpoint(began.to_string()).await?;
    }
    let ended = microseconds();
    if run.is_held() && !run.signal().is_cancelled() {
        println!("ran {} {} {began} {ended}", run.key(), run.token());
    }
    Ok(())
}

async fn check_transactions(config: Config, store: PostgresStore, keys: Scheduler) -> Result<(), BoxError> {
    let (mut client, connection) = config.connect(NoTls).await?;
    tokio::spawn(connection);
    assert!(matches!(keys.wake_in(&client, "outside").await, Err(TransactionError::Refused(_))));
    let transaction = client.transaction().await?;
    keys.wake_in(&transaction, "lost").await?;
    transaction.rollback().await?;
    let transaction = client.transaction().await?;
    keys.wake_in(&transaction, "woken").await?;
    keys.schedule_in(&transaction, "timed", When::every(Duration::from_secs(86_400 * 366))).await?;
    transaction.commit().await?;

    let client = std::sync::Arc::new(tokio::sync::Mutex::new(client));
    let handler = |run: Run| {
        let (client, store) = (client.clone(), store.clone());
        async move {
            let mut client = client.lock().await;
            let transaction = client.transaction().await?;
            store.checkpoint_in(&transaction, &run, "page-1").await?;
            Ok(transaction.commit().await?)
        }
    };
    assert_eq!(keys.worker().run_due(Duration::from_secs(60), handler).await?.completed, 2);
    let woken = keys.get("woken").await?.ok_or("the key is missing")?;
    assert_eq!((woken.state, woken.cursor.as_deref()), (KeyState::Asleep, Some("page-1")));
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(std::io::stderr).init();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [job, url, place] = &arguments[..] else { return Err("give JOB URL PLACE".into()) };
    let keys = if url == "dynamodb" {
        let client = aws_sdk_dynamodb::Client::new(&aws_config::load_from_env().await);
        leasekit::scheduler(leasekit::dynamodb(client, place), "sync")
    } else {
        let store = leasekit::postgres(url.parse()?, NoTls).schema(place).scope("leases");
        let keys = leasekit::scheduler(store.clone(), "sync");
        if job == "transact" {
            return check_transactions(url.parse()?, store, keys).await;
        }
        keys
    };
    Ok(keys.worker().name("rust").concurrency(40).lease_duration(Duration::from_secs(3)).run(handle).await?)
}
