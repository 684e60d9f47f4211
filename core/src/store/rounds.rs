//! The machine for work that talks to a store in rounds and then ends, such as opening a table or a rewind.

use serde::{Deserialize, Serialize};

use super::{Reply, Request};
use crate::{
    Millis, Now,
    base::{Id, Machine, Step, limits::MAX_DURATION_MS},
};

/// Work that waits for each round of requests before it decides on the next.
pub trait Procedure {
    /// What it tells its caller on the way.
    type Report;
    /// What it ends with.
    type Output;
    /// Why it can end early.
    type Error;

    /// Takes the replies to the last round, in order. `None` is a request that timed out. The first call has none.
    fn next(&mut self, now: Now, replies: Vec<Option<Reply>>)
    -> Result<Round<Self::Report, Self::Output>, Self::Error>;

    /// Asks for an early end.
    fn cancel(&mut self) {}
}

/// What a [`Procedure`] needs next.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant's fields are described with it")]
pub enum Round<R, O> {
    /// Wait for `delay_ms`, send all `requests` at once, and give each up after `timeout_ms`.
    Send { delay_ms: Millis, timeout_ms: Millis, requests: Vec<Request> },
    /// Tell the caller.
    Report(R),
    /// The end.
    Done(O),
}

/// Something that happened.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "each variant's fields are described with it")]
pub enum RoundsInput {
    /// Nothing but time.
    #[default]
    Tick,
    /// The store gave `reply` to the request with this `id`.
    Replied { id: Id, reply: Reply },
    /// The caller is done with a report.
    Resume,
    /// The caller wants an early end.
    Cancel,
}

/// Something for the host to do.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "camelCase")]
#[expect(missing_docs, reason = "each variant's fields are described with it")]
pub enum RoundsAction<R, O, E> {
    /// Call the store with `request`, and answer under this `id`.
    Send { id: Id, request: Request },
    /// Abort the request with this `id`, if you can.
    Cancel { id: Id },
    /// Pass `report` on, and then answer with [`RoundsInput::Resume`].
    Report { report: R },
    /// The end, with this `output`.
    Done { output: O },
    /// The end, with this `error`.
    Failed { error: E },
}

#[derive(Debug, Default)]
enum State {
    #[default]
    Ready,
    Delayed {
        until: Millis,
        timeout_ms: Millis,
        requests: Vec<Request>,
    },
    Sent {
        until: Millis,
        replies: Vec<Option<Reply>>,
    },
    Reporting,
    Done,
}

/// Runs a [`Procedure`] as a [`Machine`].
#[derive(Debug)]
pub struct Rounds<P> {
    /// The work.
    pub procedure: P,
    state: State,
    /// That of the round's first request.
    first_id: Id,
    next_id: Id,
}

impl<P: Procedure> Rounds<P> {
    /// Nothing happens before the first tick.
    pub fn new(procedure: P) -> Rounds<P> {
        Rounds { procedure, state: State::Ready, first_id: 1, next_id: 1 }
    }

    /// Drops the round under way, for a procedure that can run again.
    pub fn restart(&mut self) {
        self.state = State::Ready;
    }

    fn handle(&mut self, input: RoundsInput) {
        match (input, &mut self.state) {
            (RoundsInput::Replied { id, reply }, State::Sent { replies, .. }) => {
                let index = id.checked_sub(self.first_id).and_then(|index| usize::try_from(index).ok());
                if let Some(place) = index.and_then(|index| replies.get_mut(index)) {
                    place.get_or_insert(reply);
                }
            }
            (RoundsInput::Resume, State::Reporting) => self.state = State::Ready,
            (RoundsInput::Cancel, state) => {
                self.procedure.cancel();
                if let State::Delayed { until, .. } = state {
                    *until = 0;
                }
            }
            _ => {}
        }
    }
}

impl<P: Procedure> Machine for Rounds<P> {
    type Input = RoundsInput;
    type Action = RoundsAction<P::Report, P::Output, P::Error>;

    fn step(&mut self, now: Now, input: RoundsInput) -> Step<Self::Action> {
        self.handle(input);
        let mut actions = Vec::new();
        loop {
            let due_at = match &self.state {
                State::Ready => 0,
                State::Sent { replies, .. } if replies.iter().all(Option::is_some) => 0,
                State::Delayed { until, .. } | State::Sent { until, .. } => *until,
                State::Reporting => Millis::MAX,
                State::Done => return Step { actions, wake_at: None },
            };
            if due_at > now.monotonic {
                return Step { actions, wake_at: Some(due_at.min(now.monotonic + MAX_DURATION_MS)) };
            }
            let replies = match std::mem::take(&mut self.state) {
                State::Delayed { timeout_ms, requests, .. } => {
                    self.state = State::Sent { until: now.monotonic + timeout_ms, replies: vec![None; requests.len()] };
                    self.first_id = self.next_id;
                    for request in requests {
                        actions.push(RoundsAction::Send { id: self.next_id, request });
                        self.next_id += 1;
                    }
                    continue;
                }
                State::Sent { replies, .. } => replies,
                _ => Vec::new(),
            };
            for (id, _) in (self.first_id..).zip(&replies).filter(|(_, reply)| reply.is_none()) {
                actions.push(RoundsAction::Cancel { id });
            }
            let (state, action) = match self.procedure.next(now, replies) {
                Ok(Round::Send { delay_ms, timeout_ms, requests }) => {
                    (State::Delayed { until: now.monotonic.saturating_add(delay_ms), timeout_ms, requests }, None)
                }
                Ok(Round::Report(report)) => (State::Reporting, Some(RoundsAction::Report { report })),
                Ok(Round::Done(output)) => (State::Done, Some(RoundsAction::Done { output })),
                Err(error) => (State::Done, Some(RoundsAction::Failed { error })),
            };
            self.state = state;
            actions.extend(action);
        }
    }
}
