//! The `machines` interface.

use std::cell::RefCell;

use leasekit_core::{
    Now,
    boundary::{self, Exported, Json, Machines, Refusal, Wire},
};

use crate::{Exports, wit::machines as m};

type Machine = RefCell<Box<dyn Exported<Json>>>;

fn explain(refusal: Refusal) -> String {
    if let Refusal::Words(words) = refusal { words } else { Json::write(&refusal).text }
}

impl m::Guest for Exports {
    type Machine = Machine;

    fn call(function: String) -> Result<String, String> {
        let (name, arguments) = Json::split_call(&function).map_err(explain)?;
        Ok(boundary::call::<Machines, _>(&name, &arguments).map_err(explain)?.text)
    }
}

impl m::GuestMachine for Machine {
    fn start(kind: String, settings: String, seed: u64) -> Result<m::Machine, String> {
        let machine = boundary::start::<Machines, Json>(&kind, &settings.into(), seed).map_err(explain)?;
        Ok(m::Machine::new(RefCell::new(machine)))
    }

    fn step(&self, monotonic: u64, wall: u64, input: String) -> Result<String, String> {
        Ok(self.borrow_mut().step(Now { monotonic, wall }, input.into()).map_err(explain)?.text)
    }

    fn step_with_parts(&self, monotonic: u64, wall: u64, input: m::Message) -> Result<m::Message, String> {
        let input = Json { text: input.json, parts: Some(input.parts) };
        let Json { text, parts } = self.borrow_mut().step(Now { monotonic, wall }, input).map_err(explain)?;
        Ok(m::Message { json: text, parts: parts.unwrap_or_default() })
    }

    fn query(&self, monotonic: u64, wall: u64, question: String) -> Result<String, String> {
        let (name, arguments) = Json::split_call(&question).map_err(explain)?;
        Ok(self.borrow_mut().query(Now { monotonic, wall }, &name, &arguments).map_err(explain)?.text)
    }
}
