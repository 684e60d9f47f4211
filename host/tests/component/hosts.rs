//! Whole hosts that use nothing but `machines`.

use serde_json::{Value, json};

use crate::{fixture::Host, support::assert_says};

/// Runs an operator's job, and returns its last action and what it saved.
fn operate(job: Value, row: &mut String) -> (Value, String) {
    let settings = json!({ "job": job, "settings": { "leaseDurationMs": 1000, "execute": true } });
    let (mut host, mut undo) = (Host::start("operator", settings, Some(row.clone())), String::new());
    let (end, _) = host.run(|host, action| match action["type"].as_str().unwrap() {
        "send" => {
            let (reply, parts) = host.answer(&action["request"]);
            Some((json!({ "replied": { "id": action["id"], "reply": reply } }), parts))
        }
        "report" => {
            undo += action["report"]["lines"].as_str().unwrap_or_default();
            Some((json!("resume"), Vec::new()))
        }
        _ => None,
    });
    *row = host.row.unwrap();
    (end, undo)
}

#[test]
fn an_operator_sees_rewinds_and_restores_a_dead_workers_lease() {
    let mut row = json!({
        "leaseKey": { "S": "a" },
        "leaseCounter": { "N": "5" },
        "leaseOwner": { "S": "dead" },
        "ownerSwitchesSinceCheckpoint": { "N": "0" },
        "checkpoint": { "S": "TRIM_HORIZON" },
        "checkpointSubSequenceNumber": { "N": "0" },
        "leasekitCursor": { "S": "page-9" },
    })
    .to_string();
    let lease = |row: &mut String| operate(json!("status"), row).0["output"]["leases"][0].take();
    assert_eq!(lease(&mut row)["state"], "expired");

    let (_, undo) = operate(json!({ "rewind": { "key": "a", "to": { "checkpoint": "page-2" } } }), &mut row);
    assert_eq!(lease(&mut row)["checkpoint"], "page-2");
    operate(json!({ "undo": { "record": undo } }), &mut row);
    assert_eq!(lease(&mut row)["checkpoint"], "page-9");
    assert!(operate(json!({ "evict": { "key": "b" } }), &mut row).0["error"]["refused"].is_string());
}

#[test]
fn a_contender_takes_a_turn() {
    let mut host = Host::start("contender", json!({ "name": "a", "leaseDurationMs": 1000 }), None);
    let (won, _) = host.run(|host, action| {
        let (reply, _) = host.answer(action.get("request")?.get("store")?);
        // Each write is to another row: first the table's mark, and then the lock.
        host.row = None;
        Some((json!({ "replied": { "id": action["id"], "reply": { "store": reply } } }), Vec::new()))
    });
    assert_eq!(json!([won["key"], won["token"], won["window"]["until"]["monotonic"]]), json!(["lock:a", "5000", 600]));
}

#[test]
fn a_stream_takes_its_pages_and_gives_its_records_as_bytes() {
    let row = r#"{"leaseKey":{"S":"shardId-0"},"leaseCounter":{"N":"1"},"ownerSwitchesSinceCheckpoint":{"N":"0"},
        "checkpoint":{"S":"5"},"leasekitStream":{"S":"arn created at 1"}}"#;
    let answers = format!(
        r#"{{"StreamDescriptionSummary":{{"StreamARN":"arn","StreamCreationTimestamp":1.0E0}},"ShardIterator":"i",
        "Shards":[{{"ShardId":"shardId-0","HashKeyRange":{{"StartingHashKey":"0","EndingHashKey":"{}"}}}}],
        "NextShardIterator":"i","Records":[{{"SequenceNumber":"7","PartitionKey":"k","Data":"/wA="}}]}}"#,
        u128::MAX
    );
    let mut host =
        Host::start("stream", json!({ "streams": ["clicks"], "worker": { "worker": "me" } }), Some(row.into()));
    let mut notices = Vec::new();
    let (batch, parts) = host.run(|host, action| match action["type"].as_str().unwrap() {
        "deliver" => None,
        "send" => {
            let (reply, parts) = host.answer(&action["request"]);
            Some((json!({ "worker": { "replied": { "id": action["id"], "reply": reply } } }), parts))
        }
        "call" => {
            let response = json!({ "http": { "status": 200, "body": [], "date": null } });
            Some((json!({ "responded": { "id": action["id"], "response": response } }), vec![answers.clone().into()]))
        }
        _ => {
            notices.extend(action["notice"].get("kind").cloned());
            Some((json!("tick"), Vec::new()))
        }
    });
    assert_eq!(parts, [[255, 0]]);
    assert_eq!(json!([batch["delivery"]["records"][0]["data"], batch["delivery"]["position"]]), json!([[], "7"]));
    assert_eq!(notices, ["recordsExpired"]);
}

#[test]
fn the_functions_speak_to_each_store() {
    let mut host = Host::start("worker", json!({}), None);
    let request = json!({ "workers": { "get": { "key": "a" } } });
    let call = host.call(json!({ "dynamodbRender": { "table": "leases", "request": request } })).unwrap();
    assert_says(call["body"].as_str().unwrap(), "leases-leasekit");
    let response = json!({ "table": "leases", "operation": call["operation"], "status": 200, "body": "{}" });
    assert_eq!(host.call(json!({ "dynamodbReadReply": response })), Ok(json!("missing")));
    assert_eq!(host.call(json!({ "kclNew": { "key": "a" } })).unwrap()["key"], "a");
    assert_says(host.call(json!({ "postgresInspect": [{}, false] })).unwrap(), "leases_format");
    let facts = json!({ "path": "a.db", "applicationId": 1, "version": 1, "objects": 1 });
    assert_says(host.call(json!({ "sqliteInspect": facts })).unwrap_err(), r#"{"kind":"invalid""#);
}

#[test]
fn a_wrong_call_or_part_is_named_and_changes_nothing() {
    let mut host = Host::start("worker", json!({}), None);
    assert_says(host.call(json!("nothing")).unwrap_err(), r#""nothing" is no function"#);
    assert_says(host.call(json!({ "apply": { "row": null } })).unwrap_err(), "write: ");
    assert_says(host.step(json!("tick"), vec![vec![1]]).unwrap_err(), "give it no parts");
    let page = json!({ "replied": { "id": 1, "reply": { "page": { "rows": { "rows": [], "next": null } } } } });
    assert_says(host.step(page, vec![vec![255]]).unwrap_err(), "not UTF-8");
    assert_eq!(host.step(json!("tick"), Vec::new()).unwrap().0["actions"][0]["id"], 1);
}
