//! Just enough of each back end to judge a contender.

mod etcd;
mod store;
mod zookeeper;

use leasekit_core::{
    Millis,
    base::Id,
    lock::{Backend, Etcd, Reply, Request},
};

/// A process and one of its requests.
pub type Caller = (usize, Id);
pub type Replies = Vec<(Caller, Reply)>;

pub trait Server {
    fn handle(&mut self, caller: Caller, request: &Request, now: Millis) -> Replies;
    /// Expires what is overdue.
    fn pass_time(&mut self, _now: Millis) -> Replies {
        Vec::new()
    }
    /// Makes watches see everything this much later.
    fn lag(&mut self, _lag: Millis) {}
    /// Starts each sequence just below its limit.
    fn wear_out(&mut self) {}
    fn cancel(&mut self, _caller: Caller) {}
    /// Takes in that the process's client library pings.
    fn ping(&mut self, _process: usize, _now: Millis) {}
    /// Breaks the connection under every watch of a process.
    fn disconnect(&mut self, _process: usize) -> Replies {
        Vec::new()
    }
    /// Ends the hold that has this key, as an operator could.
    fn evict(&mut self, key: &str) -> Replies;
    /// Whatever would keep a newcomer waiting.
    fn traces(&self) -> Vec<String>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Store,
    Etcd,
    Zookeeper,
}

pub const KINDS: [Kind; 3] = [Kind::Store, Kind::Etcd, Kind::Zookeeper];

impl Kind {
    pub fn start(self) -> (Box<dyn Server>, Backend) {
        let endpoints = vec!["http://a".into(), "http://b".into()];
        match self {
            Kind::Store => (Box::<store::Table>::default(), Backend::Store),
            Kind::Etcd => (Box::<etcd::Cluster>::default(), Backend::Etcd(Etcd { endpoints, ..Etcd::default() })),
            Kind::Zookeeper => (Box::<zookeeper::Ensemble>::default(), Backend::Zookeeper),
        }
    }
}
