//! The library as its users see it. One binary, because linking is slow.

mod component;
mod conformance;
mod dynamodb;
mod fixture;
mod formats;
mod kinesis;
mod monitor;
mod recipes;
mod share;
mod sqlite;
#[path = "../support/mod.rs"]
mod support;
mod trouble;
