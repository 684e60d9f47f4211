//! One of the npm package's WASM modules.

leasekit_js::export!(leasekit_core::boundary::Testing);
