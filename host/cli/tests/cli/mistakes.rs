//! What goes wrong is named, once, with its remedy.

use crate::fixture::*;

fn output(folder: &Folder, words: &str) -> String {
    String::from_utf8(folder.leasekit(words).output().unwrap().stdout).unwrap()
}

#[test]
fn a_batch_with_a_broken_job_ends_and_status_and_doctor_show_it() {
    let folder = Folder::new();
    let script = r#"[ "$LEASEKIT_KEY" = bad ] && { echo >>tries; exit 9; }; echo finish >&3"#;
    let log = folder.start("--keys a,bad,c --max-attempts 3 --lease-duration 2s", script).exits(3);
    assert!(
        log.lines().last().unwrap().contains(r#"gave up 1 key; "bad" failed with: "sh" ended with exit status: 9"#)
    );
    assert_eq!(folder.lines("tries", 3).len(), 3);
    assert!(output(&folder, "status").contains("3: exit status 9, at 20"));
    assert!(output(&folder, "doctor").contains("[failing]"));
    folder.start("--keys a,c", script).fails(0, "leasekit rewind");
}

#[test]
fn a_new_store_is_announced_and_can_be_forbidden() {
    let folder = Folder::new();
    for words in ["run --keys a", "lock a", "elect a"] {
        folder.spawn(folder.leasekit(words).args(["--no-create", "--", "true"])).fails(1, "is missing");
    }
    let path = folder.path("").canonicalize().unwrap().join("leasekit.db");
    assert!(!path.exists());
    folder.spawn(&mut folder.leasekit("lock nightly -- true")).fails(0, &format!("created the SQLite file {path:?}"));
    assert_eq!(folder.spawn(&mut folder.leasekit("lock nightly --no-create -- true")).exits(0), "");
    folder.start("--keys a --store sqlite:new.db", "echo finish >&3").fails(0, "created the SQLite file \"/");
}

#[test]
fn junk_on_descriptor_3_gets_a_few_warnings_and_a_count() {
    let log = Folder::new().start("-q --keys a", "yes junk | head -n 50000 >&3; echo finish >&3").exits(0);
    assert!(log.lines().count() == 6 && log.contains("50000 lines"), "{log}");
}

#[test]
fn a_leader_says_so_and_a_resolver_can_wait_for_it() {
    let folder = Folder::new();
    folder.spawn(&mut folder.leasekit("elect x --resolve svc --wait 200ms")).fails(75, "no leader has registered");
    let address = std::fs::File::create(folder.path("address")).unwrap();
    let resolver = folder.spawn(folder.leasekit("elect x --resolve svc --wait 2m").stdout(address));
    let leader = folder.spawn(&mut folder.leasekit("elect x --register svc=here:1 -- sleep 1000"));
    leader.logs("leading \"x\"");
    resolver.exits(0);
    assert_eq!(folder.read("address"), "here:1\n");
}

#[test]
fn too_many_keys_are_refused_at_the_first_that_is() {
    let folder = Folder::new();
    let keys: String = (0..leasekit::limits::MAX_KEYS + 9).map(|number| format!("{number}\n")).collect();
    std::fs::write(folder.path("keys"), keys).unwrap();
    folder.start("--keys-file keys", "true").fails(2, &format!("keys at line {}", leasekit::limits::MAX_KEYS + 1));
}

#[test]
fn the_console_s_csv_reads_with_or_without_types() {
    let folder = Folder::new();
    let rows = "\"a,1\",\"7\",\"0\",\"TRIM_HORIZON\",\"w\",\r\nb,0,0,TRIM_HORIZON,,\"{ \"\"a,1\"\", \"\"z\"\" }\"\r\n";
    let typed = "leaseKey (S),leaseCounter (N),ownerSwitchesSinceCheckpoint (N),checkpoint (S),leaseOwner (S),parentShardId (SS)";
    let plain = ["(S)", "(N)", "(SS)", " "].iter().fold(typed.to_owned(), |text, mark| text.replace(mark, ""));
    for headings in [typed, &plain] {
        std::fs::write(folder.path("rows"), format!("\u{feff}\"{}\"\r\n{rows}", headings.replace(',', "\",\"")))
            .unwrap();
        let status: serde_json::Value = serde_json::from_str(&output(&folder, "status --file rows --json")).unwrap();
        let [a, b] = [&status["leases"][0], &status["leases"][1]];
        assert_eq!((&a["key"], &a["holder"], &a["counter"]), (&"a,1".into(), &"w".into(), &"7".into()));
        assert_eq!((&b["state"], &b["parents"]), (&"blocked".into(), &serde_json::json!(["a,1", "z"])));
    }
    std::fs::write(folder.path("rows"), "leaseKey;leaseCounter\na;1\n \nb\n").unwrap();
    folder.spawn(&mut folder.leasekit("status --file rows")).fails(2, "1 cell at line 4");
}

#[test]
fn a_csv_without_types_reads_every_attribute_that_is_no_text() {
    let folder = Folder::new();
    let formats = include_str!("../../../../docs/internals/formats.md");
    let of_leases_and_locks = formats.split("## Scheduler rows").next().unwrap();
    for line in of_leases_and_locks.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<_> = line.split(" | ").collect();
        let kinds = cells[1].split(", ").map(|kind| kind.trim_end_matches(" or NULL")).cycle();
        for (name, kind) in cells[0].split('`').skip(1).step_by(2).zip(kinds) {
            assert_eq!(leasekit_core::lease::attribute::type_of(name), kind, "{name}");
        }
    }
    let headings = "leaseKey,leaseCounter,ownerSwitchesSinceCheckpoint,checkpoint,leasekitWeight,leasekitPaused";
    std::fs::write(folder.path("rows"), format!("{headings}\na,1,0,TRIM_HORIZON,25,TRUE\n")).unwrap();
    let status: serde_json::Value = serde_json::from_str(&output(&folder, "status --file rows --json")).unwrap();
    assert_eq!(status["leases"][0]["state"], "paused");
}

#[test]
fn the_words_of_a_failure_are_stored_by_option() {
    let folder = Folder::new();
    folder.start("--keys a --max-attempts 1 --store-error-text", "exit 9").exits(3);
    assert!(output(&folder, "status").contains("1: \"sh\" ended with exit status: 9"));
}

#[test]
fn an_outage_of_the_store_uses_up_no_attempt() {
    let folder = Folder::new();
    let script = "if [ -f ready ]; then echo finish >&3; else echo >ready; sleep 1000; fi";
    let worker = folder.start("--keys a --max-attempts 1 --lease-duration 2s", script);
    folder.lines("ready", 1);
    let other = rusqlite::Connection::open(folder.path("leasekit.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    worker.logs("no renewal was confirmed");
    drop(other);
    worker.exits(0);
}

#[test]
fn a_row_with_a_huge_set_counts_as_one_row() {
    let folder = Folder::new();
    let tags: Vec<_> = (0..1_000_002).map(|number| number.to_string()).collect();
    let row = serde_json::json!({
        "leaseKey": { "S": "a" },
        "leaseCounter": { "N": "1" },
        "ownerSwitchesSinceCheckpoint": { "N": "0" },
        "checkpoint": { "S": "TRIM_HORIZON" },
        "tags": { "SS": tags },
    });
    std::fs::write(folder.path("rows"), serde_json::json!({ "Items": [row] }).to_string()).unwrap();
    let status: serde_json::Value = serde_json::from_str(&output(&folder, "status --file rows --json")).unwrap();
    assert_eq!(status["leases"][0]["key"], "a");
}
