//! The calls that follow a take, as a machine of the `machines` interface.

use leasekit_core::{
    Now,
    base::{Machine, SaveError, Step},
    plan::{Claim, Next, Order, Terms},
    store::{Reply, Request, StoreError},
};
use serde::{Deserialize, Serialize};

/// Its settings are the take. Tick just before you send the take's call, and then pass on the reply.
pub struct Following {
    terms: Terms,
    sent_at: Option<Now>,
    pub claim: Option<Claim>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Input {
    #[default]
    Tick,
    Order(Order),
    Replied(Reply),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Action {
    Send { request: Request },
    Done { token: String, cursor: Option<String>, wanted: bool },
    Unclaimed,
    Refused { error: SaveError },
    Failed { error: StoreError },
}

impl Following {
    pub fn new(terms: Terms) -> Following {
        Following { terms, sent_at: None, claim: None }
    }

    fn next(&mut self, now: Now, input: Input) -> Option<Next> {
        match (input, &mut self.claim) {
            (Input::Order(order), Some(claim)) => Some(claim.order(order, now)),
            (Input::Replied(reply), Some(claim)) => Some(claim.receive(reply, now)),
            (Input::Replied(reply), None) => {
                let begun = Claim::new(self.terms.clone(), self.sent_at?, reply, now);
                Some(begun.map(|claim| self.claim = claim).map_or_else(Next::Failed, |()| Next::Done))
            }
            (Input::Order(_), None) => Some(Next::Done),
            (Input::Tick, _) => {
                self.sent_at.get_or_insert(now);
                None
            }
        }
    }
}

impl Machine for Following {
    type Input = Input;
    type Action = Action;

    fn step(&mut self, now: Now, input: Input) -> Step<Action> {
        let action = self.next(now, input).map(|next| match (next, &self.claim) {
            (Next::Send(write), _) => Action::Send { request: Request::Write(write) },
            (Next::Done, Some(it)) => {
                Action::Done { token: it.token().to_string(), cursor: it.cursor(), wanted: it.is_wanted() }
            }
            (Next::Done, None) => Action::Unclaimed,
            (Next::Refused(error), _) => Action::Refused { error },
            (Next::Failed(error), _) => Action::Failed { error },
        });
        Step { actions: Vec::from_iter(action), wake_at: None }
    }
}
