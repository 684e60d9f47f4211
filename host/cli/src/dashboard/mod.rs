//! `leasekit dashboard`: one page that only reads.

mod board;
mod routes;
mod watching;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use board::Board;
use clap::Args;
use leasekit::{Store, operate::Operate};

use crate::{failure::Failure, flags::duration, http, signals::Stop, store::StoreAddress};

/// An answer to `why` can take a little over a lease duration.
const LONGEST_CONNECTION: Duration = Duration::from_secs(300);

const DETAILS: &str = "It changes no key. It scans the store for as long as it runs, as `status --watch` does. It has neither TLS nor authentication, \
so whoever can reach it sees keys and errors, and can ask for cursors. On a loopback address it refuses other host names.

Exit status:
  0  A signal asked for a stop
  2  A flag is wrong

Examples:
  leasekit dashboard --store 'postgres://db/app?scope=billing'
  leasekit dashboard --store dynamodb://billing --scheduler sync --listen :8080";

/// Serve a page that shows the fleet, and says why a key has not run
#[derive(Args)]
#[command(after_help = DETAILS)]
pub struct Dashboard {
    /// Where the leases are: sqlite:PATH, dynamodb://TABLE or a postgres:// URL. It is never created. Without one, leasekit.db if it is here
    #[arg(long, value_name = "STORE", default_value = crate::store::FROM_VARIABLE)]
    store: StoreAddress,
    /// Where to serve it: HOST:PORT, or :PORT for every interface
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7878", value_parser = http::address)]
    listen: String,
    /// Show this scheduler. Repeat it for more [default: those that it finds]
    #[arg(long, value_name = "NAME")]
    scheduler: Vec<String>,
    /// The least time that a row must stand still to expire [default: the row's own, or 10s for KCL's rows]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    lease_duration: Option<Duration>,
}

/// What the watchers and the requests share.
struct Site {
    store: Arc<dyn Store>,
    lease_duration: Option<Duration>,
    is_on_loopback: bool,
    board: Mutex<Board>,
}

impl Site {
    fn operate(&self) -> Operate {
        self.lease_duration.into_iter().fold(leasekit::operate::operate(self.store.clone()), Operate::lease_duration)
    }

    fn board(&self) -> std::sync::MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

impl Dashboard {
    pub async fn execute(self) -> Result<(), Failure> {
        self.scheduler.iter().try_for_each(|name| leasekit_core::store::check_scheduler_name(name))?;
        let (stop, store) = (Stop::listen()?, self.store.existing_store().await?);
        let listener = http::listen(&self.listen).await?;
        let address = listener.local_addr()?;
        let is_on_loopback = address.ip().is_loopback();
        let site =
            Arc::new(Site { store, lease_duration: self.lease_duration, is_on_loopback, board: Mutex::default() });
        tracing::info!("the dashboard is at http://{address}/");
        let served = site.clone();
        tokio::spawn(http::serve(listener, LONGEST_CONNECTION, move |request| routes::answer(request, served.clone())));
        tokio::spawn(watching::schedulers(site.clone(), self.scheduler));
        stop.leave.run_until_cancelled(watching::leases(site)).await;
        Ok(())
    }
}
