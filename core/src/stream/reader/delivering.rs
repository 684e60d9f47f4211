//! A reader's side towards the handler: its batches, and where to go on after one has failed.

use std::sync::Arc;

use super::{FIRST_RETRY_MS, Kind, Reader};
use crate::{
    Millis,
    lease::Position,
    stream::{
        Delivery, LastBatch, NoticeKind, Output, Record,
        context::{Context, Outcome},
    },
};

const LONGEST_RETRY_MS: Millis = 30_000;

impl Reader {
    pub(super) fn deliver(&mut self, kind: Kind, cx: &mut Context) {
        let last = if let Kind::Last(last) = kind { Some(last) } else { None };
        if last == Some(LastBatch::WindUp) {
            self.batches = Vec::new();
            self.owes_last = false;
        }
        let records = self.batches.first().map_or_else(Arc::default, |batch| batch.records.clone());
        let position = records.last().map_or_else(|| self.handled.clone(), Record::position);
        self.delivering = Some(kind);
        let delivery = Delivery {
            stream: cx.settings.streams[self.stream].clone(),
            shard: self.shard.clone(),
            records,
            lag_ms: self.lag(cx.now.monotonic).unwrap_or(0),
            attempt: self.failures.saturating_add(1),
            position: position.is_record().then(|| position.to_string()),
            checkpoints: (!cx.settings.manual_checkpoints && kind == Kind::Records)
                || last == Some(LastBatch::ShardEnd),
            last,
        };
        cx.outputs.push(Output::Deliver { reader: self.id, delivery });
    }

    pub fn handled(&mut self, error: Option<String>, saved: Option<Position>, cx: &mut Context) {
        let Some(kind) = self.delivering.take() else { return };
        let saved = saved.filter(|saved| *saved >= self.stored);
        if let Some(saved) = &saved {
            self.stored = saved.clone();
        }
        let Some(error) = error else {
            // An idle shard says nothing about a source that fails.
            if kind != Kind::Idle || self.pace.failures == 0 {
                cx.outcomes.push((self.id, Outcome::Succeeded));
            }
            (self.failures, self.owes_retry) = (0, false);
            self.idle_since = cx.now.monotonic;
            match kind {
                Kind::Records => {
                    self.owes_last |= cx.settings.manual_checkpoints;
                    let batch = self.batches.remove(0);
                    self.handled = batch.records.last().expect("no batch is empty").position();
                }
                Kind::Last(_) => self.owes_last = false,
                Kind::Idle => {}
            }
            if !cx.settings.manual_checkpoints {
                self.stored = self.handled.clone();
            }
            return;
        };
        let is_rewound = saved.as_ref().is_some_and(|saved| *saved < self.handled);
        if let Some(saved) = saved.clone().filter(|_| is_rewound) {
            // The handler has dropped what it had buffered after that record.
            self.handled = saved;
            self.fetch_again(cx);
        } else if let Some(saved) = saved.filter(|saved| *saved > self.handled) {
            self.failures = 0;
            if let Some(batch) = self.batches.first_mut() {
                batch.records = batch.records.iter().filter(|record| record.position() > saved).cloned().collect();
            }
            self.batches.retain(|batch| !batch.records.is_empty());
            self.handled = saved;
        }
        self.owes_retry = is_rewound || !self.batches.is_empty();
        // Failing is how a handler stops in the middle of a batch. A last batch has no middle.
        if !self.is_winding_up || kind != Kind::Records {
            self.failures = self.failures.saturating_add(1);
            self.retry_at = cx.retry_at(FIRST_RETRY_MS, self.failures, LONGEST_RETRY_MS);
            let (key, position, attempt) = (&self.key, &self.handled, self.failures);
            let message =
                format!("the handler of {key:?} failed (attempt {attempt}), and stays after {position}: {error:?}");
            cx.report(NoticeKind::BatchFailed, key, message);
            cx.outcomes.push((self.id, Outcome::BatchFailed(error)));
        }
    }
}
