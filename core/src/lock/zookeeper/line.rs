//! Moving up the line, from joining it to the hold.

use super::{
    CuratorProtocol, Stage, ZookeeperAnswer,
    ZookeeperOperation::*,
    code,
    names::{LEASE, is_in_line, rank},
    parent,
};
use crate::{
    Now,
    base::EndReason,
    lock::{
        permits::stated,
        state::{BlockedBy, ContenderState},
    },
    store::StoreError,
};

impl CuratorProtocol {
    /// Marks for deletion whatever this contender made in `folder` and no longer uses. Returns the other names.
    pub(super) fn sweep(&mut self, folder: &str, mut names: Vec<String>) -> Vec<String> {
        names.retain(|name| {
            let path = Some(format!("{folder}/{name}"));
            let is_stray = name.starts_with(&self.signature) && path != self.in_line && path != self.lease;
            self.trash.extend(path.filter(|_| is_stray));
            !is_stray
        });
        names
    }

    fn listed(&mut self, folder: &str, names: Vec<String>, turn: &mut ContenderState) -> Result<(), StoreError> {
        let marker = if self.lease.is_some() { LEASE } else { self.marker };
        let mut names = self.sweep(folder, names);
        let others: Vec<String> = names.extract_if(.., |name| !is_in_line(name, marker)).collect();
        let Some(own) = self.own() else { return Ok(()) };
        let Some(mine) = names.iter().find(|name| **name == own[folder.len() + 1..]) else {
            self.displaced(EndReason::Deleted, turn);
            return Ok(());
        };
        let before = names.iter().filter(|name| self.lease.is_none() && rank(name, marker) < rank(mine, marker));
        let ahead = before.max_by_key(|name| rank(name, marker));
        // Curator's nodes state no number.
        let holders = names.iter().filter(|name| self.lease.is_some() && *name != mine);
        let holders: Vec<u32> = holders.map(|name| stated(name).unwrap_or(turn.permits())).collect();
        let has_room = turn.has_room_behind(&holders)?;
        turn.blocked_by = BlockedBy::LiveHolder;
        match (ahead, self.token) {
            _ if !has_room => self.stage = Stage::Idle,
            (Some(name), _) => self.stage = Stage::Behind(format!("{folder}/{name}")),
            (None, None) => {
                self.stage = Stage::Lease;
                turn.blocked_by = BlockedBy::None;
            }
            (None, Some(_)) => {
                turn.blocked_by = BlockedBy::None;
                turn.drop_watches();
                if self.lease.is_none() {
                    return self.surveyed(folder, &others, turn);
                }
                self.stage = Stage::Survey(self.path.clone());
            }
        }
        Ok(())
    }

    /// Nobody is ahead. If this contender's session is in doubt, a renewal comes next and then another look.
    pub(super) fn take_turn(&mut self, turn: &mut ContenderState) {
        if let (Some(token), Some(own)) = (self.token, self.own().cloned())
            && turn.win(token, &own)
        {
            self.trash.extend(self.in_line.take_if(|_| self.lease.is_some()));
            self.releasing = Some(own);
        }
        self.look_again(turn);
    }

    pub(super) fn advanced(
        &mut self,
        path: &str,
        answer: ZookeeperAnswer,
        sent_at: Now,
        turn: &mut ContenderState,
    ) -> Result<(), StoreError> {
        let is_own = self.own().is_some_and(|own| own == path);
        match (self.sent.operation, answer.code == code::OK) {
            (Enqueue, true) => {
                let node = answer.names.first().map(|name| format!("{}/{name}", parent(path)));
                *if parent(path) == self.folder { &mut self.in_line } else { &mut self.lease } = node;
                self.stage = Stage::Start;
                turn.confirm(sent_at);
            }
            (Enqueue, false) => self.missing_parents.push(parent(path).to_owned()),
            (List, _) if matches!(self.stage, Stage::Survey(_)) => return self.surveyed(path, &answer.names, turn),
            (List, _) => return self.listed(path, answer.names, turn),
            (_, false) if is_own => self.displaced(EndReason::Deleted, turn),
            (_, false) => self.look_again(turn),
            (_, true) if is_own && self.token.is_none() => self.token = answer.czxid.parse().ok(),
            (_, true) => self.stage = Stage::Idle,
        }
        Ok(())
    }
}
