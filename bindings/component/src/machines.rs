//! The `machines` interface.

use std::cell::RefCell;

use leasekit_core::{
    Now,
    base::Machine,
    fleet::directory::{Buckets, Directory, buckets},
    lock::Contender,
    operate::{self, Operator},
    plan,
    store::{Page, Rounds},
    stores::dynamodb::Opening,
    worker::Worker,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Exports, claim::Following, wit::machines as m};

pub enum Any {
    Worker(Box<Worker>),
    Contender(Box<Contender>),
    Operator(Rounds<Operator>),
    Directory(Box<Rounds<Directory>>),
    Planner(plan::Settings),
    Claim(Box<Following>),
    Buckets(Buckets),
    Table(Rounds<Opening>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
enum Question {
    Snapshot,
    HeldKeys,
    HolderOf(String),
    HolderIn { buckets: u64, text: String },
    Held,
    Keys,
    KeyOf(String),
    Plan { scan: Vec<Page>, memo: Option<String> },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Operation {
    job: operate::Job,
    #[serde(default)]
    settings: operate::Settings,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DirectorySettings {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BucketSettings {
    count: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct TableSettings {
    table: String,
    /// The client's.
    region: String,
    home_region: Option<String>,
    create: Option<bool>,
}

fn read<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(words)
}

fn words(error: impl ToString) -> String {
    error.to_string()
}

fn write(answer: impl Serialize) -> Result<String, String> {
    serde_json::to_string(&answer).map_err(words)
}

fn step(
    machine: &mut impl Machine<Input: DeserializeOwned, Action: Serialize>,
    now: Now,
    input: &str,
) -> Result<String, String> {
    write(machine.step(now, read(input)?))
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
            "claim" => Any::Claim(Following::new(read(&settings)?).into()),
            "directory" => {
                read(&settings).map(|DirectorySettings {}| Any::Directory(Rounds::new(Directory::default()).into()))?
            }
            "buckets" => Any::Buckets(buckets(read::<BucketSettings>(&settings)?.count).map_err(words)?),
            "table" => {
                let TableSettings { table, region, home_region, create } = read(&settings)?;
                let opening = Opening::new(&table).and_then(|it| it.regions(Some(region), home_region));
                Any::Table(Rounds::new(opening.map_err(words)?.create(create.unwrap_or(true))))
            }
            _ => {
                return Err(format!(
                    "{kind:?} is no kind of machine; give worker, contender, operator, directory, planner, claim, buckets or table"
                ));
            }
        })))
    }

    fn step(&self, monotonic: u64, wall: u64, input: String) -> Result<String, String> {
        let now = Now { monotonic, wall };
        match &mut *self.borrow_mut() {
            Any::Worker(worker) => step(&mut **worker, now, &input),
            Any::Contender(contender) => step(&mut **contender, now, &input),
            Any::Operator(operator) => step(operator, now, &input),
            Any::Directory(directory) => step(&mut **directory, now, &input),
            Any::Table(opening) => step(opening, now, &input),
            Any::Claim(claim) => step(&mut **claim, now, &input),
            Any::Planner(_) | Any::Buckets(_) => Err("this machine takes no steps; query it".into()),
        }
    }

    fn query(&self, monotonic: u64, wall: u64, question: String) -> Result<String, String> {
        let now = Now { monotonic, wall };
        match (&mut *self.borrow_mut(), read(&question)?) {
            (Any::Worker(worker), Question::Snapshot) => write(worker.snapshot(now)),
            (Any::Worker(worker), Question::HeldKeys) => write(worker.held_keys(now)),
            (Any::Worker(worker), Question::HolderOf(key)) => write(worker.holder_of(&key, now)),
            (Any::Directory(directory), Question::HolderOf(key)) => write(directory.procedure.holder_of(&key)),
            (Any::Directory(directory), Question::HolderIn { buckets: count, text }) => {
                write(directory.procedure.holder_in(buckets(count).map_err(words)?, &text).map_err(words)?)
            }
            (Any::Claim(it), Question::Held) => write(it.claim.as_mut().is_some_and(|claim| claim.is_held(now))),
            (Any::Buckets(buckets), Question::Keys) => write(buckets.keys()),
            (Any::Buckets(buckets), Question::KeyOf(text)) => write(buckets.key_of(&text)),
            (Any::Planner(settings), Question::Plan { scan, memo }) => {
                write(plan::plan(settings, &scan, wall, memo.as_deref()).map_err(words)?)
            }
            _ => Err("this machine cannot answer that; it is a question for another kind".into()),
        }
    }
}
