//! Finding out who leads a latch.

use super::{
    CuratorProtocol, PROMISE, Stage, ZookeeperAnswer, ZookeeperOperation, code,
    names::{is_in_order, rank},
};
use crate::{
    base::json::RawObject,
    lock::{
        Leader,
        announcement::{read_services, string},
        state::ContenderState,
    },
};

impl CuratorProtocol {
    /// Reads the line, its first node and that node's news, and leaves a watch on each.
    pub(super) fn observed(&mut self, path: &str, answer: ZookeeperAnswer, turn: &mut ContenderState) {
        let (exists, marker) = (answer.code == code::OK, self.marker);
        self.look_at = turn.now.monotonic + turn.duration;
        let after_reading = if exists { Stage::Idle } else { Stage::Absent(path.to_owned()) };
        self.stage = match std::mem::replace(&mut self.stage, Stage::Start) {
            Stage::Absent(_) if !exists => Stage::Idle,
            Stage::Behind(_) if exists => Stage::News(
                Leader { value: answer.data, token: answer.czxid.parse().unwrap_or(0), services: Vec::new() },
                path.rsplit('/').next().is_some_and(|name| name.contains(PROMISE)),
            ),
            Stage::News(mut leader, has_promised) => {
                let news = RawObject::parse(&answer.data).unwrap_or_default();
                leader.value = news.get("value").and_then(string).unwrap_or(leader.value);
                leader.services = read_services(news.get("services").unwrap_or_default());
                turn.observe((exists || !has_promised).then_some(leader));
                after_reading
            }
            _ if self.sent.operation == ZookeeperOperation::List => {
                match answer.names.iter().filter(|name| is_in_order(name, marker)).min_by_key(|name| rank(name, marker))
                {
                    Some(first) => Stage::Behind(format!("{path}/{first}")),
                    None => {
                        turn.observe(None);
                        after_reading
                    }
                }
            }
            _ => return self.look_again(turn),
        };
    }
}
