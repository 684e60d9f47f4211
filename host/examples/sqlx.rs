//! Copies pages exactly once, in transactions of sqlx: `cargo run --example sqlx --features sqlx -- URL`.

use leasekit::{
    BoxError, Hold,
    postgres::{PostgresStore, TransactionError, tokio_postgres::NoTls},
};
use sqlx::PgPool;

async fn copy(pool: PgPool, store: PostgresStore, hold: Hold) -> Result<(), BoxError> {
    for page in hold.cursor().unwrap_or("0").parse::<i32>()? + 1..=3 {
        let mut transaction = pool.begin().await?;
        sqlx::query("INSERT INTO pages VALUES ($1, $2)").bind(hold.key()).bind(page).execute(&mut *transaction).await?;
        store.checkpoint_in(&mut transaction, &hold, page.to_string()).await?;
        transaction.commit().await?;
    }
    hold.finish().await?;
    let late = store.checkpoint_in(&mut pool.begin().await?, &hold, "4").await;
    println!("stale: {}", matches!(late, Err(TransactionError::Lost(_))));
    Ok(())
}

/// A fence needs a transaction, and that can commit only during its turn.
async fn show_fences(pool: &PgPool, store: &PostgresStore) -> Result<(), BoxError> {
    let turn = leasekit::lock(store.clone(), "report").acquire().await?;
    let outside = store.fence_in(&mut *pool.acquire().await?, &turn).await;
    println!("outside a transaction: {}", matches!(outside, Err(TransactionError::Refused(_))));

    let mut transaction = pool.begin().await?;
    store.fence_in(&mut transaction, &turn).await?;
    turn.release().await?;
    println!("lost before the commit: {}", transaction.commit().await.is_err_and(|it| leasekit::is_lease_lost(&it)));
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = std::env::args().nth(1).ok_or("give a postgres:// URL")?;
    let (pool, store) = (PgPool::connect(&url).await?, leasekit::postgres(url.parse()?, NoTls).scope("pages"));
    sqlx::query("CREATE TABLE IF NOT EXISTS pages (tenant text, page integer)").execute(&pool).await?;
    let worker = leasekit::share(store.clone()).keys(["tenant-a", "tenant-b"]);
    worker.run(|hold| copy(pool.clone(), store.clone(), hold)).await?;

    let reports = leasekit::scheduler(store.clone(), "reports");
    let mut transaction = pool.begin().await?;
    reports.wake_in(&mut transaction, "tenant-a").await?;
    transaction.commit().await?;
    println!("woken: {}", reports.get("tenant-a").await?.is_some());
    show_fences(&pool, &store).await
}
