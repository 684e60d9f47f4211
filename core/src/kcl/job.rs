//! One operation of KCL's lease manager, as a conversation with a store.

use serde::{Deserialize, Serialize};

use super::{
    Lease, LeasingError,
    error::require,
    row::{read_page, read_row},
    writes::{self, WRITE_ID},
};
use crate::{
    Millis, Now,
    base::json::RawObject,
    lease::Problem,
    store::{
        Outcome, Pager, Procedure, RawDynamodbCall, Reply, Request, Round, Row, StoreErrorKind, Value, Write, item,
    },
    stores::dynamodb::table,
};

/// KCL waits as long for one call.
const CALL_TIMEOUT_MS: Millis = 60_000;

/// What a lease manager can do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's fields are described with it")]
pub enum Task {
    /// Creates the table, billed per request unless it has a capacity. `ok` if it was missing.
    CreateTable(Option<Capacity>),
    /// Looks every `poll_ms`, for `timeout_ms` and at least once, whether the table is usable. `ok` once it is.
    AwaitTable { poll_ms: Millis, timeout_ms: Millis },
    /// Reads every lease; if `consistent`, with every write that has been acknowledged.
    List { consistent: bool },
    /// Reads one lease, with every write that has been acknowledged. `ok` if there is one.
    Get(String),
    /// Stores a new lease. `ok` unless the key has a row.
    Create(Lease),
    /// Moves the counter. `ok` unless it has moved already.
    Renew(Lease),
    /// Makes `owner` the owner. `ok` unless the counter has moved.
    Take { lease: Lease, owner: String },
    /// Removes the actual owner. `ok` unless either owner has changed.
    Evict(Lease),
    /// Stores the application's part. `ok` unless the counter has moved.
    Update(Lease),
    /// Deletes the row with this key, if there is one.
    Delete(String),
    /// Deletes every lease. Damaged rows, and rows that are not leases, stay.
    DeleteAll,
}

/// The capacity units of a provisioned DynamoDB table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Capacity {
    /// Read capacity units.
    pub read: u32,
    /// Write capacity units.
    pub write: u32,
}

/// What a [`Job`] or a [`Taker`](super::Taker) needs next.
#[derive(Clone, Debug, PartialEq)]
pub enum JobStep {
    /// Wait, call the store, and pass its reply on.
    Send {
        /// How long to wait first.
        delay_ms: Millis,
        /// When to give the call up and pass on a failure.
        timeout_ms: Millis,
        /// The call.
        request: Request,
    },
    /// The end.
    Done(Answer),
}

/// The result of a [`Task`].
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[non_exhaustive]
pub struct Answer {
    /// As each [`Task`] says.
    pub ok: bool,
    /// The leases that were read or taken or, after a change that is `ok`, the lease as it is now.
    pub leases: Vec<Lease>,
    /// The damaged rows that a listing skipped.
    pub problems: Vec<Problem>,
}

/// What the awaited call is for.
#[derive(Clone, Debug, PartialEq)]
enum Stage {
    First,
    Page(Pager),
    /// Creating the table, or reading the row that rejected the write.
    Second,
}

/// One [`Task`] under way.
#[derive(Debug)]
pub struct Job {
    task: Task,
    stage: Stage,
    write_id: Value,
    deadline: Millis,
    answer: Answer,
}

fn send(request: Request) -> JobStep {
    JobStep::Send { delay_ms: 0, timeout_ms: CALL_TIMEOUT_MS, request }
}

impl Job {
    /// `seed` must be random.
    pub fn new(task: Task, seed: u64) -> Job {
        let write_id = Value::Text(format!("{seed:016x}"));
        Job { task, stage: Stage::First, write_id, deadline: 0, answer: Answer::default() }
    }

