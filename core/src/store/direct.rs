//! Calls that only DynamoDB has.

use serde::Serialize;

use super::{
    Request, Value,
    item::{self, KEY},
};
use crate::base::json;

/// The DynamoDB operations that leasekit uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[expect(missing_docs, reason = "they are DynamoDB's own names")]
#[non_exhaustive]
pub enum Operation {
    Scan,
    GetItem,
    UpdateItem,
    DeleteItem,
    DescribeTable,
    CreateTable,
    Query,
}

/// A call that only DynamoDB has, for KCL's sake. Every other store answers it with [`Reply::Missing`](super::Reply::Missing).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct RawDynamodbCall {
    /// The operation.
    pub operation: Operation,
    /// The table, or `None` for the lease table's name with `suffix`.
    pub table: Option<String>,
    /// What to add to the lease table's name.
    pub suffix: String,
    /// The JSON members that follow `TableName`, each with a comma before it.
    pub members: String,
}

impl RawDynamodbCall {
    /// A call on the lease table. `fill` adds the other members of the body.
    pub(crate) fn new(operation: Operation, fill: impl FnOnce(&mut String)) -> RawDynamodbCall {
        let mut members = String::new();
        fill(&mut members);
        RawDynamodbCall { operation, table: None, suffix: String::new(), members }
    }

    pub(crate) fn consistent_scan(after: Option<&str>) -> RawDynamodbCall {
        RawDynamodbCall::new(Operation::Scan, |body| {
            if let Some(after) = after {
                push_key(body, "ExclusiveStartKey", KEY, after);
            }
            body.push_str(CONSISTENT);
        })
    }

    /// A call on the row whose key attribute is `key`. A read is consistent.
    pub(crate) fn item(operation: Operation, attribute: &str, key: &str) -> RawDynamodbCall {
        RawDynamodbCall::new(operation, |body| {
            push_key(body, "Key", attribute, key);
            body.push_str(if operation == Operation::GetItem { CONSISTENT } else { "" });
        })
    }

    /// The same call on `table` or, without one, on the table whose name is the lease table's with `suffix`.
    pub(crate) fn beside(self, table: Option<&str>, suffix: &str) -> RawDynamodbCall {
        RawDynamodbCall { table: table.map(str::to_owned), suffix: suffix.to_owned(), ..self }
    }

    /// The name or ARN of the table that it goes to.
    pub fn table(&self, lease_table: &str) -> String {
        self.table.clone().unwrap_or_else(|| [lease_table, &self.suffix].concat())
    }
}

impl From<RawDynamodbCall> for Request {
    fn from(direct: RawDynamodbCall) -> Request {
        Request::Direct(direct)
    }
}

pub(crate) const CONSISTENT: &str = r#","ConsistentRead":true"#;

pub(crate) fn push_key(body: &mut String, name: &str, attribute: &str, key: &str) {
    json::push_name(body, name);
    body.push('{');
    item::push_attribute(body, attribute, &Value::text(key));
    body.push('}');
}
