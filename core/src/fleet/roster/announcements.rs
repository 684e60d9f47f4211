//! The keys whose rows a writer has changed, as its worker row lists them for the others.

use std::collections::VecDeque;

use crate::Millis;

/// It keeps a worker row within one write unit.
const MOST_BYTES: usize = 400;

#[derive(Debug, Default)]
pub(crate) struct Announcements {
    count: u64,
    /// The last keys as JSON, oldest first, each with when it was added.
    recent: VecDeque<(String, Millis)>,
}

impl Announcements {
    pub fn add(&mut self, key: &str, now: Millis) {
        self.count += 1;
        self.recent.push_back((serde_json::to_string(key).expect("a string is always valid JSON"), now));
        let mut bytes: usize = self.recent.iter().map(|(json, _)| json.len() + 1).sum();
        while let Some((json, _)) = self.recent.pop_front_if(|_| bytes > MOST_BYTES) {
            bytes -= json.len() + 1;
        }
    }

    /// Keeps a row at rest small, since every worker reads it again and again.
    pub fn forget_before(&mut self, time: Millis) {
        self.recent.retain(|(_, added_at)| *added_at >= time);
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// A JSON array of the last keys.
    pub fn recent(&self) -> String {
        format!("[{}]", self.recent.iter().map(|(json, _)| &**json).collect::<Vec<_>>().join(","))
    }
}
