//! A scheduler's table: its name, its index, and queries of that. The names are a stored format.

use crate::{
    base::json::RawObject,
    store::{Listed, Listing, Value, item},
};

/// What a table that is made for a scheduler has beside its key. Cursors stay out of the index, since they can be large.
pub(super) const DEFINITION: &str = concat!(
    r#",{"AttributeName":"lane","AttributeType":"S"},{"AttributeName":"lookAt","AttributeType":"N"}],"#,
    r#""GlobalSecondaryIndexes":[{"IndexName":"lanes","KeySchema":[{"AttributeName":"lane","KeyType":"HASH"},"#,
    r#"{"AttributeName":"lookAt","KeyType":"RANGE"}],"Projection":{"ProjectionType":"INCLUDE","NonKeyAttributes":"#,
    r#"["revision","leaseCounter","leaseOwner","leasekitDurationMs","owedAt","attempts","lastError","reapAt","wakes"]}}"#
);
pub(super) const NAME: &str = "lanes";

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
