//! What the parts of a consumer share during a step.

use super::{Call, Notice, NoticeKind, Operation, Output, Response, Settings};
use crate::{
    Millis, Now,
    base::{Id, Level, hash::Rng, time::back_off},
    store::{Reply, Request},
};

const TIMEOUT_MS: Millis = 5_000;
/// A page of records can be ten megabytes, and a page of rows one.
const PAGE_TIMEOUT_MS: Millis = 30_000;

#[derive(Debug)]
pub(super) struct Context {
    pub now: Now,
    pub settings: Settings,
    /// The lease duration, but at least a second. Audits and cleanup are multiples of it.
    pub duration: Millis,
    /// When this consumer started, on Kinesis's clock as far as that is known.
    pub started_at: Millis,
    pub rng: Rng,
    pub outputs: Vec<Output>,
    /// What came of batches and reads during this step, by reader.
    pub outcomes: Vec<(Id, Outcome)>,
    pub last_id: Id,
}

/// What the worker around a consumer counts.
#[derive(Debug)]
pub(crate) enum Outcome {
    Succeeded,
    BatchFailed(String),
    ReadFailed(String),
    ReadThrottled,
}

/// A call or request that is awaited.
#[derive(Clone, Copy, Debug)]
pub(super) struct InFlight {
    pub id: Id,
    pub sent_at: Millis,
    pub deadline: Millis,
    to_store: bool,
}

/// What ends a [`InFlight`].
#[derive(Debug)]
pub(super) enum Answer {
    Kinesis(Response),
    Store(Reply),
}

impl InFlight {
    pub fn late(self) -> Answer {
        match self.to_store {
            true => Answer::Store(Reply::late()),
            false => Answer::Kinesis(Response::late()),
        }
    }
}

impl Context {
    fn in_flight(&mut self, is_page: bool, to_store: bool) -> InFlight {
        self.last_id += 1;
        let sent_at = self.now.monotonic;
        let deadline = sent_at + if is_page { PAGE_TIMEOUT_MS } else { TIMEOUT_MS };
        InFlight { id: self.last_id, sent_at, deadline, to_store }
    }

    pub fn call(&mut self, call: Call) -> InFlight {
        let is_page = matches!(call.operation, Operation::GetRecords | Operation::SubscribeToShard);
        let in_flight = self.in_flight(is_page, false);
        self.outputs.push(Output::Call { id: in_flight.id, call });
        in_flight
    }

    /// Asks a subscription for its next event.
    pub fn pull(&mut self, id: Id) -> InFlight {
        self.outputs.push(Output::Pull { id });
        InFlight { id, ..self.in_flight(true, false) }
    }

    pub fn send(&mut self, request: Request) -> InFlight {
        let in_flight = self.in_flight(matches!(request, Request::Scan { .. }), true);
        self.outputs.push(Output::Send { id: in_flight.id, request });
        in_flight
    }

    pub fn cancel(&mut self, in_flight: Option<InFlight>) {
        if let Some(InFlight { id, .. }) = in_flight {
            self.outputs.push(Output::Cancel { id });
        }
    }

    pub fn report(&mut self, kind: NoticeKind, key: &str, message: String) {
        let is_routine = matches!(kind, NoticeKind::ShardAdded | NoticeKind::ShardRemoved);
        let level = if is_routine { Level::Info } else { Level::Warn };
        self.outputs.push(Output::Report { notice: Notice { kind, key: key.to_owned(), level, message } });
    }

    /// When to try again after so many failures in a row.
    pub fn retry_at(&mut self, first: Millis, failures: u32, most: Millis) -> Millis {
        let delay = back_off(first, failures, most);
        self.now.monotonic + self.rng.between(delay.div_ceil(2), delay)
    }
}
