//! What the parts of a worker share during a step.

use super::{Action, Event, Id};
use crate::{
    Millis, Now,
    hash::Rng,
    observer::{Finding, Observer},
    time::Timing,
};

#[derive(Debug)]
pub(crate) struct Context {
    pub now: Now,
    pub timing: Timing,
    pub wind_up_timeout: Millis,
    pub observer: Observer,
    pub rng: Rng,
    pub actions: Vec<Action>,
    pub last_id: Id,
    /// Whether a KCL 3 leader assigns the leases, or I am still finding that out.
    pub defers_to_kcl: bool,
}

impl Context {
    pub fn me(&self) -> &str {
        self.observer.names.me()
    }

    pub fn new_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    pub fn report(&mut self, event: Event) {
        self.actions.push(Action::Report { level: event.level(), message: event.to_string(), event });
    }

    pub fn report_findings(&mut self) {
        for finding in std::mem::take(&mut self.observer.findings) {
            self.report(match finding {
                Finding::Bad(problem) => Event::BadRow { problem },
                Finding::Blocked { key, parents } => Event::Blocked { key, parents },
            });
        }
    }

    /// A moment between half of `delay` and all of it from now, so that peers do not act in step.
    pub fn jittered(&mut self, delay: Millis) -> Millis {
        self.now.monotonic + self.rng.between(delay.div_ceil(2), delay)
    }
}
