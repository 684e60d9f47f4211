//! A scheduler through the Rust host. Its rules are tested in the core's simulator.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use leasekit::{
    scheduler::{KeyState, Run, RunOutcome, Scheduler, When, Worker, next_times},
    *,
};

use crate::fixture::*;

const LIMIT: Duration = Duration::from_secs(60);

on_both_engines!(
    wakes_merge_and_one_during_a_run_causes_one_more,
    a_timer_runs_its_key_at_each_interval,
    a_key_that_panics_backs_off_is_given_up_and_can_be_resumed,
    removing_a_key_waits_for_its_run,
);

fn worker(engine: Engine, keys: &Scheduler) -> Worker {
    let worker = keys.worker().lease_duration(LEASE);
    match engine {
        Engine::Native => worker,
        #[cfg(feature = "component")]
        Engine::Component => worker.component(COMPONENT.clone()),
    }
}

/// Starts `worker`, and returns the runs that it begins.
fn start<F>(worker: Worker, handler: impl Fn(Run) -> F + Send + 'static) -> Arc<Mutex<Vec<Run>>>
where
    F: Future<Output = Result<(), BoxError>> + Send + 'static,
{
    let runs = Arc::new(Mutex::new(Vec::new()));
    let begun = runs.clone();
    tokio::spawn(worker.run(move |run: Run| {
        begun.lock().unwrap().push(run.clone());
        handler(run)
    }));
    runs
}

async fn wakes_merge_and_one_during_a_run_causes_one_more(engine: Engine) {
    let (keys, mut runs) = (scheduler(memory(), "sync"), Vec::new());
    keys.wake(["a", "a"]).await.unwrap();
    keys.wake("a").await.unwrap();
    let handler = |run: Run| {
        runs.push((run.cursor().map(String::from), run.token()));
        let keys = keys.clone();
        async move {
            if run.cursor().is_none() {
                run.checkpoint("page-1").await?;
                keys.wake("a").await?;
            }
            Ok(())
        }
    };
    assert_eq!(worker(engine, &keys).run_due(LIMIT, handler).await.unwrap().completed, 2);
    assert_eq!((runs[0].0.as_deref(), runs[1].0.as_deref()), (None, Some("page-1")));
    assert!(runs[0].1 < runs[1].1);
    assert_eq!(keys.get("a").await.unwrap().unwrap().state, KeyState::Asleep);
}

async fn a_timer_runs_its_key_at_each_interval(engine: Engine) {
    let (keys, interval) = (scheduler(memory(), "sync"), Duration::from_secs(20));
    keys.schedule("a", When::every(interval)).await.unwrap();
    let runs = start(worker(engine, &keys), async |_| Ok(()));
    until("four runs", || runs.lock().unwrap().len() >= 4).await;
    let times: Vec<_> = runs.lock().unwrap().iter().map(Run::scheduled_for).collect();
    assert_eq!(times[3].duration_since(times[1]).unwrap(), 2 * interval);
}

async fn a_key_that_panics_backs_off_is_given_up_and_can_be_resumed(engine: Engine) {
    let keys = scheduler(memory(), "sync");
    keys.wake("a").await.unwrap();
    let runs = start(worker(engine, &keys).max_attempts(2), async |_| panic!("the account is revoked"));
    until("two runs", || runs.lock().unwrap().len() == 2).await;
    tokio::time::sleep(LEASE).await;
    let info = keys.get("a").await.unwrap().unwrap();
    assert_eq!((info.state, info.last_run.unwrap().outcome), (KeyState::Failed, RunOutcome::Failed));
    assert_eq!(keys.status().await.unwrap().failed.keys[0].key, "a");

    assert_eq!(keys.resume(["a", "missing"]).await.unwrap(), 1);
    until("a third run", || runs.lock().unwrap().len() >= 3).await;
    assert_eq!(runs.lock().unwrap().iter().map(Run::attempt).take(3).collect::<Vec<_>>(), [1, 2, 1]);
}

async fn removing_a_key_waits_for_its_run(engine: Engine) {
    let keys = scheduler(memory(), "sync");
    keys.wake("a").await.unwrap();
    let runs = start(worker(engine, &keys), async |run| {
        run.signal().cancelled().await;
        Ok(())
    });
    until("a run", || !runs.lock().unwrap().is_empty()).await;
    assert_eq!(keys.remove("a").await.unwrap(), 1);
    assert!(!runs.lock().unwrap()[0].is_held());
    assert_eq!(keys.get("a").await.unwrap(), None);
}

#[tokio::test]
async fn a_file_keeps_a_timer_in_its_zone_for_the_next_process() {
    let folder = tempfile::tempdir().unwrap();
    let open = || scheduler(sqlite(folder.path().join("leasekit.db")), "reports");
    let when = When::cron_in("30 2 29 2 *", "Asia/Kolkata");
    open().schedule("leap", when.clone()).await.unwrap();
    let info = open().get("leap").await.unwrap().unwrap();
    let next = next_times(&when, "leap", SystemTime::now(), 1).unwrap()[0];
    let next_ms = next.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis() as u64;
    assert_eq!((info.when, info.next_at_ms), (Some(when), Some(next_ms)));
    assert_eq!(next_ms % 86_400_000, 21 * 3_600_000);
}

#[tokio::test]
async fn a_wrong_argument_stores_nothing() {
    let keys = scheduler(memory(), "sync");
    assert_says(keys.wake(["a", ""]).await.unwrap_err(), "a key is empty");
    assert_says(keys.schedule("a", When::cron_in("@daily", "Europe/Berlim")).await.unwrap_err(), "Europe/Berlim");
    assert_says(scheduler(memory(), "my sync").wake("a").await.unwrap_err(), "cannot name a scheduler");
    assert_eq!(keys.get("a").await.unwrap(), None);
}
