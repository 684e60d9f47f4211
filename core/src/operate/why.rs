//! Why one key has not run, from its row, its parents' rows and the worker rows.

use super::{Error, LeaseState, LeaseStatus, Status, watch::TableWatch};
use crate::{
    base::text::seconds,
    hold::set::LONGEST_REST_DURATIONS,
    lease::{
        attribute::LOCK_PREFIX,
        why::{Reason, Why},
    },
};

fn advice(reason: Reason) -> &'static str {
    match reason {
        Reason::Missing => {
            "No worker has ever listed it here, so check its spelling, the store's scope and the list of keys."
        }
        Reason::Damaged => "Workers skip its row, so correct the attribute that the error names.",
        Reason::Finished => "It is done for good, so rewind it if it should run again.",
        Reason::Paused => "An operator has paused it, so resume it when it should run.",
        Reason::Blocked => "It starts once its parents are finished, so ask why of those.",
        Reason::Running => {
            "A live worker has it, so if its progress is too old, read that worker's log and evict the key."
        }
        Reason::Handoff => "It is moving to another worker, so wait, or evict it if that lasts.",
        Reason::Expired => {
            "Its holder is dead, so start a worker, or make room on one, unless a peer takes it in a moment."
        }
        Reason::Retrying => "It backs off after a failure, so mend the cause, and resume it to try at once.",
        Reason::GivenUp => {
            "It has failed and nobody tries it now, so mend the cause, and start or restart a worker that lists it."
        }
        Reason::Resting => "Its handler has just returned, and runs again within three lease durations.",
        Reason::NoWorker => "No worker is alive, so start one with this store and scope.",
        Reason::Draining => "Every worker is draining or stopping, so undrain one or start another.",
        Reason::Capped => {
            "Every worker has a limit of leases, so raise that or add a worker, if they still list the key."
        }
        Reason::Unlisted => "A worker has room and does not take it, so add it to the list of keys, or remove its row.",
        _ => "No worker has taken it, so check that one runs, lists the key and has room for it.",
    }
}

impl TableWatch {
    pub async fn why(&mut self, key: &str) -> Result<Why, Error> {
        if key.starts_with(LOCK_PREFIX) {
            return Err(Error::Invalid("that is the row of a lock; the status shows who has it".into()));
        }
        self.focus = Some(key.to_owned());
        self.scan().await?;
        let (began, mut has_told) = (self.host.now(), false);
        loop {
            let (status, timing) = (self.report(), self.timing());
            let lease = status.leases.iter().find(|lease| lease.key == key);
            let has_waited = self.host.now() >= began + timing.duration + timing.max_scan_lag();
            if let Some(reason) = self.reason(key, lease, &status, has_waited) {
                return Ok(self.answer(key, lease, reason));
            }
            if !std::mem::replace(&mut has_told, true) {
                let longest = seconds(timing.duration + timing.max_scan_lag());
                self.host.tell(format!("watching the key for up to {longest}, for a sign of a live worker")).await;
            }
            self.host.wait_until(self.host.now() + timing.short_interval() / 2).await?;
            self.scan().await?;
        }
    }

    /// `None` while a longer watch could tell more.
    fn reason(&self, key: &str, lease: Option<&LeaseStatus>, status: &Status, has_waited: bool) -> Option<Reason> {
        let Some(lease) = lease else {
            return Some(if self.table.problems.contains_key(key) { Reason::Damaged } else { Reason::Missing });
        };
        let rests_for = (LONGEST_REST_DURATIONS + 1) * self.timing().duration;
        let has_just_returned = lease.succeeded_at_ms.is_some_and(|at| self.host.wall() < at + rests_for);
        let workers: Vec<_> = status.workers.iter().filter(|it| it.heartbeats && it.live != Some(false)).collect();
        let takers = || workers.iter().filter(|worker| !worker.draining && !worker.leaving);
        // Only the rows of a fleet with heartbeats show that it has no worker.
        let sees_workers = self.workers.roster.iter().next().is_some();
        let is_settled = has_waited || (has_just_returned && workers.iter().any(|it| it.live == Some(true)));
        Some(match lease.state {
            LeaseState::Finished => Reason::Finished,
            LeaseState::Paused => Reason::Paused,
            LeaseState::Blocked => Reason::Blocked,
            LeaseState::Expired => Reason::Expired,
            _ if lease.is_at_work() && lease.live.is_none() && !has_waited => return None,
            LeaseState::Held => Reason::Running,
            LeaseState::Handoff => Reason::Handoff,
            _ if lease.retry_at_ms.is_some() => Reason::Retrying,
            _ if sees_workers && workers.is_empty() => Reason::NoWorker,
            _ if !is_settled => return None,
            _ if sees_workers && takers().next().is_none() => Reason::Draining,
            _ if lease.failures == 0 && has_just_returned => Reason::Resting,
            _ if sees_workers && takers().all(|worker| worker.max_leases.is_some()) => Reason::Capped,
            _ if lease.failures > 0 => Reason::GivenUp,
            _ if sees_workers => Reason::Unlisted,
            _ => Reason::Untaken,
        })
    }

    fn answer(&self, key: &str, lease: Option<&LeaseStatus>, reason: Reason) -> Why {
        let listed = match reason {
            Reason::Missing | Reason::Unlisted => Some(false),
            Reason::Running | Reason::Handoff => Some(true),
            _ => None,
        };
        let why = Why {
            key: key.into(),
            reason,
            advice: advice(reason),
            listed,
            time_ms: self.host.wall(),
            ..Why::default()
        };
        let Some(lease) = lease.cloned() else {
            return Why { last_error: self.table.problems.get(key).map(|problem| problem.message.clone()), ..why };
        };
        Why {
            holder: lease.holder,
            held_since_ms: lease.held_since_ms,
            progress_at_ms: lease.progress_at_ms,
            succeeded_at_ms: lease.succeeded_at_ms,
            failures: lease.failures,
            last_error: lease.last_error,
            retry_at_ms: lease.retry_at_ms,
            waits_for: lease.waits_for,
            checkpoint: lease.checkpoint,
            ..why
        }
    }
}
