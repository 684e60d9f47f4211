//! Every run of one worker, and when the first of them next has something to do.

use std::collections::BTreeMap;

use super::{Context, run::Run};
use crate::{
    Millis, Now,
    base::{Id, hash::Map},
    scheduler::row::Sleeper,
    worker::Event,
};

const NEVER: Now = Now { monotonic: Millis::MAX, wall: Millis::MAX };

#[derive(Debug)]
pub(super) struct Runs {
    all: BTreeMap<Id, Run>,
    /// Each key's runs. A second one only gives its row back, or has come before the first has heard of its release.
    of_key: Map<String, Vec<Id>>,
    /// How many count against the concurrency.
    pub load: usize,
    /// No run is due before this.
    due: Now,
}

impl Default for Runs {
    fn default() -> Runs {
        Runs { all: BTreeMap::new(), of_key: Map::default(), load: 0, due: NEVER }
    }
}

impl Runs {
    pub fn iter(&self) -> impl Iterator<Item = &Run> {
        self.all.values()
    }

    pub fn has(&self, key: &str) -> bool {
        self.of_key.contains_key(key)
    }

    /// Takes in a row that this worker has claimed. Unless it `is_wanted`, it goes back.
    pub fn add(&mut self, row: Sleeper, sent_at: Now, is_wanted: bool, cx: &mut Context) {
        let mut lingers = false;
        for former in self.of_key.get(&row.key).cloned().unwrap_or_default() {
            lingers |= self.update(former, cx, |run, cx| {
                run.supersede(cx);
                run.has_handler
            }) == Some(true);
        }
        let hold = cx.port.new_id();
        let mut run = Run::new(hold, row, sent_at, cx);
        if lingers {
            let text = format!("{:?} waits for its last handler, which has not returned; heed the signal", run.row.key);
            cx.report(Event::Warning { key: run.row.key.clone(), text });
            run.give_back(Some(cx.port.time() + cx.timing.duration));
        } else if !is_wanted {
            run.give_back(None);
        }
        self.load += usize::from(run.is_load());
        self.of_key.entry(run.row.key.clone()).or_default().push(hold);
        self.all.insert(hold, run);
        self.update(hold, cx, |_, _| ());
    }

    /// Changes one run. Its deadlines are applied first, so that nothing can revive an overdue hold.
    pub fn update<T>(
        &mut self,
        hold: Id,
        cx: &mut Context,
        change: impl FnOnce(&mut Run, &mut Context) -> T,
    ) -> Option<T> {
        let run = self.all.get_mut(&hold)?;
        self.load -= usize::from(run.is_load());
        run.pass_time(cx);
        let result = change(run, cx);
        run.pass_time(cx);
        run.send(cx);
        self.load += usize::from(run.is_load());
        self.due = self.due.earliest(run.due());
        if run.is_over() && !run.has_handler {
            let key = self.all.remove(&hold).map(|run| run.row.key).unwrap_or_default();
            self.of_key[&key].retain(|other| *other != hold);
            if self.of_key[&key].is_empty() {
                self.of_key.swap_remove(&key);
            }
        }
        Some(result)
    }

    pub fn update_all(&mut self, cx: &mut Context, mut change: impl FnMut(&mut Run, &mut Context)) {
        self.due = NEVER;
        for hold in self.all.keys().copied().collect::<Vec<_>>() {
            self.update(hold, cx, &mut change);
        }
    }

    pub fn pass_time(&mut self, cx: &mut Context) {
        if !cx.now().is_before(self.due) {
            self.update_all(cx, |_, _| ());
        }
    }

    pub fn wake_at(&self, now: Now) -> Millis {
        self.due.monotonic.min(now.monotonic.saturating_add(self.due.wall.saturating_sub(now.wall)))
    }
}
