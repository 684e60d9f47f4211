//! When a worker with heartbeats needs no plan. A plan takes several passes over the keys, and most find nothing to do.

use super::{Context, balancing::Peers};
use crate::{
    Millis,
    fleet::view::Entry,
    hold::{HoldSet, key_state::Role},
};

/// A long row can run out after a day, and a measured weight is forgotten, although nothing else has changed.
const LONGEST_MS: Millis = 600_000;

/// Everything that a plan depends on, apart from the time and the worker's own holds.
#[derive(Debug)]
pub(super) struct Scene {
    /// The view's.
    pub revision: u64,
    pub peers: Peers,
}

/// A peer's timeout follows how long scans take, which is never twice the same.
impl PartialEq for Scene {
    fn eq(&self, other: &Scene) -> bool {
        let (Peers { joined, leaving, sizes, .. }, theirs) = (&self.peers, &other.peers);
        (self.revision, joined, leaving, sizes) == (other.revision, &theirs.joined, &theirs.leaving, &theirs.sizes)
    }
}

#[derive(Debug, Default)]
pub(super) struct Idling(Option<Calm>);

/// A run of plans that had the same scene, and nothing to do.
#[derive(Debug)]
struct Calm {
    scene: Scene,
    since: Millis,
    planned_at: Millis,
}

impl Idling {
    pub fn end(&mut self) {
        self.0 = None;
    }

    /// Every plan asks for another when the next long row runs out. That is too far off to end the idling.
    pub fn plan_by(&mut self, at: Millis) {
        self.0.take_if(|calm| at < calm.planned_at + LONGEST_MS);
    }

    /// Takes in a plan that had nothing to wait for.
    pub fn planned(&mut self, scene: Scene, holds: &HoldSet, cx: &Context) {
        let now = cx.now.monotonic;
        let since = self.0.take().filter(|calm| calm.scene == scene).map_or(now, |calm| calm.since);
        self.0 = is_settled(holds, cx).then_some(Calm { scene, since, planned_at: now });
    }

    /// Whether a plan would find what the last did. By twice a peer's timeout, time alone has brought all that it can.
    pub fn goes_on(&self, scene: &Scene, now: Millis) -> bool {
        self.0.as_ref().is_some_and(|Calm { scene: former, since, planned_at }| {
            former == scene && *planned_at >= since + 2 * scene.peers.timeout && now < planned_at + LONGEST_MS
        })
    }
}

/// Whether no row is on its way or can expire, and no load is being measured.
fn is_settled(holds: &HoldSet, cx: &Context) -> bool {
    let is_still = |entry: &Entry| entry.is_long && !entry.in_handoff() && !entry.is_expired();
    let is_watched = |entry: &&Entry| entry.is_abandoned() || (cx.table.is_runnable(entry) && !entry.is_free());
    cx.table.entries().filter(is_watched).all(is_still)
        && holds.iter().all(|(_, state)| matches!(&state.role, Role::Held(held) if held.is_working()))
        && !holds.handlers.report_load()
}
