//! What a worker's metrics say of the whole scheduler. It decides nothing.

use super::Context;
use crate::{
    Millis,
    scheduler::{
        port::Purpose,
        row::{Lane, NEVER, Sleeper},
    },
    store::Reply,
};

const FAILING_LANES: [Lane; 2] = [Lane::Retrying, Lane::Failed];

#[derive(Debug, Default)]
pub(super) struct Census {
    next_at: Option<Millis>,
    /// The count of each lane of failing keys, and then how long the first key of each part of the line has waited.
    answers: Vec<Option<u64>>,
}

impl Census {
    /// It asks once in a lease duration, and rides on the sweeper's timer.
    pub fn send(&mut self, is_line_dry: bool, cx: &mut Context) {
        let (now, lanes) = (cx.now().monotonic, Lane::Waiting.names(cx.port.shards()));
        if is_line_dry {
            self.answers.truncate(FAILING_LANES.len());
        }
        if now < *self.next_at.get_or_insert(now + cx.timing.duration / 2) || cx.settings.for_ms.is_some() {
            return;
        }
        self.next_at = Some(now + cx.timing.duration);
        self.answers.resize(FAILING_LANES.len() + if is_line_dry { 0 } else { lanes.len() }, None);
        for (index, lane) in FAILING_LANES.into_iter().enumerate() {
            cx.port.list(Purpose::Census(index), lane.names(1).remove(0), (0, NEVER), None);
        }
        for (index, lane) in (FAILING_LANES.len()..self.answers.len()).zip(lanes) {
            cx.port.list(Purpose::Census(index), lane, (0, cx.port.time()), Some(1));
        }
    }

    pub fn receive(&mut self, index: usize, reply: Reply, cx: &mut Context) {
        cx.counts.requests.watch += 1;
        if let (Reply::Listed(listed), Some(answer)) = (reply, self.answers.get_mut(index)) {
            let first_due_at = || Sleeper::decode(listed.rows.first()?).ok()?.look_at;
            let age = || first_due_at().map(|at| cx.port.time().saturating_sub(at));
            *answer = if index < FAILING_LANES.len() { Some(listed.count) } else { age() };
        }
    }

    pub fn failing(&self) -> u32 {
        self.answers.iter().take(FAILING_LANES.len()).flatten().sum::<u64>().try_into().unwrap_or(u32::MAX)
    }

    /// How long the oldest due key had waited at the last look.
    pub fn oldest_due_ms(&self) -> Millis {
        self.answers.iter().skip(FAILING_LANES.len()).flatten().copied().max().unwrap_or(0)
    }
}
