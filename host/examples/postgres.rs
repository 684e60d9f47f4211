//! Writes three rows for each tenant, each exactly once, to the database at `DATABASE_URL`.

use leasekit::{
    BoxError, Hold,
    postgres::{
        PostgresStore,
        tokio_postgres::{Config, NoTls},
    },
};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let config: Config = std::env::var("DATABASE_URL").map_err(|_| "set DATABASE_URL")?.parse()?;
    let store = leasekit::postgres(config.clone(), NoTls).scope("pages");
    let workers = leasekit::share(store.clone()).keys(["acme", "globex"]);
    Ok(workers.run(|hold| copy(hold, store.clone(), config.clone())).await?)
}

/// It needs the table `pages (tenant text, page integer)`.
async fn copy(hold: Hold, store: PostgresStore, config: Config) -> Result<(), BoxError> {
    let (mut client, connection) = config.connect(NoTls).await?;
    tokio::spawn(connection);

    let done: i32 = hold.cursor().unwrap_or("0").parse()?;
    for page in done + 1..=3 {
        if hold.signal().is_cancelled() {
            return Ok(());
        }
        let transaction = client.transaction().await?;
        transaction.execute("INSERT INTO pages VALUES ($1, $2)", &[&hold.key(), &page]).await?;
        store.checkpoint_in(&transaction, &hold, page.to_string()).await?;
        // This fails if another worker has taken the tenant.
        transaction.commit().await?;
        println!("copied page {page} of {}", hold.key());
    }
    Ok(hold.finish().await?)
}
