//! Passing the library's log on to Python's `logging`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pyo3::prelude::*;
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{
    Layer,
    filter::DynFilterFn,
    layer::{Context, SubscriberExt},
};

use crate::outbox::{is_crowded, post, value};

static HAS_INFO: AtomicBool = AtomicBool::new(false);

struct Log;

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, words: &dyn std::fmt::Debug| text += &format!("{words:?}"));
        if !is_crowded() {
            post(0, "log", value((event.metadata().level().as_str(), text)));
        }
    }
}

/// Starts the log, and says whether Python wants more than warnings.
#[pyfunction]
pub fn log_info(is_on: bool) {
    HAS_INFO.store(is_on, Relaxed);
    if !tracing::dispatcher::has_been_set() {
        let is_ours = |it: &tracing::Metadata<'_>| it.target().starts_with("leasekit");
        let least = || if HAS_INFO.load(Relaxed) { Level::INFO } else { Level::WARN };
        let filter = DynFilterFn::new(move |it, _| *it.level() <= least()).with_callsite_filter(move |it| {
            if is_ours(it) {
                tracing::subscriber::Interest::sometimes()
            } else {
                tracing::subscriber::Interest::never()
            }
        });
        _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Log).with(filter));
    }
}
