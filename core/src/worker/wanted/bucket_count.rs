//! Agreeing with the table on the number of buckets, before any key is taken.

use crate::{
    Millis,
    base::{Id, time::Exchange},
    fleet::{
        directory::{Buckets, FIRST_BUCKET, bucket_number},
        view::{Source, State, TableView},
    },
    lease::writes,
    store::{Outcome, Reply, Request, StoreError},
    worker::{Action, Context, Event},
};

#[derive(Debug, Default)]
pub(in crate::worker) struct BucketCount {
    /// Those in this worker's list.
    listed: Option<Buckets>,
    is_agreed: bool,
    has_warned: bool,
    /// With when it left.
    awaited: Option<(Id, Millis)>,
}

impl BucketCount {
    pub fn list(&mut self, listed: Option<Buckets>) {
        self.is_agreed &= self.listed == listed;
        self.listed = listed;
    }

    pub fn awaits(&self, id: Id) -> bool {
        self.awaited.is_some_and(|(awaited, _)| awaited == id)
    }

    /// Takes in a scan, and returns whether keys may be taken.
    pub fn scanned(&mut self, cx: &mut Context) -> bool {
        let (Some(buckets), Some(first)) = (self.listed, cx.table.get(FIRST_BUCKET)) else { return true };
        let stated = first.placement.buckets;
        // A damaged row is reported, and must not stop the other buckets.
        if u64::from(stated) == buckets.count() || first.state == State::Unusable {
            self.is_agreed = true;
            return true;
        }
        // A scan can be stale, so only a read refuses. The next scan asks again if that is lost.
        if self.awaited.is_none_or(|(_, sent_at)| cx.now.monotonic >= sent_at + cx.timing.request_timeout()) {
            self.send(Request::Get { key: FIRST_BUCKET.into() }, cx);
        }
        self.is_agreed && stated == 0
    }

    pub fn cancel(&mut self, cx: &mut Context) {
        if let Some((id, _)) = self.awaited.take() {
            cx.push(Action::Cancel { id });
        }
    }

    fn send(&mut self, request: Request, cx: &mut Context) {
        self.cancel(cx);
        let id = cx.new_id();
        self.awaited = Some((id, cx.now.monotonic));
        cx.push(Action::Send { id, request });
    }

    /// Takes in the awaited reply. It fails if the fleet has another number.
    pub fn receive(&mut self, reply: &Reply, is_leaving: bool, cx: &mut Context) -> Result<(), StoreError> {
        let now = cx.now.monotonic;
        let sent_at = self.awaited.take().map_or(now, |(_, sent_at)| sent_at);
        match reply {
            Reply::Found(row) | Reply::Written(Outcome::Applied(Some(row))) => {
                cx.table.observe_row(FIRST_BUCKET, row, Exchange { sent_at, received_at: now }, Source::Consistent);
            }
            Reply::Missing => cx.table.observe_missing(FIRST_BUCKET, now),
            Reply::Failed(_) => return Ok(()),
            _ => {
                self.send(Request::Get { key: FIRST_BUCKET.into() }, cx);
                return Ok(());
            }
        }
        let (Some(buckets), Some(first)) = (self.listed, cx.table.get(FIRST_BUCKET)) else { return Ok(()) };
        buckets.check(first.placement.buckets)?;
        if first.placement.buckets > 0 || first.state == State::Unusable {
            cx.plan_by(now);
        } else if !is_leaving && !matches!(reply, Reply::Written(_)) {
            self.state(buckets, cx);
        }
        Ok(())
    }

    /// Puts this worker's number on the row.
    fn state(&mut self, buckets: Buckets, cx: &mut Context) {
        let (table, now) = (&cx.table, cx.now);
        if !self.is_agreed && has_other_fleet(table, buckets) {
            if !std::mem::replace(&mut self.has_warned, true) {
                let text = format!(
                    "the workers on this store seem not to have {} buckets, so this one takes nothing until they have \
                     stopped; give all the same number",
                    buckets.count()
                );
                cx.report(Event::Warning { key: FIRST_BUCKET.into(), text });
            }
            return cx.scan_by(now.monotonic + cx.timing.scan_interval());
        }
        let write = match table.get(FIRST_BUCKET).filter(|first| first.state == State::Missing) {
            // A free row would tell everyone that the vanished one was released. The claim that follows will create it.
            Some(_)
                if table.safe_to_start_at(FIRST_BUCKET) > now.monotonic
                    || table.lost_holder(FIRST_BUCKET).is_some() =>
            {
                self.is_agreed = true;
                return;
            }
            Some(first) => {
                let counter = writes::next_token(first.counter, now.wall);
                buckets.state_on(writes::create(FIRST_BUCKET, counter, table.listed_parents(FIRST_BUCKET)))
            }
            None => buckets.state_instead_of(0),
        };
        self.send(Request::Write(write), cx);
    }
}

/// Whether workers that state no number, as those of earlier versions, seem to be at work with another one.
fn has_other_fleet(table: &TableView, buckets: Buckets) -> bool {
    let (mut end, mut held_end) = (0, 0);
    for (key, entry) in table.iter().filter(|(_, it)| it.state != State::Missing) {
        let Some(number) = bucket_number(key) else { continue };
        end = end.max(number + 1);
        if entry.state == State::Open && !entry.is_free() && !entry.is_expired() {
            held_end = held_end.max(number + 1);
        }
    }
    held_end > buckets.count() || (held_end > 0 && end < buckets.count())
}
