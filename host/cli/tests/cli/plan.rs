//! `leasekit plan`, and the files that it reads.

use std::{
    fs::{self, File},
    io::Write,
    process::{Command, Output},
};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::fixture::Folder;

const SCAN: &str = include_str!("../../../../tests/fixtures/kcl-rows/compat-steady.leases.json");

/// `content` is both the file `scan` and standard input.
fn run(folder: &Folder, content: &[u8], flags: &str) -> Output {
    fs::write(folder.path("scan"), content).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_leasekit"));
    command.current_dir(folder.path("")).stdin(File::open(folder.path("scan")).unwrap());
    command.args(["plan", "--worker", "me"]).args(flags.split_whitespace()).output().unwrap()
}

#[track_caller]
fn plan(folder: &Folder, content: &[u8], flags: &str) -> Value {
    let output = run(folder, content, &format!("--json {flags}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn items() -> Vec<Value> {
    serde_json::from_str::<Value>(SCAN).unwrap()["Items"].as_array().unwrap().clone()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn reasons(plan: &Value) -> Vec<&str> {
    plan["takes"].as_array().unwrap().iter().map(|take| take["reason"].as_str().unwrap()).collect()
}

#[test]
fn every_form_in_every_encoding_gives_the_same_plan() {
    let (folder, items) = (Folder::new(), items());
    let expected = plan(&folder, SCAN.as_bytes(), "scan --now 5");
    assert!(reasons(&expected).contains(&"handoff"));

    let pages = [
        json!({ "Items": items[..3], "LastEvaluatedKey": { "leaseKey": items[2]["leaseKey"] } }),
        json!({ "Items": [], "NextToken": "abc" }),
        json!({ "Items": items[3..], "LastEvaluatedKey": null }),
    ];
    let lines = |wrap: fn(&Value) -> Value| items.iter().map(|item| format!("{}\n", wrap(item))).collect::<String>();
    let forms = [
        SCAN.to_owned(),
        pages.iter().map(|page| format!("{page:#}\n")).collect::<Vec<_>>().join("\u{feff}"),
        json!(pages).to_string(),
        format!("{:#}", json!(items)),
        lines(|item| json!({ "Item": item })),
        lines(Value::clone),
    ];
    for form in forms {
        let windows = format!("\u{feff}{}", form.replace('\n', "\r\n"));
        let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
        let (head, tail) = form.as_bytes().split_at(100);
        let joined = [gzip(head), gzip(tail)].concat();
        for (content, file) in
            [(windows.into(), "scan"), (gzip(&little), "-"), (little, ""), (big, "scan"), (joined, "scan")]
        {
            assert_eq!(plan(&folder, &content, &format!("{file} --now 5")), expected, "{form}");
        }
    }

    fs::write(folder.path("first"), pages[0].to_string()).unwrap();
    assert_eq!(plan(&folder, pages[2].to_string().as_bytes(), "first scan --now 5"), expected);
}

#[test]
fn anything_else_is_refused_with_the_place_and_the_cause() {
    let folder = Folder::new();
    let cases: [(Vec<u8>, &str); 14] = [
        (vec![], "is empty"),
        ("ITEMS\nLEASEKEY\ta".into(), "line 1, column 1: this is not the JSON"),
        ("{\"Items\": []}\n{\"Items\": [\n  {\"é\" 1}]}".into(), "line 3, column 8"),
        (SCAN[..500].into(), "ends too soon"),
        ("{\"Items\": [\nnull]}".into(), "line 2, column 1: there is null"),
        (r#"{"Items": 7}"#.into(), "column 11: Items is not an array"),
        (r#"{"Table": {}}"#.into(), "no Items, Item or leaseKey"),
        (r#"[{"leaseKey": "a"}]"#.into(), "column 15: the item is plain JSON"),
        (r#"{"Items": [{"id": {"S": "a"}}]}"#.into(), "no item has a leaseKey"),
        (r#"{"Items": [], "NextToken": "abc"}"#.into(), "incomplete"),
        (["[", "]"].map(|it| it.repeat(100_000)).concat().into(), "column 101: it is nested more than 100"),
        (format!("[{}{{}}]", "{},".repeat(1_000_000)).into(), "more than 1000000 rows"),
        (gzip(SCAN.as_bytes())[..200].into(), "cannot be unpacked as gzip"),
        (b"[\n\xff]".into(), "not UTF-8 text at line 2"),
    ];
    for (content, words) in cases {
        let output = run(&folder, &content, "scan");
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(words), "{message:?} does not say {words:?}");
    }
}

#[test]
fn too_much_text_is_refused_however_it_is_packed() {
    let folder = Folder::new();
    File::create(folder.path("huge")).unwrap().set_len(1 << 40).unwrap();
    for (content, file) in [(vec![], "huge"), (gzip(&[b' '; 1 << 20]).repeat(300), "scan")] {
        assert!(String::from_utf8_lossy(&run(&folder, &content, file).stderr).contains("past 256 MiB"));
    }
}

#[test]
fn a_memo_file_carries_expiry_from_one_run_to_the_next() {
    let folder = Folder::new();
    let at = |second| plan(&folder, SCAN.as_bytes(), &format!("--memo-file memo --now 2027-01-01T00:00:{second}Z"));
    assert!(!reasons(&at(10)).contains(&"expired") && !reasons(&at(21)).contains(&"expired"));
    assert_eq!(reasons(&at(22)), vec!["expired"; items().len()]);

    let elsewhere = plan(&folder, SCAN.as_bytes(), &format!("--table other --memo {}", folder.read("memo")));
    assert_eq!(elsewhere["memoStatus"], "otherTable");

    assert_eq!(run(&folder, SCAN.as_bytes(), "--memo-file scan").status.code(), Some(2));
    assert_eq!(folder.read("scan"), SCAN, "a file that is no memo is not overwritten");
}

#[test]
fn flags_reach_the_planner() {
    let folder = Folder::new();
    let plan = |flags| plan(&folder, SCAN.as_bytes(), flags);
    assert_eq!(reasons(&plan("--planner kcl")), ["steal"]);
    assert_eq!(reasons(&plan("--max-leases 1")), ["handoff"]);
    assert!(reasons(&plan("--fleet a,b,c,d,e,f")).len() < reasons(&plan("")).len());
    assert!(plan("")["takes"][0].get("call").is_none());
    assert!(plan("--table billing")["takes"][0]["call"]["body"].as_str().unwrap().contains(r#""TableName":"billing""#));
}

#[test]
fn a_bad_row_is_reported_and_no_key_reaches_the_terminal_raw() {
    let mut items = items();
    items[0]["leaseKey"] = json!({ "S": "\u{1b}[2J" });
    items[1]["leaseCounter"] = json!({ "N": "-1" });
    let output = run(&Folder::new(), json!(items).to_string().as_bytes(), "");
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.contains(r#""\u{1b}[2J""#) && text.contains("leaseCounter must be") && text.contains("1 bad"),
        "{text}"
    );
}
