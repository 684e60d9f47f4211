//! A scheduler's table: its name, its index, and queries of that. The names are a stored format.

use serde::Deserialize;

use crate::{
    base::json::RawObject,
    store::{Listed, Listing, StoreError, StoreErrorKind, Value, item},
};

const NAME: &str = "lanes";
/// Cursors stay out of the index, since they can be large.
const PROJECTED: [&str; 9] = [
    "revision",
    "leaseCounter",
    "leaseOwner",
    "leasekitDurationMs",
    "owedAt",
    "attempts",
    "lastError",
    "reapAt",
    "wakes",
];

/// What a table that is made for a scheduler has beside its key.
pub(super) fn push_definition(body: &mut String) {
    body.push_str(concat!(
        r#",{"AttributeName":"lane","AttributeType":"S"},{"AttributeName":"lookAt","AttributeType":"N"}],"#,
        r#""GlobalSecondaryIndexes":[{"IndexName":"lanes","KeySchema":[{"AttributeName":"lane","KeyType":"HASH"},"#,
        r#"{"AttributeName":"lookAt","KeyType":"RANGE"}],"Projection":{"ProjectionType":"INCLUDE","NonKeyAttributes":"#,
    ));
    body.extend([r#"[""#, &PROJECTED.join(r#"",""#), r#""]}}"#]);
}

/// An index, as DynamoDB describes it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Index {
    index_name: String,
    index_status: String,
    key_schema: Vec<super::table::Attribute>,
    projection: Projection,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Projection {
    projection_type: String,
    non_key_attributes: Vec<String>,
}

/// Why a table with these indexes cannot serve a scheduler yet. An error says why it never can.
pub(super) fn unusable(table: &str, indexes: &[Index]) -> Result<Option<StoreError>, StoreError> {
    let wrong = |fault: String| {
        StoreError::invalid(format!(
            "table {table:?} {fault}; add the index as the manual's page on DynamoDB says, or delete the table and it \
             will be created"
        ))
    };
    let index = indexes.iter().find(|index| index.index_name == NAME);
    let Index { index_status, key_schema, projection, .. } =
        index.ok_or_else(|| wrong(format!("lacks the index {NAME:?}")))?;
    if !key_schema.iter().map(|key| &key.attribute_name).eq(["lane", "lookAt"]) {
        return Err(wrong(format!("has an index {NAME:?} whose keys are not \"lane\" and \"lookAt\"")));
    }
    // Without any one of them, a wake could be lost or a run taken over too soon.
    let missing = PROJECTED.into_iter().find(|name| !projection.non_key_attributes.iter().any(|it| it == name));
    if let Some(name) = missing.filter(|_| projection.projection_type != "ALL") {
        return Err(wrong(format!("has an index {NAME:?} that does not project {name:?}")));
    }
    let building = format!("the index {NAME:?} of table {table:?} is still being built; wait for it");
    Ok((index_status == "CREATING").then(|| StoreError::new(StoreErrorKind::Unavailable, building)))
}

/// The table of the scheduler with this name.
pub fn scheduler_table(lease_table: &str, name: &str) -> String {
    format!("{lease_table}-scheduler-{name}")
}

pub(super) fn push_query(body: &mut String, listing: &Listing) {
    body.push_str(r#","IndexName":"lanes","KeyConditionExpression":"lane = :l AND lookAt BETWEEN :f AND :u""#);
    body.push_str(r#","ExpressionAttributeValues":{"#);
    item::push_attribute(body, ":l", &Value::text(&listing.lane));
    item::push_attribute(body, ":f", &Value::number(listing.from_ms));
    item::push_attribute(body, ":u", &Value::number(listing.until_ms));
    body.push_str(&listing.limit.map_or(r#"},"Select":"COUNT""#.into(), |limit| format!(r#"}},"Limit":{limit}"#)));
    if let Some(after) = &listing.after {
        body.extend([r#","ExclusiveStartKey":"#, after]);
    }
}

/// The host adds the time, from the response's `Date` header.
pub(super) fn read_query(members: &RawObject<'_>) -> Listed {
    let rows =
        members.get("Items").and_then(|json| serde_json::from_str::<Vec<&serde_json::value::RawValue>>(json).ok());
    Listed {
        rows: rows.unwrap_or_default().into_iter().map(|row| row.get().to_owned().into()).collect(),
        count: members.get("Count").and_then(|count| count.parse().ok()).unwrap_or(0),
        next: members.get("LastEvaluatedKey").filter(|key| *key != "null").map(Into::into),
        time_ms: None,
    }
}
