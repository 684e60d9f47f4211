//! Keeping the table in step with the streams, in passes: list the shards, scan the rows, check, write.

mod checking;
mod listing;
mod writing;

use super::{
    Failure, KinesisError, KinesisErrorKind, Listing, NoticeKind, Operation, Output, Settings, Shard, Start,
    context::{Answer, Context, InFlight},
    identity::Identity,
    lineage::Lineage,
    pacing,
    registration::Registration,
    rows::Stored,
};
use crate::{
    Millis,
    base::Id,
    store::{Pager, Reply, StoreError, StoreErrorKind, Write},
};

/// Lease durations between audits: two minutes by default, as in KCL.
const AUDIT_DURATIONS: Millis = 12;
/// AWS refuses the signatures of a clock that is further off.
const MOST_CLOCK_SKEW_MS: Millis = 300_000;
/// An unreachable service at start-up is more often a wrong setting than an outage.
const TRIES_AT_START: u32 = 3;

#[derive(Debug, Default)]
pub(super) struct Stream {
    /// What calls name it by: what was given, or for a table the stream that it had at the start.
    pub address: String,
    pub lineage: Lineage,
    pub registration: Registration,
    identity: Option<Identity>,
    needs_listing: bool,
    /// How many pages its last listing had.
    pages: u32,
    /// No listing but an audit's starts sooner.
    relist_at: Millis,
    /// Whether this pass could not list it.
    is_skipped: bool,
    pub is_unordered: bool,
    /// Whether it was deleted or replaced while this consumer ran.
    pub is_gone: bool,
}

impl Stream {
    fn arn(&self) -> &str {
        self.identity.as_ref().map_or("", |identity| &identity.arn)
    }
}

#[derive(Debug, Default)]
enum Phase {
    #[default]
    Idle,
    Describe(usize),
    List(usize, Listing),
    /// A listing goes on at this time.
    Paused(usize, Listing, Millis),
    Scan(Pager, Vec<Stored>),
    /// Kinesis is asked whether a checkpoint of KCL's is one of this stream's.
    Probe(usize, String),
    Register(usize, Operation),
    Write,
}

#[derive(Debug, Default)]
pub(super) struct ShardSyncer {
    pub streams: Vec<Stream>,
    phase: Phase,
    /// Each with the write that it carries, if it is one.
    requests: Vec<(InFlight, Option<Write>)>,
    queue: Vec<Write>,
    /// When the next pass starts. It is set afresh as one starts.
    next_at: Millis,
    /// No pass starts sooner.
    not_before: Millis,
    audit_at: Millis,
    /// When the last audit began, and the share in percent of the fleet's interval that this worker waits after it.
    last_audit: Option<(Millis, Millis)>,
    is_audit: bool,
    /// How many other workers share the limits on listing.
    pub peers: usize,
    scanned_at: Millis,
    /// Passes in a row that left something undone.
    failures: u32,
    /// Whether this pass has left something undone.
    is_incomplete: bool,
    outages: u32,
    is_ready: bool,
    born_at: Option<Millis>,
}

fn check_start(from: Start, latest: Millis) -> Result<(), KinesisError> {
    if matches!(from, Start::Time(time) if time > latest) {
        let message = "the time to start from is in the future; choose a past one, or latest".into();
        return Err(KinesisError::new(KinesisErrorKind::Invalid, message));
    }
    Ok(())
}

impl ShardSyncer {
    pub fn new(settings: &Settings) -> ShardSyncer {
        let stream = |address: &String| {
            let mut stream = Stream { address: address.clone(), ..Stream::default() };
            stream.lineage.is_dynamodb = settings.dynamodb_streams;
            stream
        };
        ShardSyncer { streams: settings.streams.iter().map(stream).collect(), ..ShardSyncer::default() }
    }

