//! The conditional write, for stores that have none of their own.

use leasekit_core::store::{self, Row};
use wasm_bindgen::prelude::*;

use crate::convert::{Answer, answer, read};

#[wasm_bindgen]
pub fn apply(row: Option<String>, write: JsValue) -> Answer {
    answer(store::apply(row.map(Row::from).as_ref(), &read(write)?))
}
