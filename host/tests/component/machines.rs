//! The `machines` interface.

use serde_json::{Value, json};

use crate::fixture::instantiate;

#[test]
fn every_kind_of_machine_starts_by_asking_its_store() -> wasmtime::Result<()> {
    let (mut wasm, world) = instantiate();
    let calls = world.leasekit_core_machines().machine();
    for (kind, settings) in [
        ("worker", json!({ "keys": { "fixed": [{ "key": "a" }] } })),
        ("contender", json!({ "name": "a", "role": "lock", "backend": "store" })),
        ("operator", json!({ "job": "status" })),
        ("directory", json!({})),
        ("table", json!({ "table": "leases", "region": "us-east-1", "homeRegion": "us-east-1" })),
    ] {
        let machine = calls.call_start(&mut wasm, kind, &settings.to_string(), 7)?.unwrap();
        assert!(calls.call_step(&mut wasm, machine, 0, 5000, "tick")?.is_err(), "that is not JSON");
        let step: Value = serde_json::from_str(&calls.call_step(&mut wasm, machine, 0, 5000, r#""tick""#)?.unwrap())?;
        assert_eq!(step["actions"][0]["type"], "send", "{kind}");
        let snapshot = calls.call_query(&mut wasm, machine, 0, 5000, r#""snapshot""#)?;
        assert_eq!(snapshot.is_ok(), kind == "worker");
    }
    Ok(())
}

#[test]
fn a_planner_says_that_a_long_row_needs_the_worker_rows() -> wasmtime::Result<()> {
    let (mut wasm, world) = instantiate();
    let calls = world.leasekit_core_machines().machine();
    let planner = calls.call_start(&mut wasm, "planner", r#"{"table":"sample","worker":"edge"}"#, 7)?.unwrap();
    let scan = include_str!("../../../tests/fixtures/formats/heartbeats/leases.json");
    let question = json!({ "plan": { "scan": [{ "dynamodb": scan }] } }).to_string();
    let plan: Value = serde_json::from_str(&calls.call_query(&mut wasm, planner, 0, 5000, &question)?.unwrap())?;
    assert_eq!(plan["waiting"][0]["reason"], "needsWorkerRows");
    Ok(())
}

#[test]
fn buckets_map_text_as_the_stored_sample_does() -> wasmtime::Result<()> {
    let (mut wasm, world) = instantiate();
    let calls = world.leasekit_core_machines().machine();
    let samples = include_str!("../../../tests/fixtures/formats/steering/buckets.json");
    for (count, text, key) in serde_json::from_str::<Vec<(u64, String, Value)>>(samples)? {
        let buckets = calls.call_start(&mut wasm, "buckets", &json!({ "count": count }).to_string(), 7)?.unwrap();
        let answer = calls.call_query(&mut wasm, buckets, 0, 0, &json!({ "keyOf": text }).to_string())?;
        assert_eq!(answer, Ok(key.to_string()));
    }
    Ok(())
}

#[test]
fn a_directory_answers_from_the_pages_that_it_was_given() -> wasmtime::Result<()> {
    let (mut wasm, world) = instantiate();
    let calls = world.leasekit_core_machines().machine();
    let directory = calls.call_start(&mut wasm, "directory", "{}", 7)?.unwrap();
    let page = |id, scan| json!({ "replied": { "id": id, "reply": { "page": { "dynamodb": scan } } } });
    let workers = page(1, include_str!("../../../tests/fixtures/formats/steering/workers.json"));
    let leases = page(2, include_str!("../../../tests/fixtures/formats/steering/leases.json"));
    for input in [json!("tick"), workers, leases] {
        calls.call_step(&mut wasm, directory, 0, 5000, &input.to_string())?.unwrap();
    }
    let found = calls.call_query(&mut wasm, directory, 0, 5000, r#"{"holderOf":"moved"}"#)?.unwrap();
    assert_eq!(serde_json::from_str::<Value>(&found)?["address"], "10.0.0.2:80");
    let question = json!({ "holderIn": { "buckets": 4, "text": "ada" } }).to_string();
    assert_eq!(calls.call_query(&mut wasm, directory, 0, 5000, &question)?.unwrap(), "null");
    Ok(())
}

#[test]
fn an_unknown_kind_or_setting_is_named() -> wasmtime::Result<()> {
    let (mut wasm, world) = instantiate();
    let calls = world.leasekit_core_machines().machine();
    assert!(calls.call_start(&mut wasm, "walker", "{}", 7)?.unwrap_err().contains("walker"));
    assert!(calls.call_start(&mut wasm, "worker", r#"{"colour":1}"#, 7)?.unwrap_err().contains("colour"));
    Ok(())
}

#[test]
fn a_claim_follows_a_planners_take_and_a_contender_knows_its_period() -> wasmtime::Result<()> {
    let (mut wasm, world) = instantiate();
    let calls = world.leasekit_core_machines().machine();
    let planner = calls.call_start(&mut wasm, "planner", r#"{"table":"t","worker":"edge","keys":["a"]}"#, 7)?.unwrap();
    let question = json!({ "plan": { "scan": [{ "dynamodb": r#"{"Items":[]}"# }] } }).to_string();
    let plan: Value = serde_json::from_str(&calls.call_query(&mut wasm, planner, 0, 5000, &question)?.unwrap())?;
    let claim = json!({ "table": "t", "take": plan["takes"][0] }).to_string();
    let claim = calls.call_start(&mut wasm, "claim", &claim, 7)?.unwrap();
    let once = json!({ "name": "a", "period": { "named": "march" } }).to_string();
    let once = calls.call_start(&mut wasm, "contender", &once, 7)?.unwrap();

    let row = json!({
        "leaseKey": { "S": "a" }, "leaseOwner": { "S": "edge" }, "leaseCounter": { "N": "5000" },
        "checkpoint": { "S": "TRIM_HORIZON" }, "ownerSwitchesSinceCheckpoint": { "N": "0" },
    });
    let applied = json!({ "responded": { "status": 200, "body": json!({ "Attributes": row }).to_string() } });
    let mut kinds = Vec::new();
    for (machine, input) in
        [(claim, json!("tick")), (claim, applied), (claim, json!({ "order": "renew" })), (once, json!("tick"))]
    {
        let step = calls.call_step(&mut wasm, machine, 0, 5000, &input.to_string())?.unwrap();
        kinds.push(serde_json::from_str::<Value>(&step)?["actions"][0]["type"].clone());
    }
    assert_eq!(json!(kinds), json!([null, "done", "send", "period"]));
    assert_eq!(calls.call_query(&mut wasm, claim, 0, 5000, r#""held""#)?.unwrap(), "true");
    Ok(())
}
