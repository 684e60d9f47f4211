//! What a consumer needs of a service's client.

use futures_util::{StreamExt, stream::BoxStream};
use leasekit_core::stream::{Call, Response};

pub(crate) trait Transport: Send + Sync {
    /// One response, or a subscription's events. Nothing is read before it is asked for.
    fn send(&self, call: Call) -> BoxStream<'static, Response>;

    /// Whether it stands in for Kinesis, and is polled even by an application that has fan-out.
    fn only_polls(&self) -> bool {
        false
    }
}

pub(crate) async fn next(responses: &mut BoxStream<'static, Response>) -> Response {
    let closed = || Response::Unanswered { code: "Closed".into(), detail: "the events have ended".into() };
    responses.next().await.unwrap_or_else(closed)
}
