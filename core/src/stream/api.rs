//! The JSON protocols of Kinesis and DynamoDB Streams: calls out, responses in, and what their errors mean.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::is_dynamodb_arn;
use crate::{
    Millis,
    base::{
        json::RawObject,
        text::{Escaped, excerpt},
    },
    lease::Position,
};

/// The operations that leasekit uses. A consumer calls either Kinesis or DynamoDB Streams, as its settings say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "KinesisOperation"),
    schemars(rename = "KinesisOperation")
)]
#[expect(missing_docs, reason = "they are the services' own names")]
pub enum Operation {
    DescribeStreamSummary,
    ListShards,
    GetShardIterator,
    GetRecords,
    DescribeStreamConsumer,
    RegisterStreamConsumer,
    /// Its responses are its events' JSON: the first unasked, and each further one after a pull. An error is the last,
    /// and so is the code `Closed`, which says that the events have ended without one.
    SubscribeToShard,
    ListStreams,
    DescribeStream,
}

/// One call, ready to sign and send.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(rename = "KinesisCall"), schemars(rename = "KinesisCall"))]
pub struct Call {
    /// What follows `Kinesis_20131202.` or `DynamoDBStreams_20120810.` in the `X-Amz-Target` header.
    pub operation: Operation,
    /// The JSON body.
    pub body: String,
    /// The ARN of a Kinesis stream or of a consumer, if the call has one. It takes part in choosing the endpoint.
    pub arn: Option<String>,
}

/// What came of a [`Call`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "KinesisResponse"),
    schemars(rename = "KinesisResponse")
)]
#[serde(rename_all = "camelCase")]
pub enum Response {
    /// Kinesis answered.
    Http {
        /// The status code.
        status: u16,
        /// The body.
        #[serde(with = "serde_bytes")]
        #[cfg_attr(test, ts(type = "Uint8Array"), schemars(with = "crate::base::Bytes"))]
        body: Vec<u8>,
        /// The `Date` header, from the Unix epoch. With it, a wrong local clock cannot shift "latest".
        date: Option<Millis>,
    },
    /// No answer came.
    Unanswered {
        /// `NoCredentials`, `NoRegion`, or anything else for a network failure.
        code: String,
        /// The cause in words.
        detail: String,
    },
}

/// A stream cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[error("{message}")]
#[non_exhaustive]
pub struct KinesisError {
    /// What sort of failure it is.
    pub kind: KinesisErrorKind,
    /// The cause and the remedy.
    pub message: String,
}

/// The sorts of [`KinesisError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum KinesisErrorKind {
    /// Kinesis is unreachable, slow or failing.
    Unavailable,
    /// A limit of the shard or the account was reached, or the stream is in the middle of a change.
    Throttled,
    /// Credentials or permissions are missing.
    Denied,
    /// The stream or the shard does not exist.
    MissingStream,
    /// The lease table belongs to another stream, or to an earlier stream of the same name.
    WrongStream,
    /// Kinesis refuses the request.
    Invalid,
}

impl KinesisError {
    pub(super) fn new(kind: KinesisErrorKind, message: String) -> KinesisError {
        KinesisError { kind, message }
    }
}

/// Where reading begins.
#[derive(Clone, Copy, Debug)]
pub(super) enum Seek<'a> {
    /// At this record, not after it: the rest of an aggregate may still be due.
    Position(&'a Position),
    Time(Millis),
}

impl Seek<'_> {
    /// Kinesis's name for the kind of place, and then a sequence number or a time in seconds.
    pub fn parts(self) -> (String, Option<Value>, Option<Value>) {
        match self {
            Seek::Position(at) if at.is_record() => ("AT_SEQUENCE_NUMBER".into(), Some(at.sequence().into()), None),
            Seek::Position(sentinel) => (sentinel.sequence().into(), None, None),
            Seek::Time(at) => ("AT_TIMESTAMP".into(), None, Some((at as f64 / 1000.0).into())),
        }
    }
}

/// An object of those members that have a value.
pub(super) fn object(members: &[(&str, Option<Value>)]) -> Value {
    let mut object = json!({});
    for (name, value) in members {
        if let Some(value) = value {
            object[*name] = value.clone();
        }
    }
    object
}

impl Call {
    /// A call whose body is complete.
    pub(super) fn plain(operation: Operation, arn: Option<&str>, members: &[(&str, Option<Value>)]) -> Call {
        Call { operation, body: object(members).to_string(), arn: arn.map(Into::into) }
    }

    fn new(operation: Operation, stream: &str, mut body: Value) -> Call {
        let arn = stream.starts_with("arn:").then(|| stream.to_owned());
        // Kinesis refuses a stream beside a token, and takes only its ARN beside an iterator.
        if body.get("NextToken").is_none() && (arn.is_some() || operation != Operation::GetRecords) {
            body[if arn.is_some() { "StreamARN" } else { "StreamName" }] = stream.into();
        }
        Call { operation, body: body.to_string(), arn }
    }

    pub(super) fn describe(stream: &str) -> Call {
        Call::new(Operation::DescribeStreamSummary, stream, json!({}))
    }

    pub(super) fn list(stream: &str, token: Option<&str>) -> Call {
        Call::new(Operation::ListShards, stream, token.map_or(json!({}), |token| json!({ "NextToken": token })))
    }

