//! One of the npm package's WASM modules.

#![no_main]

leasekit_js::export!(boundary::Dynamodb);
