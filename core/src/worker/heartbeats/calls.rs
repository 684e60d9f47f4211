//! The requests that heartbeats add. None of them waits in the keys' queue.

use crate::{
    Millis, Now,
    base::Id,
    store::Request,
    worker::{Action, Context},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Join,
    Beat,
    Quit,
    /// Getting or fencing the row of this worker.
    Inquire(String),
    Collect,
    /// Getting the row of this key.
    Refresh(String),
}

#[derive(Debug)]
pub(super) struct Call {
    pub id: Id,
    pub sent_at: Now,
    pub purpose: Purpose,
}

/// Oldest first.
#[derive(Debug, Default)]
pub(super) struct Calls(Vec<Call>);

impl Calls {
    pub fn send(&mut self, purpose: Purpose, request: Request, cx: &mut Context) {
        let id = cx.new_id();
        let request = if let Purpose::Refresh(_) = purpose { request } else { request.on_workers() };
        cx.push(Action::Send { id, request });
        self.0.push(Call { id, sent_at: cx.now, purpose });
    }

    pub fn purposes(&self) -> impl Iterator<Item = &Purpose> {
        self.0.iter().map(|call| &call.purpose)
    }

    pub fn awaits(&self, id: Id) -> bool {
        self.0.iter().any(|call| call.id == id)
    }

    pub fn take(&mut self, id: Id) -> Option<Call> {
        Some(self.0.remove(self.0.iter().position(|call| call.id == id)?))
    }

    pub fn cancel(&mut self, applies: impl Fn(&Call) -> bool, cx: &mut Context) {
        for Call { id, .. } in self.0.extract_if(.., |call| applies(call)) {
            cx.push(Action::Cancel { id });
        }
    }

    pub fn wake_at(&self, cx: &Context) -> Option<Millis> {
        self.0.first().map(|call| call.sent_at.monotonic + cx.timing.request_timeout())
    }

    pub fn timed_out(&self, cx: &Context) -> Vec<Id> {
        let is_late = |call: &&Call| call.sent_at.monotonic + cx.timing.request_timeout() <= cx.now.monotonic;
        self.0.iter().take_while(is_late).map(|call| call.id).collect()
    }
}
