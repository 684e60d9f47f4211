//! What is particular to DynamoDB.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use aws_sdk_dynamodb::{
    Client, Config,
    config::{BehaviorVersion, Builder, Credentials, Region, retry::RetryConfig},
    types::{AttributeDefinition, BillingMode, KeySchemaElement, KeyType, ScalarAttributeType},
};
use leasekit::*;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpSocket},
};

use crate::{
    fixture::*,
    support::{Dynoxide, PATIENCE},
};

const ACTIVE_TABLE: &str = r#"{"Table":{"TableStatus":"ACTIVE","KeySchema":[{"AttributeName":"leaseKey"}],
    "AttributeDefinitions":[{"AttributeName":"leaseKey","AttributeType":"S"}]}}"#;

fn bare(endpoint: &str) -> Builder {
    Config::builder().behavior_version(BehaviorVersion::latest()).endpoint_url(endpoint)
}

fn config(endpoint: &str) -> Builder {
    let credentials = Credentials::new("fake", "fake", None, None, "test");
    bare(endpoint).region(Region::new("us-east-1")).credentials_provider(credentials)
}

pub fn client(endpoint: &str) -> Client {
    Client::from_conf(config(endpoint).build())
}

#[tokio::test]
async fn dynamodb_conforms() {
    let server = Dynoxide::start();
    store::check_conformance(dynamodb(client(&server.endpoint), "leases")).await.unwrap();
}

