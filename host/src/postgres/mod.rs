//! The store on PostgreSQL, and checkpoints inside your own transactions.
//!
//! ```no_run
//! use leasekit::{Hold, postgres::tokio_postgres::{Config, NoTls}};
//!
//! # async fn example() -> Result<(), leasekit::BoxError> {
//! let config: Config = "postgres://app@localhost/shop".parse()?;
//! let store = leasekit::postgres(config.clone(), NoTls).scope("pages");
//! let worker = leasekit::share(store.clone()).keys(["tenant-a", "tenant-b"]).run(|hold: Hold| {
//!     let (store, config) = (store.clone(), config.clone());
//!     async move {
//!         let (mut client, connection) = config.connect(NoTls).await?; // Or take one from your pool.
//!         tokio::spawn(connection);
//!         for page in hold.cursor().unwrap_or("0").parse::<i32>()? + 1..=3 {
//!             let transaction = client.transaction().await?;
//!             transaction.execute("INSERT INTO pages VALUES ($1, $2)", &[&hold.key(), &page]).await?;
//!             store.checkpoint_in(&transaction, &hold, page.to_string()).await?;
//!             transaction.commit().await?;
//!         }
//!         Ok(hold.finish().await?)
//!     }
//! });
//! # Ok(worker.await?)
//! # }
//! ```
// It may use `scheduler`, `recipes`, `stream` and the layers below those.

mod clients;
mod connection;
mod connector;
mod mail;
mod queue;
mod scheduler;
mod servers;
mod session;
pub(crate) mod store;
mod transaction;

pub use clients::{InTransaction, SqlError, with_function};
pub use store::PostgresStore;
pub use tokio_postgres;
pub use transaction::{Fence, TransactionError};
