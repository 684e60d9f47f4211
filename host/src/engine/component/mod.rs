//! The core as a WASM component, in wasmtime.

mod json;
mod mirror;
#[cfg(test)]
mod replay;
#[cfg(test)]
pub(crate) mod tests;

/// Each interface is bound by itself, so that a component with more or fewer still loads. The "import" of `store` that
/// the macro infers is its types, and nothing is ever linked.
mod typed {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "package leasekit:host; world hosted { export leasekit:core/worker@0.1.0; }",
        world: "leasekit:host/hosted",
    });
}

mod wit {
    pub use super::typed::{exports::leasekit::core::worker, leasekit::core::store};
}

use std::{fmt, path::Path, sync::Arc};

use leasekit_core::{
    Now,
    base::Level,
    worker::{Input, Keys, Settings, Snapshot, Step},
};
use mirror::{Convert, known_event};
use serde::{Serialize, de::DeserializeOwned};
use typed::{Hosted, HostedPre};
use wasmtime::{
    Config, Store, StoreLimits, StoreLimitsBuilder,
    component::{Linker, ResourceAny},
};

use crate::base::error::Error;

const INTERFACE: &str = "leasekit:core/worker@0.1.0";
const REMEDY: &str = "use the leasekit.wasm that bindings/build writes";
const TOO_OLD: &str = "the component is too old for weights, lookups and steering; build it again";
const MAX_MEMORY_BYTES: usize = 1 << 30;
/// About one unit per instruction: some seconds of work, after which a step counts as an endless loop.
const FUEL_PER_CALL: u64 = 20_000_000_000;

/// The core, compiled from a WASM component. Clones share the compiled code, and each worker gets its own instance.
#[derive(Clone)]
pub struct Component {
    name: Arc<str>,
    linked: HostedPre<StoreLimits>,
    max_memory_bytes: usize,
}

/// One worker, in an instance of its own.
pub(crate) struct Instance {
    store: Store<StoreLimits>,
    interface: Interface,
    pub id: String,
}

/// `worker` is faster, and every component has it. `machines` takes the settings, inputs and questions that came later.
enum Interface {
    Worker(Hosted, ResourceAny),
    Machines(json::Machine),
}

impl Component {
    /// Reads, compiles and checks a component. This blocks, so do it once, at start-up.
    ///
    /// # Errors
    ///
    /// [`Error::Component`] if the file cannot be read, or is not a component that exports
    /// `leasekit:core/worker@0.1.0` or a later 0.1, and imports nothing.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Component, Error> {
        let name = format!("the component {:?}", path.as_ref());
        match std::fs::read(path) {
            Ok(bytes) => Component::compile(&name, &bytes),
            Err(error) => Err(Error::Component(format!("{name} cannot be read: {error}; {REMEDY}"))),
        }
    }

    /// Like [`from_file`](Component::from_file), for a component that is in memory.
    pub fn from_bytes(bytes: &[u8]) -> Result<Component, Error> {
        Component::compile("the component", bytes)
    }

    fn compile(name: &str, bytes: &[u8]) -> Result<Component, Error> {
        let refuse = |fault: &str| Error::Component(format!("{name} {fault}; {REMEDY}"));
        let because = |fault: &str, error: wasmtime::Error| refuse(&format!("{fault} ({})", describe(&error)));
        match bytes {
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => return Err(refuse("is a core WASM module, not a component")),
            [0, b'a', b's', b'm', ..] => {}
            _ => return Err(refuse("is not WebAssembly")),
        }
        let engine = wasmtime::Engine::new(Config::new().consume_fuel(true));
        let engine = engine.map_err(|error| because("cannot run on this machine", error))?;
        let compiled = wasmtime::component::Component::from_binary(&engine, bytes);
        let compiled = compiled.map_err(|error| because("is damaged", error))?;
        if let Some((import, _)) = compiled.component_type().imports(&engine).next() {
            return Err(refuse(&format!("imports {import:?}, but the core may import nothing")));
        }
        let linked = Linker::new(&engine).instantiate_pre(&compiled).and_then(HostedPre::new);
        let linked = linked.map_err(|error| because(&format!("does not export {INTERFACE}"), error))?;
        let component = Component { name: name.into(), linked, max_memory_bytes: MAX_MEMORY_BYTES };
        // The types of the exports are checked only when there is an instance.
        let instance = component.new_store().and_then(|mut store| component.linked.instantiate(&mut store));
        instance.map_err(|error| because(&format!("does not work as {INTERFACE}"), error))?;
        Ok(component)
    }

    fn new_store(&self) -> wasmtime::Result<Store<StoreLimits>> {
        let limits = StoreLimitsBuilder::new().memory_size(self.max_memory_bytes).trap_on_grow_failure(true).build();
        let mut store = Store::new(self.linked.engine(), limits);
        store.limiter(|limits| limits);
        store.set_fuel(FUEL_PER_CALL)?;
        Ok(store)
    }

    pub(crate) fn start(&self, settings: Settings, seed: u64, is_monitored: bool) -> Result<Instance, Error> {
        let may_need_more = is_monitored || settings.keys == Keys::Polled;
        let start = || {
            let mut store = self.new_store()?;
            let needs_more = Convert::<wit::worker::Settings>::convert(settings.clone()).convert() != settings;
            if needs_more || (may_need_more && json::Machine::is_in(self.linked.instance_pre())) {
                let machine = json::Machine::start(self.linked.instance_pre(), &mut store, &settings, seed)?;
                let id = machine.query::<Snapshot>(&mut store, Now::default(), &"snapshot")?.worker.unwrap_or_default();
                return Ok(Instance { store, interface: Interface::Machines(machine), id });
            }
            let exports = self.linked.instantiate(&mut store)?;
            let calls = exports.leasekit_core_worker().machine();
            let machine = calls.call_start(&mut store, &settings.convert(), seed)?.map_err(wasmtime::Error::msg)?;
            let id = calls.call_worker_id(&mut store, machine)?;
            Ok(Instance { store, interface: Interface::Worker(exports, machine), id })
        };
        start().map_err(|error| Error::Component(format!("{} cannot start a worker: {}", self.name, describe(&error))))
    }
}

