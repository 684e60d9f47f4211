//! The consumer and the worker together, in seeded virtual time, against a model of Kinesis.

mod changes;
mod changes_model;
mod checkpoints;
mod ends;
mod fan_out;
mod fan_out_model;
mod faults;
mod field_cases;
mod lineage;
mod losses;
mod model;
mod per_shard;
mod reading;
#[path = "../support/seeds.rs"]
mod seeds;
mod stuck;
mod world;
