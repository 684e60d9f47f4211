//! Weights, lookups, orders and `--listen`.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
};

use serde_json::{Value, json};

use crate::{
    fixture::*,
    support::{assert_says, eventually},
};

const FLEET: &str = "--heartbeats --lease-duration 3s";

/// Checks the exit status, and returns both outputs.
#[track_caller]
fn says(folder: &Folder, code: i32, words: &str) -> String {
    let output = folder.leasekit(words).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{words}: {text}");
    text
}

fn json_of(folder: &Folder, words: &str) -> Value {
    serde_json::from_slice(&folder.leasekit(&format!("{words} --json")).output().unwrap().stdout).unwrap_or_default()
}

fn loads(folder: &Folder) -> Value {
    json_of(folder, "status")["workers"].as_array().into_iter().flatten().map(|it| it["load"].clone()).collect()
}

fn http(address: &str, request: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(format!("{request} HTTP/1.1\r\nhost: here\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn weights_come_from_a_flag_or_from_the_command() {
    let folder = Folder::new();
    let script = r#"[ $LEASEKIT_KEY = b ] && printf 'weight 20.4\nweight lots\ncheckpoint 1\n' >&3 && read -r answer <&4 &&
        echo "$answer" >>answers; exec sleep 600"#;
    let worker = folder.start(&format!("{FLEET} --keys a=x,b,c --weight a=x=5 --capacity 2"), script);
    eventually("the weights are stored", || loads(&folder) == json!([26]));
    worker.logs("report 0 to 1000000000");
    assert_eq!(folder.lines("answers", 1)[0], "ok", "a weight has no answer");
    assert_says(says(&folder, 0, "status"), "CAPACITY");
}

#[test]
fn every_order_has_a_preview_and_is_carried_out() {
    let folder = Folder::new();
    let script = "echo checkpoint 7 >&3; exec sleep 600";
    let start = |name: &str| {
        folder.start(&format!("{FLEET} --buckets 8 --worker {name} --address \u{1b}[31m{name}:80"), script)
    };
    let _workers = [start("a"), start("b")];
    eventually("they share", || loads(&folder) == json!([4, 4]));

    assert_says(says(&folder, 0, "drain a"), "Add --execute to change 1 worker and 4 leases");
    says(&folder, 0, "drain a --execute");
    eventually("one has all", || loads(&folder) == json!([0, 8]));
    assert_says(says(&folder, 0, "status"), "draining");
    assert_says(says(&folder, 3, "holder user-90210 --buckets 7"), "has 8 buckets, not 7");
    let found = json_of(&folder, "holder user-90210 --buckets 8");
    assert_eq!(
        (&found["key"], &found["address"]),
        (&json!(leasekit::buckets(8).unwrap().key_of("user-90210")), &json!("\u{1b}[31mb:80"))
    );
    assert!(!(says(&folder, 0, "holder bucket-0") + &says(&folder, 0, "status")).contains('\u{1b}'));
    assert_says(says(&folder, 3, "move bucket-0 --to a --execute"), "undrain it first");
    says(&folder, 0, "undrain a --execute");
    says(&folder, 0, "move bucket-0 --to a --execute");
    assert!(says(&folder, 0, "holder bucket-0").starts_with("a#"));

    says(&folder, 0, "pause bucket-0 --execute");
    assert_eq!(says(&folder, 0, "holder bucket-0"), "");
    assert_eq!(says(&folder, 0, "holder unknown"), "");
    eventually("the doctor has only notes", || folder.leasekit("doctor").output().unwrap().status.success());
    assert_says(says(&folder, 0, "doctor --ignore imbalance"), "note [paused]");
    says(&folder, 0, "resume bucket-0 --execute");

    assert_says(says(&folder, 0, "remove bucket-1 --save undo"), "is still listed");
    assert!(!folder.path("undo").exists());
    assert_says(says(&folder, 0, "remove bucket-1 --save undo --execute"), "is still listed");
    assert_eq!(json_of(&folder, "rewind --undo undo --execute")["changes"][0]["to"], "7");
    for order in ["pause", "resume", "remove", "drain", "undrain"] {
        assert_says(says(&folder, 3, &format!("{order} nothing")), "the status lists");
    }
}

#[test]
fn another_number_of_buckets_is_refused_until_it_is_changed() {
    let folder = Folder::new();
    let start = |count| folder.start(&format!("{FLEET} --buckets {count}"), "echo >>started; exec sleep 600");
    let worker = start(4);
    folder.lines("started", 4);
    start(5).fails(1, "stop the fleet and run `leasekit rebucket 5`");
    assert_says(says(&folder, 3, "rebucket 5 --execute"), "stop the whole fleet first");
    worker.signal(rustix::process::Signal::TERM);
    worker.exits(0);
    assert_says(says(&folder, 0, "rebucket 5"), "This is a preview");
    start(5).fails(1, "has 4 buckets");
    says(&folder, 0, "rebucket 5 --execute");
    let _worker = start(5);
    eventually("it has all", || loads(&folder) == json!([5]));
}

#[test]
fn listen_serves_health_and_metrics_and_only_reads() {
    let folder = Folder::new();
    let worker = folder.start(&format!("{FLEET} --keys a --listen 127.0.0.1:0"), "exec sleep 600");
    worker.logs("acquired");
    let log = worker.log();
    let address = log.split_whitespace().find(|word| word.starts_with("127.0.0.1:")).unwrap();
    let _silent = TcpStream::connect(address).unwrap();
    for (request, words) in [
        ("GET /healthz", "200 OK"),
        ("HEAD /readyz?probe=1", "200 OK"),
        ("GET /metrics", "leasekit_leases_held 1\n"),
        ("GET /", "404 Not Found"),
        ("POST /healthz", "405 Method Not Allowed"),
        ("no request at all", "400 Bad Request"),
    ] {
        assert_says(http(address, request), words);
    }
    std::fs::remove_file(folder.path("leasekit.db")).unwrap();
    eventually("it is not ready", || http(address, "GET /readyz").contains("503 Service Unavailable"));
}

#[test]
fn a_port_alone_is_served_on_every_version_of_ip_that_the_machine_has() {
    let folder = Folder::new();
    let worker = folder.start("--keys a --listen :0", "exec sleep 600");
    worker.logs("acquired");
    let log = worker.log();
    let port = log.lines().find(|line| line.contains("serving")).unwrap().rsplit(':').next().unwrap();
    for host in ["127.0.0.1", "[::1]"] {
        let is_served = TcpStream::connect(format!("{host}:{port}")).is_ok();
        assert_eq!(is_served, TcpListener::bind(format!("{host}:0")).is_ok(), "{host}");
    }
    assert_says(http(&format!("127.0.0.1:{port}"), "GET /healthz"), "200 OK");
}

#[test]
fn a_port_that_is_taken_is_named() {
    let (folder, taken) = (Folder::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    folder.start(&format!("--keys a --listen {}", taken.local_addr().unwrap()), "true").fails(2, "cannot listen on");
    assert!(!folder.path("leasekit.db").exists());
}
