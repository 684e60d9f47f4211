//! The machine behind locks and elections.

use leasekit_core::{
    Now,
    recipes::{self, CONDITION, KEY_ATTRIBUTE, Settings},
};
use wasm_bindgen::prelude::*;

use crate::convert::{Answer, read, refusal, write};

#[wasm_bindgen]
pub struct Contender(recipes::Contender);

#[wasm_bindgen]
impl Contender {
    #[wasm_bindgen(constructor)]
    pub fn new(settings: JsValue, seed: u64) -> Answer<Contender> {
        recipes::Contender::new(read(settings)?, seed).map(Contender).map_err(refusal)
    }

    pub fn step(&mut self, monotonic: f64, wall: f64, input: JsValue) -> Answer {
        Ok(write(&self.0.step(Now { monotonic: monotonic as u64, wall: wall as u64 }, read(input)?)))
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
