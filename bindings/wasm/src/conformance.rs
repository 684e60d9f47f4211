//! The checks that every store must pass.

use leasekit_core::{store::Rounds, stores::conformance};
use wasm_bindgen::prelude::*;

use crate::convert::machine;

machine!(Conformance(Rounds<conformance::Conformance>));

#[wasm_bindgen]
impl Conformance {
    #[wasm_bindgen(constructor)]
    pub fn new(seed: u64) -> Conformance {
        Conformance(Rounds::new(conformance::Conformance::new(seed)))
    }
}
