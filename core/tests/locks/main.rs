//! Contenders against small models of a store, etcd and ZooKeeper, in virtual time.

mod faults;
mod field_cases;
mod once;
#[path = "../support/seeds.rs"]
mod seeds;
mod semaphore;
mod servers;
mod shared_names;
mod turns;
mod world;
mod zones;
