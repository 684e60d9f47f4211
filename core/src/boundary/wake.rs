//! A scheduler's callers alone, so that a function that only wakes keys loads no worker.

use crate::{
    Millis,
    scheduler::{
        self, Caller, StoreKind,
        caller::{Order, PATIENCE_MS},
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
        parseInterval(text: String) -> f64 = scheduler::parse_interval(&text)? as f64;
        schedulerPatienceMs() -> Millis = PATIENCE_MS;
        noSchedulerRows(method: String) -> String = scheduler::no_scheduler_rows(&method).to_string();
    }
}

exported!(Caller as "CallerMachine", steps, |_, _| {});
