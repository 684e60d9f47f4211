//! The core's boundary for JavaScript. Each file in `bin/` makes a WASM module, and `js/src/engine/module.ts` calls it.
//!
//! A refusal is thrown as a plain value: a string, or `{kind, message}`. So a thrown `Error` always means that the
//! instance can no longer be trusted.

mod heap;

use leasekit_core::{
    Now,
    boundary::{Exported, Refusal, Wire},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_wasm_bindgen::Serializer;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = JSON)]
    fn parse(text: &str) -> JsValue;

    #[wasm_bindgen(js_namespace = Reflect, js_name = get)]
    fn member(object: &JsValue, name: &str) -> JsValue;

    #[wasm_bindgen(js_namespace = Reflect)]
    fn get(list: &JsValue, index: usize) -> JsValue;
}

/// The same shapes as JSON, except that bytes are a `Uint8Array`. A call's arguments are an array.
pub struct Js(pub JsValue);

impl Wire for Js {
    fn read<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_wasm_bindgen::from_value(self.0.clone())
            .map_err(|error| member(&error.into(), "message").as_string().unwrap_or_default())
    }

    fn argument<T: DeserializeOwned>(&self, index: usize, _: usize, _: &str) -> Result<T, String> {
        Js(get(&self.0, index)).read()
    }

    fn write(value: &impl Serialize) -> Js {
        let serializer = const { &Serializer::new().serialize_missing_as_null(true) };
        Js(value.serialize(serializer).expect("the core's numbers stay below 2^53, or cross as text"))
    }

    /// That is far cheaper than building its objects one call at a time.
    fn write_large(value: &impl Serialize) -> Js {
        Js(parse(&serde_json::to_string(value).expect("an answer has only text for keys")))
    }
}

/// What a refusal is thrown as.
pub fn thrown(refusal: Refusal) -> JsValue {
    Js::write(&refusal).0
}

fn now(monotonic: f64, wall: f64) -> Now {
    Now { monotonic: monotonic as u64, wall: wall as u64 }
}

/// A machine of any kind.
#[wasm_bindgen]
pub struct Machine(Box<dyn Exported<Js>>);

impl From<Box<dyn Exported<Js>>> for Machine {
    fn from(machine: Box<dyn Exported<Js>>) -> Machine {
        Machine(machine)
    }
}

#[wasm_bindgen]
impl Machine {
    /// Takes one input.
    pub fn step(&mut self, monotonic: f64, wall: f64, input: JsValue) -> Result<JsValue, JsValue> {
        Ok(self.0.step(now(monotonic, wall), Js(input)).map_err(thrown)?.0)
    }

    /// Answers a question.
    pub fn query(&mut self, monotonic: f64, wall: f64, name: &str, values: JsValue) -> Result<JsValue, JsValue> {
        Ok(self.0.query(now(monotonic, wall), name, &Js(values)).map_err(thrown)?.0)
    }
}

/// Makes a program the WASM module of one of the core's [`Module`](leasekit_core::boundary::Module)s.
#[macro_export]
macro_rules! export {
    ($module:ty) => {
        use leasekit_core::boundary;
        use wasm_bindgen::prelude::*;
        use $crate::{Js, Machine, thrown};

        /// Starts a machine.
        #[wasm_bindgen]
        pub fn start(kind: &str, settings: JsValue, seed: u64) -> Result<Machine, JsValue> {
            Ok(boundary::start::<$module, Js>(kind, &Js(settings), seed).map_err(thrown)?.into())
        }

        /// Calls a function.
        #[wasm_bindgen]
        pub fn call(name: &str, values: JsValue) -> Result<JsValue, JsValue> {
            Ok(boundary::call::<$module, Js>(name, &Js(values)).map_err(thrown)?.0)
        }

        // Without this a panic says only "unreachable".
        #[wasm_bindgen(start)]
        fn explain_panics() {
            std::panic::set_hook(Box::new(|panic| wasm_bindgen::throw_str(&panic.to_string())));
        }
    };
}
