//! Long rows, and the worker rows that tell whether their holders are alive.

use leasekit_core::plan::{Page, TakeReason, WaitReason, plan};
use serde_json::{Value, json};

use crate::support::*;

const PEER: &str = "peer#0123456789ab~10000";
const DAY: u64 = 86_400_000;

fn long_row() -> Value {
    let row = with(row("k", Some(PEER), 7), "leasekitCounter", json!({ "N": "7" }));
    with(row, "leasekitDurationMs", json!({ "N": DAY.to_string() }))
}

fn worker_row(id: &str, beat: u64) -> Value {
    json!({ "leaseKey": { "S": id }, "entityType": { "S": "LEASEKIT_WORKER" }, "beat": { "N": beat.to_string() } })
}

#[test]
fn without_worker_rows_a_long_row_says_why_it_waits_until_its_day_is_over() {
    let (settings, rows) = (me(|_| ()), [long_row()]);
    let start = first(&settings, &rows);
    assert_eq!(waits(&start), [WaitReason::NeedsWorkerRows]);
    assert_eq!(waits(&next(&settings, &rows, 10 * EXPIRY, &start)), [WaitReason::NeedsWorkerRows]);
    assert_eq!(takes(&next(&settings, &rows, DAY + EXPIRY, &start)), [TakeReason::Expired]);
}

#[test]
fn a_holder_is_held_while_it_beats_and_stranded_once_it_stands_still() {
    let settings = me(|_| ());
    let scan = |beat| [long_row(), worker_row(PEER, beat)];
    let start = first(&settings, &scan(1));
    assert_eq!(waits(&start), [WaitReason::Unproven]);
    assert_eq!(waits(&next(&settings, &scan(2), EXPIRY, &start)), [WaitReason::Held]);
    assert_eq!(waits(&next(&settings, &scan(1), EXPIRY - 1, &start)), [WaitReason::Unproven]);
    assert_eq!(waits(&next(&settings, &scan(1), EXPIRY, &start)), [WaitReason::Stranded]);
}

#[test]
fn the_rows_of_a_dead_holder_are_taken_at_once() {
    for end in ["fenced", "quit"] {
        let dead = with(worker_row(PEER, 1), "dead", json!({ "S": end }));
        let plan = plan(&me(|_| ()), &[page(&[long_row()]), page(&[dead])], T, None).unwrap();
        assert_eq!(takes(&plan), [TakeReason::Expired]);
    }
}

#[test]
fn a_scan_does_not_prove_that_a_holder_has_no_row() {
    let (settings, rows) = (me(|_| ()), [long_row(), worker_row("other#0123456789ab~10000", 1)]);
    let later = next(&settings, &rows, 10 * EXPIRY, &first(&settings, &rows));
    assert_eq!((takes(&later), waits(&later)), (vec![], vec![WaitReason::Stranded]));
}

#[test]
fn worker_rows_do_not_hide_that_the_last_page_of_leases_is_missing() {
    let cut_short = json!({ "Items": [long_row()], "LastEvaluatedKey": { "leaseKey": { "S": "k" } } });
    let pages = [Page::Dynamodb(cut_short.to_string().into()), page(&[worker_row(PEER, 1)])];
    assert!(plan(&me(|_| ()), &pages, T, None).unwrap_err().to_string().contains("page"));
}
