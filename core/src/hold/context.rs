//! What the keys of one process share during a step.

use super::Output;
use crate::{
    Millis, Now,
    base::{Id, hash::Rng, time::Timing},
    fleet::view::TableView,
};

#[derive(Debug)]
pub(crate) struct Context {
    pub now: Now,
    pub timing: Timing,
    pub wind_up_timeout: Millis,
    pub table: TableView,
    pub rng: Rng,
    /// For the machine to take, in order.
    pub outputs: Vec<Output>,
    /// Whether a KCL 3 leader assigns the leases, or that is not known yet.
    pub defers_to_kcl: bool,
    /// With heartbeats: until when the incarnation is valid. Every hold ends by then, and no key is written after.
    pub incarnation_until: Option<Now>,
    /// Whether claims and renewals make their rows long.
    pub states_day: bool,
    last_id: Id,
}

impl Context {
    pub fn new(table: TableView, timing: Timing, wind_up_timeout: Millis, rng: Rng) -> Context {
        Context {
            now: Now::default(),
            timing,
            wind_up_timeout,
            table,
            rng,
            outputs: Vec::new(),
            defers_to_kcl: false,
            incarnation_until: None,
            states_day: false,
            last_id: 0,
        }
    }

    pub fn has_heartbeats(&self) -> bool {
        self.incarnation_until.is_some()
    }

    /// Whether it may hold and write keys. Without heartbeats it always may.
    pub fn is_valid(&self) -> bool {
        self.is_valid_at(self.now)
    }

    pub fn is_valid_at(&self, now: Now) -> bool {
        self.incarnation_until.is_none_or(|until| now.is_before(until))
    }

    pub fn is_heartbeat_late(&self) -> bool {
        self.is_valid() && self.incarnation_until.is_some_and(|until| self.timing.is_renewal_late(until, self.now))
    }

    pub fn me(&self) -> &str {
        self.table.names.me()
    }

    pub fn new_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    /// A moment between half of `delay` and all of it from now, so that peers do not act in step.
    pub fn jittered(&mut self, delay: Millis) -> Millis {
        self.now.monotonic + self.rng.between(delay.div_ceil(2), delay)
    }
}
