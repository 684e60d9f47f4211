//! Copies three pages for each tenant. Start it twice, and the two share the tenants; kill one, and the other goes on.

use std::time::Duration;

use leasekit::{BoxError, CancellationToken, Hold};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let stop = CancellationToken::new();
    let on_ctrl_c = stop.clone();
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| on_ctrl_c.cancel()) });

    let tenants = ["acme", "globex", "hooli"];
    Ok(leasekit::share(leasekit::sqlite("leases.db")).keys(tenants).cancel_on(stop).run(copy).await?)
}

async fn copy(hold: Hold) -> Result<(), BoxError> {
    let done: u32 = hold.cursor().unwrap_or("0").parse()?;
    for page in done + 1..=3 {
        // Another worker wants the tenant, or this one is stopping.
        if hold.signal().is_cancelled() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        println!("copied page {page} of {}", hold.key());
        hold.checkpoint(page.to_string()).await?;
    }
    Ok(hold.finish().await?)
}
