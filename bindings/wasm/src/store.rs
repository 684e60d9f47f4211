//! What every store needs from the core.

use leasekit_core::store::{self, Row};
use wasm_bindgen::prelude::*;

use crate::convert::{Answer, answer, read};

#[wasm_bindgen]
pub fn apply(row: Option<String>, write: JsValue) -> Answer {
    answer(store::apply(row.map(Row::from).as_ref(), &read(write)?))
}

#[wasm_bindgen(js_name = workersTable)]
pub fn workers_table(lease_table: &str) -> String {
    store::workers_table(lease_table)
}
