//! The `machines` interface.

use std::cell::RefCell;

use leasekit_core::{
    Now,
    base::Machine,
    operate::{self, Operator},
    recipes::Contender,
    store::{Page, Rounds},
    take_plan,
    worker::Worker,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Exports, wit::machines as m};

pub enum Any {
    Worker(Box<Worker>),
    Contender(Box<Contender>),
    Operator(Rounds<Operator>),
    Planner(take_plan::Settings),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
enum PlannersQuestion {
    Plan { scan: Vec<Page>, memo: Option<String> },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Operation {
    job: operate::Job,
    #[serde(default)]
    settings: operate::Settings,
}

fn read<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(words)
}

fn words(error: impl ToString) -> String {
    error.to_string()
}

fn step(
    machine: &mut impl Machine<Input: DeserializeOwned, Action: Serialize>,
    now: Now,
    input: &str,
) -> Result<String, String> {
    serde_json::to_string(&machine.step(now, read(input)?)).map_err(words)
}

impl m::Guest for Exports {
    type Machine = RefCell<Any>;
}

impl m::GuestMachine for RefCell<Any> {
    fn start(kind: String, settings: String, seed: u64) -> Result<m::Machine, String> {
        Ok(m::Machine::new(RefCell::new(match &*kind {
            "worker" => Any::Worker(Worker::new(read(&settings)?, seed).map_err(words)?.into()),
            "contender" => Any::Contender(Contender::new(read(&settings)?, seed).map_err(words)?.into()),
            "operator" => {
                let Operation { job, settings } = read(&settings)?;
                Any::Operator(Rounds::new(Operator::new(job, settings, seed).map_err(words)?))
            }
            "planner" => Any::Planner(read(&settings)?),
            _ => return Err(format!("{kind:?} is no kind of machine; give worker, contender, operator or planner")),
        })))
    }

    fn step(&self, monotonic: u64, wall: u64, input: String) -> Result<String, String> {
        let now = Now { monotonic, wall };
        match &mut *self.borrow_mut() {
            Any::Worker(worker) => step(&mut **worker, now, &input),
            Any::Contender(contender) => step(&mut **contender, now, &input),
            Any::Operator(operator) => step(operator, now, &input),
            Any::Planner(_) => Err("a planner takes no steps; query it".into()),
        }
    }

    fn query(&self, monotonic: u64, wall: u64, question: String) -> Result<String, String> {
        if let Any::Planner(settings) = &*self.borrow() {
            let PlannersQuestion::Plan { scan, memo } = read(&question)?;
            let plan = take_plan::plan(settings, &scan, wall, memo.as_deref()).map_err(words)?;
            return serde_json::to_string(&plan).map_err(words);
        }
        match (&*self.borrow(), read::<String>(&question)?.as_str()) {
            (Any::Worker(worker), "snapshot") => Ok(worker.snapshot(Now { monotonic, wall }).to_json()),
            _ => Err(format!("this machine cannot answer {question}; a worker knows \"snapshot\"")),
        }
    }
}
