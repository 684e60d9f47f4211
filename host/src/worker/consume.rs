//! Setting up a worker that reads streams.

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use futures_util::FutureExt;
use leasekit_core::{
    stream::{Notice, Record, Settings, Start},
    worker::Event,
};
use tokio_util::sync::CancellationToken;

use super::{
    reading::{Handler, Lag, Listener, Reading},
    share::{Share, share},
};
use crate::{
    base::{
        clock::millis,
        error::{BoxError, Error},
    },
    store::Store,
    stream::{Batch, GiveUp, ShardHold, each_record, transport::Transport},
};

/// A consumer's setup, from `consume` or `consume_streams`.
#[must_use = "a consumer does nothing until `run` is awaited"]
pub struct Consume {
    share: Share,
    client: Box<dyn Transport>,
    pub(crate) settings: Settings,
    on_notice: Listener<Notice>,
    on_lag: Listener<Lag>,
}

macro_rules! like_share {
    ($($(#[$attribute:meta])* $name:ident($value:ident: $type:ty)),* $(,)?) => {
        $(
            #[doc = concat!("See [`Share::", stringify!($name), "`].")]
            $(#[$attribute])*
            pub fn $name(mut self, $value: $type) -> Consume {
                self.share = self.share.$name($value);
                self
            }
        )*
    };
}

impl Consume {
    pub(crate) fn new(
        store: impl Store,
        client: impl Transport + 'static,
        streams: impl IntoIterator<Item = impl Into<String>>,
        multi_stream: bool,
    ) -> Consume {
        let mut settings = Settings::default();
        settings.streams = streams.into_iter().map(Into::into).collect();
        settings.multi_stream = multi_stream;
        let client = Box::new(client);
        Consume { share: share(store), client, settings, on_notice: Box::new(|_| ()), on_lag: Box::new(|_| ()) }
    }

    /// Reads Kinesis with enhanced fan-out, as the consumer with this name or ARN. A name is registered if it is missing.
    ///
    /// Each shard gets a connection of its own, unless you gave the client an `http_client`. Keep such a one to HTTP/1.1.
    pub fn fan_out(mut self, consumer: impl Into<String>) -> Consume {
        self.settings.fan_out = Some(consumer.into());
        self
    }

    /// Gives a shard's handler an empty batch whenever it has had none for this long, so that it can flush on time.
    pub fn idle_interval(mut self, interval: Duration) -> Consume {
        self.settings.idle_interval_ms = Some(millis(interval));
        self
    }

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

    /// The least time between two reads of a shard, even of one that is behind: 200 ms by default.
    pub fn min_read_interval(mut self, interval: Duration) -> Consume {
        self.settings.min_read_interval_ms = Some(millis(interval));
        self
    }

    /// The least time between two automatic checkpoints of a shard. By default every batch has one.
    pub fn checkpoint_interval(mut self, interval: Duration) -> Consume {
        self.settings.checkpoint_interval_ms = Some(millis(interval));
        self
    }

    /// Skips the parts of an aggregate that hash to another shard, as KCL does. Only the Producer Library sends those
    /// again, so with any other producer they are lost.
    pub fn skip_foreign_parts(mut self) -> Consume {
        self.settings.skip_foreign_parts = true;
        self
    }

    /// Keeps a finished shard's row until the shard is past retention, and not only until its children have started.
    pub fn keep_finished_shards(mut self) -> Consume {
        self.settings.keep_finished_shards = true;
        self
    }

    /// Balances by throughput: a shard weighs its kB a second, and at least 1. It needs heartbeats.
    pub fn weigh_by_throughput(mut self) -> Consume {
        self.settings.weigh_by_throughput = true;
        self
    }

    /// The most memory for records, over all shards: 64 MiB by default. One page is always allowed.
    pub fn max_buffered_bytes(mut self, most: u64) -> Consume {
        self.settings.max_buffered_bytes = Some(most);
        self
    }

    /// Calls `listener` with every notice about the streams. Notices also go to `tracing`. It must not block.
    pub fn on_notice(mut self, listener: impl FnMut(&Notice) + Send + 'static) -> Consume {
        self.on_notice = Box::new(listener);
        self
    }

    /// Calls `listener` with each held shard's lag, about once per lease duration. It must not block.
    pub fn on_lag(mut self, listener: impl FnMut(&Lag) + Send + 'static) -> Consume {
        self.on_lag = Box::new(listener);
        self
    }

    like_share! {
        worker(value: impl Into<String>),
        lease_duration(value: Duration),
        max_leases(value: u32),
        stop_on_error(value: bool),
        store_error_text(value: bool),
        heartbeats(value: bool),
        capacity(value: u32),
        address(value: impl Into<String>),
        wind_up_timeout(value: Duration),
        leave_timeout(value: Duration),
        kcl(value: leasekit_core::worker::KclSettings),
        monitor(value: crate::monitor::Monitor),
        cancel_on(token: CancellationToken),
        hurry_on(token: CancellationToken),
        on_event(value: impl FnMut(&Event) + Send + 'static),
    }

    /// Runs `handler` on the batches of each shard that this worker holds, one at a time per shard, until cancelled.
    ///
    /// `Ok` says that the whole batch is handled. After an error or a panic the batch is retried, and never skipped.
    ///
    /// # Errors
    ///
    /// An impossible setting, a store or a stream that is unusable from the start, a table that belongs to another
    /// stream, or the deletion of the last stream.
    pub async fn run<F>(self, handler: impl Fn(Batch) -> F + Send + Sync + 'static) -> Result<(), Error>
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.read(Handler::Batches(Arc::new(move |batch| handler(batch).boxed()))).await
    }

    /// Like [`run`](Consume::run), with one call of `handler` for each shard that this worker comes to hold.
    ///
    /// A handler that fails or returns early gives its shard up, which starts again from its checkpoint.
    ///
    /// ```no_run
    /// # async fn example(consume: leasekit::kinesis::Consume) -> Result<(), leasekit::Error> {
    /// consume.run_shards(|mut shard| async move {
    ///     let mut count = 0;
    ///     while let Some(batch) = shard.next().await {
    ///         count += batch.records().len();
    ///     }
    ///     Ok(println!("{count} records of {} after {}", shard.shard(), shard.position()))
    /// }).await
    /// # }
    /// ```
    pub async fn run_shards<F>(mut self, handler: impl Fn(ShardHold) -> F + Send + Sync + 'static) -> Result<(), Error>
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.settings.per_shard = true;
        self.read(Handler::Shards(Arc::new(move |shard| handler(shard).boxed()), HashMap::new())).await
    }

    async fn read(self, handler: Handler) -> Result<(), Error> {
        let Consume { mut share, client, mut settings, on_notice, on_lag } = self;
        settings.fan_out.take_if(|_| client.only_polls());
        settings.worker = share.settings.clone();
        let mut reading =
            Reading { settings, client, on_notice, on_lag, handler, pulls: HashMap::new(), failure: None };
        share.keep_running(&mut reading).await?;
        reading.failure.map_or(Ok(()), Err)
    }

    /// Like [`run`](Consume::run), with a handler for each record. After a failure only that record is tried again.
    ///
    /// ```no_run
    /// # async fn example(consume: leasekit::kinesis::Consume) -> Result<(), leasekit::Error> {
    /// let give_up = leasekit::kinesis::GiveUp::after(4, |record, error| async move {
    ///     Ok(eprintln!("set {} aside: {error}", record.sequence_number))
    /// });
    /// consume.run_records(|record, _| async move { Ok(println!("{}", str::from_utf8(&record.data)?)) }, give_up).await
    /// # }
    /// ```
    pub async fn run_records<F>(
        self,
        handler: impl Fn(Record, Batch) -> F + Send + Sync + 'static,
        give_up: GiveUp,
    ) -> Result<(), Error>
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        give_up.check()?;
        let shared = Arc::new((handler, give_up));
        self.run(move |batch| {
            let shared = shared.clone();
            async move { each_record(&batch, &shared.0, &shared.1).await }
        })
        .await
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
