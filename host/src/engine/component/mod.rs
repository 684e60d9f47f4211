//! The core as a WASM component, in wasmtime.

#[cfg(test)]
mod replay;
#[cfg(test)]
pub(crate) mod tests;

/// Only this interface is bound, so that a component with more or fewer of the others still loads.
mod wit {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "package leasekit:host; world hosted { export leasekit:core/machines@0.2.0; }",
        world: "leasekit:host/hosted",
    });
}

use std::{fmt, path::Path, sync::Arc};

use leasekit_core::{
    Now,
    base::Step,
    boundary::{self, Payload},
    fleet::directory::Holder,
    worker::Snapshot,
};
use serde::{Serialize, de::DeserializeOwned};
use wasmtime::{
    Config, Store, StoreLimits, StoreLimitsBuilder,
    component::{Linker, ResourceAny},
};
use wit::{Hosted, HostedPre, exports::leasekit::core::machines::Message};

use super::{Running, Watched};
use crate::base::error::Error;

const INTERFACE: &str = "leasekit:core/machines@0.2.0";
const REMEDY: &str = "use the leasekit.wasm that bindings/build writes";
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
    exports: Hosted,
    machine: ResourceAny,
}

impl Component {
    /// Reads, compiles and checks a component. This blocks, so do it once, at start-up.
    ///
    /// # Errors
    ///
    /// [`Error::Component`] if the file cannot be read, or is not a component that exports
    /// `leasekit:core/machines@0.2.0` and imports nothing. Use the component of the same release as this crate.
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

    pub(crate) fn start(&self, kind: &str, settings: &impl Serialize, seed: u64) -> Result<Instance, Error> {
        let start = || {
            let mut store = self.new_store()?;
            let exports = self.linked.instantiate(&mut store)?;
            let calls = exports.leasekit_core_machines().machine();
            let machine = calls.call_start(&mut store, kind, &serde_json::to_string(settings)?, seed)?;
            let machine = machine.map_err(wasmtime::Error::msg)?;
            Ok(Instance { store, exports, machine })
        };
        start().map_err(|error| Error::Component(format!("{} cannot start a worker: {}", self.name, describe(&error))))
    }
}

impl Instance {
    fn query<T: DeserializeOwned>(&mut self, now: Now, question: &impl Serialize) -> wasmtime::Result<T> {
        self.store.set_fuel(FUEL_PER_CALL)?;
        let (calls, question) = (self.exports.leasekit_core_machines().machine(), serde_json::to_string(question)?);
        read(calls.call_query(&mut self.store, self.machine, now.monotonic, now.wall, &question)?)
    }
}

impl Watched for Instance {
    fn snapshot(&mut self, now: Now) -> Option<Snapshot> {
        self.query(now, &"snapshot").ok()
    }

    fn held_keys(&mut self, now: Now) -> Option<Vec<String>> {
        self.query(now, &"heldKeys").ok()
    }

    fn holder_of(&mut self, key: &str, now: Now) -> Option<Holder> {
        self.query(now, &serde_json::json!({ "holderOf": key })).ok()?
    }
}

impl<I: Serialize + boundary::Message, A: DeserializeOwned> Running<I, A> for Instance {
    fn step(&mut self, now: Now, mut input: I) -> Result<Step<A>, String> {
        let mut step = || {
            self.store.set_fuel(FUEL_PER_CALL)?;
            let parts = input.payload().map_or_else(Vec::new, Payload::take);
            let input = Message { json: serde_json::to_string(&input)?, parts };
            let calls = self.exports.leasekit_core_machines().machine();
            let step = calls.call_step_with_parts(&mut self.store, self.machine, now.monotonic, now.wall, &input)?;
            read(step.map(|step| step.json))
        };
        step().map_err(|error| describe(&error))
    }
}

fn read<T: DeserializeOwned>(answer: Result<String, String>) -> wasmtime::Result<T> {
    Ok(serde_json::from_str(&answer.map_err(wasmtime::Error::msg)?)?)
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
