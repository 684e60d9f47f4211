//! The reading of streams: one syncer, a reader for each held shard, and the memory that the readers share.

use super::{
    Cue, Failure, Output, Settings,
    context::{Answer, Context, InFlight, Outcome},
    reader::Reader,
    syncer::ShardSyncer,
};
use crate::{
    Millis, Now,
    base::sort::sorted,
    base::{Id, Machine, Step, hash::Rng},
};

const DEFAULT_BUFFERED_BYTES: u64 = 64 << 20;
/// How many reads of one record may be under way beyond the memory for records.
const MAX_TRICKLES: usize = 16;
/// How long a consumer that has never read may be refused. New permissions take a moment to reach every server.
const DENIED_AT_START_MS: Millis = 2_000;
/// A consumer's ids start here, so that they never meet those of the worker around it.
pub(super) const FIRST_ID: Id = 1 << 52;

/// Keeps a lease table in step with some streams, and reads the shards that a worker holds.
#[derive(Debug)]
pub(super) struct Consumer {
    cx: Context,
    syncer: ShardSyncer,
    readers: Vec<Reader>,
    slowest_lag_ms: Option<Millis>,
    has_read: bool,
    has_failed: bool,
}

impl Consumer {
    /// Whether it holds shards, and can read none of them.
    pub fn is_starved(&self, now: Millis) -> bool {
        !self.readers.is_empty() && self.readers.iter().all(|reader| reader.is_starved(now, self.cx.duration))
    }

    /// A consumer. `seed` is for jitter.
    pub fn new(settings: Settings, seed: u64) -> Consumer {
        let duration = settings.worker.timing().duration.max(1000);
        let (syncer, now, rng) = (ShardSyncer::new(&settings), Now::default(), Rng(seed));
        let cx = Context {
            now,
            settings,
            duration,
            started_at: 0,
            rng,
            outputs: Vec::new(),
            outcomes: Vec::new(),
            last_id: FIRST_ID,
        };
        Consumer { cx, syncer, readers: Vec::new(), slowest_lag_ms: None, has_read: false, has_failed: false }
    }

    /// Says how many other workers read the same streams.
    pub fn set_peers(&mut self, peers: usize) {
        self.syncer.peers = peers;
    }

    /// What came of batches and reads during the last step.
    pub fn take_outcomes(&mut self) -> Vec<(Id, Outcome)> {
        std::mem::take(&mut self.cx.outcomes)
    }

    /// What the keys of the streams that are still read start with.
    pub fn prefixes(&self) -> Vec<String> {
        self.syncer.prefixes()
    }

    fn handle(&mut self, input: Cue) -> Result<(), Failure> {
        let find = |id: Id| self.readers.iter().position(|reader| reader.id == id);
        match input {
            Cue::Tick => {}
            Cue::Responded { id, response } => self.answered(id, &Answer::Kinesis(response))?,
            Cue::Replied { id, reply } => self.answered(id, &Answer::Store(reply))?,
            Cue::Held { reader, key, cursor } => match (self.syncer.locate(&key), cursor.parse()) {
                (Some((stream, shard)), Ok(at)) => {
                    self.readers.push(Reader::open(reader, &key, stream, shard, at, &mut self.cx));
                }
                _ => self.cx.outputs.push(Output::Release { reader, error: Some("it is not a Kinesis shard".into()) }),
            },
            Cue::Handled { reader, error, checkpoints } => {
                if let Some(at) = find(reader) {
                    let furthest = checkpoints.iter().filter_map(|text| text.parse().ok()).max();
                    self.readers[at].handled(error, furthest, &mut self.cx);
                }
            }
            Cue::WindUp { reader } => {
                if let Some(at) = find(reader) {
                    self.readers[at].wind_up(&mut self.cx);
                }
            }
            Cue::Ended { reader } => {
                if let Some(mut reader) = find(reader).map(|at| self.readers.swap_remove(at)) {
                    reader.stop_fetching(&mut self.cx);
                    let node = self.syncer.streams[reader.stream].lineage.node(&reader.shard);
                    node.closing = None;
                    node.is_closed = false;
                }
            }
        }
        Ok(())
    }

