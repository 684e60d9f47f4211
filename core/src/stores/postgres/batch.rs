//! Requests that are due together, as one call of the procedure.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Fault, Statement, Table, text};
use crate::{
    Millis,
    base::{
        json::{push_name, push_text},
        limits::MAX_DURATION_MS,
        time::DEFAULT_LEASE_DURATION_MS,
    },
    lease::{
        attribute::*,
        lock::{CONTENDER, topic},
        marked,
        position::SHARD_END,
    },
    store::{Edit, Outcome, Page, Reply, Request, Row, StoreError, StoreErrorKind, Value, Write, item},
};

/// The most requests in one call. It is half of what a worker awaits, so that the server works on one call while the
/// worker takes in the last.
pub const MOST_REQUESTS: usize = 64;
/// A notification has at most 8,000 bytes.
const MOST_NAMED: usize = 16;
const PAGE_ROWS: usize = 1000;
/// The attributes that a checkpoint in a transaction changes.
const PROGRESS: [&str; 9] =
    [CURSOR, CHECKPOINT, CHECKPOINT_SUB, PENDING, PENDING_SUB, PENDING_CURSOR, PENDING_STATE, OWNER_SWITCHES, FAILURES];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    #[serde(borrow)]
    row: Option<&'a RawValue>,
    #[serde(default)]
    rejected: bool,
    not_whole: Option<String>,
    #[serde(default)]
    rows: Vec<&'a RawValue>,
    last: Option<String>,
}

impl Table {
    /// The call for up to [`MOST_REQUESTS`] scans, gets and writes.
    pub fn call(&self, requests: &[Request]) -> Statement {
        let mut json = String::from("{");
        push_text(&mut json, "scope", &self.scope);
        push_name(&mut json, "requests");
        let rendered: Vec<String> = order(requests).into_iter().map(|index| render(&requests[index])).collect();
        json += &format!("[{}]", rendered.join(","));
        let is_of_waiter = |request: &Request| match request {
            Request::Get { key } => key.starts_with(LOCK_PREFIX),
            Request::Write(write) => {
                write.expect.iter().any(|it| it.equals.is_none() && it.attribute.starts_with(CONTENDER))
            }
            _ => false,
        };
        json += if !self.is_borrowed && requests.iter().any(is_of_waiter) { r#","listens":true}"# } else { "}" };
        Statement { text: format!("CALL {}($1::text)", self.object("_call")), parameter: Some(text::to_stored(&json)) }
    }

    /// One reply for each of the requests in a [`Table::call`].
    pub fn replies(&self, requests: &[Request], outcome: Result<String, Fault>) -> Vec<Reply> {
        let json = outcome.map(|json| text::from_stored(&json)).map_err(|fault| self.failure(&fault));
        let answers = json.as_ref().map_err(StoreError::clone).and_then(|json| {
            let answers = serde_json::from_str::<Vec<Answer<'_>>>(json).ok().filter(|it| it.len() == requests.len());
            answers.ok_or_else(|| {
                self.error(StoreErrorKind::Invalid, "gave an answer that cannot be read; create it again")
            })
        });
        match answers {
            Ok(answers) => {
                let mut replies = vec![Reply::Missing; requests.len()];
                for (index, answer) in order(requests).into_iter().zip(answers) {
                    replies[index] = reply(&requests[index], answer);
                }
                replies
            }
            Err(error) => vec![Reply::Failed(error); requests.len()],
        }
    }
}

/// Reads first, and then the writes by key. Sessions that lock rows in one order cannot deadlock.
fn order(requests: &[Request]) -> Vec<usize> {
    let key = |index: usize| if let Request::Write(write) = &requests[index] { Some(&write.key) } else { None };
    let mut order = Vec::with_capacity(requests.len());
    for index in 0..requests.len() {
        order.insert(order.partition_point(|&earlier| key(earlier) <= key(index)), index);
    }
    order
}

/// Sets are sorted, so that they compare as DynamoDB's do.
fn push_value(json: &mut String, name: &str, value: &Value) {
    match value {
        Value::TextSet(members) => {
            let mut sorted = members.clone();
            sorted.sort();
            item::push_attribute(json, name, &Value::TextSet(sorted));
        }
        value => item::push_attribute(json, name, value),
    }
}

/// An object of what a write sets, with a null for what it removes.
pub(crate) fn push_patch(json: &mut String, name: &str, write: &Write) {
    push_name(json, name);
    json.push('{');
    item::push_attribute(json, KEY, &Value::text(&write.key));
    for change in &write.patch {
        match &change.edit {
            Edit::Set(value) => push_value(json, &change.attribute, value),
            Edit::Remove => {
                push_name(json, &change.attribute);
                json.push_str("null");
            }
            Edit::Increment => {}
        }
    }
    json.push('}');
}

/// As the text of an SQL array.
fn push_names<'a>(json: &mut String, name: &str, names: impl Iterator<Item = &'a str>) {
    let quoted: Vec<String> = names.map(|it| format!("\"{}\"", it.replace('\\', r"\\").replace('"', "\\\""))).collect();
    push_text(json, name, &format!("{{{}}}", quoted.join(",")));
}

