//! The worker rows: who sends heartbeats, who is gone, and which keys they have changed.

mod announcements;
mod member;
pub(crate) mod row;

pub(crate) use announcements::Announcements;
pub(crate) use member::{Member, Standing};
use row::{Order, WorkerRow};

use crate::{
    Millis,
    base::{hash::Map, json::RawObject, time::Exchange},
    lease::{marked, page::read_items},
    store::{Outcome, Page, Reply, Request, StoreError},
};

/// What the worker rows have told since this was last taken.
#[derive(Debug, Default)]
pub(crate) struct News {
    /// Keys whose rows have changed.
    pub keys: Vec<String>,
    /// Whether rows have changed that nobody can name.
    pub needs_scan: bool,
    /// Whether a worker is gone that did not give its rows back.
    pub has_death: bool,
}

impl News {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && !self.needs_scan && !self.has_death
    }
}

/// One reader's memory of the worker rows.
#[derive(Debug)]
pub(crate) struct Roster {
    members: Map<String, Member>,
    /// The reader's own lease duration.
    least_wait: Millis,
    pub news: News,
    /// What the reader's own row last said, until that is taken.
    pub own_order: Option<Order>,
}

impl Roster {
    pub fn new(least_wait: Millis) -> Roster {
        Roster { members: Map::default(), least_wait, news: News::default(), own_order: None }
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.members.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Member)> {
        self.members.iter().map(|(id, member)| (&**id, member))
    }

    /// Takes in that a key's row names `id`. Only a get that leaves after that can show that it has no worker row.
    pub fn look_up(&mut self, id: &str) -> Option<&mut Member> {
        if !self.members.contains_key(id) {
            self.members.insert(id.to_owned(), Member::new(marked::duration_of(id)?.max(self.least_wait)));
        }
        self.members.get_mut(id)
    }

    /// Takes in the rows of a page. Returns where the next page starts.
    pub fn read_page(&mut self, page: &Page, me: &str, exchange: Exchange) -> Result<Option<String>, StoreError> {
        read_items(page, &mut |item| match item.ok().and_then(WorkerRow::decode) {
            Some(row) if row.id == me => self.own_order = Some(row.order),
            Some(row) => self.observe(&row, exchange, false),
            None => {}
        })
    }

    /// Takes in the reply to a member's [`inquiry`](Member::inquiry). Returns whether it told anything.
    pub fn receive(&mut self, id: &str, reply: &Reply, exchange: Exchange) -> bool {
        let member = self.members.get_mut(id).filter(|member| member.standing != Standing::Gone);
        match (reply, member) {
            (Reply::Found(row) | Reply::Written(Outcome::Applied(Some(row)) | Outcome::Rejected(Some(row))), _) => {
                let item = RawObject::parse(row.as_str()).ok();
                let Some(row) = item.as_ref().and_then(WorkerRow::decode).filter(|row| row.id == id) else {
                    return false;
                };
                self.observe(&row, exchange, true);
            }
            (Reply::Missing, Some(member)) => member.enter(Standing::Absent, exchange.received_at),
            (Reply::Written(Outcome::Rejected(None)), Some(member)) => member.standing = Standing::Unknown,
            (_, member) => return member.is_none(),
        }
        true
    }

    pub fn observe(&mut self, row: &WorkerRow<'_>, exchange: Exchange, is_consistent: bool) {
        let Some(member) = self.look_up(&row.id) else { return };
        let has_died = row.is_dead && !row.has_quit && member.standing != Standing::Gone;
        // A heartbeat that lands late lowers the count.
        let unheard = row.changes.saturating_sub(member.changes);
        member.changes += unheard;
        member.observe(row, exchange, is_consistent);
        if has_died {
            self.died();
        }
        match (unheard > 0).then(|| row.last_changes(unheard)) {
            Some(Some(keys)) => self.news.keys.extend(keys),
            Some(None) => self.news.needs_scan = true,
            None => {}
        }
    }

    /// It may have written what it never announced.
    fn died(&mut self) {
        self.news.has_death = true;
        self.news.needs_scan = true;
    }

    /// Takes those for gone whose row has been missing for long enough. Returns when the next will be.
    pub fn pass_time(&mut self, now: Millis) -> Option<Millis> {
        let mut has_death = false;
        for member in self.members.values_mut() {
            if member.standing == Standing::Absent && now >= member.expires_at() {
                member.enter(Standing::Gone, now);
                has_death = true;
            }
        }
        if has_death {
            self.died();
        }
        self.members.values().filter(|member| member.standing == Standing::Absent).map(Member::expires_at).min()
    }

    /// For a reader that fences nobody: forgets those whose rows no response has shown since `time`.
    pub fn forget_unseen_since(&mut self, time: Millis) {
        self.members.retain(|_, member| member.seen_at >= time);
    }

    /// Forgets one that has long been gone. Returns the request that deletes its row, if the last scan showed that.
    pub fn forget_one(&mut self, scanned_at: Millis) -> Option<Option<Request>> {
        let (id, member) =
            self.members.swap_remove_index(self.members.values().position(|it| it.is_old(scanned_at))?)?;
        Some(member.collection(&id, scanned_at))
    }
}
