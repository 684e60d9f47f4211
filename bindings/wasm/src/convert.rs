//! Values in and out.

use std::fmt::Display;

use serde::{Serialize, de::DeserializeOwned};
use serde_wasm_bindgen::Serializer;
use wasm_bindgen::JsValue;

/// A value to return, or a refusal to throw.
pub type Answer<T = JsValue> = Result<T, JsValue>;

/// The same shapes as JSON, except that bytes are a `Uint8Array`.
const SERIALIZER: Serializer = Serializer::new().serialize_missing_as_null(true);

pub fn read<T: DeserializeOwned>(value: JsValue) -> Answer<T> {
    serde_wasm_bindgen::from_value(value).map_err(refusal)
}

pub fn write(value: &impl Serialize) -> JsValue {
    value.serialize(&SERIALIZER).expect("the core's numbers stay below 2^53, or cross as text")
}

pub fn answer(result: Result<impl Serialize, impl Serialize>) -> Answer {
    result.map(|value| write(&value)).map_err(|error| write(&error))
}

pub fn refusal(cause: impl Display) -> JsValue {
    cause.to_string().into()
}
