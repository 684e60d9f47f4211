//! Requests to stop.

use std::io;

use leasekit::CancellationToken;
use tokio::signal::unix::{SignalKind, signal};

/// The first SIGTERM or SIGINT cancels `leave`, and the second `hurry`.
pub struct Stop {
    pub leave: CancellationToken,
    pub hurry: CancellationToken,
}

impl Stop {
    pub fn listen() -> io::Result<Stop> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let stop = Stop { leave: CancellationToken::new(), hurry: CancellationToken::new() };
        let stages = [(stop.leave.clone(), "leaving; signal again to hurry"), (stop.hurry.clone(), "hurrying")];
        tokio::spawn(async move {
            for (token, news) in stages {
                tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                }
                tracing::info!("{news}");
                token.cancel();
            }
        });
        Ok(stop)
    }
}
