//! The machine behind locks and elections.

use leasekit_core::lock::{self, CONDITION, KEY_ATTRIBUTE, Settings};
use wasm_bindgen::prelude::*;

use crate::convert::{Answer, machine, read, refusal, write};

machine!(Contender(lock::Contender));

#[wasm_bindgen]
impl Contender {
    #[wasm_bindgen(constructor)]
    pub fn new(settings: JsValue, seed: u64) -> Answer<Contender> {
        lock::Contender::new(read(settings)?, seed).map(Contender).map_err(refusal)
    }
}

#[wasm_bindgen(js_name = checkContender)]
pub fn check_contender(settings: JsValue) -> Answer<()> {
    read::<Settings>(settings)?.check().map_err(refusal)
}

/// The table's key attribute, and the condition that holds only during one turn.
#[wasm_bindgen(js_name = turnCondition)]
pub fn turn_condition() -> JsValue {
    write(&(KEY_ATTRIBUTE, CONDITION))
}

#[wasm_bindgen(js_name = parseSpan)]
pub fn parse_span(text: &str) -> Answer<f64> {
    lock::parse_span(text).map(|ms| ms as f64).map_err(refusal)
}
