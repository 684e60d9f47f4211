use leasekit_core::{
    store::{Change, Condition, Edit, Operation, Outcome, Reply, Request, StoreErrorKind, Value, Write},
    stores::dynamodb::{read_reply, render},
};
use serde_json::json;

fn body(request: &Request) -> serde_json::Value {
    serde_json::from_str(&render("t", request).body).unwrap()
}

#[test]
fn users_text_never_reaches_an_expression() {
    let text = "x) OR attribute_exists(#1";
    let write = Write {
        key: text.into(),
        expect: vec![
            Condition { attribute: text.into(), equals: Some(Value::Text(text.into())) },
            Condition { attribute: "gone".into(), equals: None },
        ],
        patch: vec![
            Change { attribute: "count".into(), edit: Edit::Increment },
            Change { attribute: "old".into(), edit: Edit::Remove },
            Change { attribute: "state".into(), edit: Edit::Set(Value::Bytes(vec![0, 255])) },
        ],
        delete: false,
    };
    let expected = json!({
        "TableName": "t",
        "Key": { "leaseKey": { "S": text } },
        "ConditionExpression": "#1 = :1 AND attribute_not_exists(#2)",
        "UpdateExpression": "SET #5 = :5 REMOVE #4 ADD #3 :3",
        "ExpressionAttributeNames": { "#1": text, "#2": "gone", "#3": "count", "#4": "old", "#5": "state" },
        "ExpressionAttributeValues": { ":1": { "S": text }, ":3": { "N": "1" }, ":5": { "B": "AP8=" } },
        "ReturnValues": "ALL_NEW",
        "ReturnValuesOnConditionCheckFailure": "ALL_OLD",
    });
    assert_eq!(body(&Request::Write(write)), expected);
}

#[test]
fn a_get_is_consistent_and_a_scan_is_not() {
    assert_eq!(body(&Request::Get { key: "k".into() })["ConsistentRead"], true);
    assert_eq!(body(&Request::Scan { after: None }), json!({ "TableName": "t" }));
}

#[test]
fn responses_become_replies() {
    let reply = |operation, status, body: &str| read_reply("t", operation, status, body.into());
    let row = || String::from(r#"{"leaseKey":{"S":"k"}}"#).into();
    let refused = r#"{"__type":"com.amazonaws.dynamodb.v20120810#ConditionalCheckFailedException""#;
    assert_eq!(reply(Operation::GetItem, 200, "{}"), Reply::Missing);
    assert_eq!(reply(Operation::GetItem, 200, r#"{"Item":{"leaseKey":{"S":"k"}}}"#), Reply::Found(row()));
    assert_eq!(reply(Operation::UpdateItem, 400, &format!("{refused}}}")), Reply::Written(Outcome::Rejected(None)));
    assert_eq!(
        reply(Operation::UpdateItem, 400, &format!(r#"{refused},"Item":{{"leaseKey":{{"S":"k"}}}}}}"#)),
        Reply::Written(Outcome::Rejected(Some(row())))
    );
}

#[test]
fn errors_are_sorted_and_name_a_remedy() {
    use StoreErrorKind::*;
    for (status, body, kind, remedy) in [
        (400, r##"{"__type":"x#ProvisionedThroughputExceededException"}"##, Throttled, "capacity"),
        (400, r##"{"__type":"x#AccessDeniedException","Message":"no"}"##, Denied, "allow dynamodb:UpdateItem"),
        (400, r##"{"__type":"x#ResourceNotFoundException"}"##, MissingTable, "region"),
        (500, r##"{"__type":"x#InternalServerError"}"##, Unavailable, "network"),
        (502, "<html>Bad Gateway</html>", Unavailable, "HTTP 502"),
        (200, r#"{"Attributes":{"leaseK"#, Unavailable, "HTTP 200"),
    ] {
        let Reply::Failed(error) = read_reply("t", Operation::UpdateItem, status, body.into()) else {
            panic!("{body}")
        };
        assert!(error.kind == kind && error.message.contains(remedy), "{error:?}");
    }
}
