//! One worker's life in virtual time. Only the steps that take in a page are timed.

use std::collections::VecDeque;

use leasekit_core::{
    Now,
    base::Machine,
    store::{Outcome, Reply, Request},
    worker::{Action, Input, Settings, Worker},
};
use serde_json::{Value, json};

use crate::{WALL, hosted::Hosted, median, table::Table, timed};

pub const SEED: u64 = 1;
const FIRST_CALM_ROUND: u64 = 4;
const LAST_CALM_ROUND: u64 = 6;

pub fn medians(lines: &[&str], mut hosted: Option<&mut Hosted>, samples: usize) -> Value {
    let mut calm = Vec::new();
    let expired = (0..samples).map(|_| play(lines, hosted.as_deref_mut(), &mut calm)).collect();
    json!({ "calm": median(calm), "expired": median(expired) })
}

/// Adds the times of the calm rounds to `calm`, and returns that of the round that takes expired leases.
///
/// The component is given the same inputs as the native worker, whose actions are the same and easier to read.
fn play(lines: &[&str], mut hosted: Option<&mut Hosted>, calm: &mut Vec<f64>) -> f64 {
    let mut worker = Worker::new(Settings::default(), SEED).expect("the defaults work");
    hosted.iter_mut().for_each(|hosted| hosted.restart());
    let mut table = Table::new(lines, worker.id());
    let (mut inputs, mut pages) = (VecDeque::new(), Vec::new().into_iter());
    let (mut monotonic, mut wake_at, mut round, mut spent) = (0, 0, 0, 0.0);
    loop {
        let input = inputs.pop_front().unwrap_or_else(|| {
            monotonic = wake_at;
            Input::Tick
        });
        let now = Now { monotonic, wall: WALL + monotonic };
        let is_page = matches!(input, Input::Replied { reply: Reply::Page(_), .. });
        let in_component = hosted.as_mut().map(|hosted| hosted.time_step(now, input.clone()));
        let (step, natively) = timed(|| worker.step(now, input));
        spent += if is_page { in_component.unwrap_or(natively) } else { 0.0 };
        wake_at = step.wake_at.expect("the worker never stops");

        for action in step.actions {
            let Action::Send { id, request } = action else { continue };
            let reply = match request {
                Request::Write(write) if !table.is_own[table.indexes[&write.key]] => {
                    assert!(round > LAST_CALM_ROUND, "a calm round takes nothing");
                    return spent;
                }
                Request::Write(write) => Reply::Written(Outcome::Applied(Some(table.write(&write)))),
                Request::Scan { after } => {
                    if after.is_none() {
                        calm.extend((FIRST_CALM_ROUND..=LAST_CALM_ROUND).contains(&round).then_some(spent));
                        (round, spent) = (round + 1, 0.0);
                        pages = table.scan(round, round.min(LAST_CALM_ROUND)).into_iter();
                    }
                    Reply::Page(pages.next().expect("the worker asks for no more pages than there are"))
                }
                _ => Reply::Missing,
            };
            inputs.push_back(Input::Replied { id, reply });
        }
    }
}
