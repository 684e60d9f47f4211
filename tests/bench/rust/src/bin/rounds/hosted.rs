//! The component in wasmtime, with fuel counted as `leasekit::Component` counts it.

use leasekit_core::{
    Now,
    boundary::{Message as _, Payload},
    store::Page,
    worker::{Input, Step},
};
use wasmtime::{
    Config, Engine, Store,
    component::{Component, Linker, ResourceAny},
};
use wit::{
    Timed,
    exports::leasekit::core::{machines::Message, plan},
    leasekit::core::store,
};

use crate::{WALL, story::SEED, timed};

mod wit {
    wasmtime::component::bindgen!({
        path: "../../../bindings/wit",
        inline: "package leasekit:bench;
                 world timed { export leasekit:core/machines@0.2.0; export leasekit:core/plan@0.2.0; }",
        world: "leasekit:bench/timed",
    });
}

pub struct Hosted {
    store: Store<()>,
    exports: Timed,
    machine: Option<ResourceAny>,
}

fn convert(page: &Page) -> store::Page {
    let Page::Dynamodb(body) = page else { panic!("only bytes cross") };
    store::Page::Dynamodb(body.clone())
}

impl Hosted {
    pub fn load(path: &str) -> Hosted {
        let load = || {
            let engine = Engine::new(Config::new().consume_fuel(true))?;
            let mut store = Store::new(&engine, ());
            store.set_fuel(u64::MAX)?;
            let exports = Timed::instantiate(&mut store, &Component::from_file(&engine, path)?, &Linker::new(&engine))?;
            wasmtime::Result::<_>::Ok(Hosted { store, exports, machine: None })
        };
        load().expect("the component loads")
    }

    pub fn restart(&mut self) {
        if let Some(machine) = self.machine {
            machine.resource_drop(&mut self.store).expect("the machine can be dropped");
        }
        let started = self.exports.leasekit_core_machines().machine().call_start(&mut self.store, "worker", "{}", SEED);
        self.machine = started.expect("no trap").ok();
    }

    /// The time includes writing the input and reading the step.
    pub fn time_step(&mut self, now: Now, mut input: Input) -> f64 {
        let (calls, machine) = (self.exports.leasekit_core_machines().machine(), self.machine.expect("it has started"));
        let step = || {
            let parts = input.payload().map_or_else(Vec::new, Payload::take);
            let input = Message { json: serde_json::to_string(&input).expect("an input is JSON"), parts };
            let step = calls.call_step_with_parts(&mut self.store, machine, now.monotonic, now.wall, &input);
            serde_json::from_str::<Step>(&step.expect("no trap").expect("the input is sound").json)
                .expect("it is a step")
        };
        timed(step).1
    }

    pub fn time_plan(&mut self, scan: &[Page], memo: &str) -> f64 {
        let settings = plan::Settings {
            table: "leases".into(),
            worker: "me".into(),
            fleet: Vec::new(),
            held: None,
            planner: plan::Planner::Balanced,
            lease_duration_ms: None,
            max_clock_skew_ms: None,
            max_leases: None,
        };
        let (calls, scan): (_, Vec<_>) = (self.exports.leasekit_core_plan(), scan.iter().map(convert).collect());
        let plan = || calls.call_plan(&mut self.store, &settings, &scan, WALL, Some(memo)).expect("no trap");
        let (plan, ms) = timed(plan);
        plan.expect("the scan is sound");
        ms
    }
}