impl Instance {
    pub fn snapshot(&mut self, now: Now) -> wasmtime::Result<Snapshot> {
        self.store.set_fuel(FUEL_PER_CALL)?;
        match &self.interface {
            Interface::Machines(machine) => machine.query(&mut self.store, now, &"snapshot"),
            Interface::Worker(exports, machine) => {
                let calls = exports.leasekit_core_worker().machine();
                Ok(serde_json::from_str(&calls.call_snapshot(&mut self.store, *machine, now.convert())?)?)
            }
        }
    }

    pub fn query<T: DeserializeOwned>(&mut self, now: Now, question: &impl Serialize) -> wasmtime::Result<T> {
        self.store.set_fuel(FUEL_PER_CALL)?;
        match &self.interface {
            Interface::Machines(machine) => machine.query(&mut self.store, now, question),
            Interface::Worker(..) => Err(wasmtime::Error::msg(TOO_OLD)),
        }
    }

    pub fn step(&mut self, now: Now, input: Input) -> Result<Step, String> {
        self.try_step(now, input).map_err(|error| describe(&error))
    }

    fn try_step(&mut self, now: Now, input: Input) -> wasmtime::Result<Step> {
        self.store.set_fuel(FUEL_PER_CALL)?;
        let (calls, machine) = match &self.interface {
            Interface::Machines(machine) => return machine.step(&mut self.store, now, &input),
            Interface::Worker(exports, machine) => (exports.leasekit_core_worker().machine(), *machine),
        };
        let input = match input {
            Input::Listed { id, keys } if keys.iter().any(|key| key.weight.is_some()) => {
                Input::ListingFailed { id, message: TOO_OLD.into() }
            }
            Input::Threw { .. } => Input::Tick,
            Input::Drain { .. } | Input::SetMaxLeases { .. } => {
                crate::base::log(Level::Warn, TOO_OLD);
                Input::Tick
            }
            input => input,
        };
        let mut step = calls.call_step(&mut self.store, machine, now.convert(), &input.convert())?;
        // An event of a later version has no form here, but its words can still be logged.
        step.actions.retain(|action| match action {
            wit::worker::Action::Report(report) if known_event(&report.event).is_none() => {
                crate::base::log(report.level.convert(), &report.message);
                false
            }
            _ => true,
        });
        Ok(step.convert())
    }
}

/// The cause alone: the layers above it are mostly a WASM backtrace.
fn describe(error: &wasmtime::Error) -> String {
    error.root_cause().to_string()
}

impl fmt::Debug for Component {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Component").field("name", &self.name).finish_non_exhaustive()
    }
}