    pub(super) fn iterator(stream: &str, shard: &str, seek: Seek<'_>) -> Call {
        let (kind, sequence, time) = seek.parts();
        let body = object(&[
            ("ShardId", Some(shard.into())),
            ("ShardIteratorType", Some(kind.into())),
            ("StartingSequenceNumber", sequence),
            ("Timestamp", time),
        ]);
        Call::new(Operation::GetShardIterator, stream, body)
    }

    pub(super) fn records(stream: &str, iterator: &str, limit: u32) -> Call {
        Call::new(Operation::GetRecords, stream, json!({ "ShardIterator": iterator, "Limit": limit }))
    }
}

impl Response {
    pub(super) fn late() -> Response {
        Response::Unanswered { code: "Timeout".into(), detail: "no response in time".into() }
    }

    fn members(&self) -> Option<RawObject<'_>> {
        let Response::Http { body, .. } = self else { return None };
        RawObject::parse(str::from_utf8(body).ok()?).ok()
    }

    /// Whether the call failed with this code.
    pub(super) fn is(&self, wanted: &str) -> bool {
        let code = match self {
            Response::Http { status: 200, .. } => None,
            Response::Http { .. } => self.members().and_then(|members| members.string("__type")),
            Response::Unanswered { code, .. } => Some(code.into()),
        };
        code.is_some_and(|code| code.ends_with(wanted))
    }

    /// The top level of a successful response, or why the call failed.
    pub(super) fn open(&self, stream: &str, operation: Operation) -> Result<RawObject<'_>, KinesisError> {
        let (code, detail) = match (self, self.members()) {
            (Response::Http { status: 200, .. }, Some(members)) => return Ok(members),
            (Response::Http { status, body, .. }, members) => {
                let members = members.unwrap_or_default();
                let detail = members.owned("message").or_else(|| members.owned("Message"));
                let code = members.owned("__type").unwrap_or_else(|| format!("HTTP {status}"));
                (code, detail.unwrap_or_else(|| excerpt(&String::from_utf8_lossy(body))))
            }
            (Response::Unanswered { code, detail }, _) => (code.clone(), detail.clone()),
        };
        Err(failure(stream, operation, code.rsplit('#').next().unwrap_or_default(), &detail))
    }

    /// `None` says that the shard has nothing after the place that was sought.
    pub(super) fn iterator(&self, stream: &str) -> Result<Option<String>, KinesisError> {
        Ok(self.open(stream, Operation::GetShardIterator)?.owned("ShardIterator"))
    }
}

pub(super) fn unreadable(stream: &str, operation: Operation) -> KinesisError {
    failure(stream, operation, "UnexpectedResponse", "the body is not what the service sends")
}

fn failure(stream: &str, operation: Operation, code: &str, detail: &str) -> KinesisError {
    use KinesisErrorKind::*;
    let is_dynamodb = operation == Operation::ListStreams || is_dynamodb_arn(stream);
    let (service, prefix) = if is_dynamodb { ("DynamoDB Streams", "dynamodb") } else { ("Kinesis", "kinesis") };
    let is_of_consumer = matches!(operation, Operation::DescribeStreamConsumer | Operation::SubscribeToShard);
    let resource = if is_of_consumer { "stream's ARN followed by /consumer/*" } else { "stream" };
    let grant = format!("allow {prefix}:{operation:?} on the {resource}, and kms:Decrypt on its key if it has one");
    let (kind, remedy) = match code.trim_end_matches("Exception") {
        "LimitExceeded" if operation == Operation::RegisterStreamConsumer => {
            (Throttled, "if the stream has all the consumers that it may have, deregister one that is not used")
        }
        "ResourceInUse" if operation == Operation::SubscribeToShard => {
            (Throttled, "another reader uses this consumer; give each application a consumer of its own")
        }
        "ResourceNotFound" if is_of_consumer => (MissingStream, "check that the consumer is still registered"),
        "TrimmedDataAccess" => (Invalid, "those records are past retention"),
        "ProvisionedThroughputExceeded" | "LimitExceeded" | "Throttling" | "KMSThrottling" => {
            (Throttled, "all applications share this limit, so poll less often or add shards")
        }
        "ClientError" => (Unavailable, "give a real client and no mock, and install one version of the AWS SDK"),
        "ResourceInUse" => (Throttled, "wait until the stream is active"),
        "AccessDenied" => (Denied, &*grant),
        key if key.starts_with("KMS") => {
            (Denied, "allow kms:Decrypt on the stream's key, and check that it is enabled")
        }
        "NoCredentials"
        | "UnrecognizedClient"
        | "InvalidSignature"
        | "IncompleteSignature"
        | "MissingAuthenticationToken"
        | "ExpiredToken" => (Denied, "give the client valid AWS credentials, such as through AWS_PROFILE"),
        "NoRegion" => (Invalid, "give the client an AWS region, such as through AWS_REGION"),
        "ResourceNotFound" => {
            (MissingStream, "check the stream's name and the region; leasekit never creates a stream")
        }
        "InvalidArgument" | "Validation" => (Invalid, "check the stream and the position"),
        _ => (Unavailable, "check the endpoint and the network"),
    };
    let detail = detail.trim_end_matches('.');
    let message = format!("{service} {operation:?} on stream {stream:?} failed ({code}: {detail}); {remedy}");
    KinesisError::new(kind, Escaped(message).to_string())
}
