//! The Rust side of `tests/system/postgres` and its benchmark: `copier JOB URL SCHEMA [ARGUMENT]`.

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::{Duration, Instant},
};

use leasekit::{
    BoxError, CancellationToken, Hold,
    kinesis::Batch,
    postgres::{
        PostgresStore, TransactionError,
        tokio_postgres::{
            Client, Config, NoTls,
            types::{ToSql, Type},
        },
    },
};

const LEASE: Duration = Duration::from_secs(3);

type Values<'a> = [(&'a (dyn ToSql + Sync), Type)];

#[derive(Clone, Copy)]
enum Progress<'a> {
    Cursor(&'a Hold, i32),
    Batch(&'a Batch),
}

#[derive(Clone)]
struct Copier {
    config: Config,
    store: PostgresStore,
    schema: String,
}

impl Copier {
    async fn connect(&self) -> Result<Client, BoxError> {
        let (client, connection) = self.config.connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// The key `FIRST-LAST` stands for those rows of the source.
    async fn copy(self, lease: Hold) -> Result<(), BoxError> {
        let (first, last) = lease.key().split_once('-').ok_or("the key is no range")?;
        let (mut next, last): (i32, i32) = (lease.cursor().unwrap_or(first).parse()?, last.parse()?);
        let insert =
            format!("INSERT INTO {0}.copies SELECT n, 'rust' FROM {0}.source WHERE n >= $1 AND n < $2", self.schema);
        let (mut kept, mut page_rows) = (None, 10);
        while next <= last {
            if let Some(client) = &kept {
                let pace = Client::query_typed(client, &format!("TABLE {}.pace", self.schema), &[]).await;
                page_rows = pace.map_or(page_rows, |rows| rows[0].get(0));
            }
            let end = (next + page_rows).min(last + 1);
            let values: &Values = &[(&next, Type::INT4), (&end, Type::INT4)];
            self.transact(&mut kept, &insert, values, Progress::Cursor(&lease, end)).await?;
            next = end;
        }
        Ok(lease.finish().await?)
    }

    async fn store_records(self, batch: Batch) -> Result<(), BoxError> {
        let number = |data| Ok::<i32, BoxError>(str::from_utf8(data)?.trim().parse()?);
        let numbers: Vec<i32> = batch.records().iter().map(|record| number(&record.data)).collect::<Result<_, _>>()?;
        let insert = format!("INSERT INTO {}.copies SELECT unnest($1), 'rust'", self.schema);
        self.transact(&mut None, &insert, &[(&numbers, Type::INT4_ARRAY)], Progress::Batch(&batch)).await
    }

    /// It keeps its client, and tries again whatever the error.
    async fn transact(
        &self,
        kept: &mut Option<Client>,
        insert: &str,
        values: &Values<'_>,
        progress: Progress<'_>,
    ) -> Result<(), BoxError> {
        let signal = match progress {
            Progress::Cursor(lease, _) => lease.signal(),
            Progress::Batch(batch) => batch.signal(),
        };
        while !signal.is_cancelled() {
            if let Ok(client) = self.attempt(kept.take(), insert, values, progress).await {
                *kept = Some(client);
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Err("the handler was told to stop".into())
    }

    /// Now and then it swallows an error, or misses a commit's answer.
    async fn attempt(
        &self,
        kept: Option<Client>,
        insert: &str,
        values: &Values<'_>,
        progress: Progress<'_>,
    ) -> Result<Client, BoxError> {
        static TRANSACTIONS: AtomicU32 = AtomicU32::new(0);
        let mut client = if let Some(client) = kept { client } else { self.connect().await? };
        let (transaction, number) = (client.transaction().await?, TRANSACTIONS.fetch_add(1, Relaxed));
        transaction.query_typed(insert, values).await?;
        match progress {
            Progress::Cursor(lease, end) => self.store.checkpoint_in(&transaction, lease, end.to_string()).await?,
            Progress::Batch(batch) => self.store.checkpoint_batch_in(&transaction, batch, None).await?,
        }
        // So that a fault nearly always finds a transaction open.
        tokio::time::sleep(Duration::from_millis(100)).await;
        if number % 60 == 20 {
            _ = transaction.batch_execute("SELECT 1 / 0").await;
        }
        transaction.commit().await?;
        if number % 60 == 50 { Err("the connection dropped".into()) } else { Ok(client) }
    }

    async fn check_fences(&self) -> Result<(), BoxError> {
        let (mut client, lock) = (self.connect().await?, leasekit::lock(self.store.clone(), "fenced"));
        let turn = lock.acquire().await?;
        assert!(matches!(self.store.fence_in(&client, &turn).await, Err(TransactionError::Refused(_))));
        let transaction = client.transaction().await?;
        self.store.fence_in(&transaction, &turn).await?;
        transaction.commit().await?;

        let transaction = client.transaction().await?;
        self.store.fence_in(&transaction, &turn).await?;
        lock.release().await?;
        assert_eq!(
            transaction.commit().await.err().and_then(|it| Some(it.code()?.code().to_owned())),
            Some("LK001".into())
        );
        assert!(matches!(
            self.store.fence_in(&client.transaction().await?, &turn).await,
            Err(TransactionError::Lost(_))
        ));
        Ok(())
    }

    /// Prints the median microseconds of each kind of call. They take turns, so that all meet the same machine.
    async fn measure(self, lease: Hold, rounds: usize) -> Result<(), BoxError> {
        let (mut client, mut times) = (self.connect().await?, [const { Vec::new() }; 4]);
        let update = format!(
            "UPDATE {}.bare SET counter = counter + 1, cursor = $1 WHERE key = 'a' AND counter >= 0",
            self.schema
        );
        // Each kind takes turns with its bare twin.
        for (pair, round) in [[0, 1], [2, 3]].into_iter().flat_map(|pair| (0..rounds).map(move |round| (pair, round))) {
            for kind in pair {
                let (cursor, began) = (format!("{kind}-{round}"), Instant::now());
                match kind {
                    0 => _ = client.query_typed(&update, &[(&cursor, Type::TEXT)]).await?,
                    1 => lease.checkpoint(&cursor).await?,
                    _ => {
                        let transaction = client.transaction().await?;
                        transaction.query_typed(&update, &[(&cursor, Type::TEXT)]).await?;
                        if kind == 3 {
                            self.store.checkpoint_in(&transaction, &lease, &cursor).await?;
                        }
                        transaction.commit().await?;
                    }
                }
                times[kind].push(began.elapsed().as_micros());
            }
        }
        println!("{:?}", times.map(|mut times| *times.select_nth_unstable(rounds / 2).1));
        Ok(lease.finish().await?)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [job, url, schema, rest @ ..] = &arguments[..] else { return Err("give JOB URL SCHEMA [ARGUMENT]".into()) };
    let (config, argument): (Config, String) = (url.parse()?, rest.concat());
    let store = leasekit::postgres(config.clone(), NoTls).schema(schema).scope("leases");
    let copier = Copier { config, store: store.clone(), schema: schema.clone() };
    let stop = CancellationToken::new();
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    let on_signal = stop.clone();
    tokio::spawn(async move { terminate.recv().await.map(|()| on_signal.cancel()) });
    let share = leasekit::share(store.clone()).worker("rust").lease_duration(LEASE).cancel_on(stop.clone());
    match &**job {
        "conform" => leasekit::store::check_conformance(store).await?,
        "fence" => copier.check_fences().await?,
        "copy" => share.keys(argument.split(',')).run(|lease| copier.clone().copy(lease)).await?,
        "measure" => {
            let rounds = argument.parse()?;
            share.keys(["rust"]).run(|lease| copier.clone().measure(lease, rounds)).await?;
        }
        _ => {
            let client = aws_sdk_kinesis::Client::new(&aws_config::load_from_env().await);
            let consume = leasekit::kinesis::consume(store, client, argument).lease_duration(LEASE).max_records(100);
            consume.worker("rust").cancel_on(stop).run(move |batch| copier.clone().store_records(batch)).await?;
        }
    }
    Ok(())
}
