use std::collections::BTreeMap;

use leasekit_core::{
    Millis,
    lock::{Reply, Request, ZookeeperAnswer, ZookeeperCall, ZookeeperOperation::*, zookeeper_code as code},
};

use super::{Caller, Replies, Server};
use crate::world::failure;

struct Node {
    data: String,
    czxid: u64,
    /// The process whose session owns it. The rest are containers.
    owner: Option<usize>,
    sequence: i32,
}

/// A process keeps its session from one contender to the next, so a leftover would block everybody.
#[derive(Default)]
pub struct Ensemble {
    zxid: u64,
    first_sequence: i32,
    nodes: BTreeMap<String, Node>,
    /// Each session's timeout and expiry.
    sessions: BTreeMap<usize, (Millis, Millis)>,
    /// Each watch's path, and whether it is on the children.
    watches: BTreeMap<Caller, (String, bool)>,
    out: Replies,
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').unwrap().0
}

impl Ensemble {
    fn fire(&mut self, path: &str, with_parent: bool) {
        let is_hit = |_: &Caller, (watched, children): &mut (String, bool)| {
            watched == path || (with_parent && *children && watched == parent(path))
        };
        let fired = self.watches.extract_if(.., is_hit);
        self.out.extend(fired.map(|(caller, _)| (caller, Reply::Zookeeper(ZookeeperAnswer::default()))));
    }

    fn children(&self, path: &str) -> Vec<String> {
        self.nodes.keys().filter(|child| parent(child) == path).map(|child| child[path.len() + 1..].into()).collect()
    }

    fn delete(&mut self, path: &str) {
        self.nodes.remove(path);
        self.fire(path, true);
        if self.nodes.contains_key(parent(path)) && self.children(parent(path)).is_empty() {
            self.delete(parent(path));
        }
    }

    fn end_session(&mut self, process: usize) {
        self.sessions.remove(&process);
        let broken = self.disconnect(process);
        self.out.extend(broken);
        while let Some(path) =
            self.nodes.iter().find(|(_, node)| node.owner == Some(process)).map(|(path, _)| path.clone())
        {
            self.delete(&path);
        }
    }

    fn create(&mut self, process: usize, call: &ZookeeperCall, answer: &mut ZookeeperAnswer) -> i32 {
        let mut path = call.path.clone();
        match self.nodes.get_mut(parent(&call.path)) {
            Some(folder) if call.operation == Enqueue => {
                path += &format!("{:010}", folder.sequence);
                folder.sequence = folder.sequence.saturating_add(1);
            }
            None if !parent(&path).is_empty() => return code::NO_NODE,
            _ => {}
        }
        if self.nodes.contains_key(&path) {
            return code::NODE_EXISTS;
        }
        self.zxid += 1;
        let owner = (call.operation != CreateParent).then_some(process);
        self.nodes.insert(
            path.clone(),
            Node { data: call.data.clone(), czxid: self.zxid, owner, sequence: self.first_sequence },
        );
        self.fire(&path, true);
        answer.names.push(path.rsplit_once('/').unwrap().1.into());
        code::OK
    }

    fn answer(&mut self, caller: Caller, call: &ZookeeperCall, answer: &mut ZookeeperAnswer) -> i32 {
        let exists = self.nodes.contains_key(&call.path);
        if call.watch && (exists || call.operation == Exists) {
            self.watches.insert(caller, (call.path.clone(), call.operation == List));
        }
        match call.operation {
            Connect => {}
            Close => self.end_session(caller.0),
            CreateParent | Create | Enqueue => return self.create(caller.0, call, answer),
            _ if !exists => return code::NO_NODE,
            Exists | Check => {}
            Get => {
                (answer.data, answer.czxid) =
                    (self.nodes[&call.path].data.clone(), self.nodes[&call.path].czxid.to_string())
            }
            List => answer.names = self.children(&call.path),
            Delete => self.delete(&call.path),
            Set => {
                assert!(!call.path.contains("latch-"), "Curator's next candidate would stop watching");
                self.nodes.get_mut(&call.path).unwrap().data.clone_from(&call.data);
                self.fire(&call.path, false);
            }
        }
        code::OK
    }
}

impl Server for Ensemble {
    fn handle(&mut self, caller: Caller, request: &Request, now: Millis) -> Replies {
        let Request::Zookeeper(call) = request else { panic!("{request:?} is not for ZooKeeper") };
        if call.operation == Connect {
            self.sessions.entry(caller.0).or_insert((call.session_timeout_ms, now));
        }
        self.ping(caller.0, now);
        let mut answer = ZookeeperAnswer { code: code::SESSION_EXPIRED, ..ZookeeperAnswer::default() };
        if let Some(&(timeout, _)) = self.sessions.get(&caller.0) {
            answer.session_timeout_ms = timeout;
            answer.code = self.answer(caller, call, &mut answer);
        }
        self.out.push((caller, Reply::Zookeeper(answer)));
        std::mem::take(&mut self.out)
    }

    fn pass_time(&mut self, now: Millis) -> Replies {
        while let Some((&process, _)) = self.sessions.iter().find(|(_, (_, expiry))| *expiry <= now) {
            self.end_session(process);
        }
        std::mem::take(&mut self.out)
    }

    fn wear_out(&mut self) {
        self.first_sequence = i32::MAX - 1;
    }

    fn cancel(&mut self, caller: Caller) {
        self.watches.remove(&caller);
    }

    fn ping(&mut self, process: usize, now: Millis) {
        self.sessions.entry(process).and_modify(|(timeout, expiry)| *expiry = now + *timeout);
    }

    fn disconnect(&mut self, process: usize) -> Replies {
        self.watches.extract_if(.., |caller, _| caller.0 == process).map(|(caller, _)| (caller, failure())).collect()
    }

    fn evict(&mut self, key: &str) -> Replies {
        self.delete(key);
        std::mem::take(&mut self.out)
    }

    fn traces(&self) -> Vec<String> {
        self.nodes.iter().filter(|(_, node)| node.owner.is_some()).map(|(path, _)| path.clone()).collect()
    }
}
