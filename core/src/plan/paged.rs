//! A plan with little to copy across WASM: pages go in one by one, and the leases that wait come out packed.

use serde::Serialize;

use super::{Page, Plan, PlanError, Settings, Wait, WaitReason, finish, view::Reading};
use crate::{Millis, base::hash::Map};

/// One plan in the making.
#[derive(Debug)]
pub(crate) struct PagedPlanner(Settings, Option<Reading>);

/// A plan whose `waiting` has one entry, without a key, for each kind of lease that waits.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct PackedPlan {
    plan: Plan,
    /// The key of every lease that waits, and the index of its kind.
    keys: Vec<String>,
    kinds: Vec<u32>,
}

fn spent() -> PlanError {
    PlanError("this planner has finished or failed; start another".into())
}

impl PagedPlanner {
    /// Its arguments are those of [`plan`](super::plan).
    pub fn new(settings: Settings, now: Millis, memo: Option<&str>) -> Result<PagedPlanner, PlanError> {
        Reading::new(&settings, now, memo).map(|reading| PagedPlanner(settings, Some(reading)))
    }

    pub fn read(&mut self, page: &Page) -> Result<(), PlanError> {
        self.1.as_mut().ok_or_else(spent)?.read(page).inspect_err(|_| self.1 = None)
    }

    pub fn finish(&mut self) -> Result<PackedPlan, PlanError> {
        let mut plan = finish(&self.0, self.1.take().ok_or_else(spent)?)?;
        let waiting = std::mem::take(&mut plan.waiting);
        let (mut keys, mut kinds) = (Vec::with_capacity(waiting.len()), Vec::with_capacity(waiting.len()));
        let mut known: Map<(WaitReason, Option<String>, Vec<String>), ()> = Map::default();
        for Wait { key, reason, holder, parents } in waiting {
            keys.push(key);
            kinds.push(known.insert_full((reason, holder, parents), ()).0 as u32);
        }
        let to_wait = |(reason, holder, parents)| Wait { key: String::new(), reason, holder, parents };
        plan.waiting = known.into_keys().map(to_wait).collect();
        Ok(PackedPlan { plan, keys, kinds })
    }
}
