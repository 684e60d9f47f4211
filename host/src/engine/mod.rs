//! Where a worker runs: natively, or in the component. It may use `base`.

#[cfg(feature = "component")]
pub(crate) mod component;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
};

use leasekit_core::{
    Now,
    base::{Machine, Step},
    fleet::directory::Holder,
    scheduler::worker as scheduling,
    stream::StreamWorker,
    worker::{Action, Input, Settings, Snapshot, Worker},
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

/// A worker, as a monitor sees it. Once its engine has failed it knows nothing.
pub(crate) trait Watched: Send {
    fn snapshot(&mut self, now: Now) -> Option<Snapshot>;
    fn held_keys(&mut self, now: Now) -> Option<Vec<String>>;
    fn holder_of(&mut self, key: &str, now: Now) -> Option<Holder>;
}

/// One worker, running in an engine.
pub(crate) trait Running<I, A>: Watched {
    /// An error is a trap or a panic, after which it must not be used again.
    fn step(&mut self, now: Now, input: I) -> Result<Step<A>, String>;
}

impl Engine {
    pub fn start(&self, settings: Settings, seed: u64) -> Result<Shared<Input, Action>, Error> {
        match self {
            Engine::Native => Ok(Arc::new(Mutex::new(Worker::new(settings, seed)?))),
            #[cfg(feature = "component")]
            Engine::Component(component) => Ok(Arc::new(Mutex::new(component.start("worker", &settings, seed)?))),
        }
    }

    pub fn start_scheduler(
        &self,
        settings: scheduling::Settings,
        seed: u64,
    ) -> Result<Shared<scheduling::Input, scheduling::Action>, Error> {
        match self {
            Engine::Native => Ok(Arc::new(Mutex::new(scheduling::Worker::new(settings, seed)?))),
            #[cfg(feature = "component")]
            Engine::Component(component) => {
                Ok(Arc::new(Mutex::new(component.start("schedulerWorker", &settings, seed)?)))
            }
        }
    }
}

/// Its monitor has it too.
pub(crate) type Shared<I, A> = Arc<Mutex<dyn Running<I, A>>>;

impl<M: Machine + Watched> Running<M::Input, M::Action> for M {
    fn step(&mut self, now: Now, input: M::Input) -> Result<Step<M::Action>, String> {
        catch_unwind(AssertUnwindSafe(|| Machine::step(self, now, input))).map_err(describe_panic)
    }
}

impl Watched for Worker {
    fn snapshot(&mut self, now: Now) -> Option<Snapshot> {
        Some(Worker::snapshot(self, now))
    }

    fn held_keys(&mut self, now: Now) -> Option<Vec<String>> {
        Some(Worker::held_keys(self, now))
    }

    fn holder_of(&mut self, key: &str, now: Now) -> Option<Holder> {
        Worker::holder_of(self, key, now)
    }
}

impl Watched for StreamWorker {
    fn snapshot(&mut self, now: Now) -> Option<Snapshot> {
        Some(StreamWorker::snapshot(self, now))
    }

    fn held_keys(&mut self, now: Now) -> Option<Vec<String>> {
        Some(self.worker().held_keys(now))
    }

    fn holder_of(&mut self, key: &str, now: Now) -> Option<Holder> {
        self.worker().holder_of(key, now)
    }
}

impl Watched for scheduling::Worker {
    fn snapshot(&mut self, now: Now) -> Option<Snapshot> {
        Some(scheduling::Worker::snapshot(self, now))
    }

    fn held_keys(&mut self, now: Now) -> Option<Vec<String>> {
        Some(scheduling::Worker::held_keys(self, now))
    }

    fn holder_of(&mut self, key: &str, now: Now) -> Option<Holder> {
        scheduling::Worker::holder_of(self, key, now)
    }
}
