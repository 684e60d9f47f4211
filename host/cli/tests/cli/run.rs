//! What CMD is given, and what becomes of its reports.

use crate::fixture::*;

const RESUME: &str = r#"printf '%s|%s|%s\n' "$LEASEKIT_KEY" "${LEASEKIT_CURSOR-unset}" "$LEASEKIT_TOKEN" >>runs
    if [ -z "$LEASEKIT_CURSOR" ]; then printf 'checkpoint  $(é) "x" \t\n' >&3; exit 1; fi
    printf finish >/dev/fd/3"#;

pub fn assert_resumes(folder: &Folder, command: &mut std::process::Command) {
    let worker = folder.spawn(command.env("LEASEKIT_CURSOR", "inherited").args(["--", "sh", "-c", RESUME]));
    worker.fails(0, "ended with exit status: 1");
    let runs = folder.lines("runs", 2);
    let [first, second] = [&runs[0], &runs[1]].map(|run| run.rsplit_once('|').unwrap());
    assert_eq!((runs.len(), first.0, second.0), (2, "$(a);b|", "$(a);b| $(é) \"x\" \t"));
    assert!(second.1.parse::<u64>().unwrap() > first.1.parse().unwrap());
}

#[test]
fn a_failed_command_resumes_from_its_checkpoint() {
    let folder = Folder::new();
    assert_resumes(&folder, &mut folder.command("--keys $(a);b"));
    assert!(folder.path("leasekit.db").is_file());
    folder.start("--keys $(a);b", RESUME).exits(0);
    assert_eq!(folder.lines("runs", 2).len(), 2, "a finished key stays finished");
}

#[test]
fn a_burst_before_the_exit_is_stored_although_nobody_reads_the_answers() {
    let folder = Folder::new();
    let script = r#"if [ -z "$LEASEKIT_CURSOR" ]; then
            seq 40000 | sed 's/^/checkpoint /' >&3; printf 'checkpoint cut sho' >&3; exit 1
        fi
        echo "$LEASEKIT_CURSOR" >resumed; echo finish >&3"#;
    folder.start("--keys a", script).exits(0);
    assert_eq!(folder.read("resumed"), "40000\n");
}

#[test]
fn each_line_is_answered_in_order() {
    let folder = Folder::new();
    // SIGTERM comes a second after `finish`, when a starved `cat` may not have read the answers yet.
    let script = r#"trap '' TERM; text() { head -c "$1" /dev/zero | tr '\0' x; }
        printf 'checkpoint %s\n' "$(text 65536)" "$(text 65537)" >&3
        printf 'chekpoint \033[0m\n\ncheckpoint \377\ncheckpoint \000\ncheckpoint \nfinish\n' >&3
        cat <&4 >answers"#;
    let log = folder.start("--keys a", script).exits(0);
    let answers = folder.lines("answers", 6);
    let expected =
        ["ok", "error it is too long", "error \"chekpoint", "error a checkpoint must", "error a checkpoint must", "ok"];
    assert_eq!(answers.len(), expected.len());
    assert!(answers.iter().zip(expected).all(|(answer, start)| answer.starts_with(start)), "{answers:?}");
    assert!(log.contains("chekpoint") && !log.contains('\x1b'), "{log}");
}

#[test]
fn a_command_that_lingers_after_finish_is_ended() {
    let folder = Folder::new();
    let worker = folder.start("--keys a --wind-up-timeout 100ms", "trap '' TERM; echo finish >&3; sleep 1000");
    worker.fails(0, "the lease is finished");
}

#[test]
fn processes_that_start_together_on_a_new_file_run_each_key_once() {
    let folder = Folder::new();
    // A handoff's SIGTERM between the two lines would rightly make the key run again.
    let script = r#"trap '' TERM; echo "$LEASEKIT_KEY" >>runs; echo finish >&3"#;
    let start = || folder.start("--keys a,b,c,d,e,f", script);
    for worker in [start(), start(), start(), start()] {
        worker.exits(0);
    }
    let mut runs = folder.lines("runs", 6);
    runs.sort();
    assert_eq!(runs, ["a", "b", "c", "d", "e", "f"]);
}

#[test]
fn a_command_that_fails_while_it_winds_up_is_logged_and_one_that_just_stops_is_not() {
    let folder = Folder::new();
    let script = r#"[ "$LEASEKIT_KEY" = fails ] && trap 'exit 3' TERM; echo >>started; while :; do sleep 0.05; done"#;
    let worker = folder.start("--keys fails,stops", script);
    folder.lines("started", 2);
    worker.signal(rustix::process::Signal::TERM);
    let log = worker.exits(0);
    assert!(log.contains(r#"the handler of "fails" failed"#) && !log.contains(r#"the handler of "stops""#), "{log}");
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    assert!(log.contains(&format!("started as \"{host}#")), "{log}");
}
