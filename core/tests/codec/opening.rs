use leasekit_core::{
    Now,
    store::{Operation, Procedure, Round, StoreError},
    stores::dynamodb::{Opening, read_reply, render},
};
use serde_json::{Value, json};

fn described(status: &str, keys: &[(&str, &str)]) -> (u16, Value) {
    let schema: Vec<_> = keys.iter().map(|(name, _)| json!({ "AttributeName": name })).collect();
    let types: Vec<_> =
        keys.iter().map(|(name, kind)| json!({ "AttributeName": name, "AttributeType": kind })).collect();
    (200, json!({ "Table": { "TableStatus": status, "KeySchema": schema, "AttributeDefinitions": types } }))
}

fn refused(code: &str) -> (u16, Value) {
    (400, json!({ "__type": code }))
}

/// The operations that an opening sends when it gets these responses, the last of which must end it.
fn open(responses: &[(u16, Value)]) -> Result<Vec<Operation>, StoreError> {
    run(Opening::new("leases")?, responses)
}

fn run(mut opening: Opening, responses: &[(u16, Value)]) -> Result<Vec<Operation>, StoreError> {
    let mut round = opening.next(Now::default(), Vec::new())?;
    let mut sent = Vec::new();
    for (status, body) in responses {
        let Round::Send { requests, .. } = round else { panic!("it was ready too early") };
        let operation = render("leases", &requests[0]).operation;
        sent.push(operation);
        let reply = read_reply("leases", operation, *status, body.to_string().into_bytes());
        round = opening.next(Now::default(), vec![Some(reply)])?;
    }
    let Round::Done(news) = round else { panic!("it is not ready") };
    assert_eq!(news.is_some(), responses.contains(&(200, json!({}))), "only its creator says that a table was created");
    Ok(sent)
}

const KEY: &[(&str, &str)] = &[("leaseKey", "S")];

#[test]
fn a_missing_table_is_created_and_waited_for_even_if_a_peer_is_quicker() {
    use Operation::*;
    for created in [(200, json!({})), refused("ResourceInUseException")] {
        let sent = open(&[
            refused("ResourceNotFoundException"),
            created,
            described("CREATING", KEY),
            described("ACTIVE", KEY),
        ]);
        assert_eq!(sent, Ok(vec![DescribeTable, CreateTable, DescribeTable, DescribeTable]));
    }
}

#[test]
fn any_other_key_schema_is_refused_by_name() {
    for keys in [&[("id", "S")][..], &[("leaseKey", "N")], &[("leaseKey", "S"), ("sort", "S")]] {
        let error = open(&[described("ACTIVE", keys)]).unwrap_err();
        let (name, kind) = keys[keys.len() - 1];
        assert!(error.message.contains(&format!("{name:?} ({kind})")), "{error}");
    }
}

#[test]
fn throttling_is_waited_out_but_a_denial_is_not() {
    assert!(
        open(&[refused("ThrottlingException"), refused("ThrottlingException"), described("UPDATING", KEY)]).is_ok()
    );
    assert!(open(&[refused("AccessDeniedException")]).unwrap_err().message.contains("dynamodb:DescribeTable"));
}

#[test]
fn a_table_that_is_being_deleted_is_waited_for_and_one_that_cannot_replicate_is_used() {
    assert!(open(&[described("REPLICATION_NOT_AUTHORIZED", KEY)]).is_ok());
    let gone = refused("ResourceNotFoundException");
    assert!(open(&[described("DELETING", &[]), gone, (200, json!({})), described("ACTIVE", KEY)]).is_ok());
}

fn in_region(client: &str, home: Option<&str>) -> Result<Opening, StoreError> {
    Opening::new("leases")?.regions(Some(client.into()), home.map(Into::into))
}

#[test]
fn a_global_table_needs_strong_consistency_or_a_home_region() {
    let (here, there) = (json!({ "RegionName": "us-east-1" }), json!({ "RegionName": "eu-west-1" }));
    for (members, is_safe) in [
        (json!({ "GlobalTableVersion": "2019.11.21", "Replicas": [there] }), false),
        (json!({ "Replicas": [here, there], "MultiRegionConsistency": "EVENTUAL" }), false),
        (json!({ "GlobalTableVersion": "2017.11.29" }), false),
        (json!({ "Replicas": [there], "MultiRegionConsistency": "STRONG" }), true),
        (json!({ "GlobalTableVersion": "2019.11.21", "Replicas": [here] }), true),
        (json!({ "GlobalTableVersion": null, "Replicas": [] }), true),
    ] {
        let mut table = described("ACTIVE", KEY);
        table.1["Table"].as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
        for creates in [true, false] {
            let open = |home| run(in_region("us-east-1", home)?.create(creates), std::slice::from_ref(&table));
            assert_eq!(
                open(None).err().map(|it| it.message.contains("home_region")),
                (!is_safe).then_some(true),
                "{members}"
            );
            assert!(open(Some("us-east-1")).is_ok());
        }
    }
}

#[test]
fn a_client_outside_the_home_region_is_refused_before_any_call() {
    let error = in_region("eu-west-1", Some("us-east-1")).unwrap_err();
    assert!(error.message.contains(r#"home region "us-east-1", but the client is in "eu-west-1""#), "{error}");
}

#[test]
fn an_opening_that_creates_nothing_leaves_a_missing_table_and_a_denial_to_the_first_scan() {
    for code in ["ResourceNotFoundException", "AccessDeniedException"] {
        let sent = run(Opening::new("leases").unwrap().create(false), &[refused("ThrottlingException"), refused(code)]);
        assert_eq!(sent, Ok(vec![Operation::DescribeTable; 2]));
    }
}

#[test]
fn a_schedulers_index_is_checked_and_waited_for_even_if_nothing_may_be_created() {
    let indexed = |status: &str, keys: [&str; 2], projection: Value| {
        let (code, mut body) = described("ACTIVE", KEY);
        let keys = keys.map(|name| json!({ "AttributeName": name }));
        body["Table"]["GlobalSecondaryIndexes"] =
            json!([{ "IndexName": "lanes", "IndexStatus": status, "KeySchema": keys, "Projection": projection }]);
        (code, body)
    };
    let (keys, all) = (["lane", "lookAt"], json!({ "ProjectionType": "ALL" }));
    for creates in [true, false] {
        let open = |responses: &[(u16, Value)]| run(Opening::new("leases")?.indexed(true).create(creates), responses);
        let sent = open(&[indexed("CREATING", keys, all.clone()), indexed("ACTIVE", keys, all.clone())]);
        assert_eq!(sent, Ok(vec![Operation::DescribeTable; 2]));
        let some = json!({ "ProjectionType": "INCLUDE", "NonKeyAttributes": ["revision"] });
        for (response, words) in [
            (described("ACTIVE", KEY), "lacks the index"),
            (indexed("ACTIVE", ["lookAt", "lane"], all.clone()), "whose keys are not"),
            (indexed("ACTIVE", keys, some), "does not project \"leaseCounter\""),
        ] {
            let error = open(&[response]).unwrap_err();
            assert!(error.message.contains(words), "{error}");
        }
    }
}