    /// Checks the task and returns its first step. `now` is on a monotonic clock.
    pub fn start(&mut self, now: Millis) -> Result<JobStep, LeasingError> {
        let request = match &self.task {
            Task::CreateTable(capacity) => {
                let is_valid = capacity.is_none_or(|capacity| capacity.read > 0 && capacity.write > 0);
                require!(is_valid, "a capacity is 0; give 1 or more of each, or none to pay per request");
                table::describe().into()
            }
            Task::AwaitTable { poll_ms, timeout_ms } => {
                require!(*poll_ms > 0, "the time between polls is 0; choose 1 ms or more");
                self.deadline = now.saturating_add(*timeout_ms);
                table::describe().into()
            }
            Task::List { .. } | Task::DeleteAll => self.page(Pager::default()),
            Task::Get(key) => writes::check_key(key).map(|()| Request::Get { key: key.clone() })?,
            Task::Delete(key) => writes::check_key(key).map(|()| Request::Write(writes::delete(key)))?,
            Task::Create(lease) => Request::Write(writes::create(lease)?),
            Task::Renew(lease) => self.marked(writes::renew(lease)?),
            Task::Take { lease, owner } => self.marked(writes::take(lease, owner)?),
            Task::Evict(lease) => self.marked(writes::evict(lease)?),
            Task::Update(lease) => self.marked(writes::update(lease)?),
        };
        Ok(send(request))
    }

    /// Takes the reply to the last step's request.
    pub fn step(&mut self, now: Millis, reply: Reply) -> Result<JobStep, LeasingError> {
        let is_missing = matches!(&reply, Reply::Failed(error) if error.kind == StoreErrorKind::MissingTable);
        match (&mut self.task, reply) {
            (Task::CreateTable(capacity), _) if is_missing && self.stage == Stage::First => {
                self.stage = Stage::Second;
                Ok(send(table::create(capacity.map(|capacity| (capacity.read, capacity.write))).into()))
            }
            (Task::AwaitTable { .. }, _) if is_missing => Ok(self.poll_again(now)),
            (_, Reply::Failed(error)) => Err(error.into()),

            // Only DynamoDB has tables to describe. Any other store is ready once it is open.
            (Task::CreateTable(_), Reply::Missing) => Ok(self.done(false)),
            (Task::AwaitTable { .. }, Reply::Missing) => Ok(self.done(true)),
            (Task::CreateTable(_), Reply::Found(description)) => {
                table::is_usable(&description)?;
                Ok(self.done(false))
            }
            (Task::AwaitTable { .. }, Reply::Found(description)) => {
                Ok(if table::is_usable(&description)? { self.done(true) } else { self.poll_again(now) })
            }

            (Task::List { consistent: consistent @ true }, Reply::Missing) => {
                *consistent = false;
                Ok(send(self.page(Pager::default())))
            }
            (Task::List { .. } | Task::DeleteAll, Reply::Page(page)) => {
                let Answer { leases, problems, .. } = &mut self.answer;
                let next = read_page(&page, &mut |row| match row {
                    Ok(lease) => leases.extend(lease),
                    Err(problem) => problems.push(problem),
                })?;
                self.continue_after(next)
            }
            (Task::DeleteAll, Reply::Written(_)) => Ok(self.delete_next()),

            (Task::Get(_), Reply::Found(row)) => {
                self.answer.leases.extend(read(&row)?);
                Ok(self.done(!self.answer.leases.is_empty()))
            }
            (Task::CreateTable(_) | Task::Create(_) | Task::Delete(_), Reply::Written(outcome)) => {
                Ok(self.done(matches!(outcome, Outcome::Applied(_))))
            }
            (_, Reply::Written(Outcome::Applied(Some(row)))) => self.applied(&row),
            (_, Reply::Written(Outcome::Rejected(Some(row))) | Reply::Found(row)) => self.rejected(&row),
            (_, Reply::Written(Outcome::Rejected(None))) => {
                self.stage = Stage::Second;
                Ok(send(Request::Get { key: self.lease()?.key.clone() }))
            }
            (Task::Get(_), Reply::Missing) => Ok(self.done(false)),
            (_, Reply::Missing) if self.stage == Stage::Second => Ok(self.done(false)),
            _ => Err(misfit()),
        }
    }

    fn done(&mut self, ok: bool) -> JobStep {
        JobStep::Done(Answer { ok, ..std::mem::take(&mut self.answer) })
    }

    fn poll_again(&mut self, now: Millis) -> JobStep {
        match self.task {
            Task::AwaitTable { poll_ms, .. } if now < self.deadline => JobStep::Send {
                delay_ms: poll_ms.min(self.deadline - now),
                timeout_ms: CALL_TIMEOUT_MS,
                request: table::describe().into(),
            },
            _ => self.done(false),
        }
    }

