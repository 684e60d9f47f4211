//! The attributes that make a row a lock's or an election's. They are a stored format: never change a name.

/// Its `entityType`, which makes workers pass the row by.
pub(crate) const ENTITY: &str = "LEASEKIT_LOCK";
pub(crate) const TOKEN: &str = "leasekitToken";
pub(crate) const VALUE: &str = "leasekitValue";
pub(crate) const SERVICES: &str = "leasekitServices";
/// The holder's wall clock at its last write. It proves nothing without a bound on skew.
pub(crate) const RENEWED_AT: &str = "leasekitRenewedAt";
/// Set by waiters, so that a holder that comes straight back lets them go first.
pub(crate) const WANTED: &str = "leasekitWanted";

/// The period of the last run of `once`, when that began, and when it succeeded.
pub(crate) const PERIOD: &str = "leasekitPeriod";
pub(crate) const STARTED_AT: &str = "leasekitStartedAt";
pub(crate) const DONE_AT: &str = "leasekitDoneAt";
/// The latest named periods that are done, as a JSON array.
pub(crate) const DONE: &str = "leasekitDone";
/// When the latest fixed period that is done began.
pub(crate) const DONE_FROM: &str = "leasekitDoneFrom";
/// Three numbers: what [`DONE_FROM`] was set to, when that period really began, and when its caller asked.
/// Releases that know no zones read only [`DONE_FROM`], so that has the last UTC period that overlaps this one.
pub(crate) const DONE_SPAN: &str = "leasekitDoneSpan";
/// The zone that fixed periods follow. A row that has had a run and has no zone is in UTC.
pub(crate) const TIME_ZONE: &str = "leasekitTimeZone";
/// Two numbers: the start and the token of the last run. They tell its turn from a later one of a plain lock.
pub(crate) const RUN: &str = "leasekitRun";
/// The latest name in [`DONE`] that has a row of its own, as all earlier ones then have.
pub(crate) const ARCHIVED: &str = "leasekitArchived";
/// The `entityType` of such a row.
pub(crate) const ARCHIVE_ENTITY: &str = "LEASEKIT_PERIOD";

/// Starts the name of a semaphore's attribute for each contender.
pub(crate) const CONTENDER: &str = "leasekitPermit:";
/// How long some of those are known to have stood still.
pub(crate) const STILL: &str = "leasekitStill";
/// Starts the key of a semaphore's turn. No row has it, so a fence with it never passes.
pub(crate) const PERMIT_PREFIX: &str = "permit:";

/// What the notifications about the row with this key start with.
pub(crate) fn topic(key: &str) -> String {
    format!("lock:{:016x}", crate::base::hash::digest(key))
}
