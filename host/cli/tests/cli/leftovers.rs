//! What CMD leaves running: filters of its output, work in the background, and daemons.

use leasekit::store::{Store, Write};
use rustix::process::{Pid, Signal, kill_process};

use crate::{fixture::*, supervision::are_dead, support::eventually};

const HOLDERS: [&str; 4] = ["once a --period p", "lock a", "elect a", "run --keys a"];
const DAEMON: &str = "setsid sh -c 'trap \"\" TERM; echo $$ >>daemon; exec sleep 200' &";

fn start(folder: &Folder, words: &str, script: &str) -> Worker {
    let finish = if words.starts_with("run") { "\necho finish >&3" } else { "" };
    folder.spawn(folder.leasekit(words).args(["--", "bash", "-c", &format!("{script}{finish}")]))
}

fn start_each(script: &str) -> [(Worker, Folder); 4] {
    HOLDERS.map(|words| {
        let folder = Folder::new();
        (start(&folder, words, script), folder)
    })
}

#[test]
fn filters_and_background_work_end_before_leasekit_does() {
    let script = "exec > >(tee log >/dev/null); seq 200000 > >(sleep 1.5; gzip >out.gz); seq 50000
        seq 10 > >(sleep 1.5; cat >late); (sleep 1.5; echo >background) &";
    for (worker, folder) in start_each(script) {
        assert!(!worker.exits(0).contains("WARN"));
        let unpacked = folder.program("gzip").args(["-dc", "out.gz"]).output().unwrap();
        assert!(unpacked.status.success() && unpacked.stdout.ends_with(b"\n200000\n"));
        assert_eq!(["log", "late", "background"].map(|name| folder.read(name).lines().count()), [50_000, 10, 1]);
    }
}

#[test]
fn the_turn_is_kept_meanwhile_and_a_signal_leaves_the_period_undone() {
    let folder = Folder::new();
    let script = "echo x > >(echo $BASHPID >pid; exec sleep 200)";
    let worker = start(&folder, "once a --period p", script);
    worker.logs("waiting for what it left running");
    start(&folder, "lock a --wait 0", "true").exits(75);
    worker.signal(Signal::TERM);
    worker.exits(143);
    assert!(are_dead(&folder.lines("pid", 1)[0]));
    start(&folder, "once a --period p", "touch again").exits(0);
    assert!(folder.path("again").exists());
}

#[test]
fn a_filter_outlasts_the_time_that_the_rest_gets() {
    let folder = Folder::new();
    let script = "exec > >(sort >sorted); seq 3 > >(sleep 1; cat >late); sleep 200 & echo $! >pid; echo b; echo a";
    start(&folder, "run --keys a --wind-up-timeout 500ms", script).fails(0, "ending what the command left running");
    assert_eq!([folder.read("late"), folder.read("sorted")], ["1\n2\n3\n", "a\nb\n"]);
    assert!(are_dead(&folder.lines("pid", 1)[0]));
}

#[test]
fn a_key_whose_filter_is_cut_short_is_not_finished() {
    let folder = Folder::new();
    let worker = start(&folder, "run --keys a --wind-up-timeout 500ms", "echo x > >(exec sleep 200)");
    worker.logs("waiting for what it left running");
    worker.signal(Signal::TERM);
    worker.fails(0, "so it runs again");
    start(&folder, "run --keys a", "touch again").exits(0);
    assert!(folder.path("again").exists());
}

#[test]
fn a_command_that_ends_by_itself_leaves_its_daemon() {
    for (worker, folder) in start_each(DAEMON) {
        worker.exits(0);
        let daemon = folder.lines("daemon", 1).remove(0);
        assert!(!are_dead(&daemon));
        kill_process(Pid::from_raw(daemon.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    }
}

#[tokio::test]
async fn a_daemon_dies_when_the_hold_is_lost() {
    for (words, key) in [("run --keys a", "a"), ("lock a", "lock:a")] {
        let folder = Folder::new();
        let _worker = start(&folder, &format!("{words} --lease-duration 3s"), &format!("{DAEMON} sleep 200"));
        let daemon = folder.lines("daemon", 1).remove(0);
        let delete = Write { key: key.into(), expect: vec![], patch: vec![], delete: true };
        leasekit::sqlite(folder.path("leasekit.db")).write(delete).await.unwrap();
        eventually("the daemon is dead", || are_dead(&daemon));
    }
}

#[test]
fn a_daemon_is_dead_before_a_stopped_holder_s_rival_starts() {
    let folder = Folder::new();
    let holder = start(&folder, "lock a --lease-duration 3s", &format!("{DAEMON} sleep 200"));
    let daemon = folder.lines("daemon", 1).remove(0);
    holder.signal(Signal::TSTP);
    start(&folder, "lock a --lease-duration 3s", "true").exits(0);
    assert!(are_dead(&daemon));
}
