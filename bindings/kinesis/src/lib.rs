//! The Kinesis consumer, in a module that only `leasekit/kinesis` loads. It follows the rules of `bindings/wasm`.

mod consumer;
#[path = "../../wasm/src/convert.rs"]
#[expect(dead_code, reason = "the main module uses the rest")]
mod convert;

use wasm_bindgen::prelude::*;

/// Without this a panic says only "unreachable".
#[wasm_bindgen(start)]
fn explain_panics() {
    std::panic::set_hook(Box::new(|panic| wasm_bindgen::throw_str(&panic.to_string())));
}