    fn answered(&mut self, id: Id, answer: &Answer) -> Result<(), Failure> {
        match self.readers.iter_mut().find(|reader| reader.in_flight.is_some_and(|in_flight| in_flight.id == id)) {
            Some(reader) => reader.receive(answer, &mut self.syncer, &mut self.cx),
            None => self.syncer.receive(id, answer, &mut self.cx)?,
        }
        Ok(())
    }

    fn overdue(&self) -> Option<InFlight> {
        let mut requests = self.readers.iter().filter_map(|reader| reader.in_flight).chain(self.syncer.requests());
        requests.find(|in_flight| in_flight.deadline <= self.cx.now.monotonic)
    }

    fn advance(&mut self) -> Result<(), Failure> {
        while let Some(in_flight) = self.overdue() {
            self.cx.cancel(Some(in_flight));
            self.answered(in_flight.id, &in_flight.late())?;
        }
        self.has_read = self.has_read || self.readers.iter().any(Reader::has_read);
        for reader in &mut self.readers {
            if let Some((error, since)) = &reader.denied
                && !self.has_read
                && self.cx.now.monotonic >= since + DENIED_AT_START_MS
            {
                return Err(error.clone().into());
            }
            reader.advance(&mut self.syncer, &mut self.cx);
        }
        let lag_ms = self.readers.iter().filter_map(|reader| reader.reported_lag_ms).max();
        if std::mem::replace(&mut self.slowest_lag_ms, lag_ms) != lag_ms {
            self.cx.outputs.push(Output::SlowestLag { lag_ms });
        }
        self.fetch();
        self.trickle();
        self.syncer.advance(&mut self.cx)
    }

    /// Sends the calls that are due while memory lasts: idle handlers first, and then whoever has waited longest.
    fn fetch(&mut self) {
        let now = self.cx.now.monotonic;
        let budget = self.cx.settings.max_buffered_bytes.unwrap_or(DEFAULT_BUFFERED_BYTES);
        loop {
            let wishes = self.readers.iter().enumerate().filter_map(|(at, it)| Some((it.wants_to_fetch()?, at)));
            let Some(((is_ahead, _), at)) = wishes.filter(|((_, due_at), _)| *due_at <= now).min() else { return };
            let used: u64 = self.readers.iter().map(Reader::bytes).sum();
            let needed = self.readers[at].worst_case(now);
            // Half is kept from fetching ahead, or a few slow handlers would soon have it all.
            if used == 0 || needed == 0 || used + needed <= budget >> u32::from(is_ahead) {
                self.readers[at].fetch(false, &self.syncer, &mut self.cx);
            } else if is_ahead || !self.readers.iter_mut().any(|reader| reader.shed(&mut self.cx)) {
                return;
            }
        }
    }

    /// Lets idle handlers have one record at a time while others use the memory, within a quarter as much again.
    fn trickle(&mut self) {
        let now = self.cx.now.monotonic;
        let budget = self.cx.settings.max_buffered_bytes.unwrap_or(DEFAULT_BUFFERED_BYTES);
        let trickling = || self.readers.iter().filter(|reader| reader.is_trickling);
        let mut used = trickling().map(Reader::bytes).sum::<u64>();
        let room = MAX_TRICKLES.saturating_sub(trickling().filter(|reader| reader.in_flight.is_some()).count());
        let starved = self.readers.iter().enumerate().filter_map(|(index, it)| Some((it.trickles_at()?, index)));
        for (_, index) in sorted(starved.filter(|(at, _)| *at <= now)).into_iter().take(room) {
            let reader = &mut self.readers[index];
            if used > budget / 4 {
                return;
            }
            reader.fetch(true, &self.syncer, &mut self.cx);
            used += reader.bytes();
        }
    }
}

impl Machine for Consumer {
    type Input = Cue;
    type Action = Output;

    fn step(&mut self, now: Now, input: Cue) -> Step<Output> {
        self.cx.now = Now { monotonic: now.monotonic.max(self.cx.now.monotonic), ..now };
        if !self.has_failed
            && let Err(failure) = self.handle(input).and_then(|()| self.advance())
        {
            self.has_failed = true;
            self.cx.outputs.push(Output::Failed { failure });
        }
        let readers = self.readers.iter().map(|reader| reader.wake_at(self.cx.now.monotonic));
        let wake_at = readers.fold(self.syncer.wake_at(), Millis::min);
        Step { actions: std::mem::take(&mut self.cx.outputs), wake_at: (!self.has_failed).then_some(wake_at) }
    }
}
