//! Measuring a shard's lag without consuming it. Send each `call`, and pass what comes back to `receive`.

use super::{
    Call, KinesisError, Operation, Response,
    api::{Seek, unreadable},
    dynamodb, is_dynamodb_arn,
};
use crate::{Millis, lease::Position};

/// DynamoDB Streams never says that a page is the newest, so this many empty ones count as that.
const EMPTY_PAGES: u32 = 10;

/// Measures how far a position is behind the newest record of its shard, or on DynamoDB Streams the next record's age.
#[derive(Debug)]
pub struct LagProbe {
    stream: String,
    call: Call,
    pages: u32,
}

impl LagProbe {
    /// Starts on a lease's position, which must be a sequence number, `TRIM_HORIZON` or, on Kinesis, `LATEST`.
    pub fn new(stream: &str, shard: &str, position: &Position) -> LagProbe {
        let call = match is_dynamodb_arn(stream) {
            true => dynamodb::iterator(stream, shard, Some(Seek::Position(position))),
            false => Call::iterator(stream, shard, Seek::Position(position)),
        };
        LagProbe { stream: stream.to_owned(), call, pages: 0 }
    }

    /// The same for a lease's checkpoint as text. `None` for a start that stands for a time which only its consumer knows.
    pub(crate) fn of_checkpoint(stream: &str, shard: &str, checkpoint: &str) -> Option<LagProbe> {
        let position = checkpoint.parse::<Position>().ok();
        let position = position.filter(|position| !matches!(position.sequence(), "AT_TIMESTAMP" | "LATEST"))?;
        Some(LagProbe::new(stream, shard, &position))
    }

    /// The next call.
    pub fn call(&self) -> Call {
        self.call.clone()
    }

    /// Returns the lag, once it is known. `wall` is the time.
    pub fn receive(&mut self, response: &Response, wall: Millis) -> Result<Option<Millis>, KinesisError> {
        let page = response.open(&self.stream, self.call.operation)?;
        let unreadable = || unreadable(&self.stream, Operation::GetRecords);
        let is_dynamodb = is_dynamodb_arn(&self.stream);
        let iterator = match self.call.operation {
            Operation::GetShardIterator => page.owned("ShardIterator"),
            _ if !is_dynamodb => return page.scaled("MillisBehindLatest", 1.0).map(Some).ok_or_else(unreadable),
            _ => match dynamodb::read_records(&"".into(), &page).ok_or_else(unreadable)?.first() {
                Some(next) => return Ok(Some(wall.saturating_sub(next.arrived_at_ms))),
                None => page.owned("NextShardIterator").filter(|_| self.pages < EMPTY_PAGES),
            },
        };
        let Some(iterator) = iterator else { return Ok(Some(0)) };
        self.pages += 1;
        // The checkpointed record and the next, or an idle shard would seem as far behind as it has been idle.
        self.call =
            if is_dynamodb { dynamodb::records(&iterator, 1) } else { Call::records(&self.stream, &iterator, 2) };
        Ok(None)
    }
}
