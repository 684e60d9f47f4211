//! Consumes Kinesis streams, with the Kinesis Client Library's lease table and no JVM.
//!
//! Start with [`consume`].

mod batch;
mod pump;
mod transport;

use std::{fmt, sync::Arc, time::Duration};

use aws_sdk_kinesis::Client;
pub use batch::Batch;
use leasekit_core::kinesis::{Consumer, Settings};
pub use leasekit_core::{
    kinesis::{KinesisError, KinesisErrorKind, LastBatch, Notice, NoticeKind, Record, Shard, Start},
    lease::HashRange,
};
use pump::{Listeners, Pump};
pub use transport::{list_shards, measure_lag};

use crate::{
    BoxError, CancellationToken, Error, Event, Share, Store, StoreError,
    clock::{millis, random_seed},
    store::{DirectCalls, Outcome, Page, Row, Write, async_trait},
    tasks::contain,
};

/// Sets up a worker that shares the shards of the stream with this name or ARN. Nothing happens until [`Consume::run`].
///
/// Give each application a store of its own.
///
/// ```no_run
/// # async fn example(client: aws_sdk_kinesis::Client) -> Result<(), leasekit::Error> {
/// leasekit::kinesis::consume(leasekit::memory(), client, "clicks")
///     .run(|batch| async move { Ok(println!("{:?}", batch.records())) })
///     .await
/// # }
/// ```
pub fn consume(store: impl Store, client: Client, stream: impl Into<String>) -> Consume {
    let mut consume = consume_streams(store, client, [stream]);
    consume.settings.multi_stream = false;
    consume
}

/// Like [`consume`], for a table with KCL's multi-stream keys. A table has one kind of key or the other.
pub fn consume_streams(
    store: impl Store,
    client: Client,
    streams: impl IntoIterator<Item = impl Into<String>>,
) -> Consume {
    let store: Arc<dyn Store> = Arc::new(store);
    let mut settings = Settings::default();
    (settings.streams, settings.multi_stream) = (streams.into_iter().map(Into::into).collect(), true);
    Consume {
        share: crate::share(Opened(store.clone())),
        store,
        client,
        settings,
        listeners: Listeners::default(),
        cancel: CancellationToken::new(),
        hurry: CancellationToken::new(),
    }
}

/// A consumer's setup, from [`consume`] or [`consume_streams`].
#[must_use = "a consumer does nothing until `run` is awaited"]
pub struct Consume {
    share: Share,
    store: Arc<dyn Store>,
    client: Client,
    settings: Settings,
    listeners: Listeners,
    cancel: CancellationToken,
    hurry: CancellationToken,
}

