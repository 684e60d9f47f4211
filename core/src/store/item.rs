//! DynamoDB's JSON for items and attribute values.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};

use super::Value;
use crate::base::{
    bytes::plain_length,
    json::{RawObject, Text, push_name, push_string},
};

/// The attribute that names a row.
pub const KEY: &str = "leaseKey";

/// The JSON inside `{"TAG": …}`.
fn tagged<'a>(json: &'a str, tag: &str) -> Option<&'a str> {
    let item = RawObject::parse(json).ok()?;
    if item.0.len() == 1 { item.get(tag) } else { None }
}

/// The string inside `{"TAG": "…"}`.
pub(crate) fn scalar<'a>(json: &'a str, tag: &str) -> Option<Cow<'a, str>> {
    match (json.as_bytes(), tag.as_bytes()) {
        // Nearly every value is compact and has no escapes, and then needs no second parse.
        ([b'{', b'"', letter, b'"', b':', b'"', text @ .., b'"', b'}'], [tag])
            if letter == tag && plain_length(text) == text.len() =>
        {
            Some(json[6..json.len() - 2].into())
        }
        _ => serde_json::from_str::<Text<'a>>(tagged(json, tag)?).ok().map(|text| text.0),
    }
}

pub(crate) fn text(json: &str) -> Option<Cow<'_, str>> {
    scalar(json, "S")
}

pub(crate) fn whole_number(json: &str) -> Option<u64> {
    parse_whole(&scalar(json, "N")?)
}

/// It takes no sign. In WASM `str::parse` checks each digit with a product of 128 bits.
pub(crate) fn parse_whole(digits: &str) -> Option<u64> {
    let mut number = (!digits.is_empty()).then_some(0u64)?;
    for digit in digits.bytes() {
        if !digit.is_ascii_digit() || number > u64::MAX / 10 {
            return None;
        }
        number = (number * 10).checked_add((digit - b'0').into())?;
    }
    Some(number)
}

/// A whole number from 1 to `most`.
pub(crate) fn number_up_to(json: &str, most: u32) -> Option<u32> {
    whole_number(json)?.try_into().ok().filter(|number| (1..=most).contains(number))
}

pub(crate) fn bytes(json: &str) -> Option<Vec<u8>> {
    BASE64.decode(&*scalar(json, "B")?).ok()
}

pub(crate) fn text_set(json: &str) -> Option<Vec<String>> {
    serde_json::from_str(tagged(json, "SS")?).ok()
}

pub(crate) fn boolean(json: &str) -> Option<bool> {
    tagged(json, "BOOL")?.parse().ok()
}

pub(crate) fn is_null(json: &str) -> bool {
    json == r#"{"NULL":true}"# || (json.contains("NULL") && tagged(json, "NULL").is_some())
}

/// `None` for lists, maps, other sets and anything malformed.
pub(crate) fn value(json: &str) -> Option<Value> {
    let owned = |tag| scalar(json, tag).map(Cow::into_owned);
    let number_first = json.starts_with("{\"N\"");
    let scalar = if number_first { None } else { owned("S").map(Value::Text) };
    scalar
        .or_else(|| owned("N").map(Value::Number))
        .or_else(|| bytes(json).map(Value::Bytes))
        .or_else(|| text_set(json).map(Value::TextSet))
        .or_else(|| boolean(json).map(Value::Bool))
        .or_else(|| is_null(json).then_some(Value::Null))
}

pub(crate) fn push_attribute(json: &mut String, name: &str, value: &Value) {
    push_name(json, name);
    json.push('{');
    let mut push_scalar = |tag, text: &str| {
        push_name(json, tag);
        push_string(json, text);
    };
    match value {
        Value::Text(text) => push_scalar("S", text),
        Value::Number(digits) => push_scalar("N", digits),
        Value::Bytes(bytes) => push_scalar("B", &BASE64.encode(bytes)),
        Value::TextSet(members) => {
            push_name(json, "SS");
            json.push_str(&serde_json::to_string(members).expect("strings are always valid JSON"));
        }
        Value::Bool(true) => json.push_str(r#""BOOL":true"#),
        Value::Bool(false) => json.push_str(r#""BOOL":false"#),
        Value::Null => json.push_str(r#""NULL":true"#),
    }
    json.push('}');
}
