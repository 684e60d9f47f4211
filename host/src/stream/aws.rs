//! What the clients of both AWS services share, and looking at a stream through one.

use std::time::Duration;

use leasekit_core::stream::{KinesisError, LagProbe, Listing, Response, Shard};

use super::transport::{Transport, next};
use crate::base::{aws, clock::Clock};

pub const NO_REGION: (&str, &str) = ("NoRegion", "the client has no region");

pub fn response(outcome: Result<aws::Response, aws::Unanswered>) -> Response {
    match outcome {
        Ok((status, body, date)) => Response::Http { status, body, date },
        Err((code, detail)) => Response::Unanswered { code: code.into(), detail },
    }
}

pub async fn list(client: &dyn Transport, listing: &mut Listing) -> Result<Vec<Shard>, KinesisError> {
    loop {
        let response = next(&mut client.send(listing.call())).await;
        if let Some(pause) = listing.pause_after(&response) {
            tokio::time::sleep(Duration::from_millis(pause)).await;
        } else if let Some(shards) = listing.receive(&response)? {
            return Ok(shards);
        }
    }
}

pub async fn measure(client: &dyn Transport, mut probe: LagProbe) -> Result<Duration, KinesisError> {
    loop {
        let response = next(&mut client.send(probe.call())).await;
        if let Some(lag_ms) = probe.receive(&response, Clock::start().now().wall)? {
            return Ok(Duration::from_millis(lag_ms));
        }
    }
}
