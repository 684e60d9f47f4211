//! The DynamoDB store's calls alone, so that an edge function on it loads no worker.

use serde::Deserialize;
use serde_bytes::ByteBuf;

use crate::{
    store::{self, Operation, Reply, Request, Rounds, StoreError},
    stores::dynamodb::{self, Call, Opening},
};

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct TableSettings {
    table: String,
    /// The client's.
    region: Option<String>,
    home_region: Option<String>,
    create: Option<bool>,
    /// Whether it is a scheduler's.
    indexed: Option<bool>,
}

module! {
    /// Opening a DynamoDB table, and the bodies of its requests and responses.
    Dynamodb;

    kinds {
        table(settings: TableSettings, _) -> Rounds<Opening> = Rounds::new(opening(settings)?);
    }

    functions {
        dynamodbRender(table: String, request: Request) -> Call = dynamodb::render(&table, &request);
        dynamodbReadReply(table: String, operation: Operation, status: u16, body: ByteBuf as "Uint8Array") -> Reply =
            dynamodb::read_reply(&table, operation, status, body.into_vec());
        dynamodbWorkersTable(lease_table: String) -> String = store::workers_table(&lease_table);
        dynamodbSchedulerTable(lease_table: String, name: String) -> String = dynamodb::scheduler_table(&lease_table, &name);
        dynamodbFailure(table: String, operation: Operation, code: String, detail: String) -> StoreError =
            dynamodb::failure(&table, operation, &code, &detail);
    }
}

exported!(Rounds<Opening> as "TableMachine", steps, |_, _| {});

fn opening(settings: TableSettings) -> Result<Opening, StoreError> {
    let TableSettings { table, region, home_region, create, indexed } = settings;
    Opening::new(&table)?.create(create.unwrap_or(true)).indexed(indexed == Some(true)).regions(region, home_region)
}
