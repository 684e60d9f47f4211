//! Store requests as DynamoDB calls, and DynamoDB's responses as replies.

use serde::Serialize;

use super::index;
use crate::{
    base::{
        json::{self, RawObject, push_text},
        text::excerpt,
    },
    lease::attribute::KEY,
    store::{
        Edit, Operation, Outcome, Page, Reply, Request, Row, StoreError, StoreErrorKind, Value, Write,
        direct::{CONSISTENT, push_key},
        item, workers_table,
    },
};

/// One call in DynamoDB's JSON protocol, ready to sign and send.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Call {
    /// What follows `DynamoDB_20120810.` in the `X-Amz-Target` header.
    pub operation: Operation,
    /// The JSON body.
    pub body: String,
}

impl Call {
    /// A call on `table`. `fill` adds the other members of the body.
    pub(super) fn new(operation: Operation, table: &str, fill: impl FnOnce(&mut String)) -> Call {
        let mut body = String::from("{");
        push_text(&mut body, "TableName", table);
        fill(&mut body);
        body.push('}');
        Call { operation, body }
    }
}

/// The call that carries out `request`. Keys, names and values are always passed as placeholders.
pub fn render(table: &str, request: &Request) -> Call {
    match request {
        Request::Scan { after } => Call::new(Operation::Scan, table, |body| {
            if let Some(after) = after {
                push_key(body, "ExclusiveStartKey", KEY, after);
            }
        }),
        Request::Get { key } => Call::new(Operation::GetItem, table, |body| {
            push_key(body, "Key", KEY, key);
            body.push_str(CONSISTENT);
        }),
        Request::Write(write) => {
            let operation = if write.delete { Operation::DeleteItem } else { Operation::UpdateItem };
            Call::new(operation, table, |body| push_write(body, write))
        }
        Request::List(listing) => Call::new(Operation::Query, table, |body| index::push_query(body, listing)),
        Request::Direct(direct) => {
            Call::new(direct.operation, &direct.table(table), |body| body.push_str(&direct.members))
        }
        Request::Workers(request) => render(&workers_table(table), request),
    }
}

/// The names and values that an expression refers to, as two open JSON objects.
struct Placeholders {
    names: String,
    values: String,
    count: usize,
}

impl Placeholders {
    /// Binds `#N` to the attribute and, if there is a value, `:N` to that. Returns N.
    fn bind(&mut self, attribute: &str, value: Option<&Value>) -> usize {
        self.count += 1;
        push_text(&mut self.names, &format!("#{}", self.count), attribute);
        if let Some(value) = value {
            item::push_attribute(&mut self.values, &format!(":{}", self.count), value);
        }
        self.count
    }
}

fn push_write(body: &mut String, write: &Write) {
    let mut placeholders = Placeholders { names: "{".into(), values: "{".into(), count: 0 };
    push_key(body, "Key", KEY, &write.key);

    let conditions: Vec<String> = (write.expect.iter())
        .map(|condition| {
            match (placeholders.bind(&condition.attribute, condition.equals.as_ref()), &condition.equals) {
                (n, Some(_)) => format!("#{n} = :{n}"),
                (n, None) => format!("attribute_not_exists(#{n})"),
            }
        })
        .collect();
    if !conditions.is_empty() {
        push_text(body, "ConditionExpression", &conditions.join(" AND "));
        push_text(body, "ReturnValuesOnConditionCheckFailure", "ALL_OLD");
    }

    if !write.delete {
        let (mut set, mut remove, mut add) = (Vec::new(), Vec::new(), Vec::new());
        for change in &write.patch {
            let mut bind = |value| placeholders.bind(&change.attribute, value);
            match &change.edit {
                Edit::Set(value) => set.push(format!("#{0} = :{0}", bind(Some(value)))),
                Edit::Remove => remove.push(format!("#{}", bind(None))),
                Edit::Increment => add.push(format!("#{0} :{0}", bind(Some(&Value::number(1))))),
            }
        }
        let clauses: Vec<String> = [("SET", set), ("REMOVE", remove), ("ADD", add)]
            .iter()
            .filter(|(_, parts)| !parts.is_empty())
            .map(|(verb, parts)| format!("{verb} {}", parts.join(", ")))
            .collect();
        if !clauses.is_empty() {
            push_text(body, "UpdateExpression", &clauses.join(" "));
        }
        push_text(body, "ReturnValues", "ALL_NEW");
    }

    // DynamoDB refuses either object when it is empty.
    for (name, object) in
        [("ExpressionAttributeNames", placeholders.names), ("ExpressionAttributeValues", placeholders.values)]
    {
        if object.len() > 1 {
            json::push_name(body, name);
            body.extend([&object, "}"]);
        }
    }
}

