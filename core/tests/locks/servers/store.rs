use std::collections::BTreeMap;

use leasekit_core::{
    Millis,
    lock::{Reply, Request},
    store::{self, Outcome, Page, Row, apply},
};

use super::{Caller, Replies, Server};

#[derive(Default)]
pub struct Table(BTreeMap<String, Row>, BTreeMap<Caller, String>);

impl Server for Table {
    fn handle(&mut self, caller: Caller, request: &Request, _now: Millis) -> Replies {
        if let Request::Listen(topic) = request {
            self.1.insert(caller, topic.clone());
            return Vec::new();
        }
        let mut news = Vec::new();
        let Request::Store(request) = request else { panic!("{request:?} is not for a store") };
        let reply = match request {
            store::Request::Workers(_) | store::Request::List(_) => unreachable!("only workers send it"),
            store::Request::Scan { .. } => {
                store::Reply::Page(Page::Rows { rows: self.0.values().cloned().collect(), next: None })
            }
            store::Request::Get { key } => self.0.get(key).cloned().map_or(store::Reply::Missing, store::Reply::Found),
            store::Request::Direct(_) => store::Reply::Missing,
            store::Request::Write(write) => {
                assert!(!write.delete, "a lock's row is never deleted");
                // A write that is rejected makes them too, since a notification must prove nothing.
                let removed = write.patch.iter().filter(|it| it.edit == store::Edit::Remove).map(|it| &*it.attribute);
                let names: Vec<_> = removed.filter(|name| *name == "leaseOwner" || name.contains(':')).collect();
                let heard =
                    |(to, topic): (&Caller, &String)| (*to, Reply::Heard(format!("{topic} {}", names.join(" "))));
                news.extend(self.1.iter().filter(|_| !names.is_empty()).map(heard));
                let outcome = apply(self.0.get(&write.key), write).unwrap();
                if let Outcome::Applied(Some(row)) = &outcome {
                    self.0.insert(write.key.clone(), row.clone());
                }
                store::Reply::Written(outcome)
            }
        };
        [vec![(caller, Reply::Store(reply))], news].concat()
    }

    fn cancel(&mut self, caller: Caller) {
        self.1.remove(&caller);
    }

    fn evict(&mut self, key: &str) -> Replies {
        self.0.remove(key);
        Vec::new()
    }

    fn traces(&self) -> Vec<String> {
        self.0.values().map(|row| row.as_str().to_owned()).filter(|row| row.contains("leaseOwner")).collect()
    }
}
