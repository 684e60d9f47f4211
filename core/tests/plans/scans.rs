use leasekit_core::plan::{MAX_ROWS, MAX_SCAN_BYTES, Page, Settings, check_size, plan};
use serde_json::json;

use crate::support::*;

fn refusal(settings: &Settings, bodies: &[&str], now: u64) -> String {
    let pages: Vec<Page> = bodies.iter().map(|body| Page::Dynamodb((*body).into())).collect();
    plan(settings, &pages, now, None).unwrap_err().to_string()
}

#[test]
fn pages_of_either_form_add_up_and_a_repeated_row_counts_once() {
    let table = rows(3, None, 5);
    let more = json!({ "Items": table[..2], "LastEvaluatedKey": { "leaseKey": { "S": "k1" } } });
    let rest = vec![row("k1", None, 4).to_string().into(), table[2].to_string().into()];
    let pages = [Page::Dynamodb(more.to_string().into()), Page::Rows { rows: rest, next: None }];
    assert_eq!(plan(&me(|_| ()), &pages, T, None).unwrap(), first(&me(|_| ()), &table));
}

#[test]
fn an_unusable_scan_is_refused_with_the_cause() {
    let empty = r#"{"Items":[]}"#;
    let huge = format!("{:?}", "x".repeat(100_000));
    for (bodies, words) in [
        (&[][..], "no pages"),
        (&[r#"{"Items":[],"LastEvaluatedKey":{"leaseKey":{"S":"a"}}}"#], "incomplete"),
        (&[empty, r#"{"Items":[],"NextToken":"abc"}"#], "incomplete"),
        (&[empty, r#"{"Items":[7]}"#], "page 2"),
        (&[r#"{"Count":3}"#], "no Items"),
        (&[r#"{"__type":"com.amazonaws#AccessDeniedException"}"#], "AccessDeniedException"),
        (&["<html>"], "line 1 column 1"),
        (&[&*huge], "invalid type"),
    ] {
        let message = refusal(&me(|_| ()), bodies, T);
        assert!(message.contains(words) && message.len() < 400, "{message}");
    }
}

#[test]
fn limits_of_size_hold_and_depth_needs_none() {
    assert!(check_size(MAX_SCAN_BYTES).is_ok() && check_size(MAX_SCAN_BYTES + 1).is_err());
    let many = format!(r#"{{"Items":[{}{{}}]}}"#, "{},".repeat(MAX_ROWS));
    assert!(refusal(&me(|_| ()), &[&many], T).contains("more than 1000000 rows"));

    let deep = format!(r#""leaseOwner":{}{}"#, "[".repeat(200_000), "]".repeat(200_000));
    let body = format!(r#"{{"Items":[{}]}}"#, row("a", Some("x"), 1)).replace(r#""leaseOwner":{"S":"x"}"#, &deep);
    let plan = plan(&me(|_| ()), &[Page::Dynamodb(body.into())], T, None).unwrap();
    assert_eq!(plan.problems[0].attribute, "leaseOwner");
}

#[test]
fn impossible_settings_are_refused() {
    for (settings, now, words) in [
        (me(|it| it.worker.clear()), T, "worker id has 0 bytes"),
        (me(|it| it.table.clear()), T, "table name has 0 bytes"),
        (me(|it| it.fleet = vec![String::new()]), T, "in the fleet"),
        (me(|it| it.lease_duration_ms = Some(10)), T, "lease duration is 10 ms"),
        (me(|it| it.max_clock_skew_ms = Some(u64::MAX)), T, "max clock skew"),
        (me(|it| it.max_leases = Some(0)), T, "max leases"),
        (me(|_| ()), T * 1_000, "give milliseconds"),
    ] {
        assert!(refusal(&settings, &[r#"{"Items":[]}"#], now).contains(words), "{words}");
    }
}

#[test]
fn another_number_of_buckets_than_the_table_states_is_refused() {
    let pages = [page(&[with(row("bucket-0", None, 1), "leasekitBuckets", json!({ "N": "4" }))])];
    let of = |count| me(|it| it.keys = Some(leasekit_core::fleet::directory::buckets(count).unwrap().keys()));
    assert!(plan(&of(5), &pages, T, None).unwrap_err().to_string().contains("has 4 buckets, not 5"));
    assert_eq!(plan(&of(4), &pages, T, None).unwrap().takes.len(), 4);
}
