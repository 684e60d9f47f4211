use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use leasekit_core::{
    Millis,
    lock::{Reply, Request},
};
use serde_json::{Value, json};

use super::{Caller, Replies, Server};
use crate::world::failure;

struct Entry {
    value: Value,
    lease: u64,
    created: u64,
    modified: u64,
}

/// What one revision did.
struct Event {
    at: Millis,
    revision: u64,
    keys: Vec<String>,
    deleted: bool,
}

#[derive(Default)]
pub struct Cluster {
    /// How far the member that serves the watches is behind the rest.
    lag: Millis,
    /// What that member has yet to apply.
    backlog: Vec<Event>,
    now: Millis,
    revision: u64,
    last_lease: u64,
    keys: BTreeMap<String, Entry>,
    /// Each lease's length and expiry.
    leases: BTreeMap<u64, (Millis, Millis)>,
    watches: BTreeMap<Caller, Value>,
    out: Replies,
}

fn number(value: &Value) -> u64 {
    value.as_str().unwrap().parse().unwrap()
}

fn text(value: &Value) -> String {
    String::from_utf8(BASE64.decode(value.as_str().unwrap()).unwrap()).unwrap()
}

fn selects(range: &Value, key: &str) -> bool {
    let start = text(&range["key"]);
    range.get("range_end").map_or(key == start, |end| *key >= *start && *key < *text(end))
}

impl Cluster {
    /// Every line of a stream comes in two pieces.
    fn stream(&mut self, caller: Caller, result: Value) {
        let line = format!("{}\n", json!({ "result": result })).into_bytes();
        let pieces = line.chunks(line.len() / 2 + 1);
        self.out.extend(pieces.map(|piece| (caller, Reply::Http { status: 200, body: piece.to_vec() })));
    }

    fn notify(&mut self, keys: &[String], deleted: bool) {
        self.backlog.push(Event { at: self.now, revision: self.revision, keys: keys.into(), deleted });
        self.catch_up();
    }

    fn catch_up(&mut self) {
        let applied: Vec<_> = self.backlog.extract_if(.., |event| event.at + self.lag <= self.now).collect();
        for Event { revision, keys, deleted, .. } in applied {
            for (caller, watch) in self.watches.clone() {
                let is_wanted = |key: &&String| selects(&watch, key) && (deleted || watch["filters"] == json!([]));
                let event = |key| json!({"kv": {"key": BASE64.encode(key), "mod_revision": revision.to_string()}});
                let events: Vec<_> = keys.iter().filter(is_wanted).map(event).collect();
                if !events.is_empty() {
                    self.stream(caller, json!({ "events": events }));
                }
            }
        }
    }

    fn delete(&mut self, doomed: impl Fn(&str, &Entry) -> bool) {
        let keys: Vec<_> = self.keys.extract_if(.., |key, entry| doomed(key, entry)).map(|(key, _)| key).collect();
        self.revision += 1;
        self.notify(&keys, true);
    }

    fn revoke(&mut self, lease: u64) -> Option<Value> {
        self.leases.remove(&lease)?;
        self.delete(|_, entry| entry.lease == lease);
        Some(json!({}))
    }

    fn operate(&mut self, operation: &Value) -> Option<Value> {
        if let Some(put) = operation.get("request_put") {
            let (key, lease) = (text(&put["key"]), number(&put["lease"]));
            self.leases.get(&lease)?;
            self.revision += 1;
            let created = self.keys.get(&key).map_or(self.revision, |entry| entry.created);
            self.keys
                .insert(key.clone(), Entry { value: put["value"].clone(), lease, created, modified: self.revision });
            self.notify(&[key], false);
        } else if let Some(range) = operation.get("request_delete_range") {
            self.delete(|key, _| selects(range, key));
        } else {
            let range = &operation["request_range"];
            let mut found: Vec<_> = self.keys.iter().filter(|(key, _)| selects(range, key)).collect();
            if range["sort_target"] == "CREATE" {
                found.sort_by_key(|(_, entry)| entry.created);
            }
            let kvs = found
                .iter()
                .take(range.get("limit").map(number).filter(|limit| *limit > 0).unwrap_or(u64::MAX) as usize)
                .map(|(key, entry)| {
                    json!({
                        "key": BASE64.encode(key), "value": entry.value, "lease": entry.lease.to_string(),
                        "create_revision": entry.created.to_string(), "mod_revision": entry.modified.to_string(),
                    })
                });
            return Some(json!({"response_range": {"kvs": kvs.collect::<Vec<_>>()}}));
        }
        Some(json!({}))
    }

