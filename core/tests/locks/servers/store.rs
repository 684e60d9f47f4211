use std::collections::BTreeMap;

use leasekit_core::{
    Millis,
    lock::{Reply, Request},
    store::{self, Outcome, Page, Row, apply},
};

use super::{Caller, Replies, Server};

#[derive(Default)]
pub struct Table(BTreeMap<String, Row>);

impl Server for Table {
    fn handle(&mut self, caller: Caller, request: &Request, _now: Millis) -> Replies {
        let Request::Store(request) = request else { panic!("{request:?} is not for a store") };
        let reply = match request {
            store::Request::Workers(_) => unreachable!("only workers with heartbeats send it"),
            store::Request::Scan { .. } => {
                store::Reply::Page(Page::Rows { rows: self.0.values().cloned().collect(), next: None })
            }
            store::Request::Get { key } => self.0.get(key).cloned().map_or(store::Reply::Missing, store::Reply::Found),
            store::Request::Direct(_) => store::Reply::Missing,
            store::Request::Write(write) => {
                assert!(!write.delete, "a lock's row is never deleted");
                let outcome = apply(self.0.get(&write.key), write).unwrap();
                if let Outcome::Applied(Some(row)) = &outcome {
                    self.0.insert(write.key.clone(), row.clone());
                }
                store::Reply::Written(outcome)
            }
        };
        vec![(caller, Reply::Store(reply))]
    }

    fn evict(&mut self, key: &str) -> Replies {
        self.0.remove(key);
        Vec::new()
    }

    fn traces(&self) -> Vec<String> {
        self.0.values().map(|row| row.as_str().to_owned()).filter(|row| row.contains("leaseOwner")).collect()
    }
}
