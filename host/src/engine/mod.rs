//! Where a worker runs: natively, or in the component. It may use `base`.

#[cfg(feature = "component")]
pub(crate) mod component;

use std::panic::{AssertUnwindSafe, catch_unwind};

use leasekit_core::{
    Now,
    base::Machine as _,
    fleet::directory::Holder,
    worker::{Input, Settings, Snapshot, Step, Worker},
};

use crate::base::{error::Error, panics::describe_panic};

/// A way to run workers.
#[derive(Clone, Debug, Default)]
pub(crate) enum Engine {
    #[default]
    Native,
    #[cfg(feature = "component")]
    Component(component::Component),
}

/// One worker, running in an engine.
pub(crate) enum Machine {
    Native(Box<Worker>),
    #[cfg(feature = "component")]
    Component(Box<component::Instance>),
}

impl Engine {
    pub fn start(&self, settings: Settings, seed: u64) -> Result<Machine, Error> {
        match self {
            Engine::Native => Ok(Machine::Native(Box::new(Worker::new(settings, seed)?))),
            #[cfg(feature = "component")]
            Engine::Component(component) => Ok(Machine::Component(Box::new(component.start(&settings, seed)?))),
        }
    }
}

impl Machine {
    /// `name#nonce`, as it appears in the table.
    pub fn id(&self) -> &str {
        match self {
            Machine::Native(worker) => worker.id(),
            #[cfg(feature = "component")]
            Machine::Component(instance) => &instance.id,
        }
    }

    /// `None` if the engine has failed.
    pub fn snapshot(&mut self, now: Now) -> Option<Snapshot> {
        match self {
            Machine::Native(worker) => Some(worker.snapshot(now)),
            #[cfg(feature = "component")]
            Machine::Component(instance) => instance.query(now, &"snapshot").ok(),
        }
    }

    pub fn held_keys(&mut self, now: Now) -> Vec<String> {
        match self {
            Machine::Native(worker) => worker.held_keys(now),
            #[cfg(feature = "component")]
            Machine::Component(instance) => instance.query(now, &"heldKeys").unwrap_or_default(),
        }
    }

    pub fn holder_of(&mut self, key: &str, now: Now) -> Option<Holder> {
        match self {
            Machine::Native(worker) => worker.holder_of(key, now),
            #[cfg(feature = "component")]
            Machine::Component(instance) => instance.query(now, &serde_json::json!({ "holderOf": key })).ok()?,
        }
    }

    /// An error is a trap or a panic, after which the machine must not be used again.
    pub fn step(&mut self, now: Now, input: Input) -> Result<Step, String> {
        let step = || match self {
            Machine::Native(worker) => Ok(worker.step(now, input)),
            #[cfg(feature = "component")]
            Machine::Component(instance) => instance.step(now, input),
        };
        catch_unwind(AssertUnwindSafe(step)).map_err(describe_panic)?
    }
}
