//! The calls that follow a take. Each answer is JSON: `{"call"}`, `{"error"}`, or `{}` when the order is carried out.

use leasekit_core::{
    Now,
    plan::{self, Next, Order, Terms},
    store::{Operation, Request},
    stores::dynamodb::{read_reply, render},
};
use wasm_bindgen::prelude::*;

fn now(clocks: &[f64]) -> Now {
    Now { monotonic: clocks[0] as u64, wall: clocks[1] as u64 }
}

/// A hold that a take has begun, on its table.
#[wasm_bindgen]
pub struct Claim(plan::Claim, String);

#[wasm_bindgen]
impl Claim {
    /// `times` are the valid and the waiting time, and then both clocks at the sending and now.
    pub fn begin(
        table: String,
        key: String,
        runnable: bool,
        times: &[f64],
        status: u16,
        body: Vec<u8>,
    ) -> Result<Option<Claim>, String> {
        let terms = Terms { key, valid_ms: times[0] as u64, work_after_ms: times[1] as u64, runnable };
        let reply = read_reply(&table, Operation::UpdateItem, status, body);
        let claim = plan::Claim::new(terms, now(&times[2..]), reply, now(&times[4..]));
        Ok(claim.map_err(|error| error.message)?.map(|claim| Claim(claim, table)))
    }

    /// The fencing token.
    pub fn token(&self) -> u64 {
        self.0.token()
    }

    /// Where to resume.
    pub fn cursor(&self) -> Option<String> {
        self.0.cursor()
    }

    /// Whether someone has asked for the lease.
    pub fn wanted(&self) -> bool {
        self.0.is_wanted()
    }

    /// Whether work may go on.
    pub fn held(&mut self, clocks: &[f64]) -> bool {
        self.0.is_held(now(clocks))
    }

    /// Starts on an order, which is a checkpoint unless it is named.
    pub fn order(&mut self, name: &str, cursor: String, clocks: &[f64]) -> String {
        let order = match name {
            "renew" => Order::Renew,
            "finish" => Order::Finish,
            "release" => Order::Release,
            _ => Order::Checkpoint(cursor),
        };
        let next = self.0.order(order, now(clocks));
        self.answer(next)
    }

    /// Takes in the response to the last call.
    pub fn receive(&mut self, status: u16, body: Vec<u8>, clocks: &[f64]) -> String {
        let next = self.0.receive(read_reply(&self.1, Operation::UpdateItem, status, body), now(clocks));
        self.answer(next)
    }

    fn answer(&self, next: Next) -> String {
        let (name, json) = match next {
            Next::Send(write) => ("call", serde_json::to_string(&render(&self.1, &Request::Write(write)))),
            Next::Done => return "{}".into(),
            Next::Refused(error) => ("error", serde_json::to_string(&error)),
            Next::Failed(error) => ("error", serde_json::to_string(&error)),
        };
        format!(r#"{{"{name}":{}}}"#, json.unwrap_throw())
    }
}
