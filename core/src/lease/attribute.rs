//! The names of a row's attributes. They are a stored format: never change one.

pub use crate::store::item::KEY;

pub const COUNTER: &str = "leaseCounter";
pub const OWNER: &str = "leaseOwner";
pub const CHECKPOINT_OWNER: &str = "checkpointOwner";
pub const OWNER_SWITCHES: &str = "ownerSwitchesSinceCheckpoint";
pub const CHECKPOINT: &str = "checkpoint";
pub const CHECKPOINT_SUB: &str = "checkpointSubSequenceNumber";
pub const PENDING: &str = "pendingCheckpoint";
pub const PENDING_SUB: &str = "pendingCheckpointSubSequenceNumber";
pub const PENDING_STATE: &str = "pendingCheckpointState";
pub const PARENTS: &str = "parentShardId";
pub const CHILDREN: &str = "childShardIds";
pub const HASH_START: &str = "startingHashKey";
pub const HASH_END: &str = "endingHashKey";
pub const STREAM: &str = "streamName";
pub const SHARD_ID: &str = "shardId";
pub const THROUGHPUT: &str = "throughputKBps";
pub const ENTITY_TYPE: &str = "entityType";

/// The counter as leasekit last wrote it. It falls behind when KCL writes the row.
pub const STAMP: &str = "leasekitCounter";
pub const DURATION: &str = "leasekitDurationMs";
pub const LEAVING: &str = "leasekitLeaving";
/// Null until the first checkpoint. Its presence says that the row is not a Kinesis shard.
pub const CURSOR: &str = "leasekitCursor";
pub const PENDING_CURSOR: &str = "leasekitPendingCursor";
/// The ARN and creation time of a shard's stream.
pub const STREAM_IDENTITY: &str = "leasekitStream";
/// The time that a shard's `LATEST` or `AT_TIMESTAMP` stands for, in milliseconds from the Unix epoch.
pub const START_TIME: &str = "leasekitStartMs";
/// A time by which a shard with parents had begun, in milliseconds from the Unix epoch.
pub const BEGAN_BY: &str = "leasekitBeganByMs";
/// The id of the last rewind.
pub const REWIND: &str = "leasekitRewind";
/// How often in a row work on the key has failed, a note on the last error, and how long that try ran.
pub const FAILURES: &str = "leasekitFailures";
pub const LAST_ERROR: &str = "leasekitError";
pub const FAILED_AFTER: &str = "leasekitFailedAfterMs";
/// The back-off that its last failure began: the counter that it goes with, its end, and its length.
pub const RETRY: &str = "leasekitRetry";
/// The wall clocks at its claim, at its last checkpoint, and when its handler last succeeded. They decide nothing.
pub const HELD_AT: &str = "leasekitHeldAt";
pub const PROGRESS_AT: &str = "leasekitProgressAt";
pub const SUCCEEDED_AT: &str = "leasekitSucceededAt";
/// The weight that the list of its last holder gave the key, and the load that a handler has measured.
pub const WEIGHT: &str = "leasekitWeight";
pub const LOAD: &str = "leasekitLoad";
pub const PAUSED: &str = "leasekitPaused";
/// The id of the worker that an operator has moved the key to.
pub const MOVED_TO: &str = "leasekitMovedTo";
/// On the row `bucket-0`: how many buckets the fleet has.
pub const BUCKETS: &str = "leasekitBuckets";

/// Starts the key of every lock and election. Alone, it is the key of the row that marks a table as checked.
pub const LOCK_PREFIX: &str = "lock:";

/// The DynamoDB type of a lease's or a lock's attribute, for an export that has left the types out.
pub fn type_of(name: &str) -> &'static str {
    use super::lock::{DONE_AT, DONE_FROM, RENEWED_AT, STARTED_AT, TOKEN, WANTED};
    match name {
        COUNTER | OWNER_SWITCHES | CHECKPOINT_SUB | PENDING_SUB | THROUGHPUT => "N",
        STAMP | DURATION | START_TIME | BEGAN_BY | FAILURES | FAILED_AFTER => "N",
        HELD_AT | PROGRESS_AT | SUCCEEDED_AT | WEIGHT | LOAD | BUCKETS => "N",
        TOKEN | RENEWED_AT | STARTED_AT | DONE_AT | DONE_FROM => "N",
        PARENTS | CHILDREN => "SS",
        PENDING_STATE => "B",
        LEAVING | PAUSED | WANTED => "BOOL",
        _ => "S",
    }
}
