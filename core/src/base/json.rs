//! Reading and writing JSON objects member by member.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::bytes::plain_length;

/// An object whose values are still JSON, so that one bad value cannot spoil a whole page.
#[derive(Debug, Default)]
pub(crate) struct RawObject<'a>(pub Vec<(Text<'a>, &'a str)>);

/// A JSON string, borrowed unless it has escapes.
#[derive(Debug, Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl<'a> RawObject<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<RawObject<'a>> {
        serde_json::from_str(json)
    }

    /// Each member's name and JSON.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &'a str)> {
        self.0.iter().map(|(name, value)| (&*name.0, *value))
    }

    /// Of repeated names the last counts, as in every JSON reader.
    pub fn get(&self, wanted: &str) -> Option<&'a str> {
        self.iter().rev().find(|(name, _)| *name == wanted).map(|(_, value)| value)
    }
}

/// The members of a JSON object. One that is null or of the wrong type counts as absent.
impl<'a> RawObject<'a> {
    pub fn string(&self, name: &str) -> Option<Cow<'a, str>> {
        let json = self.get(name)?;
        match json.strip_prefix('"')?.strip_suffix('"') {
            Some(text) if !text.contains('\\') => Some(text.into()),
            _ => serde_json::from_str::<Text<'a>>(json).ok().map(|text| text.0),
        }
    }

    pub fn owned(&self, name: &str) -> Option<String> {
        self.string(name).map(Cow::into_owned)
    }

    /// A number times `scale`, to the nearest whole.
    pub fn scaled(&self, name: &str, scale: f64) -> Option<u64> {
        // The cap keeps the result exact in JavaScript.
        Some(((self.get(name)?.parse::<f64>().ok()? * scale + 0.5) as u64).min(1 << 52))
    }

    pub fn object(&self, name: &str) -> Option<RawObject<'a>> {
        RawObject::parse(self.get(name)?).ok()
    }

    pub fn objects(&self, name: &str) -> Option<Vec<RawObject<'a>>> {
        serde_json::from_str(self.get(name)?).ok()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for RawObject<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Attributes;

        impl<'de> Visitor<'de> for Attributes {
            type Value = RawObject<'de>;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str("a JSON object")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<RawObject<'de>, M::Error> {
                let mut attributes = Vec::with_capacity(16);
                while let Some((name, value)) = map.next_entry::<_, &RawValue>()? {
                    attributes.push((name, value.get()));
                }
                Ok(RawObject(attributes))
            }
        }

        deserializer.deserialize_map(Attributes)
    }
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

pub(crate) fn push_text(json: &mut String, name: &str, text: &str) {
    push_name(json, name);
    push_string(json, text);
}
