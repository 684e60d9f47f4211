//! The calls that follow a take, as a machine.

use super::{Claim, Next, Order, Terms};
use crate::{
    Now,
    base::{Machine, SaveError, Step},
    store::{Operation, Outcome, Reply, Request, StoreError, Write},
    stores::dynamodb::{self, Call},
};
use serde::{Deserialize, Serialize};

/// One of a plan's takes, and the table that the plan is for.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[expect(missing_docs, reason = "the names say it all")]
pub struct ClaimSettings {
    pub table: String,
    pub take: Terms,
}

/// Tick just before you send the take's write or its call, and then pass on the store's outcome or DynamoDB's response.
#[derive(Debug)]
pub struct ClaimMachine {
    settings: ClaimSettings,
    sent_at: Option<Now>,
    claim: Option<Claim>,
}

/// Something that happened.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[expect(missing_docs, reason = "each is described with its type")]
#[serde(rename_all = "camelCase")]
pub enum ClaimInput {
    #[default]
    Tick,
    Order(Order),
    Written(Outcome),
    Responded {
        status: u16,
        #[serde(with = "serde_bytes")]
        #[cfg_attr(test, ts(type = "Uint8Array"), schemars(with = "crate::base::Bytes"))]
        body: Vec<u8>,
    },
}

/// A [`Next`], or that the take has begun no hold.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[expect(missing_docs, reason = "each is described there")]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ClaimAction {
    Send { write: Write, call: Call },
    Done { token: String, cursor: Option<String>, wanted: bool },
    Unclaimed,
    Refused { error: SaveError },
    Failed { error: StoreError },
}

impl ClaimMachine {
    /// Nothing happens before the first tick.
    pub fn new(settings: ClaimSettings) -> ClaimMachine {
        ClaimMachine { settings, sent_at: None, claim: None }
    }

    /// Whether work may go on.
    pub fn is_held(&mut self, now: Now) -> bool {
        self.claim.as_mut().is_some_and(|claim| claim.is_held(now))
    }

    /// See [`Claim::is_wanted`].
    pub fn is_wanted(&self) -> bool {
        self.claim.as_ref().is_some_and(Claim::is_wanted)
    }

    fn next(&mut self, now: Now, input: ClaimInput) -> Option<Next> {
        let reply = match input {
            ClaimInput::Tick => {
                self.sent_at.get_or_insert(now);
                return None;
            }
            ClaimInput::Order(order) => return Some(self.claim.as_mut().map_or(Next::Done, |it| it.order(order, now))),
            ClaimInput::Written(outcome) => Reply::Written(outcome),
            ClaimInput::Responded { status, body } => {
                dynamodb::read_reply(&self.settings.table, Operation::UpdateItem, status, body)
            }
        };
        if let Some(claim) = &mut self.claim {
            return Some(claim.receive(reply, now));
        }
        let begun = Claim::new(self.settings.take.clone(), self.sent_at?, reply, now);
        Some(begun.map(|claim| self.claim = claim).map_or_else(Next::Failed, |()| Next::Done))
    }
}

impl Machine for ClaimMachine {
    type Input = ClaimInput;
    type Action = ClaimAction;

    fn step(&mut self, now: Now, input: ClaimInput) -> Step<ClaimAction> {
        let action = self.next(now, input).map(|next| match (next, &self.claim) {
            (Next::Send(write), _) => ClaimAction::Send {
                call: dynamodb::render(&self.settings.table, &Request::Write(write.clone())),
                write,
            },
            (Next::Done, Some(it)) => {
                ClaimAction::Done { token: it.token().to_string(), cursor: it.cursor(), wanted: it.is_wanted() }
            }
            (Next::Done, None) => ClaimAction::Unclaimed,
            (Next::Refused(error), _) => ClaimAction::Refused { error },
            (Next::Failed(error), _) => ClaimAction::Failed { error },
        });
        Step { actions: Vec::from_iter(action), wake_at: None }
    }
}
