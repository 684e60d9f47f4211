//! The worker machine.

use leasekit_core::{
    lease::Position,
    worker::{self, Settings},
};
use wasm_bindgen::prelude::*;

use crate::convert::{Answer, machine, now, read, refusal, write};

machine!(Worker(worker::Worker));

#[wasm_bindgen]
impl Worker {
    #[wasm_bindgen(constructor)]
    pub fn new(settings: JsValue, seed: u64) -> Answer<Worker> {
        worker::Worker::new(read(settings)?, seed).map(Worker).map_err(refusal)
    }

    pub fn readings(&self, monotonic: f64, wall: f64) -> JsValue {
        readings(&self.0.snapshot(now(monotonic, wall)))
    }

    #[wasm_bindgen(js_name = heldKeys)]
    pub fn held_keys(&self, monotonic: f64, wall: f64) -> JsValue {
        write(&self.0.held_keys(now(monotonic, wall)))
    }

    #[wasm_bindgen(js_name = holderOf)]
    pub fn holder_of(&self, monotonic: f64, wall: f64, key: &str) -> JsValue {
        write(&self.0.holder_of(key, now(monotonic, wall)))
    }
}

fn readings(snapshot: &worker::Snapshot) -> JsValue {
    write(&(snapshot, snapshot.metrics()))
}

#[wasm_bindgen(js_name = idleReadings)]
pub fn idle_readings() -> JsValue {
    readings(&worker::Snapshot::default())
}

/// A worker's metrics, by their values, and its labels.
type Series = (Vec<Option<f64>>, Vec<(String, String)>);

#[wasm_bindgen]
pub fn prometheus(workers: JsValue) -> Answer<String> {
    let mut text = worker::PrometheusText::default();
    for (values, labels) in read::<Vec<Series>>(workers)? {
        let labels: Vec<(&str, &str)> = labels.iter().map(|(name, value)| (&**name, &**value)).collect();
        text.add(values, &labels).map_err(refusal)?;
    }
    Ok(text.render())
}

#[wasm_bindgen(js_name = monitorReused)]
pub fn monitor_reused() -> String {
    worker::MONITOR_REUSED.into()
}

#[wasm_bindgen(js_name = noWorkerRows)]
pub fn no_worker_rows() -> String {
    worker::no_worker_rows("workerRows").to_string()
}

/// Returns the rule for starting again after a trap.
#[wasm_bindgen(js_name = checkSettings)]
pub fn check_settings(settings: JsValue) -> Answer {
    let settings: Settings = read(settings)?;
    settings.check().map(|()| write(&settings.restart())).map_err(refusal)
}

#[wasm_bindgen(js_name = checkLoad)]
pub fn check_load(load: f64, has_heartbeats: bool) -> Answer<()> {
    worker::check_load(load, has_heartbeats).map_err(refusal)
}

#[wasm_bindgen(js_name = checkDelivered)]
pub fn check_delivered(position: &str, delivered: Option<String>) -> Answer<()> {
    leasekit_core::stream::check_delivered(position, delivered.as_deref()).map_err(refusal)
}

#[wasm_bindgen(js_name = describeWindUp)]
pub fn describe_wind_up(reason: JsValue, key: String) -> Answer<String> {
    Ok(worker::Event::WindingUp { key, reason: read(reason)? }.to_string())
}

/// The sequence and the sub-sequence number, both as text.
#[wasm_bindgen(js_name = parsePosition)]
pub fn parse_position(text: &str) -> Answer {
    let position: Position = text.parse().map_err(refusal)?;
    Ok(write(&(position.sequence(), position.sub_sequence().to_string())))
}
