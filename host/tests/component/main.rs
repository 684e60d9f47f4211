//! The WASM component: loading it, and calling each interface as another host would. Run `bindings/build` first.

mod fixture;
mod hosts;
mod kcl;
mod loading;
mod machines;
mod store;
#[allow(dead_code, reason = "other test binaries use the rest")]
#[path = "../support/mod.rs"]
mod support;
