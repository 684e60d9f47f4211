//! etcd's JSON gateway. Bytes are base64, 64-bit numbers are strings, and zero values are left out.

use std::{fmt, num::ParseIntError, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, IgnoredAny},
};
use serde_json::{Value, json};

use crate::{
    base::text::excerpt,
    store::{StoreError, StoreErrorKind},
};

/// Follows the name in the key of a leader's services.
pub(super) const SERVICES_SUFFIX: &str = ".services";

/// One `POST` to an etcd member.
#[derive(Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct HttpCall {
    /// Where to send it. Follow no redirect.
    pub url: String,
    /// The JSON body.
    pub body: String,
    /// The `Authorization` header, if there is one.
    pub authorization: Option<String>,
    /// Whether the response never ends. Pass on its bytes as they come, and report its end as a failure.
    pub stream: bool,
}

/// It leaves out the body and the header, which can have a password and a token.
impl fmt::Debug for HttpCall {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("HttpCall").field("url", &self.url).finish_non_exhaustive()
    }
}

/// The members of every kind of response. A stream wraps each of its lines in `result` or `error`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Response {
    pub header: Option<IgnoredAny>,
    pub result: Option<Box<Response>>,
    /// Text, or in a stream an object with a `message`.
    error: Option<Value>,
    message: Option<String>,
    pub token: String,
    #[serde(rename = "ID", deserialize_with = "number")]
    pub lease: u64,
    #[serde(rename = "TTL", deserialize_with = "number")]
    pub seconds: i64,
    pub succeeded: bool,
    responses: Vec<StepResult>,
    pub created: bool,
    pub canceled: bool,
    pub events: Vec<Event>,
}

#[derive(Deserialize)]
struct StepResult {
    response_range: Option<Range>,
}

#[derive(Deserialize)]
struct Range {
    #[serde(default)]
    kvs: Vec<Entry>,
}

/// A key that exists. Its revisions are required, since a contender that read its own as 0 would have nobody ahead.
#[derive(Deserialize)]
pub(super) struct Entry {
    pub key: String,
    #[serde(deserialize_with = "number")]
    pub create_revision: u64,
    #[serde(deserialize_with = "number")]
    pub mod_revision: u64,
    #[serde(default)]
    value: String,
    pub lease: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Event {
    pub kv: ChangedKey,
}

#[derive(Deserialize)]
pub(super) struct ChangedKey {
    pub key: String,
    #[serde(deserialize_with = "number")]
    pub mod_revision: u64,
}

fn number<'de, D: Deserializer<'de>, T: FromStr<Err = ParseIntError>>(json: D) -> Result<T, D::Error> {
    String::deserialize(json)?.parse().map_err(D::Error::custom)
}

impl Response {
    /// The keys that each read of a transaction found, the last read first.
    pub fn ranges(&self) -> impl Iterator<Item = &[Entry]> {
        self.responses.iter().rev().filter_map(|step| Some(&step.response_range.as_ref()?.kvs[..]))
    }
}

impl Entry {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&BASE64.decode(&self.value).unwrap_or_default()).into_owned()
    }
}

pub(super) fn encode(text: &str) -> String {
    BASE64.encode(text)
}

/// Selects every key under `name/`, with these further members.
pub(super) fn prefix(name: &str, mut members: Value) -> Value {
    members["key"] = encode(&[name, "/"].concat()).into();
    members["range_end"] = encode(&[name, "0"].concat()).into();
    members
}

/// Whether a key under `name/` belongs to a longer name, such as `name/eu`.
pub(super) fn is_nested(key: &str, name: &str) -> bool {
    let key = BASE64.decode(key).unwrap_or_default();
    key.get(name.len() + 1..).is_some_and(|rest| rest.contains(&b'/') || rest.ends_with(SERVICES_SUFFIX.as_bytes()))
}

/// The number of permits that a contender's key states. etcdctl's have one.
pub(super) fn permits_of(key: &str) -> u32 {
    let key = BASE64.decode(key).unwrap_or_default();
    String::from_utf8_lossy(&key).rsplit('/').next().and_then(crate::lock::permits::stated).unwrap_or(1)
}

/// Whether a failure, in the words of Node, Rust or this module, is one that a server which is only away never causes.
pub(super) fn shows_wrong_setup(error: &StoreError) -> bool {
    const TLS: [&str; 4] = ["certificate", "SSL routines", "fatal alert", "corrupt message"];
    const PORT: [&str; 3] = ["Parse Error", "invalid HTTP", "not etcd's"];
    error.is_wrong_address() || TLS.iter().chain(&PORT).any(|words| error.message.contains(words))
}

pub(super) fn put(key: &str, value: &str, lease: &str) -> Value {
    json!({ "request_put": { "key": encode(key), "value": encode(value), "lease": lease } })
}

/// Why etcd refused a call.
pub(super) enum Refusal {
    LeaseNotFound,
    /// The token has expired, or this member never knew it.
    StaleToken(StoreError),
    AuthenticationOff,
    Other(StoreError),
}

/// Reads the response to a call, or why it was refused. A stream reports that inside a line, with status 200.
pub(super) fn read(status: u16, body: &[u8]) -> Result<Response, Refusal> {
    let message = match serde_json::from_slice::<Response>(body) {
        Ok(response) if status == 200 && response.error.is_none() => return Ok(response),
        Ok(Response { message, error, .. }) => message.or_else(|| Some(error?["message"].as_str()?.to_owned())),
        Err(_) => None,
    };
    let text = String::from_utf8_lossy(body);
    Err(refusal(status, message.unwrap_or_else(|| format!("HTTP {status} {:?}", excerpt(text.trim())))))
}

fn refusal(status: u16, message: String) -> Refusal {
    use StoreErrorKind::*;
    let says = |words| message.contains(words);
    let (kind, remedy) = match status {
        _ if says("lease not found") => return Refusal::LeaseNotFound,
        _ if says("authentication is not enabled") => return Refusal::AuthenticationOff,
        _ if says("invalid auth token") || says("revision of auth store") || says("revision in header is old") => {
            return Refusal::StaleToken(StoreError::new(Unavailable, message));
        }
        _ if says("user name is empty") || says("authentication failed") => (Denied, "; give a user and its password"),
        _ if says("CommonName") => (Denied, "; use a client certificate without a common name, and a password"),
        _ if says("learner") => (Unavailable, "; name the voting members"),
        403 => (Denied, "; give a user who may read and write every key that starts with the name"),
        429 => (Throttled, ""),
        200 | 408 | 499.. => (Unavailable, ""),
        _ => (Invalid, "; check the scheme and the port, and that etcd is 3.4 or later with its gRPC gateway on"),
    };
    Refusal::Other(StoreError::new(kind, message + remedy))
}
