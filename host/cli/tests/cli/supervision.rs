//! No process of CMD's outlives its hold.

use leasekit::store::{Store, Write};
use rustix::process::{Pid, Signal, kill_process};

use crate::{fixture::*, support::eventually};

/// A shell and its child, both deaf to SIGTERM.
pub const STUBBORN: &str = r#"trap '' TERM; sleep 1000 & echo "$$ $!" >>pids; wait"#;

fn ps(arguments: &[&str]) -> String {
    String::from_utf8(std::process::Command::new("ps").args(arguments).output().unwrap().stdout).unwrap()
}

pub fn are_dead(pids: &str) -> bool {
    ps(&["-o", "stat=", "-p", &pids.replace(' ', ",")]).lines().all(|state| state.trim().starts_with('Z'))
}

fn start_stubborn(folder: &Folder, flags: &str) -> (Worker, String) {
    let worker = folder.start(&format!("--keys a {flags}"), STUBBORN);
    (worker, folder.lines("pids", 1).remove(0))
}

#[test]
fn a_clean_stop_stores_the_last_checkpoint_of_a_program_behind_a_wrapper() {
    let folder = Folder::new();
    let program =
        r#"trap 'sleep 0.2; echo checkpoint wound-up >&3; exit' TERM; echo >ready; while :; do sleep 0.1; done"#;
    std::fs::write(folder.path("program"), program).unwrap();
    let worker = folder.start("--keys a --lease-duration 5m", "sh program; exit 1");
    folder.lines("ready", 1);
    worker.signal(Signal::INT);
    worker.exits(0);

    let _next = folder.start("", r#"echo "$LEASEKIT_CURSOR" >>resumed"#);
    assert_eq!(folder.lines("resumed", 1)[0], "wound-up");
}

#[test]
fn a_second_signal_hurries_a_worker_that_waits_for_its_peer() {
    let folder = Folder::new();
    let start = |flags: &str| folder.start(&format!("--keys a,b --max-leases 1 {flags}"), "echo >>ready; sleep 1000");
    let _full_peer = start("--lease-duration 5m");
    folder.lines("ready", 1);
    let worker = start("--lease-duration 5m --leave-timeout 1h");
    folder.lines("ready", 2);
    worker.signal(Signal::TERM);
    worker.logs("signal again to hurry");
    worker.signal(Signal::TERM);
    worker.fails(0, "this worker is stopping");
}

#[test]
fn a_command_that_ignores_sigterm_is_dead_when_leasekit_exits() {
    let folder = Folder::new();
    let (worker, pids) = start_stubborn(&folder, "--wind-up-timeout 2s");
    assert!(!are_dead(&pids));
    worker.signal(Signal::TERM);
    worker.exits(0);
    assert!(are_dead(&pids));
}

#[test]
fn what_a_command_leaves_behind_is_dead_before_the_next_run() {
    let folder = Folder::new();
    let script = r#"if [ -f pid ]; then ps -o stat= -p "$(cat pid)" >state; echo finish >&3; else sleep 1000 & echo $! >pid; fi"#;
    folder.start("--keys a --wind-up-timeout 200ms", script).fails(0, r#"left running: ["sleep"]"#);
    assert!(folder.read("state").lines().all(|state| state.trim().starts_with('Z')));
}

#[test]
fn the_group_dies_with_leasekit() {
    let folder = Folder::new();
    let (worker, pids) = start_stubborn(&folder, "--lease-duration 1h");
    assert!(!are_dead(&pids));
    worker.signal(Signal::KILL);
    eventually("the group is dead", || are_dead(&pids));
}

#[test]
fn the_group_dies_while_leasekit_is_stopped_and_runs_again_afterwards() {
    let folder = Folder::new();
    let (worker, pids) = start_stubborn(&folder, "--lease-duration 3s");
    worker.signal(Signal::STOP);
    eventually("the group is dead", || are_dead(&pids));
    worker.signal(Signal::CONT);
    folder.lines("pids", 2);
}

#[test]
fn a_dead_guard_is_replaced_and_nothing_runs_on_without_one() {
    let folder = Folder::new();
    let (worker, pids) = start_stubborn(&folder, "--lease-duration 3s");
    let guard = || -> Option<i32> {
        let processes = ps(&["-A", "-o", "ppid=", "-o", "pid=", "-o", "args="]);
        let mut words = processes.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let found = words.find(|words| words[0] == worker.id() && words[2..] == ["leasekit", "guard"])?;
        found[1].parse().ok()
    };
    let first = guard().unwrap();
    kill_process(Pid::from_raw(first).unwrap(), Signal::KILL).unwrap();

    // A stall can restart the command under the first guard, so the second run need not be the new guard's.
    folder.lines("pids", 2);
    eventually("there is a new guard", || guard().is_some_and(|pid| pid != first));
    let mut next = String::new();
    eventually("the command runs under it", || {
        next = folder.lines("pids", 2).pop().unwrap();
        !are_dead(&next)
    });
    assert!(are_dead(&pids));
    worker.signal(Signal::KILL);
    eventually("the new guard has acted", || are_dead(&next));
}

#[tokio::test]
async fn a_lost_hold_kills_the_group_without_a_wind_up() {
    let folder = Folder::new();
    let (worker, pids) = start_stubborn(&folder, "--wind-up-timeout 1h");
    let delete = Write { key: "a".into(), expect: vec![], patch: vec![], delete: true };
    leasekit::sqlite(folder.path("leasekit.db")).write(delete).await.unwrap();
    worker.logs("the row was deleted");
    eventually("the group is dead", || are_dead(&pids));
}

/// `timeout` makes a process group of its own, and `setsid` a session.
#[cfg(target_os = "linux")]
#[test]
fn groups_and_sessions_that_the_command_has_made_end_with_it() {
    for signal in [Signal::TERM, Signal::KILL] {
        let folder = Folder::new();
        std::fs::write(folder.path("job"), "trap 'echo >asked' TERM; echo $$ >pid; while :; do sleep 0.1; done")
            .unwrap();
        let script = "setsid sh -c 'echo $$ >daemon; exec sleep 200' & timeout 600 sh job; exit 1";
        let worker = folder.start("--keys a --wind-up-timeout 3s", script);
        let [job, daemon] = ["pid", "daemon"].map(|name| folder.lines(name, 1).remove(0));
        worker.signal(signal);
        if signal == Signal::TERM {
            worker.exits(0);
            assert!(are_dead(&job) && are_dead(&daemon) && folder.path("asked").exists());
        }
        eventually("both are dead", || are_dead(&job) && are_dead(&daemon));
    }
}

#[test]
fn a_file_that_is_removed_or_replaced_ends_its_worker() {
    for script in ["rm leasekit.db*", "cp leasekit.db backup; mv backup leasekit.db", "rm leasekit.db-wal"] {
        let folder = Folder::new();
        let (worker, pids) = start_stubborn(&folder, "--lease-duration 1s");
        assert!(folder.program("sh").args(["-c", script]).status().unwrap().success());
        worker.fails(1, "was removed or replaced");
        assert!(are_dead(&pids));
    }
}

#[test]
fn a_log_that_nobody_reads_holds_up_neither_work_nor_the_exit() {
    let folder = Folder::new();
    let script = "cat /dev/zero >&2 & sleep 0.5; echo junk >&3; while echo checkpoint 1 >&3; do read -r it <&4; echo $it >>answers; done";
    let worker = folder.spawn_unread(folder.command("--keys a").args(["--", "sh", "-c", script]));
    assert_eq!(folder.lines("answers", 5)[4], "ok");
    worker.signal(Signal::TERM);
    worker.exits(0);
}
