//! What a worker asks of a store, and how a store answers.
//!
//! Every store keeps a row in one form: a DynamoDB item, as JSON text. A store that has no
//! conditional writes of its own calls [`apply`] inside a transaction, and never looks inside a row.
//!
//! It may use `base`.

mod apply;
mod away;
pub(crate) mod direct;
mod error;
pub(crate) mod item;
pub(crate) mod listing;
mod pager;
mod rounds;

use std::borrow::Cow;

pub use apply::apply;
pub use away::{FIRST_OPENING_MS, LEAST_OPENING_MS, Reopening};
pub use direct::{Operation, RawDynamodbCall};
pub use error::{StoreError, StoreErrorKind};
pub use listing::{Listed, Listing, check_scheduler_name, index_entry};
pub(crate) use pager::Pager;
pub use rounds::{Procedure, Round, Rounds, RoundsAction, RoundsInput};
use serde::{Deserialize, Serialize};

use crate::base::InvalidSetting;

/// One row, as the JSON text of a DynamoDB item.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(transparent)]
pub struct Row(String);

impl Row {
    /// The text to store.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for Row {
    fn from(json: String) -> Row {
        Row(json)
    }
}

impl From<Row> for String {
    fn from(row: Row) -> String {
        row.0
    }
}

/// The value of one attribute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Value {
    /// DynamoDB's `S`.
    Text(String),
    /// DynamoDB's `N`, in decimal.
    Number(String),
    /// DynamoDB's `B`.
    Bytes(
        #[serde(with = "serde_bytes")]
        #[cfg_attr(test, ts(type = "Uint8Array"), schemars(with = "crate::base::Bytes"))]
        Vec<u8>,
    ),
    /// DynamoDB's `SS`. It is never empty and has no repeats.
    TextSet(Vec<String>),
    /// DynamoDB's `BOOL`.
    Bool(bool),
    /// DynamoDB's `NULL`.
    Null,
}

impl Value {
    pub(crate) fn text(text: &str) -> Value {
        Value::Text(text.to_owned())
    }

    pub(crate) fn number(number: u64) -> Value {
        Value::Number(number.to_string())
    }
}

/// Something that must be true of the row, or the write changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Condition {
    /// The attribute's name. A missing row has no attributes, not even `leaseKey`.
    pub attribute: Cow<'static, str>,
    /// The value that it must have, or `None` if it must be absent.
    pub equals: Option<Value>,
}

/// A change to one attribute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Change {
    /// The attribute's name: never `leaseKey`, and at most once in a write.
    pub attribute: Cow<'static, str>,
    /// What happens to it.
    pub edit: Edit,
}

/// What a [`Change`] does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Edit {
    /// Gives the attribute this value.
    Set(Value),
    /// Removes the attribute, if it is there.
    Remove,
    /// Adds one to a whole number. An absent attribute counts as 0.
    Increment,
}

/// One atomic, conditional write. Attributes that it does not name stay as they are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Write {
    /// The row. It is created if it is missing and the conditions allow that.
    pub key: String,
    /// All of these must hold.
    pub expect: Vec<Condition>,
    /// The changes.
    pub patch: Vec<Change>,
    /// Whether to delete the row instead of patching it.
    pub delete: bool,
}

impl Write {
    pub(crate) fn to(key: &str) -> Write {
        Write { key: key.to_owned(), expect: Vec::new(), patch: Vec::new(), delete: false }
    }

    pub(crate) fn expecting(mut self, attribute: impl Into<Cow<'static, str>>, equals: Option<Value>) -> Write {
        self.expect.push(Condition { attribute: attribute.into(), equals });
        self
    }

    /// A later edit of one attribute replaces the earlier, because DynamoDB refuses two.
    pub(crate) fn edit(mut self, attribute: impl Into<Cow<'static, str>>, edit: Edit) -> Write {
        let attribute = attribute.into();
        self.patch.retain(|change| change.attribute != attribute);
        self.patch.push(Change { attribute, edit });
        self
    }

    pub(crate) fn set(self, attribute: impl Into<Cow<'static, str>>, value: Value) -> Write {
        self.edit(attribute, Edit::Set(value))
    }

    pub(crate) fn remove(self, attribute: impl Into<Cow<'static, str>>) -> Write {
        self.edit(attribute, Edit::Remove)
    }
}

/// A store's definite answer to a write. Any [`StoreError`] means that the outcome is unknown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// The write is durable. This is the row that it left, or `None` after a delete.
    Applied(Option<Row>),
    /// A condition failed. This is the row that failed it, or `None` if it is missing or not at hand.
    Rejected(Option<Row>),
}

/// Part of a scan. It may be stale, and pages need not come from one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Page {
    /// Rows in any order that stays the same from page to page.
    Rows {
        /// The rows. A page may be empty without being the last.
        rows: Vec<Row>,
        /// What to pass as `after` for the next page, or `None` on the last.
        next: Option<String>,
    },
    /// The body of DynamoDB's response to `Scan`.
    Dynamodb(
        #[serde(with = "serde_bytes")]
        #[cfg_attr(test, ts(type = "Uint8Array"), schemars(with = "crate::base::Bytes"))]
        Vec<u8>,
    ),
}

/// One call to a store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// Reads one page.
    Scan {
        /// Where the last page ended, or `None` for the first.
        after: Option<String>,
    },
    /// Reads one row, with every write that has been acknowledged.
    Get {
        /// The row.
        key: String,
    },
    /// Writes one row.
    Write(Write),
    /// Reads the index. It comes only for a scheduler's rows.
    List(Listing),
    /// Calls DynamoDB itself. Every other store answers [`Reply::Missing`].
    Direct(RawDynamodbCall),
    /// Makes a scan, get or write on the table of worker rows. A worker sends it only with heartbeats.
    Workers(Box<Request>),
}

impl Request {
    pub(crate) fn on_workers(self) -> Request {
        Request::Workers(Box::new(self))
    }
}

/// The name of the table, or the scope, that has the worker rows of this lease table.
pub fn workers_table(lease_table: &str) -> String {
    format!("{lease_table}-leasekit")
}

/// Refuses a scope that has the worker rows of another.
pub fn check_scope(scope: &str) -> Result<(), InvalidSetting> {
    let Some(owner) = scope.strip_suffix(&workers_table("")) else { return Ok(()) };
    Err(InvalidSetting(format!(
        "the scope {scope:?} is kept for the worker rows of {owner:?}; choose one that does not end in -leasekit, and \
         move any rows that it has there"
    )))
}

/// A store's answer to a [`Request`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Reply {
    /// Answers a scan.
    Page(Page),
    /// Answers a get.
    Found(Row),
    /// Answers a get for a row that does not exist.
    Missing,
    /// Answers a write.
    Written(Outcome),
    /// Answers a listing.
    Listed(Listed),
    /// Answers anything. A write may have been applied, or may be applied later.
    Failed(StoreError),
}

impl Reply {
    /// What a request that timed out counts as.
    pub(crate) fn late() -> Reply {
        Reply::Failed(StoreError::late())
    }
}