/// A server that fails each call with the error that `refuse` names for its operation, or else has an empty table.
/// In eu-west-1 that is a global table.
async fn mock(refuse: impl Fn(&str) -> Option<&'static str> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        loop {
            let (mut socket, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
            while socket.read_line(&mut head).await.unwrap_or(0) > 2 {}
            let header = |name| head.lines().find_map(|line| line.strip_prefix(name)).unwrap_or("0");
            _ = socket.read_exact(&mut vec![0; header("content-length: ").parse().unwrap()]).await;
            let operation = header("x-amz-target: DynamoDB_20120810.");
            let (status, body) = match (refuse(operation), operation) {
                (Some(code), _) => (400, format!(r#"{{"__type":"com.amazonaws.dynamodb#{code}","message":"no"}}"#)),
                (None, "DescribeTable") if head.contains("/eu-west-1/") => (
                    200,
                    ACTIVE_TABLE.replacen(
                        r#""TableStatus""#,
                        r#""Replicas":[{"RegionName":"us-east-1"}],"TableStatus""#,
                        1,
                    ),
                ),
                (None, "DescribeTable") => (200, ACTIVE_TABLE.into()),
                (None, _) => (200, r#"{"Items":[]}"#.into()),
            };
            let response =
                format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
            _ = socket.write_all(response.as_bytes()).await;
        }
    });
    endpoint
}

async fn assert_refused(client: Client, kind: StoreErrorKind, words: &str) {
    let Error::Store(error) = refusal(share(dynamodb(client, "leases")).keys(["a"])).await else { panic!() };
    assert_says(&error, words);
    assert_eq!(error.kind, kind);
}

#[tokio::test]
async fn workers_that_start_together_create_one_table_and_finish_its_keys() {
    let server = Dynoxide::start();
    let store = dynamodb(client(&server.endpoint), "leases");
    let worker = || share(store.clone()).keys(["a", "b"]).run(|hold| async move { Ok(hold.finish().await?) });
    tokio::time::timeout(PATIENCE, async { tokio::try_join!(worker(), worker()) }).await.unwrap().unwrap();
    assert_eq!(item(&store, "b").await["checkpoint"]["S"], "SHARD_END");
}

#[tokio::test]
async fn a_wrong_key_schema_is_refused() {
    let server = Dynoxide::start();
    let client = client(&server.endpoint);
    let key = KeySchemaElement::builder().attribute_name("id").key_type(KeyType::Hash);
    let definition = AttributeDefinition::builder().attribute_name("id").attribute_type(ScalarAttributeType::N);
    (client.create_table().table_name("leases").billing_mode(BillingMode::PayPerRequest))
        .key_schema(key.build().unwrap())
        .attribute_definitions(definition.build().unwrap())
        .send()
        .await
        .unwrap();
    assert_refused(client, StoreErrorKind::Invalid, r#"has the key schema ["id" (N)]"#).await;
}

#[tokio::test]
async fn a_global_table_is_used_only_from_its_home_region() {
    let client = Client::from_conf(config(&mock(|_| None).await).region(Region::new("eu-west-1")).build());
    assert_refused(client.clone(), StoreErrorKind::Invalid, "is a global table").await;
    let store = dynamodb(client, "leases");
    assert_says(store.clone().create(false).open().await.unwrap_err(), "is a global table");
    assert_says(LeaseManager::new(store.clone()).list_leases().await.unwrap_err(), "is a global table");
    assert_says(store.clone().home_region("us-east-1").open().await.unwrap_err(), "the client is in");
    let at_home = store.home_region("eu-west-1");
    assert_eq!((at_home.open().await, at_home.worker_rows().unwrap().open().await), (Ok(()), Ok(())));
}

#[tokio::test]
async fn missing_credentials_and_a_missing_region_are_named() {
    let endpoint = mock(|_| None).await;
    let no_credentials = Client::from_conf(bare(&endpoint).region(Region::new("us-east-1")).build());
    assert_refused(no_credentials, StoreErrorKind::Denied, "valid AWS credentials").await;
    assert_refused(Client::from_conf(bare(&endpoint).build()), StoreErrorKind::Invalid, "AWS_REGION").await;
}

#[tokio::test]
async fn a_missing_permission_is_named() {
    for denied in ["DescribeTable", "Scan", "UpdateItem"] {
        let endpoint = mock(move |operation| (operation == denied).then_some("AccessDeniedException")).await;
        assert_refused(client(&endpoint), StoreErrorKind::Denied, &format!("allow dynamodb:{denied}")).await;
    }
}

#[tokio::test]
async fn an_unreachable_endpoint_is_named() {
    // Bound and not listening, so that the port stays ours and refuses connections.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let config = config(&format!("http://{}", socket.local_addr().unwrap())).retry_config(RetryConfig::disabled());
    let error = dynamodb(Client::from_conf(config.build()), "leases").open().await.unwrap_err();
    assert_says(&error, "refused");
    assert_eq!(error.kind, StoreErrorKind::Unavailable);
}

#[tokio::test]
async fn the_clients_own_retries_carry_the_request() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let endpoint = mock(|_| (CALLS.fetch_add(1, SeqCst) == 0).then_some("ThrottlingException")).await;
    let client = Client::from_conf(config(&endpoint).retry_config(RetryConfig::standard()).build());
    assert_eq!(dynamodb(client, "leases").get("a").await, Ok(None));
    assert_eq!(CALLS.load(SeqCst), 2);
}

#[tokio::test]
async fn a_throttled_worker_reports_it_and_tries_again() {
    static SCANS: AtomicU32 = AtomicU32::new(0);
    let throttle = |_| (SCANS.fetch_add(1, SeqCst) < 2).then_some("ProvisionedThroughputExceededException");
    let endpoint = mock(move |operation| (operation == "Scan").then_some(()).and_then(throttle)).await;
    let client = Client::from_conf(config(&endpoint).retry_config(RetryConfig::disabled()).build());
    let worker = Running::idle(share(dynamodb(client, "leases")));
    tokio::task::spawn_blocking(|| crate::support::eventually("a scan succeeds", || SCANS.load(SeqCst) > 2))
        .await
        .unwrap();
    worker.reports("raise the table's capacity").await;
    worker.stop().await;
}

#[tokio::test]
async fn a_worker_hears_of_every_throttle_although_its_client_retries() {
    static WRITES: AtomicU32 = AtomicU32::new(0);
    let endpoint = mock(|operation| {
        (operation == "UpdateItem").then(|| WRITES.fetch_add(1, SeqCst)).map(|_| "ThrottlingException")
    });
    let client = Client::from_conf(config(&endpoint.await).retry_config(RetryConfig::standard()).build());
    let monitor = Monitor::new();
    let _worker = Running::idle(share(dynamodb(client, "leases")).keys(["a"]).monitor(monitor.clone()));
    until("four are counted", || monitor.snapshot().counts.throttled >= 4).await;
    assert!(u64::from(WRITES.load(SeqCst)) <= monitor.snapshot().counts.throttled + 1);
}

#[tokio::test]
async fn a_wake_in_a_transaction_runs_its_key() {
    let server = Dynoxide::start();
    let client = client(&server.endpoint);
    let (keys, mut ran) = (scheduler(dynamodb(client.clone(), "leases"), "sync"), Vec::new());
    client.transact_write_items().transact_items(keys.wake_item("a").await.unwrap()).send().await.unwrap();
    let handler = |run: scheduler::Run| {
        ran.push(run.key().to_owned());
        async { Ok(()) }
    };
    keys.worker().run_due(PATIENCE, handler).await.unwrap();
    assert_eq!(ran, ["a"]);
}
