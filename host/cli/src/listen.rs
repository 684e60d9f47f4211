//! `--listen`: a worker's health and metrics over HTTP.

use std::{future::ready, time::Duration};

use hyper::{Response, StatusCode};
use leasekit::Monitor;

use crate::{
    failure::Failure,
    http::{self, JSON, TEXT, respond},
};

const LONGEST_CONNECTION: Duration = Duration::from_secs(5);

/// Serves until the process ends.
pub async fn serve(address: &str) -> Result<Monitor, Failure> {
    let (listener, monitor) = (http::listen(address).await?, Monitor::new());
    tracing::info!("serving /livez, /healthz, /readyz and /metrics on {}", listener.local_addr()?);
    let shown = monitor.clone();
    tokio::spawn(http::serve(listener, LONGEST_CONNECTION, move |request| ready(answer(request.uri().path(), &shown))));
    Ok(monitor)
}

fn answer(path: &str, monitor: &Monitor) -> Response<String> {
    let snapshot = monitor.snapshot();
    let check = |is_well| {
        respond(if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, JSON, snapshot.to_json() + "\n")
    };
    match path {
        "/livez" => check(snapshot.live),
        "/healthz" => check(snapshot.healthy),
        "/readyz" => check(snapshot.ready),
        "/metrics" => respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", snapshot.prometheus()),
        _ => respond(StatusCode::NOT_FOUND, TEXT, "ask for /livez, /healthz, /readyz or /metrics\n".into()),
    }
}
