//! Finding the fleet's fan-out consumer of a stream, and registering it if it is missing. It is never deregistered.

use super::{Call, KinesisError, KinesisErrorKind, Operation, Response, api::unreadable};

/// Kinesis refuses with the same code when it is asked too often and when the stream has too many consumers.
const MOST_REFUSALS: u32 = 10;

#[derive(Debug, Default)]
pub(super) struct Registration {
    /// The consumer that was last found active.
    pub arn: Option<String>,
    /// Whether nothing has cast doubt on that since.
    pub is_confirmed: bool,
    refusals: u32,
}

impl Registration {
    /// `consumer` is a name or an ARN.
    pub fn call(operation: Operation, stream_arn: &str, consumer: &str) -> Call {
        let name = if consumer.starts_with("arn:") { "ConsumerARN" } else { "ConsumerName" };
        Call::plain(
            operation,
            Some(stream_arn),
            &[("StreamARN", Some(stream_arn.into())), (name, Some(consumer.into()))],
        )
    }

    /// Returns the next operation. Without one the consumer is confirmed, or must be described again later.
    pub fn receive(
        &mut self,
        operation: Operation,
        (stream_arn, consumer): (&str, &str),
        response: &Response,
    ) -> Result<Option<Operation>, KinesisError> {
        let is_named = !consumer.starts_with("arn:");
        let invalid = |message| Err(KinesisError::new(KinesisErrorKind::Invalid, message));
        if !is_named && !consumer.starts_with(&format!("{stream_arn}/consumer/")) {
            return invalid(format!("{consumer:?} is no consumer of {stream_arn:?}; give one of its own, or a name"));
        }
        let is_describing = operation == Operation::DescribeStreamConsumer;
        let body = match response.open(stream_arn, operation) {
            Ok(body) => body,
            Err(_) if is_describing && is_named && response.is("ResourceNotFoundException") => {
                return Ok(Some(Operation::RegisterStreamConsumer));
            }
            // A peer was quicker.
            Err(_) if response.is("ResourceInUseException") => return Ok(None),
            Err(error) => {
                self.refusals += u32::from(!is_describing && error.kind == KinesisErrorKind::Throttled);
                return if self.refusals >= MOST_REFUSALS { invalid(error.message) } else { Err(error) };
            }
        };
        let found = body.object(if is_describing { "ConsumerDescription" } else { "Consumer" }).unwrap_or_default();
        let arn = found.owned("ConsumerARN").ok_or_else(|| unreadable(stream_arn, operation))?;
        if found.string("ConsumerStatus").is_some_and(|status| status == "ACTIVE") {
            *self = Registration { arn: Some(arn), is_confirmed: true, refusals: 0 };
        }
        Ok(None)
    }
}
