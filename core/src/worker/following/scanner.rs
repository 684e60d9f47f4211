//! Reading a table page by page, and when to read it again.

use crate::{
    Millis,
    base::{
        Id,
        time::{Exchange, back_off},
    },
    store::{Page, Pager, Reply, StoreError, StoreErrorKind},
    worker::{Action, Context},
};

const TRIES_FOR_A_PAGE: u32 = 5;

#[derive(Debug, Default)]
pub(in crate::worker) struct Scanner {
    /// Whether it reads the worker rows, and not the keys.
    is_of_workers: bool,
    /// When it would next scan without being asked.
    regular_at: Millis,
    /// The awaited page and when it was asked for.
    in_flight: Option<(Id, Millis)>,
    /// Where the scan under way continues. A failed page is asked for again a few times, before the whole table.
    pager: Pager,
    started_at: Option<Millis>,
    next_at: Millis,
    /// When something that happened during this scan wants the next.
    wanted_at: Option<Millis>,
    /// No scan starts sooner, so that a slow store is not asked without pause.
    not_before: Millis,
    failures: u32,
    /// When the store stopped answering scans.
    failing_since: Option<Millis>,
}

/// A complete scan.
#[derive(Clone, Copy, Debug)]
pub(in crate::worker) struct Scan {
    pub started_at: Millis,
    /// Whether the store was away for so long that every holder may have lost its leases.
    pub follows_outage: bool,
}

impl Scanner {
    pub fn of_workers() -> Scanner {
        Scanner { is_of_workers: true, ..Scanner::default() }
    }

    pub fn is_idle(&self) -> bool {
        self.started_at.is_none() && self.failures == 0
    }

    fn interval(&self, cx: &Context) -> Millis {
        if self.is_of_workers { cx.timing.watch_interval() } else { cx.timing.scan_interval() }
    }

    pub fn awaits(&self, id: Id) -> bool {
        self.in_flight.is_some_and(|(awaited, _)| awaited == id)
    }

    /// Asks for a scan that starts by `at`.
    pub fn scan_by(&mut self, at: Millis) {
        match self.started_at {
            Some(_) => self.wanted_at = Some(self.wanted_at.map_or(at, |wanted| wanted.min(at))),
            None => self.next_at = self.next_at.min(at.max(self.not_before)),
        }
    }

    pub fn wake_at(&self, cx: &Context) -> Millis {
        match self.in_flight {
            Some((_, sent_at)) if self.is_of_workers => sent_at + cx.timing.request_timeout(),
            Some((_, sent_at)) => sent_at + cx.timing.page_timeout(),
            None if self.is_of_workers || cx.mode.scans_regularly => self.next_at.min(self.regular_at),
            None => self.next_at,
        }
    }

    pub fn timed_out(&self, cx: &Context) -> Option<Id> {
        self.in_flight.filter(|_| self.wake_at(cx) <= cx.now.monotonic).map(|(id, _)| id)
    }

    pub fn send(&mut self, cx: &mut Context) {
        let now = cx.now.monotonic;
        if self.in_flight.is_none() && self.wake_at(cx) <= now {
            self.next_at = now;
            self.regular_at = Millis::MAX;
            let id = cx.new_id();
            self.in_flight = Some((id, now));
            self.started_at.get_or_insert(now);
            let request = self.pager.request();
            cx.push(Action::Send { id, request: if self.is_of_workers { request.on_workers() } else { request } });
        }
    }

    pub fn cancel(&mut self, cx: &mut Context) {
        if let Some((id, _)) = self.in_flight.take() {
            cx.push(Action::Cancel { id });
        }
    }

    /// Takes in the awaited page, which `read` reads. Returns the scan if that was its last page.
    pub fn receive(
        &mut self,
        reply: &Reply,
        cx: &mut Context,
        read: impl FnOnce(&Page, Exchange, &mut Context) -> Result<Option<String>, StoreError>,
    ) -> Result<Option<Scan>, StoreError> {
        let (_, sent_at) = self.in_flight.take().expect("only a reply to the awaited page gets here");
        let now = cx.now.monotonic;
        match self.pager.receive(reply, |page| read(page, Exchange { sent_at, received_at: now }, cx)) {
            Ok(_) => self.failures = 0,
            Err(error) => {
                self.failures += 1;
                self.failing_since.get_or_insert(sent_at);
                // The store's cursor may have expired.
                if self.failures >= TRIES_FOR_A_PAGE && error.kind != StoreErrorKind::Throttled {
                    self.pager = Pager::default();
                    self.started_at = None;
                }
                let delay = back_off(cx.timing.handoff_poll_interval(), self.failures, self.interval(cx));
                self.next_at = cx.jittered(delay);
                return Err(error);
            }
        }
        if !self.pager.is_at_start() {
            return Ok(None);
        }

        let started_at = self.started_at.take().unwrap_or(sent_at);
        let (interval, jitter) = (self.interval(cx), self.interval(cx) / 12);
        let rest = (now - started_at).min(interval);
        self.not_before = now + rest.max(cx.timing.handoff_poll_interval() / 4);
        self.next_at = Millis::MAX;
        self.regular_at = self.not_before.max(started_at + cx.rng.between(interval - jitter, interval + jitter));
        if let Some(at) = self.wanted_at.take() {
            self.scan_by(at);
        }
        let follows_outage = self.failing_since.take().is_some_and(|since| now - since >= cx.timing.scan_interval());
        Ok(Some(Scan { started_at, follows_outage }))
    }
}
