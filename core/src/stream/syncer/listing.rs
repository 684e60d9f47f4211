//! The start of a pass: finding out what each stream is, and which shards it has.

use super::{Phase, ShardSyncer, Stream, check_start};
use crate::{
    Millis,
    store::Pager,
    stream::{
        Call, Failure, Listing, NoticeKind, Response,
        context::{Context, InFlight},
        identity::{Identity, wrong_stream},
        pacing::{self, PAGE_INTERVAL_MS},
        rows::StreamKeys,
    },
};

/// Kinesis tells its time in whole seconds, and a program may start from "now" by its own clock.
const FUTURE_TOLERANCE_MS: Millis = 5_000;

impl ShardSyncer {
    /// One stream at a time, because the limit on describing streams is the account's.
    pub(super) fn list_from(&mut self, first: usize, cx: &mut Context) {
        let is_due = |it: &Stream| it.needs_listing && (self.is_audit || it.relist_at <= cx.now.monotonic);
        match (first..self.streams.len()).find(|at| is_due(&self.streams[*at])) {
            Some(at) => {
                self.streams[at].needs_listing = false;
                let address = &self.streams[at].address;
                match cx.settings.dynamodb_streams {
                    true => self.list(at, Listing::dynamodb(address), cx),
                    false => self.enter(Phase::Describe(at), cx.call(Call::describe(address))),
                }
            }
            None => {
                self.scanned_at = cx.now.monotonic;
                self.enter(Phase::Scan(Pager::default(), Vec::new()), cx.send(Pager::default().request()));
            }
        }
    }

    pub(super) fn list(&mut self, at: usize, listing: Listing, cx: &mut Context) {
        let in_flight = cx.call(listing.call());
        self.enter(Phase::List(at, listing), in_flight);
    }

    pub(super) fn described(
        &mut self,
        at: usize,
        in_flight: InFlight,
        response: &Response,
        cx: &mut Context,
    ) -> Result<(), Failure> {
        self.identify(at, Identity::read(&cx.settings.streams[at], response)?, in_flight, response, cx)?;
        let (stream, name) = (&mut self.streams[at], &cx.settings.streams[at]);
        let is_unordered = Identity::is_unordered(name, response);
        if is_unordered && !stream.is_unordered {
            let message = format!("{name:?} does not choose shards by partition key, so a key's records have no order");
            cx.report(NoticeKind::Unordered, "", message);
        }
        stream.is_unordered = is_unordered;
        self.list(at, Listing::new(&cx.settings.streams[at]), cx);
        Ok(())
    }

    fn identify(
        &mut self,
        at: usize,
        identity: Identity,
        in_flight: InFlight,
        response: &Response,
        cx: &mut Context,
    ) -> Result<(), Failure> {
        let stream = &mut self.streams[at];
        match &stream.identity {
            Some(known) if *known != identity => {
                let keys = StreamKeys { identity: identity.text(), ..StreamKeys::default() };
                return Err(wrong_stream(&format!("{:?}", known.text()), &keys).into());
            }
            Some(_) => {}
            None => {
                // The header has whole seconds, so it only replaces a clock that is plainly wrong.
                let (now, wall) = (cx.now.monotonic, cx.now.wall);
                if let Response::Http { date: Some(date), .. } = *response
                    && (wall < date || wall - date > 1000 + now - in_flight.sent_at)
                {
                    cx.started_at = date.saturating_sub(now - self.born_at.unwrap_or(now));
                }
                stream.lineage.keys.identity = identity.text();
                stream.identity = Some(identity);
                let kinesis_time = cx.started_at + now - self.born_at.unwrap_or(now);
                check_start(cx.settings.from, kinesis_time + FUTURE_TOLERANCE_MS)?;
            }
        }
        Ok(())
    }

    pub(super) fn listed(
        &mut self,
        at: usize,
        mut listing: Listing,
        in_flight: InFlight,
        response: &Response,
        cx: &mut Context,
    ) -> Result<(), Failure> {
        if let Some(pause) = listing.pause_after(response) {
            self.phase = Phase::Paused(at, listing, cx.now.monotonic + cx.rng.between(pause, 2 * pause));
            return Ok(());
        }
        let Some(shards) = listing.receive(response)? else {
            match cx.settings.dynamodb_streams && listing.pages > 0 {
                true => self.phase = Phase::Paused(at, listing, in_flight.sent_at + PAGE_INTERVAL_MS),
                false => self.list(at, listing, cx),
            }
            return Ok(());
        };
        if cx.settings.dynamodb_streams {
            self.identify(at, Identity::of_dynamodb(listing.stream()), in_flight, response, cx)?;
        }
        let stream = &mut self.streams[at];
        listing.stream().clone_into(&mut stream.address);
        stream.pages = listing.pages;
        if cx.settings.dynamodb_streams && !self.is_audit {
            stream.relist_at = cx.now.monotonic + pacing::relist_interval(self.peers, listing.pages);
        }
        stream.lineage.is_disabled = listing.is_disabled;
        stream.lineage.listed(shards, cx.now.wall);
        self.list_from(at + 1, cx);
        Ok(())
    }
}
