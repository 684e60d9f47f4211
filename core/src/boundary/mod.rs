//! The one way across WASM: start a machine, step it, ask it, or call a function. It may use every other folder.
//!
//! Each [`Module`] lists what it offers. The component and the JavaScript modules differ only in their [`Wire`].

#[macro_use]
mod declare;

mod away;
mod conformance;
mod dynamodb;
mod json;
mod main;
mod operate;
mod parts;
mod plan;
mod postgres;
mod scheduler;
#[cfg(test)]
mod schema;
mod testing;
#[cfg(test)]
mod typescript;
mod wake;

pub use away::Away;
pub use conformance::Conformance;
pub use dynamodb::Dynamodb;
pub use json::Json;
pub use main::Main;
pub use operate::Operate;
pub use parts::{Message, Payload};
pub use plan::{Plan, WholePlan};
pub use postgres::Postgres;
pub use scheduler::Scheduler;
use serde::{Serialize, de::DeserializeOwned};
pub use testing::Testing;
pub use wake::Wake;

use crate::{
    Now,
    base::{InvalidSetting, Machine, Step},
    kcl::LeasingError,
    store::StoreError,
};

/// All that the component offers.
pub type Machines =
    (((Main, Away), (Plan, WholePlan)), ((Dynamodb, Postgres), ((Scheduler, Wake), (Operate, Conformance))));

/// One value, in the form in which it crosses.
pub trait Wire: Sized + 'static {
    /// The error says what is wrong with it.
    fn read<T: DeserializeOwned>(&self) -> Result<T, String>;

    /// Of a call's `count` arguments, the one with this `index` and `name`.
    fn argument<T: DeserializeOwned>(&self, index: usize, count: usize, name: &str) -> Result<T, String>;

    /// An answer.
    fn write(value: &impl Serialize) -> Self;

    /// The same for one that has thousands of members, and no bytes.
    fn write_large(value: &impl Serialize) -> Self {
        Self::write(value)
    }

    /// A machine's input.
    fn read_input<I: DeserializeOwned + Message>(&mut self) -> Result<I, String> {
        self.read()
    }

    /// The answer to this input.
    fn write_step<A: Serialize + Message>(&self, step: Step<A>) -> Self {
        Self::write(&step)
    }
}

/// Why a call has done nothing. The instance is unharmed.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Refusal {
    /// A setting, an input or an argument is wrong.
    Words(String),
    /// It crosses as `{kind, message}`.
    Store(StoreError),
    /// So does this.
    Leasing(LeasingError),
}

impl Refusal {
    fn words(cause: impl ToString) -> Refusal {
        Refusal::Words(cause.to_string())
    }
}

impl From<String> for Refusal {
    fn from(words: String) -> Refusal {
        Refusal::Words(words)
    }
}

impl From<InvalidSetting> for Refusal {
    fn from(error: InvalidSetting) -> Refusal {
        Refusal::words(error)
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Refusal {
        Refusal::Store(error)
    }
}

impl From<LeasingError> for Refusal {
    fn from(error: LeasingError) -> Refusal {
        Refusal::Leasing(error)
    }
}

/// A machine of any kind.
pub trait Exported<W> {
    /// An input that cannot be read changes nothing.
    fn step(&mut self, _now: Now, _input: W) -> Result<W, Refusal> {
        Err(Refusal::words("this machine takes no steps; query it"))
    }

    /// Answers the question with this `name`.
    fn query(&mut self, now: Now, name: &str, arguments: &W) -> Result<W, Refusal>;
}

/// Kinds of machine, and functions. Each of JavaScript's WASM modules has few, so that a program loads only what it uses.
pub trait Module {
    /// `None` if it has no such kind. `seed` must be random, and new at every start.
    fn start<W: Wire>(kind: &str, settings: &W, seed: u64) -> Result<Option<Box<dyn Exported<W>>>, Refusal>;

    /// `None` if it has no such function.
    fn call<W: Wire>(name: &str, arguments: &W) -> Result<Option<W>, Refusal>;

    /// Its kinds of machine.
    fn kinds() -> Vec<&'static str>;
}

/// Two modules as one.
impl<A: Module, B: Module> Module for (A, B) {
    fn start<W: Wire>(kind: &str, settings: &W, seed: u64) -> Result<Option<Box<dyn Exported<W>>>, Refusal> {
        A::start(kind, settings, seed)?.map_or_else(|| B::start(kind, settings, seed), |machine| Ok(Some(machine)))
    }

    fn call<W: Wire>(name: &str, arguments: &W) -> Result<Option<W>, Refusal> {
        A::call(name, arguments)?.map_or_else(|| B::call(name, arguments), |answer| Ok(Some(answer)))
    }

    fn kinds() -> Vec<&'static str> {
        [A::kinds(), B::kinds()].concat()
    }
}

/// [`Module::start`], with an error for a kind that is unknown.
pub fn start<M: Module, W: Wire>(kind: &str, settings: &W, seed: u64) -> Result<Box<dyn Exported<W>>, Refusal> {
    let unknown = || format!("{kind:?} is no kind of machine; give one of {}", M::kinds().join(", ")).into();
    M::start(kind, settings, seed)?.ok_or_else(unknown)
}

/// [`Module::call`], with an error for a function that is unknown.
pub fn call<M: Module, W: Wire>(name: &str, arguments: &W) -> Result<W, Refusal> {
    M::call(name, arguments)?.ok_or_else(|| format!("{name:?} is no function of this version").into())
}

fn argument<T: DeserializeOwned, W: Wire>(arguments: &W, names: &[&str], index: usize) -> Result<T, Refusal> {
    Ok(arguments.argument(index, names.len(), names[index])?)
}

fn step<W: Wire, M>(machine: &mut M, now: Now, mut input: W) -> Result<W, Refusal>
where
    M: Machine<Input: DeserializeOwned + Message, Action: Serialize + Message>,
{
    let step = machine.step(now, input.read_input()?);
    Ok(input.write_step(step))
}
