//! `once`, `Lock::run`, and services from the start.

use std::{
    pin::pin,
    task::{Context, Waker},
    time::Duration,
};

use leasekit::{
    BoxError, LeaseLost, election, lock, memory, once,
    operate::operate,
    recipes::{OnceOutcome, Period, WaitError},
};
use tokio::time::{advance, sleep};

#[tokio::test(start_paused = true)]
async fn one_caller_runs_and_a_failure_leaves_the_period_to_the_next() -> Result<(), BoxError> {
    let store = memory();
    let report = once(store.clone(), "report", Period::named("march"));
    let failed = report.run(|_| async { Err::<(), _>("no paper".into()) }).await;
    assert_eq!(failed.unwrap_err().to_string(), "no paper");
    let last_run = || async { operate(store.clone()).status().await.unwrap().locks.remove(0).last_run.unwrap() };
    assert_eq!(last_run().await.done_at_ms, None);

    let slow = report.run(|run| async move {
        sleep(Duration::from_secs(30)).await;
        Ok(run.period().to_owned())
    });
    let later = async |wait| {
        sleep(Duration::from_secs(1)).await;
        report.clone().wait(Duration::from_secs(wait)).run(|_| async { Ok(()) }).await
    };
    let (first, second, third) = tokio::try_join!(slow, later(0), later(60))?;
    assert!(matches!(first, OnceOutcome::Ran { value, .. } if value == "march"));
    assert!(matches!((second, third), (OnceOutcome::Running { .. }, OnceOutcome::Done { .. })));
    assert!(last_run().await.done_at_ms.is_some());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn run_holds_the_lock_for_the_work_and_releases_it_after_a_failure() -> Result<(), BoxError> {
    let lock = lock(memory(), "migration");
    let held = lock.run(|turn| {
        drop(turn);
        async { Ok(lock.is_held()) }
    });
    assert!(held.await?);
    assert!(lock.run(|_| async { Err::<(), _>("no".into()) }).await.is_err());
    assert!(lock.try_acquire().await?.is_some());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_leader_has_its_services_from_the_start() -> Result<(), BoxError> {
    let election = election(memory(), "scheduler").service("api", "10.0.0.7:80");
    let _leadership = election.campaign().await?;
    assert_eq!(election.resolve("api").await?.as_deref(), Some("10.0.0.7:80"));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn work_counts_after_its_turn_ran_out_unless_it_may_have_seen_that() -> Result<(), BoxError> {
    for (seconds, looks) in [(7, false), (60, false), (7, true), (60, true)] {
        let report = once(memory(), "report", Period::named("march"));
        let blocked = report.run(|run| async move {
            let signal = run.signal();
            // Its first poll moves the clock, and nothing else gets to run.
            _ = pin!(advance(Duration::from_secs(seconds))).poll(&mut Context::from_waker(Waker::noop()));
            Ok(signal.is_cancelled() || (looks && run.is_held()))
        });
        assert_eq!(blocked.await.is_err_and(|error| error.is::<LeaseLost>()), looks, "{seconds} s");
        assert_eq!(matches!(report.run(|_| async { Ok(()) }).await?, OnceOutcome::Done { .. }), !looks);
    }
    let report = once(memory(), "report", Period::named("march"));
    let told = report.run(|run| async move {
        let signal = run.signal();
        advance(Duration::from_secs(7)).await;
        signal.cancelled().await;
        Ok(())
    });
    assert!(told.await.is_err());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn april_waits_for_the_run_of_march() -> Result<(), BoxError> {
    let store = memory();
    let [march, april] = ["march", "april"].map(|name| once(store.clone(), "report", Period::named(name)));
    let slow = march.run(|_| async {
        sleep(Duration::from_secs(60)).await;
        Ok(())
    });
    let later = async {
        sleep(Duration::from_secs(1)).await;
        let error = april.clone().wait(Duration::from_secs(5)).run(|_| async { Ok(()) }).await.unwrap_err();
        assert!(matches!(error.downcast_ref(), Some(WaitError::TimedOut { .. })), "{error}");
        april.run(|_| async { Ok(()) }).await
    };
    assert!(matches!(tokio::try_join!(slow, later)?, (OnceOutcome::Ran { .. }, OnceOutcome::Ran { .. })));
    Ok(())
}

#[tokio::test]
async fn a_name_keeps_its_time_zone_and_an_unknown_one_is_refused() -> Result<(), BoxError> {
    let report = once(memory(), "report", Period::every(Duration::from_secs(24 * 60 * 60)));
    for report in [report.clone().time_zone("Asia/Kolkata"), report.clone()] {
        let period = report.run(|run| async move { Err::<(), _>(run.period().into()) }).await.unwrap_err();
        assert!(period.to_string().ends_with("T00:00:00+05:30"), "{period}");
    }
    let error = report.time_zone("Europe/Londn").run(|_| async { Ok(()) }).await.unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(WaitError::Setting(_))), "{error}");
    Ok(())
}
