//! What every store needs from the core.

use leasekit_core::store::{self, Row, StoreError};
use wasm_bindgen::prelude::*;

use crate::convert::{Answer, answer, read, refusal, write};

#[wasm_bindgen]
pub fn apply(row: Option<String>, write: JsValue) -> Answer {
    answer(store::apply(row.map(Row::from).as_ref(), &read(write)?))
}

#[wasm_bindgen]
pub fn reopening(error: JsValue, failures: u32, left_ms: Option<f64>) -> Answer {
    Ok(write(&read::<StoreError>(error)?.reopening(failures, left_ms.map(|ms| ms as u64))))
}

#[wasm_bindgen(js_name = openingLimit)]
pub fn opening_limit() -> JsValue {
    write(&(store::LEAST_OPENING_MS, StoreError::late(), store::FIRST_OPENING_MS))
}

#[wasm_bindgen(js_name = checkScope)]
pub fn check_scope(scope: &str) -> Answer<()> {
    store::check_scope(scope).map_err(refusal)
}

#[wasm_bindgen(js_name = workersTable)]
pub fn workers_table(lease_table: &str) -> String {
    store::workers_table(lease_table)
}
