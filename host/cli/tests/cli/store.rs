//! How the store is named.

use crate::fixture::*;

const WORKERS: &[&str] = &[
    "run --keys a -- touch ran",
    "lock a -- touch ran",
    "elect a -- touch ran",
    "elect a --leader",
    "once a --every 1day -- touch ran",
    #[cfg(feature = "aws")]
    "consume clicks",
];

#[test]
fn without_a_store_nothing_runs_and_the_error_shows_each_kind_and_the_upgrade_step() {
    let folder = Folder::new();
    for words in WORKERS {
        for log in [
            folder.spawn(folder.leasekit(words).env_remove("LEASEKIT_STORE")).exits(2),
            folder.spawn(folder.leasekit(words).env("LEASEKIT_STORE", "")).exits(2),
        ] {
            let kinds = ["sqlite:", "postgres://", "dynamodb://", "etcd://", "zk://"];
            assert!(kinds.iter().all(|kind| log.contains(&format!("\n  {kind}"))), "{log}");
            assert!(log.contains("LEASEKIT_STORE") && log.contains("add --store sqlite:leasekit.db"), "{log}");
        }
        assert!(!folder.path("leasekit.db").exists() && !folder.path("ran").exists(), "{words}");
    }
}

#[test]
fn only_an_operator_falls_back_on_the_file_in_the_folder() {
    let folder = Folder::new();
    let unnamed = |words| folder.spawn(folder.leasekit(words).env_remove("LEASEKIT_STORE"));
    unnamed("status").fails(2, "no store is named");
    folder.start("--keys a", "echo finish >&3").exits(0);
    unnamed("holder a").exits(0);
    unnamed("lock a -- true").fails(2, "no store is named");
}

#[test]
fn callers_in_two_folders_meet_in_the_store_that_the_variable_names() {
    let (here, there) = (Folder::new(), Folder::new());
    let store = format!("sqlite:{}", here.path("shared.db").display());
    for (folder, store) in [(&here, store.clone()), (&there, store + "\r\n")] {
        folder.spawn(folder.leasekit("once a --period p -- touch ran").env("LEASEKIT_STORE", store)).exits(0);
    }
    assert!(here.path("ran").exists() && !there.path("ran").exists());
}

#[test]
fn a_flag_outweighs_the_variable() {
    let folder = Folder::new();
    std::fs::write(folder.path("rows"), r#"{ "Items": [] }"#).unwrap();
    let with_junk = |words| folder.spawn(folder.leasekit(words).env("LEASEKIT_STORE", "junk"));
    with_junk("lock a -- true").fails(2, "LEASEKIT_STORE is of no known kind");
    with_junk("lock a --store sqlite:other.db -- true").exits(0);
    with_junk("status --file rows").exits(0);
}
