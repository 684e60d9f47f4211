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
fn an_unknown_kind_or_setting_is_named() -> wasmtime::Result<()> {
    let (mut wasm, world) = instantiate();
    let calls = world.leasekit_core_machines().machine();
    assert!(calls.call_start(&mut wasm, "walker", "{}", 7)?.unwrap_err().contains("walker"));
    assert!(calls.call_start(&mut wasm, "worker", r#"{"colour":1}"#, 7)?.unwrap_err().contains("colour"));
    Ok(())
}
