//! The whole world of the WIT, bound as another host would bind it.

use std::sync::LazyLock;

use serde_json::{Value, json};
use wasmtime::{
    Engine, Store,
    component::{Component, Linker, ResourceAny},
};

use self::exports::leasekit::core::machines::Message;
use crate::support::component_file;

wasmtime::component::bindgen!({ path: "../bindings/wit", world: "leasekit" });

static COMPILED: LazyLock<Component> =
    LazyLock::new(|| Component::from_file(&Engine::default(), component_file()).unwrap());

pub fn instantiate() -> (Store<()>, Leasekit) {
    let mut store = Store::new(COMPILED.engine(), ());
    let world = Leasekit::instantiate(&mut store, &COMPILED, &Linker::new(COMPILED.engine())).unwrap();
    (store, world)
}

/// One machine, and a table of one row for it.
pub struct Host {
    wasm: Store<()>,
    world: Leasekit,
    machine: ResourceAny,
    pub row: Option<String>,
    pub time: u64,
}

impl Host {
    pub fn start(kind: &str, settings: Value, row: Option<String>) -> Host {
        let (mut wasm, world) = instantiate();
        let machine = world.leasekit_core_machines().machine().call_start(&mut wasm, kind, &settings.to_string(), 7);
        Host { machine: machine.unwrap().unwrap(), wasm, world, row, time: 0 }
    }

    pub fn call(&mut self, function: Value) -> Result<Value, String> {
        let answer = self.world.leasekit_core_machines().call_call(&mut self.wasm, &function.to_string()).unwrap()?;
        Ok(serde_json::from_str(&answer).unwrap())
    }

    pub fn step(&mut self, input: Value, parts: Vec<Vec<u8>>) -> Result<(Value, Vec<Vec<u8>>), String> {
        let (calls, input) =
            (self.world.leasekit_core_machines().machine(), Message { json: input.to_string(), parts });
        let step =
            calls.call_step_with_parts(&mut self.wasm, self.machine, self.time, 5000 + self.time, &input).unwrap()?;
        Ok((serde_json::from_str(&step.json).unwrap(), step.parts))
    }

    /// The reply to a request, and its parts.
    pub fn answer(&mut self, request: &Value) -> (Value, Vec<Vec<u8>>) {
        let reply = match (request.as_object().unwrap().keys().next().unwrap().as_str(), &self.row) {
            ("scan", row) => {
                let rows = row.iter().map(|row| row.clone().into_bytes()).collect();
                return (json!({ "page": { "rows": { "rows": [], "next": null } } }), rows);
            }
            ("get", Some(row)) => json!({ "found": row }),
            ("write", row) => {
                let written = self.call(json!({ "apply": { "row": row, "write": request["write"] } })).unwrap();
                self.row = written["applied"].as_str().map(Into::into).or(self.row.take());
                json!({ "written": written })
            }
            _ => json!("missing"),
        };
        (reply, Vec::new())
    }

    /// Runs it until `act` gives no input for an action. Returns that action, and its step's parts.
    pub fn run(
        &mut self,
        mut act: impl FnMut(&mut Host, &Value) -> Option<(Value, Vec<Vec<u8>>)>,
    ) -> (Value, Vec<Vec<u8>>) {
        let mut inputs = std::collections::VecDeque::new();
        while self.time < 60_000 {
            let (input, parts) = inputs.pop_front().unwrap_or((json!("tick"), Vec::new()));
            let (step, parts) = self.step(input, parts).unwrap();
            for action in step["actions"].as_array().unwrap() {
                let Some(input) = act(self, action) else { return (action.clone(), parts) };
                inputs.push_back(input);
            }
            if inputs.is_empty() {
                self.time = step["wakeAt"].as_u64().unwrap();
            }
        }
        panic!("nothing came of it");
    }
}
