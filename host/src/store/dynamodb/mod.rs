//! The store in a DynamoDB table. The core writes the requests and reads the responses.

mod transport;

use std::{collections::HashMap, sync::Arc};

use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::{
    Client,
    types::{AttributeValue, Put, TransactWriteItem},
};
use leasekit_core::{
    store::{RawDynamodbCall, Reply, Request, workers_table},
    stores::dynamodb::{Opening, read_reply, render, scheduler_table},
};

use super::{
    DirectCalls, Listed, Listing, Outcome, Page, Row, Store, StoreError, StoreErrorKind, Write, async_trait, rounds,
};

/// A store in the DynamoDB table with this name or ARN, in the format of the Kinesis Client Library's lease table.
///
/// Calls go through `client`, with its credentials and endpoint. A missing table is created, billed per
/// request.
pub fn dynamodb(client: Client, table: impl Into<String>) -> DynamodbStore {
    DynamodbStore { client, table: table.into().into(), creates: true, is_indexed: false, home_region: None }
}

/// The store from [`dynamodb`].
#[derive(Clone, Debug)]
pub struct DynamodbStore {
    client: Client,
    table: Arc<str>,
    creates: bool,
    is_indexed: bool,
    home_region: Option<Arc<str>>,
}

impl DynamodbStore {
    /// Whether a missing table is created, as it is by default. With `false`, a mistyped name is an error.
    #[must_use]
    pub fn create(self, creates: bool) -> DynamodbStore {
        DynamodbStore { creates, ..self }
    }

    /// The one region from which all workers use the table. A client that is elsewhere is refused.
    ///
    /// A global table needs it unless it is strongly consistent, since each of its regions would grant the same lease.
    #[must_use]
    pub fn home_region(self, region: impl Into<String>) -> DynamodbStore {
        DynamodbStore { home_region: Some(region.into().into()), ..self }
    }

    async fn prepare(&self, creates: bool) -> Result<(), StoreError> {
        let region = self.client.config().region().map(ToString::to_string);
        let opening = Opening::new(&self.table)?.regions(region, self.home_region.as_deref().map(Into::into))?;
        if let Some(news) =
            rounds::run(opening.create(creates).indexed(self.is_indexed), Arc::new(self.clone())).await?
        {
            tracing::info!(target: "leasekit", "{news}");
        }
        Ok(())
    }

    async fn request(&self, request: Request) -> Reply {
        self.send(request, true).await
    }

    async fn send(&self, request: Request, retries_refusals: bool) -> Reply {
        let call = render(&self.table, &request);
        let operation = call.operation;
        match transport::send(&self.client, &self.table, call, retries_refusals).await {
            Ok((status, body, time_ms)) => match read_reply(&self.table, operation, status, body) {
                Reply::Listed(listed) => Reply::Listed(Listed { time_ms, ..listed }),
                reply => reply,
            },
            Err(error) => Reply::Failed(error),
        }
    }
}

#[async_trait]
impl DirectCalls for DynamodbStore {
    async fn call(&self, direct: RawDynamodbCall) -> Reply {
        // A store on the call's own table, so that the endpoint and any error are that table's.
        let store = dynamodb(self.client.clone(), direct.table(&self.table));
        store.request(RawDynamodbCall { suffix: String::new(), ..direct }.into()).await
    }

    async fn call_once(&self, request: Request) -> Reply {
        self.send(request, false).await
    }

    fn table(&self) -> &str {
        &self.table
    }
}

/// Puts a row that has only text and numbers.
pub(crate) fn put_item(table: &str, row: &Row) -> TransactWriteItem {
    #[derive(serde::Deserialize)]
    enum Scalar {
        S(String),
        N(String),
    }
    let scalars: HashMap<String, Scalar> = serde_json::from_str(row.as_str()).expect("the core has made this row");
    let item = scalars.into_iter().map(|(name, scalar)| match scalar {
        Scalar::S(text) => (name, AttributeValue::S(text)),
        Scalar::N(digits) => (name, AttributeValue::N(digits)),
    });
    let put = Put::builder().table_name(table).set_item(Some(item.collect())).build();
    TransactWriteItem::builder().put(put.expect("it has a table and an item")).build()
}

fn into_error(reply: Reply) -> StoreError {
    match reply {
        Reply::Failed(error) => error,
        _ => StoreError::new(StoreErrorKind::Unavailable, "DynamoDB's response does not fit the request"),
    }
}

#[async_trait]
impl Store for DynamodbStore {
    fn as_dynamodb(&self) -> Option<&dyn DirectCalls> {
        Some(self)
    }

    fn worker_rows(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(DynamodbStore { table: workers_table(&self.table).into(), ..self.clone() }))
    }

    fn scheduler_rows(&self, name: &str) -> Option<Arc<dyn Store>> {
        Some(Arc::new(DynamodbStore {
            table: scheduler_table(&self.table, name).into(),
            is_indexed: true,
            ..self.clone()
        }))
    }

    async fn schedulers(&self) -> Result<Vec<String>, StoreError> {
        let start = scheduler_table(self.table.rsplit('/').next().unwrap_or_default(), "");
        let listed = self.client.list_tables().exclusive_start_table_name(&start).send().await;
        let failure = |error: SdkError<_, _>| match error.code() {
            Some("AccessDeniedException") => {
                StoreError::new(StoreErrorKind::Denied, "cannot list the tables; allow dynamodb:ListTables")
            }
            code => {
                let cause = code.map_or_else(|| error.to_string(), Into::into);
                StoreError::new(StoreErrorKind::Unavailable, format!("cannot list the tables: {cause}"))
            }
        };
        Ok(listed
            .map_err(failure)?
            .table_names()
            .iter()
            .filter_map(|it| it.strip_prefix(&start))
            .map(Into::into)
            .collect())
    }

    async fn list(&self, listing: Listing) -> Result<Listed, StoreError> {
        match self.request(Request::List(listing)).await {
            Reply::Listed(listed) => Ok(listed),
            other => Err(into_error(other)),
        }
    }

    async fn open(&self) -> Result<(), StoreError> {
        self.prepare(self.creates).await
    }

    async fn open_existing(&self) -> Result<(), StoreError> {
        self.prepare(false).await
    }

    async fn scan(&self, after: Option<&str>) -> Result<Page, StoreError> {
        match self.request(Request::Scan { after: after.map(str::to_owned) }).await {
            Reply::Page(page) => Ok(page),
            other => Err(into_error(other)),
        }
    }

    async fn get(&self, key: &str) -> Result<Option<Row>, StoreError> {
        match self.request(Request::Get { key: key.to_owned() }).await {
            Reply::Found(row) => Ok(Some(row)),
            Reply::Missing => Ok(None),
            other => Err(into_error(other)),
        }
    }

    async fn write(&self, write: Write) -> Result<Outcome, StoreError> {
        match self.request(Request::Write(write)).await {
            Reply::Written(outcome) => Ok(outcome),
            other => Err(into_error(other)),
        }
    }
}