    /// The stream and the shard of a lease.
    pub fn locate<'a>(&self, key: &'a str) -> Option<(usize, &'a str)> {
        self.streams.iter().enumerate().find_map(|(at, stream)| Some((at, stream.lineage.keys.shard_id(key)?)))
    }

    /// What the keys of the streams that are read start with.
    pub fn prefixes(&self) -> Vec<String> {
        self.streams.iter().filter(|stream| !stream.is_gone).map(|stream| stream.lineage.keys.prefix()).collect()
    }

    pub fn relist(&mut self, stream: usize) {
        self.streams[stream].needs_listing = true;
        self.next_at = self.next_at.min(self.streams[stream].relist_at);
    }

    /// Sees to it that a shard's children get rows that begin at `start`.
    pub fn close(&mut self, stream: usize, shard: &str, children: Vec<Shard>, start: Start) {
        let stream = &mut self.streams[stream];
        stream.lineage.node(shard).closing = Some(start);
        stream.needs_listing |= !stream.lineage.learn_children(children);
        self.next_at = 0;
    }

    pub fn requests(&self) -> impl Iterator<Item = InFlight> {
        self.requests.iter().map(|(in_flight, _)| *in_flight)
    }

    pub fn wake_at(&self) -> Millis {
        if let Phase::Paused(.., until) = self.phase {
            return until;
        }
        self.requests().map(|in_flight| in_flight.deadline).min().unwrap_or(self.next_at.max(self.not_before))
    }

    /// Starts a pass if one is due.
    pub fn advance(&mut self, cx: &mut Context) -> Result<(), Failure> {
        let now = cx.now.monotonic;
        if self.born_at.is_none() {
            self.born_at = Some(now);
            cx.started_at = cx.now.wall;
            check_start(cx.settings.from, cx.now.wall + MOST_CLOCK_SKEW_MS)?;
        }
        if !matches!(self.phase, Phase::Idle | Phase::Paused(..)) || now < self.wake_at() {
            return Ok(());
        }
        if let Phase::Paused(at, listing, _) = std::mem::take(&mut self.phase) {
            self.list(at, listing, cx);
            return Ok(());
        }
        if let Some((at, percent)) = self.last_audit {
            let pages = self.streams.iter().map(|stream| stream.pages);
            let interval = pacing::audit_interval(cx.settings.dynamodb_streams, self.peers, pages);
            // Only now is it known how many workers there are, if they have started together.
            self.audit_at = self.audit_at.max(at + interval * percent / 100);
        }
        let is_audit = self.audit_at <= now;
        self.is_audit = is_audit;
        if is_audit {
            self.last_audit = Some((now, cx.rng.between(50, 150)));
            self.audit_at =
                now + cx.rng.between(cx.duration * (AUDIT_DURATIONS - 2), cx.duration * (AUDIT_DURATIONS + 2));
        }
        for stream in &mut self.streams {
            stream.needs_listing = (stream.needs_listing || is_audit) && !stream.is_gone;
            stream.is_skipped = stream.is_gone;
        }
        self.next_at = self.audit_at;
        self.is_incomplete = false;
        self.list_from(0, cx);
        Ok(())
    }

    fn enter(&mut self, phase: Phase, in_flight: InFlight) {
        self.phase = phase;
        self.requests.push((in_flight, None));
    }

    /// Takes in the answer to one of [`ShardSyncer::requests`]. An error is the end of the consumer.
    pub fn receive(&mut self, id: Id, answer: &Answer, cx: &mut Context) -> Result<(), Failure> {
        let Some(at) = self.requests().position(|in_flight| in_flight.id == id) else { return Ok(()) };
        let (in_flight, write) = self.requests.swap_remove(at);
        let phase = std::mem::take(&mut self.phase);
        let listing = if let Phase::Describe(at) | Phase::List(at, _) = phase { Some(at) } else { None };
        let outcome = match (phase, answer, write) {
            (Phase::Describe(at), Answer::Kinesis(response), _) => self.described(at, in_flight, response, cx),
            (Phase::List(at, listing), Answer::Kinesis(response), _) => {
                self.listed(at, listing, in_flight, response, cx)
            }
            (Phase::Register(at, operation), Answer::Kinesis(response), _) => {
                self.registered(at, operation, response, cx)
            }
            (Phase::Probe(at, sequence), Answer::Kinesis(response), _) => self.probed(at, &sequence, response, cx),
            (_, Answer::Store(Reply::Failed(error)), _) => Err(error.clone().into()),
            (Phase::Scan(mut pager, mut rows), Answer::Store(reply), _) => {
                match pager.receive(reply, |page| Stored::read_page(page, &mut rows)) {
                    Ok(true) => self.scanned(rows, cx),
                    Ok(false) => {
                        let in_flight = cx.send(pager.request());
                        self.enter(Phase::Scan(pager, rows), in_flight);
                        Ok(())
                    }
                    Err(error) => Err(error.into()),
                }
            }
            (Phase::Write, Answer::Store(Reply::Written(outcome)), Some(write)) => self.written(&write, outcome, cx),
            _ => Err(StoreError::invalid("an answer does not fit its request").into()),
        };
        outcome.or_else(|failure| self.failed(failure, listing, cx))
    }

    fn failed(&mut self, failure: Failure, listing: Option<usize>, cx: &mut Context) -> Result<(), Failure> {
        use KinesisErrorKind::*;
        let kind = match &failure {
            Failure::Kinesis(error) => error.kind,
            Failure::Store(error) if error.kind == StoreErrorKind::Throttled => Throttled,
            Failure::Store(error) if error.is_transient() => Unavailable,
            Failure::Store(_) => Invalid,
        };
        self.outages += u32::from(kind == Unavailable && !self.is_ready);
        let may_pass = kind == Throttled || (kind == Unavailable && self.outages < TRIES_AT_START);
        if let Some(at) = listing.filter(|_| matches!(kind, MissingStream | WrongStream) && self.is_ready) {
            self.streams[at].is_gone = true;
            self.streams[at].is_skipped = true;
            if self.streams.iter().any(|stream| !stream.is_gone) {
                cx.report(NoticeKind::StreamGone, "", format!("reading on without one stream: {failure}"));
                self.list_from(at + 1, cx);
                return Ok(());
            }
        }
        if matches!(kind, MissingStream | WrongStream) || !(self.is_ready || may_pass) {
            return Err(failure);
        }
        cx.report(NoticeKind::CallFailed, "", format!("will sync the shards again: {:?}", failure.to_string()));
        self.is_incomplete = true;
        if let Some(at) = listing {
            (self.streams[at].needs_listing, self.streams[at].is_skipped) = (true, true);
        }
        match listing {
            // One stream's trouble must not hold up the others.
            Some(at) if self.is_ready => self.list_from(at + 1, cx),
            _ => self.end_pass(cx),
        }
        Ok(())
    }

    fn end_pass(&mut self, cx: &mut Context) {
        self.phase = Phase::Idle;
        self.queue.clear();
        for (in_flight, _) in std::mem::take(&mut self.requests) {
            cx.cancel(Some(in_flight));
        }
        if !self.is_incomplete && !std::mem::replace(&mut self.is_ready, true) {
            cx.outputs.push(Output::Ready { prefixes: self.prefixes() });
        }
        for stream in self.streams.iter_mut().filter(|stream| !stream.is_gone) {
            let is_stuck = stream.lineage.nodes.iter().any(|node| node.closing.is_some() && !node.is_closed);
            stream.needs_listing |= is_stuck;
            if stream.needs_listing {
                self.next_at = self.next_at.min(stream.relist_at);
            }
            if stream.lineage.is_disabled {
                self.next_at = self.next_at.min(cx.now.monotonic + cx.duration);
            }
            self.is_incomplete |= is_stuck || stream.lineage.has_unconfirmed_hole;
        }
        self.failures = if self.is_incomplete { self.failures + 1 } else { 0 };
        self.not_before = cx.retry_at(200, self.failures, cx.duration);
        if self.is_incomplete {
            self.next_at = 0;
        }
    }
}
