//! `leasekit wake`, `schedule` and `work`, and the operator's commands with `--scheduler`.

use rustix::process::Signal;
use serde_json::Value;

use crate::fixture::*;

fn start(folder: &Folder, words: &str) -> Worker {
    folder.spawn(&mut folder.leasekit(words))
}

fn work(folder: &Folder, flags: &str, script: &str) -> Worker {
    folder.spawn(folder.leasekit(&format!("work sync {flags}")).args(["--", "sh", "-c", script]))
}

fn json(folder: &Folder, words: &str) -> Value {
    let output = folder.leasekit(&format!("{words} --scheduler sync --json")).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[test]
fn woken_and_due_keys_run_once_and_resume_from_their_checkpoints() {
    let folder = Folder::new();
    std::fs::write(folder.path("keys"), "\u{feff}a\r\nb\r\n").unwrap();
    start(&folder, "wake sync --keys-file keys").exits(0);
    start(&folder, "wake sync a").exits(0);
    start(&folder, "schedule sync past --at 2020-01-01T00:00:00Z").exits(0);
    start(&folder, "schedule sync future --cron @yearly --time-zone Asia/Tokyo").exits(0);
    let script = r#"echo "$LEASEKIT_KEY:$LEASEKIT_CURSOR:$LEASEKIT_ATTEMPT" >>log; echo checkpoint page-1 >&3"#;
    work(&folder, "--for 1m --concurrency 1", script).exits(0);
    start(&folder, "wake sync b").exits(0);
    work(&folder, "--for 1m", script).exits(0);
    let mut runs = folder.lines("log", 4);
    runs[1..3].sort();
    assert_eq!(runs, ["past::1", "a::1", "b::1", "b:page-1:1"]);
    assert_eq!(json(&folder, "status")["next"]["key"], "future");

    start(&folder, "schedule sync future --never").exits(0);
    assert_eq!(json(&folder, "status --key future")["when"], Value::Null);
}

#[test]
fn a_command_names_its_next_run_or_removes_its_key() {
    let folder = Folder::new();
    start(&folder, "wake sync limited done").exits(0);
    let script = "case $LEASEKIT_KEY in done) echo remove >&3;; *) echo again 2999-01-01T00:00:00Z >&3; exit 1;; esac";
    work(&folder, "--for 1m", script).exits(0);
    let limited = json(&folder, "status --key limited");
    assert_eq!((&limited["state"], &limited["nextAtMs"]), (&"retrying".into(), &32_472_144_000_000_u64.into()));
    start(&folder, "status --scheduler sync --key done").fails(3, "has no key \"done\"");
}

#[test]
fn a_mistyped_scheduler_is_not_reported_as_sound() {
    let folder = Folder::new();
    start(&folder, "wake sync a").exits(0);
    for command in ["doctor", "status"] {
        start(&folder, &format!("{command} --scheduler snyc")).fails(1, "the schedulers are [\"sync\"]");
    }
}

#[test]
fn a_forgotten_flag_is_named() {
    let folder = Folder::new();
    start(&folder, "wake sync a").exits(0);
    for command in ["why a", "doctor --window 1s"] {
        let output = folder.leasekit(command).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("add --scheduler NAME"), "{output:?}");
    }
}

#[test]
fn an_operator_finds_a_key_that_was_given_up_and_starts_it_again() {
    let folder = Folder::new();
    start(&folder, "wake sync a").exits(0);
    work(&folder, "--for 1m --max-attempts 1", "exit 7").exits(0);
    assert_eq!(json(&folder, "doctor")["findings"][0]["kind"], "failed");
    assert_eq!(json(&folder, "resume a")["executed"], false);
    assert_eq!(json(&folder, "resume a --execute")["before"]["state"], "failed");
    json(&folder, "rewind a --cursor page-3 --execute");
    work(&folder, "--for 1m", "echo $LEASEKIT_ATTEMPT $LEASEKIT_CURSOR >>log").exits(0);
    assert_eq!(folder.read("log"), "1 page-3\n");
}

