//! What each store sends and reads, and the checks that every store must pass. It may use `hold` and the layers below.

pub mod conformance;
pub mod dynamodb;
pub mod postgres;
pub mod sqlite;
