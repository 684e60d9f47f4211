//! Requests that do not wait in the keys' queue, each with what it is for.

use super::{Action, Context};
use crate::{
    Millis, Now,
    base::{Id, time::Exchange},
    store::Request,
};

#[derive(Debug)]
pub(super) struct Call<P> {
    pub id: Id,
    pub sent_at: Now,
    pub purpose: P,
}

impl<P> Call<P> {
    pub fn exchange(&self, cx: &Context) -> Exchange {
        Exchange { sent_at: self.sent_at.monotonic, received_at: cx.now.monotonic }
    }
}

/// Oldest first.
#[derive(Debug)]
pub(super) struct Calls<P>(Vec<Call<P>>);

impl<P> Default for Calls<P> {
    fn default() -> Calls<P> {
        Calls(Vec::new())
    }
}

impl<P> Calls<P> {
    pub fn send(&mut self, purpose: P, request: Request, cx: &mut Context) {
        let id = cx.new_id();
        cx.push(Action::Send { id, request });
        self.0.push(Call { id, sent_at: cx.now, purpose });
    }

    pub fn purposes(&self) -> impl ExactSizeIterator<Item = &P> {
        self.0.iter().map(|call| &call.purpose)
    }

    pub fn awaits(&self, id: Id) -> bool {
        self.0.iter().any(|call| call.id == id)
    }

    pub fn take(&mut self, id: Id) -> Option<Call<P>> {
        Some(self.0.remove(self.0.iter().position(|call| call.id == id)?))
    }

    pub fn cancel(&mut self, applies: impl Fn(&Call<P>) -> bool, cx: &mut Context) {
        for Call { id, .. } in self.0.extract_if(.., |call| applies(call)) {
            cx.push(Action::Cancel { id });
        }
    }

    pub fn wake_at(&self, cx: &Context) -> Option<Millis> {
        self.0.first().map(|call| call.sent_at.monotonic + cx.timing.request_timeout())
    }

    pub fn timed_out(&self, cx: &Context) -> impl Iterator<Item = Id> {
        let (timeout, now) = (cx.timing.request_timeout(), cx.now.monotonic);
        self.0.iter().take_while(move |call| call.sent_at.monotonic + timeout <= now).map(|call| call.id)
    }
}