macro_rules! like_share {
    ($($(#[$attribute:meta])* $name:ident: $type:ty),* $(,)?) => {
        $(
            #[doc = concat!("See [`Share::", stringify!($name), "`].")]
            $(#[$attribute])*
            pub fn $name(mut self, value: $type) -> Consume {
                self.share = self.share.$name(value);
                self
            }
        )*
    };
}

impl Consume {
    /// Where the application begins; with the oldest record by default. Once it has rows, they decide.
    pub fn from(mut self, start: Start) -> Consume {
        self.settings.from = start;
        self
    }

    /// Leaves checkpoints to the handler, which then also gets a [last batch](Batch::last).
    pub fn manual_checkpoints(mut self) -> Consume {
        self.settings.manual_checkpoints = true;
        self
    }

    /// The most records in a batch: 10,000 by default. A batch should take less than the wind-up timeout.
    pub fn max_records(mut self, most: u32) -> Consume {
        self.settings.max_records = Some(most);
        self
    }

    /// How often a shard that has caught up is read: every second by default, and at most every 200 ms.
    pub fn poll_interval(mut self, interval: Duration) -> Consume {
        self.settings.poll_interval_ms = Some(millis(interval));
        self
    }

    /// The most memory for records, over all shards: 64 MiB by default. One page is always allowed.
    pub fn max_buffered_bytes(mut self, most: u64) -> Consume {
        self.settings.max_buffered_bytes = Some(most);
        self
    }

    /// Calls `listener` with every notice about the streams. Notices also go to `tracing`. It must not block.
    pub fn on_notice(mut self, listener: impl FnMut(&Notice) + Send + 'static) -> Consume {
        self.listeners.notice = Some(Box::new(listener));
        self
    }

    /// Calls `listener` with each held shard's lag, about once per lease duration. It must not block.
    pub fn on_lag(mut self, listener: impl FnMut(&Lag) + Send + 'static) -> Consume {
        self.listeners.lag = Some(Box::new(listener));
        self
    }

    like_share! {
        worker: impl Into<String>,
        lease_duration: Duration,
        max_leases: u32,
        wind_up_timeout: Duration,
        leave_timeout: Duration,
        kcl: crate::kcl::KclSettings,
        monitor: crate::Monitor,
        on_event: impl FnMut(&Event) + Send + 'static,
    }

    /// See [`Share::cancel_on`].
    pub fn cancel_on(mut self, token: CancellationToken) -> Consume {
        self.cancel = token;
        self
    }

    /// See [`Share::hurry_on`].
    pub fn hurry_on(mut self, token: CancellationToken) -> Consume {
        self.hurry = token;
        self
    }

    /// Runs `handler` on the batches of each shard that this worker holds, one at a time per shard, until cancelled.
    ///
    /// `Ok` says that the whole batch is handled. After an error or a panic the batch is retried, and never skipped.
    ///
    /// # Errors
    ///
    /// An impossible setting, a store or a stream that is unusable from the start, a table that belongs to another
    /// stream, or a stream that is deleted.
    pub async fn run<F>(self, handler: impl Fn(Batch) -> F + Send + Sync + 'static) -> Result<(), Error>
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let Consume { share, store, client, mut settings, mut listeners, cancel, hurry } = self;
        listeners.monitor = share.monitor.clone();
        share.settings.check()?;
        settings.lease_duration_ms = share.settings.lease_duration_ms;
        let mut pump = Pump::new(Consumer::new(settings, random_seed())?, store.clone(), client, listeners);
        let start = async {
            store.open().await?;
            pump.until_ready().await
        };
        let Some(keys) = cancel.run_until_cancelled(hurry.run_until_cancelled(start)).await.flatten() else {
            return Ok(());
        };

        let hurry = hurry.child_token();
        let mut share = share.cancel_on(cancel).hurry_on(hurry.clone());
        share.settings.keys = keys?;
        let mut working = std::pin::pin!(share.run(pump.reader(Arc::new(move |batch| contain(|| handler(batch))))));
        tokio::select! {
            stopped = &mut working => stopped,
            error = pump.until_failure() => {
                hurry.cancel();
                working.await.and(Err(error))
            }
        }
    }
}

impl fmt::Debug for Consume {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Consume")
            .field("settings", &self.settings)
            .field("share", &self.share)
            .finish_non_exhaustive()
    }
}

/// How far a held shard is behind.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lag {
    /// The stream, as it was given.
    pub stream: String,
    /// The shard's id.
    pub shard: String,
    /// How much older the oldest unhandled record is than the newest.
    pub lag: Duration,
}

/// A store that the consumer has opened, and that its worker must not open again.
struct Opened(Arc<dyn Store>);

#[async_trait]
impl Store for Opened {
    async fn scan(&self, after: Option<&str>) -> Result<Page, StoreError> {
        self.0.scan(after).await
    }

    async fn get(&self, key: &str) -> Result<Option<Row>, StoreError> {
        self.0.get(key).await
    }

    async fn write(&self, write: Write) -> Result<Outcome, StoreError> {
        self.0.write(write).await
    }

    fn as_dynamodb(&self) -> Option<&dyn DirectCalls> {
        self.0.as_dynamodb()
    }
}
