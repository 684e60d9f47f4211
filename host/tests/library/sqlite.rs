//! What is particular to the SQLite file.

use std::{fs, time::Duration};

use leasekit::{store::*, *};
use rusqlite::Connection;

use crate::fixture::*;

fn increment(key: &str) -> Write {
    let patch = vec![Change { attribute: "n".into(), edit: Edit::Increment }];
    Write { key: key.into(), expect: vec![], patch, delete: false }
}

#[tokio::test]
async fn many_connections_create_one_file_at_once_and_lose_no_write() {
    let folder = tempfile::tempdir().unwrap();
    for round in 0..5 {
        let path = folder.path().join(format!("{round}.db"));
        let writers = (0..8).map(|_| async { sqlite(&path).write(increment("a")).await });
        futures_util::future::try_join_all(writers).await.unwrap();
        assert_eq!(item(&sqlite(&path), "a").await["n"]["N"], "8");
    }
}

#[tokio::test]
async fn scopes_are_independent() {
    let folder = tempfile::tempdir().unwrap();
    let store = sqlite(folder.path().join("leases.db"));
    store.clone().scope("other").write(increment("a")).await.unwrap();
    assert_eq!(store.get("a").await, Ok(None));
    assert_eq!(store.scan(None).await, Ok(Page::Rows { rows: vec![], next: None }));
    assert_eq!(item(&store.scope("other"), "a").await["n"]["N"], "1");
}

#[tokio::test]
async fn a_locked_file_blocks_no_task_and_an_abandoned_write_is_skipped() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("leases.db");
    let store = sqlite(&path);
    store.open().await.unwrap();
    let other = Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    tokio::time::timeout(Duration::from_millis(50), store.write(increment("a"))).await.unwrap_err();
    // Once this is answered, the thread is past the write.
    store.open().await.unwrap();
    other.execute_batch("COMMIT").unwrap();
    store.write(increment("a")).await.unwrap();
    assert_eq!(item(&store, "a").await["n"]["N"], "1");
}

#[tokio::test]
async fn a_row_that_is_not_text_is_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("leases.db");
    let store = sqlite(&path);
    store.open().await.unwrap();
    Connection::open(&path)
        .unwrap()
        .execute("INSERT INTO leases VALUES ('leases', 'a', CAST(x'ff' AS TEXT))", [])
        .unwrap();
    store.scan(None).await.unwrap();
    assert!(matches!(store.write(increment("a")).await, Ok(Outcome::Rejected(Some(_)))));
}

#[tokio::test]
async fn an_unusable_file_is_named_and_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir(at("folder")).unwrap();
    fs::write(at("notes.txt"), "these notes are not a database, however long they get").unwrap();
    Connection::open(at("theirs.db")).unwrap().execute_batch("CREATE TABLE orders (id)").unwrap();
    fs::write(at("frozen.db"), "").unwrap();
    let mut permissions = fs::metadata(at("frozen.db")).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(at("frozen.db"), permissions).unwrap();

    for (name, words) in [
        ("nowhere/leases.db", "a folder that does not exist"),
        ("folder", "is a directory"),
        ("notes.txt", "is not a database"),
        ("theirs.db", "another application's database"),
        ("frozen.db", "is read-only"),
    ] {
        let before = fs::read(at(name)).ok();
        let error = refusal(share(sqlite(at(name))).keys(["a"])).await;
        assert_says(&error, name);
        assert_says(&error, words);
        assert_eq!(fs::read(at(name)).ok(), before);
    }
}
