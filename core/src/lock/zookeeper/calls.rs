//! Which call is due.

use super::{
    CuratorProtocol, Stage,
    ZookeeperOperation::{self, *},
    names::LEASE,
    parent,
};
use crate::lock::{
    Role,
    state::{ContenderState, Phase},
};

/// Why a call was sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Session,
    Discard,
    Sweep,
    Parent,
    Renew,
    Publish,
    Stage,
}

impl CuratorProtocol {
    /// The call that is due now, if any, and whether it sets a watch.
    pub(super) fn next_call(&self, turn: &ContenderState) -> Option<(Purpose, ZookeeperOperation, String, bool)> {
        let plain = |purpose, operation, path: &str| Some((purpose, operation, path.to_owned(), false));
        let renewal = self.own().filter(|_| turn.must_renew());
        if !self.is_connected {
            return plain(Purpose::Session, Connect, "/").filter(|_| turn.phase != Phase::Leaving);
        }
        // Other work comes first after a renewal, or a slow server would leave time for renewals only.
        if let Some(own) = renewal.filter(|_| self.sent.purpose != Purpose::Renew) {
            return plain(Purpose::Renew, Check, own);
        }
        if let Some(path) = self.trash.last() {
            return plain(Purpose::Discard, Delete, path);
        }
        if let Some((folder, has_caught_up)) = &self.unswept {
            return plain(Purpose::Sweep, if *has_caught_up { List } else { Check }, folder);
        }
        if turn.phase == Phase::Leaving {
            return None;
        }
        if let Some(path) = self.missing_parents.last() {
            return plain(Purpose::Parent, CreateParent, path);
        }
        if let (true, Some(token), Some(own)) = (turn.announcement.is_unpublished(), self.token, self.own()) {
            return match &self.news {
                Some(_) if self.is_news_stored => plain(Purpose::Publish, Check, own),
                Some((path, true)) => plain(Purpose::Publish, Set, path),
                _ => plain(Purpose::Publish, Create, &self.news_path(token)),
            };
        }
        let (folder, marker) = (&self.folder, self.marker);
        let (operation, path, watch) = match (&self.stage, self.own()) {
            (Stage::Idle, _) => return plain(Purpose::Renew, Check, renewal?),
            (Stage::Behind(path), _) => (Get, path.clone(), true),
            (Stage::News(leader, _), _) => (Get, self.news_path(leader.token), true),
            (Stage::Absent(path), _) => (Exists, path.clone(), true),
            (Stage::Lease, _) => {
                (Enqueue, format!("{}/leases/{}of{}-{LEASE}", self.path, self.signature, turn.permits()), false)
            }
            (Stage::Survey(folder), _) => (List, folder.clone(), false),
            _ if turn.is_observer() => (List, folder.clone(), true),
            (_, None) => (Enqueue, format!("{folder}/{}{marker}", self.signature), false),
            (_, Some(own)) if turn.phase == Phase::Holding => (Get, own.clone(), true),
            (_, Some(_)) if self.lease.is_none() && turn.settings.role == Role::Lock => (List, folder.clone(), false),
            (_, Some(own)) if self.token.is_none() => (Get, own.clone(), false),
            (_, Some(own)) => (List, parent(own).to_owned(), self.lease.is_some()),
        };
        Some((Purpose::Stage, operation, path, watch))
    }
}