#[test]
fn a_change_to_a_running_key_prints_the_cursor_that_it_replaces() {
    for (words, state) in [("rewind a --cursor page-0", Some("due")), ("pause a", Some("paused")), ("remove a", None)] {
        let folder = Folder::new();
        let script = "trap 'echo checkpoint last >&3; read reply <&3; exit' TERM; echo began >>log; while :; do sleep 0.05; done";
        let worker = work(&folder, "--lease-duration 6s", script);
        start(&folder, "wake sync a").exits(0);
        folder.lines("log", 1);
        assert_eq!(json(&folder, &format!("{words} --execute"))["before"]["cursor"], "last", "{words}");
        match state {
            Some("due") => _ = folder.lines("log", 2),
            Some(state) => assert_eq!(json(&folder, "status --key a")["state"], state),
            None => start(&folder, "status --scheduler sync --key a").fails(3, "has no key"),
        }
        drop(worker);
    }
}

#[test]
fn a_change_that_gives_up_waiting_leaves_the_key_running() {
    for words in ["rewind a --cursor page-0", "remove a"] {
        let folder = Folder::new();
        let script = "trap 'echo asked >>log' TERM; echo began $LEASEKIT_CURSOR >>log; echo checkpoint kept >&3; \
            until [ -e go ]; do sleep 0.05; done; exit 1";
        let _worker = work(&folder, "--lease-duration 6s --wind-up-timeout 5m", script);
        start(&folder, "wake sync a").exits(0);
        folder.lines("log", 1);
        let change = start(&folder, &format!("{words} --scheduler sync --execute"));
        folder.lines("log", 2);
        change.signal(Signal::INT);
        change.fails(4, "nothing is changed");
        start(&folder, &format!("{words} --scheduler sync --execute --timeout 1s")).fails(4, "nothing is changed");
        std::fs::write(folder.path("go"), "").unwrap();
        assert_eq!(folder.lines("log", 3)[..3], ["began", "asked", "began kept"], "{words}");
    }
}

#[test]
fn a_key_whose_pause_still_waits_stays_paused_after_a_rewind() {
    let folder = Folder::new();
    let script = "trap 'echo asked >>log' TERM; echo began >>log; until [ -e go ]; do sleep 0.05; done";
    let _worker = work(&folder, "--lease-duration 6s --wind-up-timeout 5m", script);
    start(&folder, "wake sync a").exits(0);
    folder.lines("log", 1);
    let pause = start(&folder, "pause a --scheduler sync --execute");
    folder.lines("log", 2);
    pause.signal(Signal::INT);
    pause.fails(4, "no other will start");
    start(&folder, "rewind a --cursor page-0 --scheduler sync --execute --timeout 1s").fails(4, "nothing is changed");
    std::fs::write(folder.path("go"), "").unwrap();
    json(&folder, "rewind a --cursor page-0 --execute");
    let key = json(&folder, "status --key a");
    assert_eq!((&key["state"], &key["cursor"]), (&"paused".into(), &"page-0".into()));
}

#[test]
fn a_removed_key_comes_back_without_the_time_of_its_checkpoint() {
    let folder = Folder::new();
    start(&folder, "wake sync a").exits(0);
    work(&folder, "--for 1m", "echo checkpoint page-1 >&3").exits(0);
    assert!(json(&folder, "why a")["progressAtMs"].is_u64());
    json(&folder, "remove a --execute");
    start(&folder, "wake sync a").exits(0);
    assert_eq!(json(&folder, "why a")["progressAtMs"], Value::Null);
}

#[test]
fn a_signal_lets_the_run_under_way_end() {
    let folder = Folder::new();
    let worker = work(&folder, "--lease-duration 5m", "echo began >>log; until [ -e go ]; do sleep 0.05; done");
    start(&folder, "wake sync a").exits(0);
    folder.lines("log", 1);
    worker.signal(Signal::TERM);
    std::fs::write(folder.path("go"), "").unwrap();
    worker.exits(0);
    assert_eq!(json(&folder, "status --key a")["lastRun"]["outcome"], "completed");
}

#[test]
fn a_wrong_timer_is_refused_with_the_remedy() {
    let folder = Folder::new();
    start(&folder, "schedule sync a --cron @daily --time-zone Europe/Berlim").fails(2, "Europe/Berlim");
    start(&folder, "schedule sync a --every 10").fails(2, "write one such as 30s");
    start(&folder, "schedule sync a --every 1h --cron @daily").fails(2, "cannot be used with");
    start(&folder, "wake sync").fails(2, "KEY");
}
