//! DynamoDB's JSON for items and attribute values.

use std::{borrow::Cow, fmt};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::store::Value;

/// An item whose values are still JSON, so that one bad value cannot spoil a whole page.
#[derive(Debug, Default)]
pub(crate) struct Item<'a>(pub Vec<(Text<'a>, &'a str)>);

/// A JSON string, borrowed unless it has escapes.
#[derive(Debug, Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl<'a> Item<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<Item<'a>> {
        serde_json::from_str(json)
    }

    /// Each attribute's name and JSON.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &'a str)> {
        self.0.iter().map(|(name, value)| (&*name.0, *value))
    }

    /// Of repeated names the last counts, as in every JSON reader.
    pub fn get(&self, wanted: &str) -> Option<&'a str> {
        self.iter().rev().find(|(name, _)| *name == wanted).map(|(_, value)| value)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Item<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Attributes;

        impl<'de> Visitor<'de> for Attributes {
            type Value = Item<'de>;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str("a DynamoDB item")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Item<'de>, M::Error> {
                let mut attributes = Vec::with_capacity(16);
                while let Some((name, value)) = map.next_entry::<_, &RawValue>()? {
                    attributes.push((name, value.get()));
                }
                Ok(Item(attributes))
            }
        }

        deserializer.deserialize_map(Attributes)
    }
}

/// How many bytes come before the first that a JSON string must escape. It looks at eight at a time.
pub(crate) fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let (words, rest) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // A byte's top bit is set if it is below the limit. Only a byte after such a one can be set wrongly.
        let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
        let found = (below(word, 0x20) | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1)) & (ONES << 7);
        if found != 0 {
            return 8 * index + found.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + rest.iter().take_while(|byte| !matches!(byte, ..0x20 | b'"' | b'\\')).count()
}

/// The JSON inside `{"TAG": …}`.
fn tagged<'a>(json: &'a str, tag: &str) -> Option<&'a str> {
    let item = Item::parse(json).ok()?;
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
    let digits = scalar(json, "N").filter(|digits| !digits.is_empty())?;
    let digit = |byte: u8| byte.is_ascii_digit().then(|| u64::from(byte - b'0'));
    // The bound spares a checked multiplication, which WASM does in 128 bits and in software.
    digits.bytes().try_fold(0, |number, byte| (number <= u64::MAX / 10).then(|| number * 10)?.checked_add(digit(byte)?))
}

/// A finite number. `str::parse` would add a table of 10 KB to the WASM module, and this reader is in it already.
pub(crate) fn decimal(digits: &str) -> Option<f64> {
    serde_json::from_str(digits).ok().filter(|_| digits.trim_ascii() == digits)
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

pub(crate) fn push_string(json: &mut String, text: &str) {
    if plain_length(text.as_bytes()) == text.len() {
        json.extend(["\"", text, "\""]);
    } else {
        json.push_str(&serde_json::to_string(text).expect("a string is always valid JSON"));
    }
}

/// Starts a member of the object that `json` has open.
pub(crate) fn push_name(json: &mut String, name: &str) {
    if !json.ends_with('{') {
        json.push(',');
    }
    push_string(json, name);
    json.push(':');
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
