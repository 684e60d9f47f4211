//! How the store is named.

use std::process::Stdio;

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
    let with_junk = |words| folder.spawn(folder.leasekit(words).env("LEASEKIT_STORE", "junk").stdout(Stdio::null()));
    with_junk("lock a -- true").fails(2, "LEASEKIT_STORE is of no known kind");
    with_junk("lock a --store sqlite:other.db -- true").exits(0);
    with_junk("status --file rows").exits(0);
}

#[test]
fn a_password_is_never_printed_wherever_it_is_put() {
    let folder = Folder::new();
    let url = "postgres://app:hunter2@127.0.0.1:x/app?password=hunter2";
    let prints = |words: &str, variable: &str| {
        let mut command = folder.leasekit(words);
        let output = command.env("LEASEKIT_STORE", variable).env("LEASEKIT_PASSWORD", "hunter2").output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!text.is_empty() && !text.contains("hunter2"), "{words}: {text}");
    };
    let schemes = ["mysql", "dynamodb", "etcd", "zk", "sqlite"].map(|it| format!("{it}://app:hunter2@127.0.0.1:x/a"));
    for store in schemes.iter().map(String::as_str).chain([url, "host=127.0.0.1,password=hunter2", "app:hunter2"]) {
        for words in ["run", "lock a", "once a --every 1h"] {
            prints(&format!("{words} -- true"), store);
            prints(&format!("{words} --store {store} -- true"), "");
        }
    }
    for words in ["run --help", "lock --help", "status --help", "schema --help", "completions zsh", "status"] {
        prints(words, url);
    }
    for words in ["", "status", "run --stor", "lock a --wait", "run --keys-file", "status --file", "lock a --"] {
        let rest = if words.starts_with("run") { "-- true" } else { "" };
        prints(&format!("{words} {url} {rest}"), "sqlite:leasekit.db");
    }
}

#[test]
fn a_store_that_a_flag_names_stays_out_of_the_command_s_environment() {
    let folder = Folder::new();
    for words in ["run --keys a", "lock a", "once b --every 1h"] {
        let mut command = folder.leasekit(&format!("{words} --store sqlite:hunter2.db"));
        folder.spawn(command.args(["--", "sh", "-c", "env >>seen; (echo finish >&3) || true"])).exits(0);
    }
    assert_eq!((folder.read("seen").matches("LEASEKIT_TOKEN").count(), folder.read("seen").find("hunter2")), (3, None));
}

#[test]
fn two_jobs_share_a_file_in_scopes_of_their_own() {
    let folder = Folder::new();
    for scope in ["billing", "mail%20out", "mail%20%6Fut"] {
        folder
            .start(&format!("--keys a --store sqlite:jobs.db?scope={scope}"), "echo >>runs; echo finish >&3")
            .exits(0);
    }
    assert_eq!(folder.read("runs"), "\n\n");
    let status = folder.leasekit("status --store sqlite:jobs.db?scope=billing").output().unwrap();
    assert!(String::from_utf8(status.stdout).unwrap().contains("1 finished"));
}
