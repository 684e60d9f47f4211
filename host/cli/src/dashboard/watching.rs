//! Keeping the board up to date.

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    sync::Arc,
    time::{Duration, Instant},
};

use leasekit::{
    StoreError, StoreErrorKind,
    operate::{Error, Status},
    scheduler::Scheduler,
};
use tokio::time::{sleep, timeout};

use super::{Site, board::Fleet};
use crate::secrets::hide_in_line;

const PAUSE: Duration = Duration::from_secs(2);
const LONGEST_LISTING: Duration = Duration::from_secs(10);

fn words(fault: impl ToString) -> Option<String> {
    Some(hide_in_line(&fault.to_string()))
}

pub async fn leases(site: Arc<Site>) {
    loop {
        let told = site.clone();
        // A watch speaks only of a store that has failed, or of rows that it cannot judge.
        let operate = site.operate().on_progress(move |message| told.board().fault = words(message));
        let show = |status| {
            let fleet = Fleet::of(status);
            site.board().show(fleet);
            ControlFlow::Continue(())
        };
        match operate.watch(show).await {
            Err(Error::Store(error)) if error.kind == StoreErrorKind::MissingTable => _ = show(Status::from_rows(&[])),
            Err(error) => site.board().fault = words(error),
            Ok(()) => {}
        }
        sleep(PAUSE).await;
    }
}

async fn find_schedulers(site: &Site) -> Result<Vec<String>, StoreError> {
    let late = |_| Err(StoreError::new(StoreErrorKind::Unavailable, "the store has not answered"));
    match timeout(LONGEST_LISTING, site.store.schedulers()).await.unwrap_or_else(late) {
        Err(error) if error.kind == StoreErrorKind::MissingTable => Ok(Vec::new()),
        found => found,
    }
}

pub async fn schedulers(site: Arc<Site>, named: Vec<String>) {
    let mut known: BTreeMap<String, Scheduler> = BTreeMap::new();
    loop {
        let began = Instant::now();
        let found = if named.is_empty() { find_schedulers(&site).await } else { Ok(named.clone()) };
        site.board().schedulers_fault = found.as_ref().err().and_then(words);
        for name in found.unwrap_or_default() {
            known.entry(name).or_insert_with_key(|name| leasekit::scheduler(site.store.clone(), name));
        }
        for (name, scheduler) in &known {
            let status = scheduler.status().await;
            let mut board = site.board();
            let backlog = board.schedulers.entry(name.clone()).or_default();
            backlog.fault = status.as_ref().err().and_then(words);
            backlog.status = status.ok().or(backlog.status.take());
        }
        // Counting a long backlog is dear, so the store is left alone for most of the time.
        sleep(PAUSE.max(began.elapsed().min(LONGEST_LISTING) * 3)).await;
    }
}
