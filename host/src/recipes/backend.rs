//! Where turns are decided, and how a contender's requests get there.

use std::{fmt, sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, stream::BoxStream};
use leasekit_core::lock::{self as core, Reply, Request};
use tokio::sync::OnceCell;

use crate::store::{Store, StoreError, StoreErrorKind, async_trait, carry_out_once, open_patiently};

/// Every reply to one request. Dropping it aborts the request.
pub(super) type Replies = BoxStream<'static, Reply>;
/// Carries the requests of one contender.
pub(super) type Connection = Box<dyn FnMut(Request) -> Replies + Send>;

#[async_trait]
pub(super) trait Transport: Send + Sync {
    fn protocol(&self) -> core::Backend;

    fn can_listen(&self) -> bool {
        false
    }

    /// Waits for a store to open, if it has not yet: for at most `wait`.
    async fn open(&self, _wait: Duration) -> Result<(), StoreError> {
        Ok(())
    }

    /// Gets ready, if that has not happened yet, for one more contender.
    async fn connect(self: Arc<Self>) -> Result<Connection, StoreError>;
}

/// A store, an etcd cluster or a ZooKeeper ensemble, made with `into()`.
///
/// Clones share their connections, and open a store only once. So if you use many names, make one and clone it.
#[derive(Clone)]
pub struct Backend(pub(super) Arc<dyn Transport>);

impl fmt::Debug for Backend {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Backend").finish_non_exhaustive()
    }
}

impl<S: Store> From<S> for Backend {
    fn from(store: S) -> Backend {
        Backend(Arc::new(Rows { store, opened: OnceCell::new() }))
    }
}

struct Rows<S> {
    store: S,
    opened: OnceCell<()>,
}

#[async_trait]
impl<S: Store> Transport for Rows<S> {
    fn protocol(&self) -> core::Backend {
        core::Backend::Store
    }

    fn can_listen(&self) -> bool {
        self.store.as_postgres().is_some()
    }

    async fn open(&self, wait: Duration) -> Result<(), StoreError> {
        let open = || async { self.opened.get_or_try_init(|| self.store.open()).await.copied() };
        // DynamoDB's opening times its own calls out, and creating a table can outlast a short wait.
        open_patiently(open, Some(wait), self.store.as_dynamodb().is_none()).await
    }

    async fn connect(self: Arc<Self>) -> Result<Connection, StoreError> {
        Ok(Box::new(move |request| {
            if let (Request::Listen(start), Some(calls)) = (&request, self.store.as_postgres()) {
                return calls.news_of_turns(start.clone()).map(Reply::Heard).boxed();
            }
            let (Request::Store(request), rows) = (request, self.clone()) else { unreachable!("{MISMATCH}") };
            async move { Reply::Store(carry_out_once(&rows.store, request).await) }.into_stream().boxed()
        }))
    }
}

pub(super) const MISMATCH: &str = "a contender speaks the protocol that its transport names";

pub(super) fn unavailable(cause: impl Into<String>) -> StoreError {
    StoreError::new(StoreErrorKind::Unavailable, cause)
}