fn render(request: &Request) -> String {
    let mut json = String::from("{");
    match request {
        Request::Scan { after } => {
            push_text(&mut json, "key", after.as_deref().unwrap_or_default());
            json += &format!(",\"limit\":{PAGE_ROWS}");
        }
        Request::Get { key } => push_text(&mut json, "key", key),
        Request::Write(write) => render_write(&mut json, write),
        Request::List(_) | Request::Direct(_) | Request::Workers(_) => {}
    }
    json + "}"
}

fn render_write(json: &mut String, write: &Write) {
    push_text(json, "key", &write.key);
    push_name(json, "expect");
    json.push('{');
    for (name, value) in write.expect.iter().filter_map(|it| Some((&it.attribute, it.equals.as_ref()?))) {
        push_value(json, name, value);
    }
    json.push('}');
    push_names(json, "absent", write.expect.iter().filter(|it| it.equals.is_none()).map(|it| &*it.attribute));
    push_names(json, "increment", write.patch.iter().filter(|it| it.edit == Edit::Increment).map(|it| &*it.attribute));
    push_patch(json, "patch", write);
    if write.delete {
        json.push_str(",\"delete\":true");
    }
    if write.patch.iter().any(|change| PROGRESS.contains(&&*change.attribute)) {
        json.push_str(",\"settles\":true");
    }
    // Such a write must not cross a transaction that is committing.
    if write.expect.iter().any(|condition| PROGRESS.contains(&&*condition.attribute)) {
        json.push_str(",\"follows\":true");
    }
    if let Some(news) = news(write) {
        push_text(json, "news", &news);
    }
    if let Some(duration) = fence(write) {
        *json += &format!(",\"fence\":{duration}");
    }
}

/// For a write that ends a turn: the notification for its waiters, with the contenders that it removes from a semaphore.
fn news(write: &Write) -> Option<String> {
    let removed = write.patch.iter().filter(|change| change.edit == Edit::Remove).map(|change| &*change.attribute);
    let ends_turn = |name: &&str| write.key.starts_with(LOCK_PREFIX) && (*name == OWNER || name.starts_with(CONTENDER));
    let names: Vec<&str> = removed.filter(ends_turn).take(MOST_NAMED).collect();
    (!names.is_empty()).then(|| format!("{} {}", topic(&write.key), names.join(" ")))
}

/// Whether no earlier hold's transaction may commit after this write.
pub fn ends_transactions(write: &Write) -> bool {
    fence(write).is_some()
}

/// If no earlier hold's transaction may commit after this write: the lease duration of the hold that it may begin.
///
/// That is every claim, release, finish and delete, and every write that the holder will take for a stranger's. Its
/// own renewals, and requests for a handoff, leave the hold as it is.
fn fence(write: &Write) -> Option<Millis> {
    let edit = |name: &str| write.patch.iter().find(|change| change.attribute == name).map(|change| &change.edit);
    let value = |name| match edit(name) {
        Some(Edit::Set(Value::Text(text) | Value::Number(text))) => Some(&**text),
        _ => None,
    };
    let changes_hands =
        edit(COUNTER).is_some() && (edit(OWNER).is_some() || edit(CHECKPOINT_OWNER).is_some() || edit(STAMP).is_none());
    let duration = value(OWNER).and_then(marked::duration_of).or_else(|| value(DURATION)?.parse().ok());
    (changes_hands || write.delete || value(CHECKPOINT) == Some(SHARD_END))
        .then(|| duration.unwrap_or(DEFAULT_LEASE_DURATION_MS).min(MAX_DURATION_MS))
}

fn reply(request: &Request, answer: Answer<'_>) -> Reply {
    let to_row = |json: &RawValue| Row::from(json.get().to_owned());
    let row = answer.row.map(to_row);
    match (request, answer.not_whole) {
        (Request::Scan { .. }, _) => {
            Reply::Page(Page::Rows { rows: answer.rows.into_iter().map(to_row).collect(), next: answer.last })
        }
        (Request::Write(write), Some(name)) => {
            Reply::Failed(StoreError::invalid(format!("{name:?} of row {:?} is not a whole number", write.key)))
        }
        (Request::Write(_), None) if answer.rejected => Reply::Written(Outcome::Rejected(row)),
        (Request::Write(_), None) => Reply::Written(Outcome::Applied(row)),
        _ => row.map_or(Reply::Missing, Reply::Found),
    }
}
