//! What the parts of a worker share during a step.

use std::ops::{Deref, DerefMut};

use super::{Action, Event};
use crate::{
    base::EndReason,
    fleet::view::Finding,
    hold::{self, Output},
};

/// The holds' context, and the actions of this step.
#[derive(Debug)]
pub(super) struct Context {
    holds: hold::Context,
    actions: Vec<Action>,
}

impl Context {
    pub fn new(holds: hold::Context) -> Context {
        Context { holds, actions: Vec::new() }
    }

    /// Adds an action, behind whatever has happened to holds so far.
    pub fn push(&mut self, action: Action) {
        self.take_outputs();
        self.actions.push(action);
    }

    pub fn report(&mut self, event: Event) {
        self.push(Action::report(event));
    }

    pub fn report_findings(&mut self) {
        for finding in std::mem::take(&mut self.table.findings) {
            self.report(match finding {
                Finding::Bad(problem) => Event::BadRow { problem },
                Finding::Blocked { key, parents } => Event::Blocked { key, parents },
            });
        }
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        self.take_outputs();
        std::mem::take(&mut self.actions)
    }

    fn take_outputs(&mut self) {
        let actions = &mut self.actions;
        for output in self.holds.outputs.drain(..) {
            match output {
                Output::Started(grant) => {
                    actions.push(Action::report(Event::Acquired { key: grant.key.clone(), token: grant.token }));
                    actions.push(Action::Start(grant));
                }
                Output::Extended { hold, until } => actions.push(Action::Extend { hold, until }),
                Output::WindingUp { hold, key, reason, until } => {
                    actions.push(Action::report(Event::WindingUp { key, reason }));
                    actions.push(Action::Extend { hold, until });
                    actions.push(Action::WindUp { hold, reason });
                }
                Output::Ended { hold, key, reason } => {
                    actions.push(Action::End { hold, reason, message: reason.describe(&key) });
                    actions.push(Action::report(match reason {
                        EndReason::Released | EndReason::Finished => Event::Released { key, reason },
                        _ => Event::Lost { key, reason },
                    }));
                }
                Output::Linked { hold, link } => actions.push(Action::Linked { hold, link }),
                Output::Saved { call, error } => actions.push(Action::Saved { call, error }),
            }
        }
    }
}

impl Action {
    fn report(event: Event) -> Action {
        Action::Report { level: event.level(), message: event.to_string(), event }
    }
}

impl Deref for Context {
    type Target = hold::Context;

    fn deref(&self) -> &hold::Context {
        &self.holds
    }
}

impl DerefMut for Context {
    fn deref_mut(&mut self) -> &mut hold::Context {
        &mut self.holds
    }
}
