//! A scheduler's workers and callers against a model of each kind of store, in virtual time.

mod chance;
mod checker;
mod faults;
mod rules;
#[path = "../support/seeds.rs"]
mod seeds;
mod store;
mod world;
