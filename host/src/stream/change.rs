//! A record of DynamoDB Streams, decoded.

use std::collections::HashMap;

use aws_sdk_dynamodb::{primitives::Blob, types::AttributeValue};
use aws_smithy_types::base64;
use leasekit_core::stream::Record;
use serde_json::Value;

type Item = HashMap<String, AttributeValue>;

/// One change of one item. Its attributes are those of `aws-sdk-dynamodb`, which `serde_dynamo` also takes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// `INSERT`, `MODIFY` or `REMOVE`.
    pub event_name: String,
    /// Names this change for good.
    pub event_id: String,
    /// The item's primary key.
    pub keys: Item,
    /// The item after the change, if it exists and the stream keeps that.
    pub new_image: Option<Item>,
    /// The item before the change, likewise.
    pub old_image: Option<Item>,
    /// `dynamodb.amazonaws.com` if the item's time to live removed it.
    pub principal_id: Option<String>,
}

/// A record is not one of DynamoDB Streams.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the record {0} is not a change that DynamoDB Streams sends; look at its `data`")]
pub struct InvalidChange(String);

impl TryFrom<&Record> for Change {
    type Error = InvalidChange;

    fn try_from(record: &Record) -> Result<Change, InvalidChange> {
        let json = serde_json::from_slice(&record.data).ok();
        json.as_ref().and_then(change).ok_or_else(|| InvalidChange(record.sequence_number.clone()))
    }
}

fn change(json: &Value) -> Option<Change> {
    let image = |name| match &json["dynamodb"][name] {
        Value::Null => Some(None),
        image => item(image).map(Some),
    };
    Some(Change {
        event_name: text(&json["eventName"])?,
        event_id: text(&json["eventID"]).unwrap_or_default(),
        keys: image("Keys")??,
        new_image: image("NewImage")?,
        old_image: image("OldImage")?,
        principal_id: text(&json["userIdentity"]["PrincipalId"]),
    })
}

fn text(json: &Value) -> Option<String> {
    json.as_str().map(Into::into)
}

fn blob(json: &Value) -> Option<Blob> {
    base64::decode(json.as_str()?).ok().map(Blob::new)
}

fn list<T>(json: &Value, read: fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    json.as_array()?.iter().map(read).collect()
}

fn item(json: &Value) -> Option<Item> {
    json.as_object()?.iter().map(|(name, value)| Some((name.clone(), attribute(value)?))).collect()
}

fn attribute(json: &Value) -> Option<AttributeValue> {
    let (kind, value) = json.as_object()?.iter().next()?;
    Some(match &**kind {
        "S" => AttributeValue::S(text(value)?),
        "N" => AttributeValue::N(text(value)?),
        "B" => AttributeValue::B(blob(value)?),
        "BOOL" => AttributeValue::Bool(value.as_bool()?),
        "NULL" => AttributeValue::Null(value.as_bool()?),
        "SS" => AttributeValue::Ss(list(value, text)?),
        "NS" => AttributeValue::Ns(list(value, text)?),
        "BS" => AttributeValue::Bs(list(value, blob)?),
        "L" => AttributeValue::L(list(value, attribute)?),
        "M" => AttributeValue::M(item(value)?),
        _ => return None,
    })
}
