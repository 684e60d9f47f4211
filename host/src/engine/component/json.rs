//! The messages of the component's `machines` interface.

use std::io;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::ser::Formatter;

pub(super) fn read<T: DeserializeOwned>(answer: Result<String, String>) -> wasmtime::Result<T> {
    Ok(serde_json::from_str(&answer.map_err(wasmtime::Error::msg)?)?)
}

pub(super) fn write(value: &impl Serialize) -> wasmtime::Result<String> {
    let mut json = serde_json::Serializer::with_formatter(Vec::new(), BytesAsText);
    value.serialize(&mut json)?;
    Ok(String::from_utf8(json.into_inner())?)
}

/// As an array of numbers, a page of a scan would be several times as long.
struct BytesAsText;

impl Formatter for BytesAsText {
    fn write_byte_array<W: io::Write + ?Sized>(&mut self, out: &mut W, bytes: &[u8]) -> io::Result<()> {
        let written = match str::from_utf8(bytes) {
            Ok(text) => serde_json::to_writer(out, text),
            Err(_) => serde_json::to_writer(out, bytes),
        };
        Ok(written?)
    }
}
