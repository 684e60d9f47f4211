//! `plan` alone, so that an edge function loads little. `js/src/plan/engine.ts` gives the types of everything here.
//!
//! A plan crosses as JSON text, which is far cheaper than building thousands of objects one call at a time.
//! A refusal is thrown as a string, so a thrown `Error` means that the instance can no longer be trusted.

#[path = "../../wasm/src/heap.rs"]
mod heap;

mod claim;

use leasekit_core::plan::{self, Page, Planner, Settings};
use wasm_bindgen::prelude::*;

/// What one plan is made from.
#[wasm_bindgen]
pub struct PlanRequest {
    settings: Settings,
    scan: Vec<Page>,
}

#[wasm_bindgen]
impl PlanRequest {
    /// Refuses a scan of `bytes` before any of it is copied.
    #[wasm_bindgen(constructor)]
    pub fn new(table: String, worker: String, kcl: bool, knows_held: bool, bytes: f64) -> Result<PlanRequest, String> {
        plan::check_size(bytes as usize).map_err(|error| error.to_string())?;
        let mut settings = Settings::new(table, worker);
        settings.planner = if kcl { Planner::Kcl } else { Planner::Balanced };
        settings.held = knows_held.then(Vec::new);
        Ok(PlanRequest { settings, scan: Vec::new() })
    }

    /// Sets the settings that are numbers.
    pub fn limit(&mut self, lease_duration_ms: Option<f64>, max_clock_skew_ms: Option<f64>, max_leases: Option<f64>) {
        self.settings.lease_duration_ms = lease_duration_ms.map(|ms| ms as u64);
        self.settings.max_clock_skew_ms = max_clock_skew_ms.map(|ms| ms as u64);
        self.settings.max_leases = max_leases.map(|count| count as u32);
    }

    /// Says that the keys are listed, and adds one if it is given.
    pub fn key(&mut self, key: Option<String>) {
        self.settings.keys.get_or_insert_default().extend(key);
    }

    /// Adds one id to the fleet.
    pub fn member(&mut self, id: String) {
        self.settings.fleet.push(id);
    }

    /// Adds one key to those that are held.
    pub fn held(&mut self, key: String) {
        self.settings.held.get_or_insert_default().push(key);
    }

    /// Adds the body of one response.
    pub fn page(&mut self, body: Vec<u8>) {
        self.scan.push(Page::Dynamodb(body));
    }

    /// Plans, and frees the request whatever comes of it.
    pub fn plan(self, now: f64, memo: &str) -> Result<String, String> {
        let plan = plan::plan(&self.settings, &self.scan, now as u64, Some(memo)).map_err(|error| error.to_string())?;
        Ok(serde_json::to_string(&plan).unwrap_throw())
    }
}