    fn transact(&mut self, body: &Value) -> Option<Value> {
        let succeeded = body["compare"].as_array().unwrap().iter().all(|compare| {
            let entry = self.keys.get(&text(&compare["key"]));
            match compare["target"] == "CREATE" {
                true => entry.map_or(0, |entry| entry.created) == number(&compare["create_revision"]),
                false => entry.map_or(0, |entry| entry.modified) == number(&compare["mod_revision"]),
            }
        });
        let operations = body[if succeeded { "success" } else { "failure" }].as_array().unwrap();
        let responses: Option<Vec<_>> = operations.iter().map(|operation| self.operate(operation)).collect();
        Some(json!({"succeeded": succeeded, "responses": responses?}))
    }
}

impl Server for Cluster {
    fn handle(&mut self, caller: Caller, request: &Request, now: Millis) -> Replies {
        let Request::Http(call) = request else { panic!("{request:?} is not for etcd") };
        let body: Value = serde_json::from_str(&call.body).unwrap();
        let response = match call.url.split_once("/v3/").unwrap().1 {
            "watch" => {
                self.watches.insert(caller, body["create_request"].clone());
                self.stream(caller, json!({"created": true}));
                return std::mem::take(&mut self.out);
            }
            "lease/grant" => {
                let seconds = number(&body["TTL"]).max(2);
                self.last_lease += 0x1234_5678_9abc;
                self.leases.insert(self.last_lease, (seconds * 1000, now + seconds * 1000));
                Some(json!({"ID": self.last_lease.to_string(), "TTL": seconds.to_string()}))
            }
            "lease/keepalive" => Some(match self.leases.get_mut(&number(&body["ID"])) {
                Some((length, expiry)) => {
                    *expiry = now + *length;
                    json!({"result": {"header": {}, "TTL": (*length / 1000).to_string()}})
                }
                None => json!({"result": {"header": {}}}),
            }),
            "lease/revoke" => self.revoke(number(&body["ID"])),
            "kv/txn" => self.transact(&body),
            path => panic!("no model of {path}"),
        };
        let status = if response.is_some() { 200 } else { 404 };
        let mut response = response.unwrap_or(json!({"message": "etcdserver: requested lease not found"}));
        response["header"] = json!({});
        self.out.push((caller, Reply::Http { status, body: response.to_string().into_bytes() }));
        std::mem::take(&mut self.out)
    }

    fn lag(&mut self, lag: Millis) {
        self.lag = lag;
    }

    fn pass_time(&mut self, now: Millis) -> Replies {
        self.now = now;
        self.catch_up();
        while let Some((&lease, _)) = self.leases.iter().find(|(_, (_, expiry))| *expiry <= now) {
            self.revoke(lease);
        }
        std::mem::take(&mut self.out)
    }

    fn cancel(&mut self, caller: Caller) {
        self.watches.remove(&caller);
    }

    fn disconnect(&mut self, process: usize) -> Replies {
        self.watches.extract_if(.., |caller, _| caller.0 == process).map(|(caller, _)| (caller, failure())).collect()
    }

    fn evict(&mut self, key: &str) -> Replies {
        self.delete(|other, _| other == key);
        std::mem::take(&mut self.out)
    }

    fn traces(&self) -> Vec<String> {
        self.keys.keys().cloned().collect()
    }
}
