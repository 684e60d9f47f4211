//! Scripted runs of the simulator, one for each failure that users of other lease libraries have met.
//!
//! Every run also checks promises 1 to 3 at every step. The lease duration is 10 s unless a test says otherwise.

mod balancing;
mod beside_kcl;
mod buckets;
mod checkpoints;
mod clocks;
mod diagnosing;
mod handoffs;
mod health;
mod heartbeats;
mod jobs;
mod keys;
mod mending;
mod mistakes;
mod overload;
mod parents;
mod plans;
mod retries;
mod rows;
mod sick;
mod stopping;
mod store_faults;
mod support;
mod targets;
mod transactions;
