//! When a worker stops claiming, when it winds its runs up, and when it stops waiting for them.

use super::Context;
use crate::{Millis, base::WindUpReason};

#[derive(Debug, Default)]
pub(super) struct Leaving {
    is_stopping: bool,
    is_draining: bool,
    /// The runs may go on until then, so that short ones complete.
    winds_up_at: Option<Millis>,
    /// For a worker with a limit of time: when that makes it stop, and when it must be gone.
    limit: Option<(Millis, Millis)>,
}

impl Leaving {
    /// Keeps a tenth of the time for the handlers to return, and another for their releases.
    pub fn limit_to(&mut self, for_ms: Millis, cx: &mut Context) {
        cx.wind_up_timeout = cx.wind_up_timeout.min(for_ms / 10);
        let gone_at = cx.now().monotonic + for_ms;
        self.limit = Some((gone_at - cx.wind_up_timeout - (for_ms / 10).min(cx.timing.request_timeout()), gone_at));
    }

    pub fn stops_at(&self) -> Option<Millis> {
        self.limit.map(|(stops_at, _)| stops_at)
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining
    }

    pub fn takes_keys(&self) -> bool {
        !self.is_stopping && !self.is_draining
    }

    pub fn stop(&mut self, hurry: bool, cx: &Context) {
        self.is_stopping = true;
        self.begin(hurry, cx);
    }

    pub fn drain(&mut self, on: bool, cx: &Context) {
        self.is_draining = on;
        if on {
            self.begin(false, cx);
        } else if !self.is_stopping {
            self.winds_up_at = None;
        }
    }

    fn begin(&mut self, hurry: bool, cx: &Context) {
        let grace = cx.settings.worker.leave_timeout_ms.unwrap_or(cx.timing.peer_move_timeout());
        let at = cx.now().monotonic + if hurry { 0 } else { grace };
        self.winds_up_at = Some(self.winds_up_at.map_or(at, |former| former.min(at)));
    }

    /// Why every run must wind up, if it must by now.
    pub fn pass_time(&mut self, cx: &Context) -> Option<WindUpReason> {
        let now = cx.now().monotonic;
        if self.stops_at().is_some_and(|at| at <= now) {
            self.stop(true, cx);
        }
        let reason = if self.is_stopping { WindUpReason::Stopping } else { WindUpReason::Shed };
        self.winds_up_at.is_some_and(|at| at <= now).then_some(reason)
    }

    /// When a stopping worker abandons what is left. Those rows expire.
    pub fn gone_at(&self, cx: &Context) -> Option<Millis> {
        let at = self.winds_up_at.filter(|_| self.is_stopping)? + cx.wind_up_timeout + cx.timing.request_timeout();
        Some(self.limit.map_or(at, |(_, gone_at)| gone_at.min(at)))
    }

    pub fn wake_at(&self, cx: &Context) -> Option<Millis> {
        [self.stops_at(), self.winds_up_at, self.gone_at(cx)]
            .into_iter()
            .flatten()
            .filter(|at| *at > cx.now().monotonic)
            .min()
    }
}
