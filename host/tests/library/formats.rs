//! What the first release stored must mean the same for ever. The samples are in `tests/fixtures/formats`.

use std::{fs, path::PathBuf, time::SystemTime};

use leasekit::{
    operate::{ChangeOutcome, LeaseState::*, Status, operate},
    recipes::{OnceOutcome, Period},
    store::{Change, Edit, Page, SqliteStore, Value, Write},
    *,
};

use crate::fixture::*;

const SEQUENCE: &str = "49681472918815573244882777058195226434725170873496502290";

fn sample(file: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../tests/fixtures/formats/v1", file].iter().collect()
}

fn open(scope: &str) -> (tempfile::TempDir, SqliteStore) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("leasekit.db");
    fs::copy(sample("leasekit.db"), &path).unwrap();
    (folder, sqlite(path).scope(scope))
}

/// The first hold on `key`. Its worker has stopped.
async fn resume(store: SqliteStore, key: &str) -> Hold {
    let (stop, mut first) = (CancellationToken::new(), None);
    let handler = |hold| {
        first.get_or_insert(hold);
        stop.cancel();
        async { Ok(()) }
    };
    share(store).keys([key]).lease_duration(LEASE).hurry_on(stop.clone()).run(handler).await.unwrap();
    first.unwrap()
}

#[tokio::test]
async fn a_row_says_who_holds_it_and_what_it_waits_for() {
    let (_folder, store) = open("leases");
    let Page::Rows { rows, next: None } = store.scan(None).await.unwrap() else { panic!("it is one page of rows") };
    let leases = Status::from_rows(&rows).leases;
    let facts: Vec<_> = leases.iter().map(|it| (&*it.key, it.state, it.holder.as_deref(), it.leaving)).collect();
    let expected = [
        ("busy-1", Held, Some("web-2#a630d408bd81"), false),
        ("busy-2", Handoff, Some("web-2#a630d408bd81"), false),
        ("child", Blocked, None, false),
        ("cursor", Unowned, None, false),
        ("finished", Finished, None, false),
        ("leaving", Held, Some("web-4#5b83e1dfc8d4"), true),
        ("prepared", Unowned, None, false),
        ("rewound", Unowned, None, false),
    ];
    assert_eq!(facts, expected);
}

#[tokio::test]
async fn a_worker_resumes_from_a_cursor_a_position_and_a_prepared_checkpoint() {
    let (_folder, store) = open("leases");
    let hold = resume(store.clone(), "cursor").await;
    assert_eq!(hold.cursor(), Some("page \"17\" é"));
    assert!(hold.token() >= 1_798_189_937_702);
    let hold = resume(store.clone(), "prepared").await;
    assert_eq!((hold.cursor(), hold.prepared()), (Some("1"), Some(&Prepared::new("2".into(), Some(vec![0, 1, 255])))));
    let hold = resume(store.scope("shards"), "shardId-000000000001").await;
    assert_eq!(hold.position(), Position::new(SEQUENCE, 1).ok());
    assert_eq!(hold.prepared(), Some(&Prepared::new(format!("{SEQUENCE}:2"), Some(vec![7]))));
}

#[tokio::test]
async fn a_lock_and_an_election_go_on_from_their_rows() {
    let (_folder, store) = open("locks");
    assert!(lock(store.clone(), "report").acquire().await.unwrap().token() >= 1_798_189_943_605);

    // As if the leader had just renewed.
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis().to_string();
    let patch = vec![Change { attribute: "leasekitRenewedAt".into(), edit: Edit::Set(Value::Number(now)) }];
    store.write(Write { key: "lock:scheduler".into(), expect: Vec::new(), patch, delete: false }).await.unwrap();
    let leader = election(store, "scheduler").leader().await.unwrap().unwrap();
    let expected = ("web-1 leads", 1_798_189_943_634, Some("10.0.0.7:8080"));
    assert_eq!((&*leader.value, leader.token, leader.address("api")), expected);
}

#[tokio::test]
async fn an_undo_file_takes_its_rewind_back() {
    let (_folder, store) = open("leases");
    let record = fs::read_to_string(sample("undo.jsonl")).unwrap();
    let undone = operate(store.clone()).execute().undo(record).await.unwrap();
    assert_eq!(undone.changes.iter().map(|change| change.outcome).collect::<Vec<_>>(), [ChangeOutcome::Changed]);
    assert_eq!(resume(store, "rewound").await.cursor(), Some("page-9"));
}

#[test]
fn a_memo_proves_that_rows_have_stood_still() {
    let scan = [Page::Dynamodb(fs::read(sample("leases.json")).unwrap())];
    let memo = fs::read_to_string(sample("memo.txt")).unwrap();
    let expired = |now| {
        let takes = plan::plan(&plan::Settings::new("sample", "me"), &scan, now, Some(&memo)).unwrap().takes;
        takes.iter().filter(|take| take.reason == plan::TakeReason::Expired).count()
    };
    assert_eq!((expired(1_800_000_011_999), expired(1_800_000_012_000)), (0, 3));
}

#[test]
fn a_worker_row_shows_that_the_heartbeats_of_a_long_row_have_stopped() {
    let page = |name| Page::Dynamodb(fs::read(sample(&format!("../heartbeats/{name}.json"))).unwrap());
    let (scan, settings) = ([page("leases"), page("workers")], plan::Settings::new("sample", "me"));
    let memo = plan::plan(&settings, &scan, 1_800_000_000_000, None).unwrap().memo;
    let waiting = plan::plan(&settings, &scan, 1_800_000_012_000, Some(&memo)).unwrap().waiting;
    // It asks for the other two, as it would ask a live holder.
    assert_eq!(waiting.iter().map(|wait| wait.reason).collect::<Vec<_>>(), [plan::WaitReason::Stranded; 2]);
}

#[tokio::test]
async fn once_remembers_the_periods_that_are_done_and_not_one_that_failed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("leasekit.db");
    fs::copy(sample("../once/leasekit.db"), &path).unwrap();
    let locks = operate(sqlite(&path)).status().await.unwrap().locks;
    let run = locks[0].last_run.as_ref().unwrap();
    assert_eq!((&*run.period, run.done_at_ms.is_some()), ("2026-12-30T00:00:00Z", true));
    for (name, is_done) in [("2026-10", true), ("2026-11", true), ("2026-12", false)] {
        let outcome = once(sqlite(&path), "named", Period::named(name)).run(|_| async { Ok(()) }).await.unwrap();
        assert_eq!(matches!(outcome, OnceOutcome::Done { .. }), is_done, "{outcome:?}");
    }
}
