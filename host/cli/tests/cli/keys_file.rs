//! Keys files as people save them.

use crate::fixture::*;

const SCRIPT: &str = r#"echo "$LEASEKIT_KEY" >>runs; echo finish >&3"#;

fn start(bytes: &[u8]) -> (Worker, Folder) {
    let folder = Folder::new();
    std::fs::write(folder.path("keys"), bytes).unwrap();
    (folder.start("--keys-file keys", SCRIPT), folder)
}

#[test]
fn every_form_reads_like_a_clean_file() {
    let messy = "\r\n  a b\t\r\n\r\n一丁\u{a0}\r\u{feff}ключ,𝄞\na b\r\n \r\n一丁";
    let marked = format!("\u{feff}{messy}");
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
    let forms =
        [messy.into(), marked.clone().into(), utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes)];
    for (worker, folder) in forms.iter().map(|bytes| start(bytes)).collect::<Vec<_>>() {
        worker.exits(0);
        let mut keys = folder.lines("runs", 3);
        keys.sort();
        assert_eq!(keys, ["a b", "ключ,𝄞", "一丁"]);
    }
}

#[test]
fn a_bad_file_is_refused_with_the_line() {
    let long = format!("a\n\n{}\n", "k".repeat(1025));
    for (bytes, words) in [
        (&b"a\r\ncaf\xe9\r\n"[..], "is not UTF-8 text at line 2"),
        (b"\xff\xfea\0\n\0b", "is not UTF-16LE text at line 2"),
        (b"a\0\n\0", "is not UTF-8 text at line 1; save it as UTF-8"),
        (b"PK\x03\x04", "text at line 1"),
        (long.as_bytes(), "1025 bytes at line 3"),
        (b"\xef\xbb\xbf \r\n", "has no keys"),
    ] {
        let (worker, folder) = start(bytes);
        worker.fails(2, words);
        assert!(!folder.path("leasekit.db").exists());
    }
}

#[test]
fn a_file_that_changes_is_read_again_and_a_wrong_one_changes_nothing() {
    let folder = Folder::new();
    let save = |bytes: &[u8]| std::fs::write(folder.path("keys"), bytes).unwrap();
    save(b"old\n");
    let script = r#"echo "$LEASEKIT_KEY" >>runs; [ "$LEASEKIT_KEY" = old ] && exec sleep 600; echo finish >&3"#;
    let worker = folder.start("--keys-file keys", script);
    folder.lines("runs", 1);
    save(b"caf\xe9\n");
    worker.logs("the former keys stay");
    save(b"new\r\n");
    worker.exits(0);
    assert_eq!(folder.read("runs"), "old\nnew\n");
}
