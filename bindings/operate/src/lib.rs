//! The operator alone, so that a worker does not load it. `js/src/operate/engine.ts` gives the types of everything here.
//!
//! Steps cross as JSON text, which is far cheaper than building thousands of objects one call at a time. A refusal is
//! thrown as a plain `[type, message, kind]`, so a thrown `Error` means that the instance can no longer be trusted.

use leasekit_core::{
    Now,
    operate::{self, Diagnosis, Error, Status, Step},
    store::Row,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_wasm_bindgen::Serializer;
use wasm_bindgen::prelude::*;

fn read<T: DeserializeOwned>(value: JsValue) -> Result<T, JsValue> {
    serde_wasm_bindgen::from_value(value).map_err(|error| refusal(Error::Invalid(error.to_string())))
}

fn write(value: &impl Serialize) -> JsValue {
    value.serialize(&Serializer::new().serialize_missing_as_null(true)).expect("requests have no large numbers")
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a report has only text for keys")
}

fn refusal(error: Error) -> JsValue {
    let (name, kind) = match &error {
        Error::Refused(_) => ("refused", None),
        Error::Store(error) => ("store", Some(error.kind)),
        Error::Cancelled => ("cancelled", None),
        _ => ("invalid", None),
    };
    write(&(name, error.to_string(), kind))
}

/// One job on one table.
#[wasm_bindgen]
pub struct Operator(operate::Operator);

#[wasm_bindgen]
impl Operator {
    /// Checks the job and its settings.
    #[wasm_bindgen(constructor)]
    pub fn new(job: JsValue, settings: JsValue, seed: u64) -> Result<Operator, JsValue> {
        operate::Operator::new(read(job)?, read(settings)?, seed).map(Operator).map_err(refusal)
    }

    /// The next step as JSON or, because requests can hold bytes, a `send` as an object.
    pub fn next(&mut self, monotonic: f64, wall: f64, replies: JsValue) -> Result<JsValue, JsValue> {
        let now = Now { monotonic: monotonic as u64, wall: wall as u64 };
        let step = self.0.next(now, read(replies)?).map_err(refusal)?;
        Ok(match &step {
            Step::Send { requests, timeout_ms } => write(&(requests, timeout_ms)),
            _ => json(&step).into(),
        })
    }

    /// Asks for an early end.
    pub fn cancel(&mut self) {
        self.0.cancel();
    }
}

/// The status of rows from one scan, or the doctor's findings on them, as JSON.
#[wasm_bindgen]
pub fn judge(rows: Vec<String>, diagnoses: bool) -> String {
    let status = Status::from_rows(&rows.into_iter().map(Row::from).collect::<Vec<_>>());
    if diagnoses { json(&Diagnosis::new(status, false)) } else { json(&status) }
}