/// What an HTTP response to a call from [`render`] means.
pub fn read_reply(table: &str, operation: Operation, status: u16, body: Vec<u8>) -> Reply {
    if status == 200 && operation == Operation::Scan {
        return Reply::Page(Page::Dynamodb(body));
    }
    let fail = |code: &str, detail: &str| Reply::Failed(failure(table, operation, code, detail));
    let Some(members) = str::from_utf8(&body).ok().and_then(|json| RawObject::parse(json).ok()) else {
        let detail = format!("HTTP {status} with the body {:?}", excerpt(&String::from_utf8_lossy(&body)));
        return fail("UnexpectedResponse", &detail);
    };
    let row = |name| members.get(name).filter(|json| *json != "null").map(|json| Row::from(json.to_owned()));
    if status == 200 {
        return match operation {
            Operation::GetItem => row("Item").map_or(Reply::Missing, Reply::Found),
            Operation::Query => Reply::Listed(index::read_query(&members)),
            Operation::DescribeTable => Reply::Found(row("Table").unwrap_or_else(|| String::new().into())),
            _ => Reply::Written(Outcome::Applied(row("Attributes"))),
        };
    }
    let name = members.owned("__type").unwrap_or_else(|| format!("HTTP {status}"));
    match name.rsplit('#').next().unwrap_or_default() {
        "ConditionalCheckFailedException" => Reply::Written(Outcome::Rejected(row("Item"))),
        "ResourceInUseException" if operation == Operation::CreateTable => Reply::Written(Outcome::Rejected(None)),
        code => fail(code, &members.owned("message").or_else(|| members.owned("Message")).unwrap_or_default()),
    }
}

/// Explains a failed call. `code` is DynamoDB's name for the error. Where no response came, it is
/// `NoCredentials`, `NoRegion`, `ClientError`, or anything else for a network failure.
pub fn failure(table: &str, operation: Operation, code: &str, detail: &str) -> StoreError {
    use StoreErrorKind::*;
    let resource = if operation == Operation::Query { "TABLE/index/lanes" } else { "the table" };
    let grant = format!("allow dynamodb:{operation:?} on {resource}");
    let (kind, remedy) = match code {
        "ProvisionedThroughputExceededException"
        | "ThrottlingException"
        | "RequestLimitExceeded"
        | "LimitExceededException" => (Throttled, "raise the table's capacity, or lengthen the lease duration"),
        "TransactionConflictException" => (Throttled, "a transaction was using the row; make fewer of those"),
        "ClientError" => (Invalid, "give a real client and no mock, and install one version of the AWS SDK"),
        "AccessDeniedException" => (Denied, &*grant),
        "NoCredentials"
        | "UnrecognizedClientException"
        | "InvalidSignatureException"
        | "IncompleteSignatureException"
        | "MissingAuthenticationTokenException"
        | "ExpiredTokenException" => (Denied, "give the client valid AWS credentials, such as through AWS_PROFILE"),
        "NoRegion" => (Invalid, "give the client an AWS region, such as through AWS_REGION"),
        "ResourceNotFoundException" => (MissingTable, "check the table's name and the region, or create it"),
        "ValidationException" | "SerializationException" => (Invalid, "check the table's name and key schema"),
        _ => (Unavailable, "check the endpoint and the network"),
    };
    let detail = detail.trim_end_matches('.');
    StoreError::new(kind, format!("DynamoDB {operation:?} on table {table:?} failed ({code}: {detail}); {remedy}"))
}