    fn page(&mut self, pager: Pager) -> Request {
        let request = match self.task {
            Task::List { consistent: true } => RawDynamodbCall::consistent_scan(pager.after()).into(),
            _ => pager.request(),
        };
        self.stage = Stage::Page(pager);
        request
    }

    fn continue_after(&mut self, next: Option<String>) -> Result<JobStep, LeasingError> {
        let mut pager = if let Stage::Page(pager) = &self.stage { pager.clone() } else { Pager::default() };
        match pager.advance(next).map_err(|error| LeasingError::InvalidState(error.message))? {
            false => Ok(send(self.page(pager))),
            true if matches!(self.task, Task::DeleteAll) => Ok(self.delete_next()),
            true => Ok(self.done(true)),
        }
    }

    fn delete_next(&mut self) -> JobStep {
        match self.answer.leases.pop() {
            Some(lease) => send(Request::Write(writes::delete(&lease.key))),
            None => self.done(true),
        }
    }

    fn marked(&self, write: Write) -> Request {
        Request::Write(write.set(WRITE_ID, self.write_id.clone()))
    }

    fn lease(&mut self) -> Result<&mut Lease, LeasingError> {
        match &mut self.task {
            Task::Renew(lease) | Task::Take { lease, .. } | Task::Evict(lease) | Task::Update(lease) => Ok(lease),
            _ => Err(misfit()),
        }
    }

    /// Brings the caller's lease up to date with what its own write has changed, and with nothing else.
    fn applied(&mut self, row: &Row) -> Result<JobStep, LeasingError> {
        let stored = read(row)?.ok_or_else(misfit)?;
        let mut lease = self.lease()?.clone();
        lease.counter = stored.counter;
        lease.takes_cursors = stored.takes_cursors;
        if matches!(self.task, Task::Take { .. } | Task::Evict(_)) {
            lease.owner = stored.owner;
            lease.checkpoint_owner = None;
            lease.handoff_deadline_ms = None;
        }
        if matches!(self.task, Task::Take { .. }) {
            lease.owner_switches = stored.owner_switches;
        }
        self.answer.leases.push(lease);
        Ok(self.done(true))
    }

    fn rejected(&mut self, row: &Row) -> Result<JobStep, LeasingError> {
        let Some(stored) = read(row)? else { return Ok(self.done(false)) };
        let write_id = RawObject::parse(row.as_str()).ok().and_then(|item| item::value(item.get(WRITE_ID)?));
        // A worker or KCL that wrote since has left the id in place, but moved the counter.
        if write_id.as_ref() == Some(&self.write_id) && stored.counter == self.lease()?.counter + 1 {
            return self.applied(row);
        }
        if let Task::Renew(lease) = &mut self.task
            && !lease.shutdown_requested()
            && stored.shutdown_requested()
            && stored.checkpoint_owner == lease.owner
            && stored.checkpoint_owner != stored.owner
        {
            lease.owner = stored.owner;
            lease.checkpoint_owner = stored.checkpoint_owner;
            let write = writes::renew(lease)?;
            return Ok(send(self.marked(write)));
        }
        Ok(self.done(false))
    }
}

impl From<JobStep> for Round<(), Answer> {
    fn from(step: JobStep) -> Round<(), Answer> {
        match step {
            JobStep::Send { delay_ms, timeout_ms, request } => {
                Round::Send { delay_ms, timeout_ms, requests: vec![request] }
            }
            JobStep::Done(answer) => Round::Done(answer),
        }
    }
}

impl Procedure for Job {
    type Report = ();
    type Output = Answer;
    type Error = LeasingError;

    fn next(&mut self, now: Now, mut replies: Vec<Option<Reply>>) -> Result<Round<(), Answer>, LeasingError> {
        let Some(reply) = replies.pop() else { return self.start(now.monotonic).map(Round::from) };
        self.step(now.monotonic, reply.unwrap_or_else(Reply::late)).map(Round::from)
    }
}

fn read(row: &Row) -> Result<Option<Lease>, LeasingError> {
    let damaged =
        |problem: Problem| format!("row {:?} is damaged: {}; mend or delete it", problem.key, problem.message);
    read_row(row).map_err(|problem| LeasingError::InvalidState(damaged(problem)))
}

fn misfit() -> LeasingError {
    LeasingError::Dependency("the store's answer does not fit the request".into())
}
