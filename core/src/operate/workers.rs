//! The operator's use of the worker rows: who is alive, fencing the silent, and announcing its own writes.

use super::{Error, WorkerStatus, watch::TableWatch};
use crate::{
    Millis,
    base::time::{DEFAULT_LEASE_DURATION_MS, Timing},
    fleet::roster::{
        Announcements, Member, Roster, Standing,
        row::{self, Presence},
    },
    lease::marked,
    store::{Pager, Reply, Request, StoreErrorKind},
};

const TIMEOUT_MS: Millis = 3_000;

#[derive(Debug)]
pub(super) struct Workers {
    pub roster: Roster,
    announcements: Announcements,
    /// Whether the rows have been asked for in vain, or cannot be asked for.
    is_out_of_reach: bool,
    pub read_at: Millis,
}

impl Workers {
    pub fn new(least_wait: Millis) -> Workers {
        let roster = Roster::new(least_wait);
        Workers { roster, announcements: Announcements::default(), is_out_of_reach: false, read_at: 0 }
    }

    pub fn is_live(&self, id: &str) -> Option<bool> {
        self.roster.get(id)?.is_live()
    }

    /// Those whose heartbeats are not known to have stopped.
    pub fn alive(&self) -> impl Iterator<Item = (&str, &Member)> {
        self.roster.iter().filter(|(_, member)| member.standing == Standing::Alive && member.is_live() != Some(false))
    }

    /// Adds what the worker rows say, and the workers that hold nothing.
    pub fn add_to(&self, workers: &mut Vec<WorkerStatus>) {
        for (id, member) in self.roster.iter() {
            let index = workers.binary_search_by(|worker| (*worker.id).cmp(id));
            if let (Err(index), true) = (index, member.standing == Standing::Alive && member.is_live() != Some(false)) {
                workers.insert(index, WorkerStatus::new(id));
            }
            if let Some(worker) = workers.iter_mut().find(|worker| worker.id == id) {
                worker.live = member.is_live();
                let Presence { is_leaving, is_draining, capacity, max_leases, ref address, .. } = member.presence;
                worker.leaving = (worker.leaving && !is_draining) || is_leaving;
                (worker.draining, worker.capacity, worker.max_leases) =
                    (is_draining, capacity.unwrap_or(1), max_leases);
                worker.address.clone_from(address);
            }
        }
    }
}

impl TableWatch {
    pub fn has_long_rows(&self) -> bool {
        self.view.entries().any(|entry| entry.is_long)
    }

    /// Without long rows, a failure before any worker was seen means nothing: most fleets have no worker rows, nor the right to read any.
    pub async fn read_workers(&mut self) -> Result<(), Error> {
        let has_long_rows = self.has_long_rows();
        self.workers.read_at = self.host.now();
        if !self.settings.worker_rows {
            if has_long_rows && !std::mem::replace(&mut self.workers.is_out_of_reach, true) {
                self.host.tell("this store gives no worker rows, so long rows are never seen to expire".into()).await;
            }
            return Ok(());
        }
        if self.workers.is_out_of_reach && !has_long_rows {
            return Ok(());
        }
        let insists = has_long_rows || self.workers.alive().next().is_some();
        match self.scan_workers(insists).await {
            Err(Error::Store(error)) if !insists || error.kind == StoreErrorKind::MissingTable => {
                self.workers.is_out_of_reach = true;
            }
            other => other?,
        }
        self.inquire(|member| member.standing == Standing::Unknown).await;
        Ok(())
    }

    async fn scan_workers(&mut self, insists: bool) -> Result<(), Error> {
        let mut pager = Pager::default();
        loop {
            let (reply, exchange) = self.ask(pager.request().on_workers(), insists).await?;
            if pager.receive(&reply, |page| self.workers.roster.read_page(page, "", exchange))? {
                return Ok(());
            }
        }
    }

    /// Fences those that were seen to be silent, so that their long rows can be taken.
    pub async fn fence_the_silent(&mut self) {
        self.inquire(|member| member.is_live() == Some(false)).await;
    }

    async fn inquire(&mut self, applies: fn(&Member) -> bool) {
        self.abandon_rows();
        let members = self.workers.roster.iter().filter(|(_, member)| applies(member));
        let inquiries = members.filter_map(|(id, member)| Some((id.to_owned(), member.inquiry(id)?.1.on_workers())));
        let (ids, requests): (Vec<String>, Vec<Request>) = inquiries.unzip();
        if ids.is_empty() {
            return;
        }
        let (replies, exchange) = self.host.send(requests, TIMEOUT_MS).await;
        for (id, reply) in ids.iter().zip(replies) {
            // A table that was deleted with its fleet has no rows.
            let is_missing = matches!(&reply, Reply::Failed(error) if error.kind == StoreErrorKind::MissingTable);
            self.workers.roster.receive(id, if is_missing { &Reply::Missing } else { &reply }, exchange);
        }
        self.abandon_rows();
    }

    fn abandon_rows(&mut self) {
        let (roster, now) = (&mut self.workers.roster, self.host.now());
        roster.pass_time(now);
        roster.news = Default::default();
        self.view.abandon(now, |id| roster.look_up(id).is_some_and(|member| member.standing == Standing::Gone));
    }

    /// For each worker that is not known to be alive or dead: since when it has stood still, and how long it may.
    pub fn undecided_workers(&self) -> impl Iterator<Item = (Millis, Millis)> {
        let members = self.workers.roster.iter().map(|(_, member)| member);
        let undecided = members.filter(|member| member.standing != Standing::Unknown && member.is_live().is_none());
        undecided.map(|member| (member.since, member.wait))
    }

    /// If this is lost, the workers find the changes at their next audit.
    pub async fn announce(&mut self, keys: Vec<String>) {
        if keys.is_empty() || self.workers.roster.iter().all(|(_, member)| member.standing != Standing::Alive) {
            return;
        }
        for key in keys {
            self.workers.announcements.add(&key, self.host.now());
        }
        let notice = row::notice(&marked::mark(&self.me, DEFAULT_LEASE_DURATION_MS), &self.workers.announcements);
        self.host.send(vec![Request::Write(notice).on_workers()], TIMEOUT_MS).await;
    }

    /// Keeps up with the holders of long rows while a job waits for them.
    pub async fn follow_workers(&mut self, timing: Timing) {
        if self.host.now() >= self.workers.read_at + timing.watch_interval() && self.has_long_rows() {
            // What cannot be read now makes a task wait, which then fails by its own timeout.
            _ = self.read_workers().await;
            self.fence_the_silent().await;
        }
    }
}
