//! The directory and buckets.

use leasekit_core::{
    fleet::directory::{self, buckets},
    store::Rounds,
};
use wasm_bindgen::prelude::*;

use crate::convert::{Answer, answer, machine, refusal, write};

machine!(Directory(Rounds<directory::Directory>));

#[wasm_bindgen]
impl Directory {
    pub fn start() -> Directory {
        Directory(Rounds::new(directory::Directory::default()))
    }

    #[wasm_bindgen(js_name = holderOf)]
    pub fn holder_of(&self, key: &str) -> JsValue {
        write(&self.0.procedure.holder_of(key))
    }

    #[wasm_bindgen(js_name = holderIn)]
    pub fn holder_in(&self, count: f64, text: &str) -> Answer {
        answer(self.0.procedure.holder_in(buckets(count as u64).map_err(refusal)?, text))
    }
}

#[wasm_bindgen(js_name = bucketKeys)]
pub fn bucket_keys(count: f64) -> Answer {
    Ok(write(&buckets(count as u64).map_err(refusal)?.keys()))
}

#[wasm_bindgen(js_name = bucketOf)]
pub fn bucket_of(count: f64, text: &str) -> Answer<String> {
    Ok(buckets(count as u64).map_err(refusal)?.key_of(text))
}
