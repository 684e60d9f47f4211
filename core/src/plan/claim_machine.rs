//! The calls that follow a take, as a machine.

use super::{Claim, Next, Order, Terms};
use crate::{
    Now,
    base::{Machine, SaveError, Step},
    store::{Reply, Request, StoreError},
};
use serde::{Deserialize, Serialize};

/// Its settings are the take. Tick just before you send the take's call, and then pass on the reply.
#[derive(Debug)]
pub struct ClaimMachine {
    terms: Terms,
    sent_at: Option<Now>,
    claim: Option<Claim>,
}

/// Something that happened.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[expect(missing_docs, reason = "each is described with its type")]
#[serde(rename_all = "camelCase")]
pub enum ClaimInput {
    #[default]
    Tick,
    Order(Order),
    Replied(Reply),
}

/// A [`Next`], or that the take has begun no hold.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[expect(missing_docs, reason = "each is described there")]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ClaimAction {
    Send { request: Request },
    Done { token: String, cursor: Option<String>, wanted: bool },
    Unclaimed,
    Refused { error: SaveError },
    Failed { error: StoreError },
}

impl ClaimMachine {
    /// Nothing happens before the first tick.
    pub fn new(terms: Terms) -> ClaimMachine {
        ClaimMachine { terms, sent_at: None, claim: None }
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
        match (input, &mut self.claim) {
            (ClaimInput::Order(order), Some(claim)) => Some(claim.order(order, now)),
            (ClaimInput::Replied(reply), Some(claim)) => Some(claim.receive(reply, now)),
            (ClaimInput::Replied(reply), None) => {
                let begun = Claim::new(self.terms.clone(), self.sent_at?, reply, now);
                Some(begun.map(|claim| self.claim = claim).map_or_else(Next::Failed, |()| Next::Done))
            }
            (ClaimInput::Order(_), None) => Some(Next::Done),
            (ClaimInput::Tick, _) => {
                self.sent_at.get_or_insert(now);
                None
            }
        }
    }
}

impl Machine for ClaimMachine {
    type Input = ClaimInput;
    type Action = ClaimAction;

    fn step(&mut self, now: Now, input: ClaimInput) -> Step<ClaimAction> {
        let action = self.next(now, input).map(|next| match (next, &self.claim) {
            (Next::Send(write), _) => ClaimAction::Send { request: Request::Write(write) },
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
