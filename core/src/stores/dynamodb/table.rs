//! Getting a table ready: find it or create it, wait for it, check its key and its regions.

use serde::Deserialize;

use super::{failure, index, region::Regions};
use crate::{
    Millis, Now,
    base::{text::excerpt, time::back_off},
    lease::attribute::KEY,
    store::{Operation, Outcome, Procedure, RawDynamodbCall, Reply, Round, Row, StoreError, StoreErrorKind},
};

/// How long a table may take to become usable. KCL waits as long.
const WAIT_LIMIT_MS: Millis = 600_000;
/// An unreachable store at start-up is more often a wrong setting than an outage.
const UNAVAILABLE_TRIES: u32 = 2;
const CALL_TIMEOUT_MS: Millis = 5_000;

/// Opens one table.
#[derive(Debug)]
pub struct Opening {
    table: String,
    regions: Regions,
    creates: bool,
    operation: Operation,
    waits: u32,
    waited_ms: Millis,
    unavailable: u32,
    has_created: bool,
    is_indexed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Description {
    table_name: String,
    table_status: String,
    key_schema: Vec<Attribute>,
    attribute_definitions: Vec<Attribute>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Indexes {
    global_secondary_indexes: Vec<index::Index>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Attribute {
    pub attribute_name: String,
    attribute_type: Option<String>,
}

type Next = Result<Round<(), Option<String>>, StoreError>;

impl Opening {
    /// For the table with this name or ARN.
    pub fn new(table: &str) -> Result<Opening, StoreError> {
        check_name(table)?;
        let (table, regions, operation) = (table.to_owned(), Regions::default(), Operation::DescribeTable);
        Ok(Opening {
            table,
            regions,
            creates: true,
            operation,
            waits: 0,
            waited_ms: 0,
            unavailable: 0,
            has_created: false,
            is_indexed: false,
        })
    }

    /// States the client's region, and the one region from which the table is used, which a global table needs.
    pub fn regions(self, client: Option<String>, home: Option<String>) -> Result<Opening, StoreError> {
        let regions = Regions { client, home };
        regions.check_client(&self.table)?;
        Ok(Opening { regions, ..self })
    }

    /// With `false` it checks only the regions and a scheduler's table, and only if it may describe the table. The first scan finds out the rest.
    #[must_use]
    pub fn create(self, creates: bool) -> Opening {
        Opening { creates, ..self }
    }

    /// Says that the table is a scheduler's.
    #[must_use]
    pub fn indexed(self, is_indexed: bool) -> Opening {
        Opening { is_indexed, ..self }
    }

    fn failed(&mut self, error: StoreError) -> Next {
        if !self.creates && !error.is_transient() {
            return Ok(Round::Done(None));
        }
        if error.kind == StoreErrorKind::MissingTable {
            if self.waits == 0 {
                self.waits = 1;
                return self.send(Operation::CreateTable, 0);
            }
            // Straight after CreateTable a table can still look missing, and creating it again is harmless.
            return self.wait(Operation::CreateTable, error);
        }
        // A caller that creates nothing may be a single operation, which must hear of a throttle soon.
        self.unavailable += u32::from(error.kind == StoreErrorKind::Unavailable || !self.creates);
        if error.is_transient() && self.unavailable < UNAVAILABLE_TRIES {
            self.wait(self.operation, error)
        } else {
            Err(error)
        }
    }

    fn described(&mut self, description: &Row) -> Next {
        self.regions.check_table(&self.table, description)?;
        if !self.creates && !self.is_indexed {
            return Ok(Round::Done(None));
        }
        self.unavailable = 0;
        let table: Description = serde_json::from_str(description.as_str()).unwrap_or_default();
        let reason = match table.unusable(&self.table)? {
            None if self.is_indexed => {
                let indexes: Indexes = serde_json::from_str(description.as_str()).unwrap_or_default();
                index::unusable(&self.table, &indexes.global_secondary_indexes)?
            }
            reason => reason,
        };
        match reason {
            Some(reason) => self.wait(Operation::DescribeTable, reason),
            None => {
                let news = format!("created the DynamoDB table {:?}; if one should exist, check its name", self.table);
                Ok(Round::Done(self.has_created.then_some(news)))
            }
        }
    }

    fn wait(&mut self, operation: Operation, reason: StoreError) -> Next {
        self.waits += 1;
        let delay_ms = back_off(50, self.waits, 2_000);
        self.waited_ms += delay_ms;
        if self.waited_ms > WAIT_LIMIT_MS { Err(reason) } else { self.send(operation, delay_ms) }
    }

    fn send(&mut self, operation: Operation, delay_ms: Millis) -> Next {
        self.operation = operation;
        let call = if operation == Operation::CreateTable { creation(None, self.is_indexed) } else { describe() };
        Ok(Round::Send { delay_ms, timeout_ms: CALL_TIMEOUT_MS, requests: vec![call.into()] })
    }
}

impl Procedure for Opening {
    type Report = ();
    /// What to tell the user, if the table was created.
    type Output = Option<String>;
    type Error = StoreError;

    fn next(&mut self, _: Now, mut replies: Vec<Option<Reply>>) -> Next {
        match replies.pop() {
            Some(Some(Reply::Found(table))) => self.described(&table),
            Some(Some(Reply::Failed(error))) => self.failed(error),
            Some(None) => {
                let detail = format!("no answer in {CALL_TIMEOUT_MS} ms");
                self.failed(failure(&self.table, self.operation, "Timeout", &detail))
            }
            reply => {
                self.has_created |= matches!(reply, Some(Some(Reply::Written(Outcome::Applied(_)))));
                self.send(Operation::DescribeTable, 0)
            }
        }
    }
}

impl Description {
    /// Why the table cannot be used yet. An error says why it never can.
    fn unusable(&self, table: &str) -> Result<Option<StoreError>, StoreError> {
        let unusable = format!("table {table:?} is {:?}, not ACTIVE; check it in DynamoDB", self.table_status);
        // It is described without its key by then.
        if self.table_status == "DELETING" {
            return Ok(Some(StoreError::new(StoreErrorKind::Unavailable, unusable)));
        }
        let typed = |key: &Attribute| {
            let definition = self.attribute_definitions.iter().find(|other| other.attribute_name == key.attribute_name);
            let kind = definition.and_then(|definition| definition.attribute_type.as_deref());
            format!("{:?} ({})", key.attribute_name, kind.unwrap_or("?"))
        };
        let found = self.key_schema.iter().map(typed).collect::<Vec<_>>().join(" and ");
        if found != format!("{KEY:?} (S)") {
            return Err(StoreError::invalid(format!(
                "table {table:?} has the key schema [{found}], but a lease table has the partition key {KEY:?} (S) and \
                 no sort key; name another table, and it will be created"
            )));
        }
        match &*self.table_status {
            "ACTIVE" | "UPDATING" | "REPLICATION_NOT_AUTHORIZED" => Ok(None),
            "CREATING" => Ok(Some(StoreError::new(StoreErrorKind::Unavailable, unusable))),
            _ => Err(StoreError::invalid(unusable)),
        }
    }
}

pub(crate) fn check_name(table: &str) -> Result<(), StoreError> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    let is_name = (3..=255).contains(&table.len()) && table.bytes().all(allowed);
    if !is_name && !table.starts_with("arn:") {
        return Err(StoreError::invalid(format!(
            "{:?} cannot name a DynamoDB table: use 3 to 255 letters, digits, \"_\", \".\" or \"-\"",
            excerpt(table)
        )));
    }
    Ok(())
}

pub(crate) fn describe() -> RawDynamodbCall {
    RawDynamodbCall::new(Operation::DescribeTable, |_| ())
}

/// Judges the reply to [`describe`].
pub(crate) fn is_usable(description: &Row) -> Result<bool, StoreError> {
    let description: Description = serde_json::from_str(description.as_str()).unwrap_or_default();
    Ok(description.unusable(&description.table_name)?.is_none())
}

/// Creates a lease table with these read and write capacity units, or else billed per request.
pub(crate) fn create(capacity: Option<(u32, u32)>) -> RawDynamodbCall {
    creation(capacity, false)
}

fn creation(capacity: Option<(u32, u32)>, is_indexed: bool) -> RawDynamodbCall {
    RawDynamodbCall::new(Operation::CreateTable, |body| {
        body.push_str(r#","KeySchema":[{"AttributeName":"leaseKey","KeyType":"HASH"}]"#);
        body.push_str(r#","AttributeDefinitions":[{"AttributeName":"leaseKey","AttributeType":"S"}"#);
        if is_indexed {
            index::push_definition(body);
        }
        body.push(']');
        let Some((read, write)) = capacity else { return body.push_str(r#","BillingMode":"PAY_PER_REQUEST""#) };
        body.push_str(r#","BillingMode":"PROVISIONED","ProvisionedThroughput":"#);
        body.push_str(&format!(r#"{{"ReadCapacityUnits":{read},"WriteCapacityUnits":{write}}}"#));
    })
}
