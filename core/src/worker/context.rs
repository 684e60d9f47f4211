//! What the parts of a worker share during a step.

use std::ops::{Deref, DerefMut};

use super::{Action, Event, health::Health, liveness::Mode};
use crate::{
    Millis,
    base::EndReason,
    fleet::view::Finding,
    hold::{self, Output},
};

/// The holds' context, and the actions of this step.
#[derive(Debug)]
pub(super) struct Context {
    holds: hold::Context,
    actions: Vec<Action>,
    pub mode: Mode,
    /// That of the lease table.
    pub health: Health,
    /// What [`Context::plan_by`] and [`Context::scan_by`] were asked for, until the scans take that in.
    pub plan_at: Option<Millis>,
    pub scan_at: Option<Millis>,
}

impl Context {
    pub fn new(holds: hold::Context) -> Context {
        let mode = Mode { has_strangers: !holds.has_heartbeats(), scans_regularly: true };
        Context { holds, actions: Vec::new(), mode, health: Health::default(), plan_at: None, scan_at: None }
    }

    /// Asks for a plan from a fresh view by `at`.
    pub fn plan_by(&mut self, at: Millis) {
        self.plan_at = Some(at.min(self.plan_at.unwrap_or(at)));
    }

    /// The same, when only a scan of the keys will do.
    pub fn scan_by(&mut self, at: Millis) {
        self.scan_at = Some(at.min(self.scan_at.unwrap_or(at)));
    }

    /// Whether everyone who takes keys reads the worker rows.
    pub fn are_all_known(&self) -> bool {
        !self.mode.has_strangers && !self.defers_to_kcl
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
                Output::Send { id, request } => actions.push(Action::Send { id, request }),
                Output::Cancel { id } => actions.push(Action::Cancel { id }),
                Output::Overloaded { untaken } => actions.push(Action::report(Event::Overloaded { untaken })),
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
