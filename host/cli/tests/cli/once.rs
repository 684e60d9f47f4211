//! `leasekit once`: time zones, and other periods' runs.

use std::fs;

use crate::fixture::*;

fn start(folder: &Folder, flags: &str, zone: &str, script: &str) -> Worker {
    folder.spawn(folder.leasekit(&format!("once a {flags}")).env("TZ", zone).args(["--", "sh", "-c", script]))
}

#[test]
fn days_follow_the_first_callers_zone_until_another_is_given() {
    let folder = Folder::new();
    let call =
        |flags, zone| start(&folder, &format!("--every 1day {flags}"), zone, "echo $LEASEKIT_PERIOD >>log; exit 9");
    call("", "Asia/Kolkata").exits(9);
    call("", "America/Bogota").exits(9);
    call("--time-zone Asia/Tokyo", "UTC").fails(9, "now follows \"Asia/Tokyo\"");
    call("", "UTC").exits(9);
    call("--time-zone Asia/Tokio", "UTC").fails(2, "is not known here");
    let starts: Vec<_> = folder.read("log").lines().map(|line| line[11..].to_owned()).collect();
    assert_eq!(starts, ["00:00:00+05:30", "00:00:00+05:30", "00:00:00+09:00", "00:00:00+09:00"]);
}

#[test]
fn a_cron_pattern_follows_the_first_callers_zone() {
    let folder = Folder::new();
    start(&folder, "--cron @daily", "Asia/Kolkata", "echo $LEASEKIT_PERIOD >>log").exits(0);
    assert_eq!(&folder.read("log")[11..], "00:00:00+05:30\n");
}

#[test]
fn april_waits_for_the_run_of_march() {
    let folder = Folder::new();
    let march = start(&folder, "--period march", "UTC", "echo march >>log; until [ -e go ]; do sleep 0.05; done");
    folder.lines("log", 1);
    let april = start(&folder, "--period april", "UTC", "echo april >>log");
    april.logs("waiting for it");
    start(&folder, "--period april --wait 0", "UTC", "echo twice >>log").fails(75, "during the run for \"march\"");
    fs::write(folder.path("go"), "").unwrap();
    march.exits(0);
    april.exits(0);
    assert_eq!(folder.read("log"), "march\napril\n");
}
