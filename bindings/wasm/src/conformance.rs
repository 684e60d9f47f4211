//! The checks that every store must pass.

use leasekit_core::{conformance, store::Reply};
use wasm_bindgen::prelude::*;

use crate::convert::{Answer, read, refusal, write};

#[wasm_bindgen]
pub struct Conformance(conformance::Conformance);

#[wasm_bindgen]
impl Conformance {
    #[wasm_bindgen(constructor)]
    pub fn new(seed: u64) -> Conformance {
        Conformance(conformance::Conformance::new(seed))
    }

    #[wasm_bindgen(js_name = next)]
    pub fn next_batch(&mut self, replies: JsValue) -> Answer {
        self.0.next(&read::<Vec<Reply>>(replies)?).map(|requests| write(&requests)).map_err(refusal)
    }
}
