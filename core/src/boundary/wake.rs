//! A scheduler's callers alone, so that a function that only wakes keys loads no worker.

use crate::{
    Millis,
    base::zone::{ZoneOffsets, ZoneQuery},
    scheduler::{
        self, Caller, StoreKind, When,
        caller::{Letters, Order, PATIENCE_MS, letters},
    },
    store::check_scheduler_name,
};

module! {
    /// Wakes, timers and the other orders.
    Wake;

    kinds {
        schedulerCaller(kind: StoreKind, seed) -> Caller = Caller::new(kind, seed);
    }

    functions {
        checkSchedulerName(name: String) -> () = check_scheduler_name(&name)?;
        checkOrder(order: Order, wall: Millis) -> () = order.check(wall)?;
        letters(keys: Vec<String>, when: Option<When>, wall: Millis, has_mailed: bool, store_time: Option<Millis>, zone: Option<(ZoneQuery, ZoneOffsets)>) -> Letters =
            letters(&keys, when.as_ref(), wall, has_mailed, store_time, zone)?;
        parseInterval(text: String) -> f64 = scheduler::parse_interval(&text)? as f64;
        schedulerPatienceMs() -> Millis = PATIENCE_MS;
        noSchedulerRows(method: String) -> String = scheduler::no_scheduler_rows(&method).to_string();
    }
}

exported!(Caller as "CallerMachine", steps, |_, _| {});
