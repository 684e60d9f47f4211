//! Telling whether a table belongs to a stream.

use super::{
    KinesisError, KinesisErrorKind, Operation, Response,
    api::unreadable,
    dynamodb::Arn,
    rows::{Stored, StreamKeys},
};

/// What tells a stream from every other, and from an earlier one of the same name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Identity {
    pub arn: String,
    /// In seconds from the Unix epoch. A DynamoDB stream has its time in its ARN.
    created_at: u64,
}

impl Identity {
    pub fn of_dynamodb(arn: &str) -> Identity {
        Identity { arn: arn.into(), created_at: 0 }
    }

    pub fn read(stream: &str, response: &Response) -> Result<Identity, KinesisError> {
        let operation = Operation::DescribeStreamSummary;
        let summary = response.open(stream, operation)?.object("StreamDescriptionSummary").unwrap_or_default();
        let (arn, created_at) = (summary.owned("StreamARN"), summary.scaled("StreamCreationTimestamp", 1000.0));
        let (arn, created_at) = arn.zip(created_at).ok_or_else(|| unreadable(stream, operation))?;
        let (kind, state) = match &*summary.string("StreamStatus").unwrap_or_default() {
            "CREATING" => (KinesisErrorKind::Throttled, "created"),
            "DELETING" => (KinesisErrorKind::MissingStream, "deleted"),
            _ => return Ok(Identity { arn, created_at: created_at / 1000 }),
        };
        Err(KinesisError::new(kind, format!("the stream {stream:?} is being {state}")))
    }

    /// Whether the stream spreads records over its shards without regard to their keys.
    pub fn is_unordered(stream: &str, response: &Response) -> bool {
        let summary = response.open(stream, Operation::DescribeStreamSummary).unwrap_or_default();
        let strategy = summary.object("StreamDescriptionSummary").and_then(|it| it.owned("RecordDistributionStrategy"));
        strategy.as_deref() == Some("AUTO")
    }

    /// The stored form.
    pub fn text(&self) -> String {
        Arn::parse(&self.arn)
            .map_or_else(|| format!("{} created at {}", self.arn, self.created_at), |_| self.arn.clone())
    }

    /// KCL lets the application choose the epoch, so an identifier that the table already uses is kept.
    pub fn identifier(&self, rows: &[Stored]) -> String {
        if let Some(arn) = Arn::parse(&self.arn) {
            return arn.identifier();
        }
        let account = self.arn.split(':').nth(4).unwrap_or_default();
        let stem = format!("{account}:{}:", self.arn.rsplit('/').next().unwrap_or_default());
        let own = format!("{stem}{}", self.created_at);
        let mut chosen = &own;
        for used in rows.iter().filter_map(|row| row.lease.as_ref()?.stream.as_ref()) {
            if *used == own {
                return own;
            }
            if used.starts_with(&stem) {
                chosen = used;
            }
        }
        chosen.clone()
    }
}

/// Refuses a table because it belongs to `owner`.
pub(super) fn wrong_stream(owner: &str, keys: &StreamKeys) -> KinesisError {
    let message = format!(
        "the lease table belongs to {owner}, not to the stream {:?}; give each stream and application a table of its \
         own, or delete the old rows",
        keys.identity
    );
    KinesisError::new(KinesisErrorKind::WrongStream, message)
}

/// Refuses a row that names another stream.
pub(super) fn check_row(row: &Stored, keys: &StreamKeys) -> Result<(), KinesisError> {
    match &row.identity {
        Some(identity) if *identity != keys.identity => Err(wrong_stream(&format!("{identity:?}"), keys)),
        _ => Ok(()),
    }
}

/// Refuses a table for a lease that is none of the consumer's.
pub(super) fn foreign_lease_error(row: &Stored, keys: &StreamKeys) -> KinesisError {
    let stream = row.lease.as_ref().and_then(|lease| lease.stream.as_ref());
    let owner = match row.identity.as_ref().or(stream) {
        Some(owner) if stream.is_some() => format!("{owner:?} with multi-stream keys"),
        Some(owner) => format!("{owner:?} with single-stream keys"),
        None => format!("other work, such as the row {:?}", row.key),
    };
    wrong_stream(&owner, keys)
}
