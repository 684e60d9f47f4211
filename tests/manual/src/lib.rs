//! The manual's pages that have Rust examples, as doctests. `tests/manual/docs.test.js` fails if one is missing.

#![cfg(doctest)]

#[doc = include_str!("../../../README.md")]
struct Readme;

#[doc = include_str!("../../../docs/kinesis.md")]
struct Kinesis;

#[doc = include_str!("../../../docs/locks.md")]
struct Locks;

#[doc = include_str!("../../../docs/monitoring.md")]
struct Monitoring;

#[doc = include_str!("../../../docs/rust.md")]
struct Rust;

#[doc = include_str!("../../../docs/dynamodb-streams.md")]
struct DynamodbStreams;

#[doc = include_str!("../../../docs/scheduler.md")]
struct Scheduler;

#[doc = include_str!("../../../docs/testing.md")]
struct Testing;

#[doc = include_str!("../../../host/README.md")]
struct CrateReadme;
