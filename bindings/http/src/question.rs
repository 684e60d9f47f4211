//! From a request's body to the messages of the planner. The core judges the settings and the rows.

use std::collections::BTreeMap;

use serde_json::{json, value::RawValue};

type Members<'a> = BTreeMap<String, &'a RawValue>;

const ROWS: &str = "give DynamoDB's response to Scan, an array of those, or an array of items";

pub struct Question<'a> {
    pub settings: Members<'a>,
    pub now: Option<u64>,
    pub query: String,
}

impl Question<'_> {
    pub fn read(body: &[u8]) -> Result<Question<'_>, String> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let mut members: Members<'_> = serde_json::from_slice(body).map_err(|error| {
            let place = format!("line {} column {}", error.line(), error.column());
            format!("the body is no JSON object in UTF-8 (at {place}); give one with table, worker and rows")
        })?;
        members.retain(|_, value| value.get() != "null");
        let mut take = |name| members.remove(name).map_or("null", RawValue::get);
        let now = serde_json::from_str(take("now")).map_err(|_| "now must be whole milliseconds, or left out")?;
        let memo: Option<String> = serde_json::from_str(take("memo"))
            .map_err(|_| "memo must be the text of an earlier plan's, or left out")?;
        let scan: Vec<_> = responses(take("rows"))?.into_iter().map(|body| json!({ "dynamodb": body })).collect();
        let query = json!({ "plan": { "scan": scan, "memo": memo } }).to_string();
        Ok(Question { settings: members, now, query })
    }
}

fn responses(rows: &str) -> Result<Vec<String>, String> {
    if rows.starts_with('{') {
        return Ok(vec![rows.into()]);
    }
    let list: Vec<&RawValue> = serde_json::from_str(rows).map_err(|_| format!("rows is missing or wrong; {ROWS}"))?;
    let first = list.first().and_then(|first| serde_json::from_str::<Members<'_>>(first.get()).ok());
    Ok(match first.is_some_and(|first| first.contains_key("Items")) {
        true => list.iter().map(|response| response.get().into()).collect(),
        false => vec![format!(r#"{{"Items":{rows}}}"#)],
    })
}
