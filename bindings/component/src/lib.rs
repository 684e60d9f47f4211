//! The core behind the interfaces in `bindings/wit`.

#![cfg_attr(not(target_family = "wasm"), allow(dead_code, reason = "only a WASM build exports anything"))]

#[macro_use]
mod mirror;

mod dynamodb;
mod kcl;
mod machines;
mod plan;

#[allow(unsafe_code, reason = "the canonical ABI passes pointers")]
mod generated {
    wit_bindgen::generate!({ path: "../wit", world: "leasekit" });

    pub struct Exports;

    // The exported names are not symbols that a native linker accepts.
    #[cfg(target_family = "wasm")]
    export!(Exports);
}

use generated::{Exports, exports::leasekit::core as wit};
use leasekit_core::store::Row;
use mirror::Convert;
use wit::store;

impl store::Guest for Exports {
    fn apply(row: Option<String>, write: store::Write) -> Result<store::Outcome, store::StoreError> {
        let outcome = leasekit_core::store::apply(row.map(Row::from).as_ref(), &write.convert());
        outcome.map(Convert::convert).map_err(Convert::convert)
    }
}
