//! The component's wire.

use std::collections::BTreeMap;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{Message, Refusal, Wire};
use crate::base::Step;

/// JSON text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Json {
    /// The value.
    pub text: String,
    /// Its [payloads](super::Payload) in order, if those cross beside the text. A step's do if its input's did.
    pub parts: Option<Vec<Vec<u8>>>,
}

impl From<String> for Json {
    fn from(text: String) -> Json {
        Json { text, parts: None }
    }
}

impl Json {
    /// Splits `"name"` or `{"name": arguments}`. One argument stands alone, and several are the members of an object.
    pub fn split_call(text: &str) -> Result<(String, Json), Refusal> {
        if let Ok(name) = serde_json::from_str(text) {
            return Ok((name, Json::default()));
        }
        let mut members: BTreeMap<String, &RawValue> = serde_json::from_str(text).map_err(Refusal::words)?;
        match members.pop_first().filter(|_| members.is_empty()) {
            Some((name, arguments)) => Ok((name, arguments.get().to_owned().into())),
            None => Err(Refusal::words("give a name, or an object with one member")),
        }
    }
}

impl Wire for Json {
    fn read<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_str(&self.text).map_err(|error| error.to_string())
    }

    fn argument<T: DeserializeOwned>(&self, _: usize, count: usize, name: &str) -> Result<T, String> {
        if count == 1 {
            return self.read();
        }
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(&self.text).unwrap_or_default();
        // The code has its names in snake case.
        let member = members.iter().find(|(given, _)| given.eq_ignore_ascii_case(&name.replace('_', "")));
        serde_json::from_str(member.map_or("null", |(_, value)| value.get()))
            .map_err(|error| format!("{name}: {error}"))
    }

    fn write(value: &impl Serialize) -> Json {
        serde_json::to_string(value).expect("an answer has only text for keys").into()
    }

    fn read_input<I: DeserializeOwned + Message>(&mut self) -> Result<I, String> {
        let mut input: I = self.read()?;
        if let Some(parts) = self.parts.as_mut().map(std::mem::take).filter(|parts| !parts.is_empty()) {
            input.payload().ok_or("this input has no page or response, so give it no parts")?.fill(parts)?;
        }
        Ok(input)
    }

    fn write_step<A: Serialize + Message>(&self, mut step: Step<A>) -> Json {
        let take = |_| step.actions.iter_mut().filter_map(A::payload).flat_map(|payload| payload.take()).collect();
        let parts = self.parts.as_ref().map(take);
        Json { parts, ..Json::write(&step) }
    }
}
