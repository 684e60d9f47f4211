//! Looking for another kind of recipe on the same path. Neither kind would wait for the other.
//!
//! A contender makes its own node before it looks, so of two that come together at least one sees the other. Other
//! libraries do not look at all, so a holder looks again after each renewal.

use super::{
    CuratorProtocol, Stage,
    names::{LEASE, is_contender, is_in_line},
};
use crate::{
    base::EndReason,
    lock::{
        Role,
        state::{ContenderState, Phase},
    },
    store::StoreError,
};

impl CuratorProtocol {
    /// Takes in the children of the path or, for a candidate, of the folder where a lock would have its holder.
    pub(super) fn surveyed(
        &mut self,
        folder: &str,
        names: &[String],
        turn: &mut ContenderState,
    ) -> Result<(), StoreError> {
        let is_lock = turn.settings.role == Role::Lock;
        let rival = names.iter().find(|name| match folder == self.path {
            true => is_contender(name) && (is_lock || !is_in_line(name, self.marker)),
            false => is_in_line(name, LEASE),
        });
        if rival.is_none() && !is_lock && folder == self.path && names.iter().any(|name| name == "leases") {
            self.stage = Stage::Survey(format!("{folder}/leases"));
            return Ok(());
        }
        let former = std::mem::replace(&mut self.rival, rival.cloned());
        match rival {
            None if turn.phase != Phase::Holding => self.take_turn(turn),
            // A node that is there for the first time may be one of leasekit's, which is about to refuse the path.
            Some(name) if turn.phase != Phase::Holding || former.as_ref() == Some(name) => {
                let message = format!(
                    "{:?} is in use by another kind of lock or election, which has the node {name:?} and excludes nothing \
                     here; choose another path, or use Curator's InterProcessSemaphoreMutex for a lock and LeaderLatch \
                     for an election",
                    self.path
                );
                if turn.phase != Phase::Holding {
                    return Err(StoreError::invalid(message));
                }
                turn.warn(message);
                turn.lose(EndReason::Taken);
            }
            _ => self.stage = Stage::Idle,
        }
        Ok(())
    }
}
