//! The sizes past which input is refused.

use crate::Millis;

/// The longest key, in UTF-8 bytes. KCL's owner index cannot hold a longer one.
pub const MAX_KEY_BYTES: usize = 1024;
/// The most keys in one list.
pub const MAX_KEYS: usize = 100_000;
/// The most parents of one key.
pub const MAX_PARENTS: usize = 100;
/// The longest cursor, in UTF-8 bytes.
pub const MAX_CURSOR_BYTES: usize = 64 * 1024;
/// The most bytes of state beside a prepared checkpoint.
pub const MAX_STATE_BYTES: usize = 64 * 1024;
/// The longest worker name, in UTF-8 bytes.
pub const MAX_WORKER_BYTES: usize = 256;
/// The longest address of a worker, in UTF-8 bytes.
pub const MAX_ADDRESS_BYTES: usize = 256;
/// The largest weight of a key, and the largest load that a handler can report.
pub const MAX_WEIGHT: u32 = 1_000_000_000;
/// The largest capacity of a worker.
pub const MAX_CAPACITY: u32 = 1_000_000;
/// The shortest lease duration.
pub const MIN_DURATION_MS: Millis = 100;
/// The longest lease duration, and the longest of any other time setting: one day.
pub const MAX_DURATION_MS: Millis = 24 * 60 * 60 * 1000;
/// The longest lease duration with heartbeats: one hour.
pub const MAX_HEARTBEAT_DURATION_MS: Millis = 60 * 60 * 1000;
/// The most workers with heartbeats in one fleet. Each reads the rows of all, so the cost grows with their square.
pub const MAX_HEARTBEAT_WORKERS: usize = 200;
/// The longest name of a scheduler, in ASCII letters.
pub const MAX_SCHEDULER_NAME_BYTES: usize = 64;
/// The most runs that one worker of a scheduler has at a time.
pub const MAX_CONCURRENCY: u32 = 10_000;
/// The largest lease counter, and so the largest fencing token. KCL reads it as a Java `long`.
pub const MAX_COUNTER: u64 = i64::MAX as u64;
