//! Passes a hold's checkpoints in transactions to its worker, which answers them in order.

use std::{collections::VecDeque, sync::Mutex};

use leasekit_core::{hold::Link, worker::Input};
use tokio::sync::oneshot;

use super::Hold;
use crate::base::{error::CheckpointError, panics::locked};

pub(super) type Waiting = Mutex<VecDeque<oneshot::Sender<Result<Link, String>>>>;

impl Hold {
    pub(crate) async fn link(&self, cursor: String) -> Result<Link, CheckpointError> {
        self.check()?;
        let (answer, answered) = oneshot::channel();
        {
            let mut waiting = locked(&self.0.links);
            waiting.push_back(answer);
            self.0.inbox.send(Input::Transact { hold: self.0.grant.hold, cursor });
        }
        tokio::select! {
            biased;
            Ok(link) = answered => link.map_err(CheckpointError::Refused),
            lost = self.ended() => Err(lost.into()),
        }
    }

    pub(crate) fn linked(&self, link: Result<Link, String>) {
        if let Some(answer) = locked(&self.0.links).pop_front() {
            _ = answer.send(link);
        }
    }

    /// Says that the transaction of `link` had written nothing before it.
    pub(crate) fn bare(&self, link: Link) {
        self.0.inbox.send(Input::Bare { hold: self.0.grant.hold, cursor: link.cursor });
    }

    /// Says that the store knows of no such hold.
    pub(crate) fn disowned(&self) {
        self.0.inbox.send(Input::Disowned { hold: self.0.grant.hold });
    }

    /// Ends the hold, because a checkpoint in a transaction was refused.
    pub(crate) fn refused(&self, is_retry: bool) {
        self.0.inbox.send(Input::Refused { hold: self.0.grant.hold, is_retry });
    }
}
