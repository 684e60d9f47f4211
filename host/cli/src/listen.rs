//! `--listen`: a worker's health and metrics over HTTP.

use std::{
    convert::Infallible,
    io,
    net::{Ipv4Addr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{ALLOW, CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use leasekit::Monitor;
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Semaphore,
};

use crate::failure::Failure;

/// Connections must not use up the descriptors that the store and the commands need.
const MOST_CONNECTIONS: usize = 64;
const BACKLOG: u32 = 128;
const LONGEST_CONNECTION: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// `HOST:PORT`, or `:PORT` for every interface, on IPv4 and IPv6.
pub fn address(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok() && !text.contains('/')) {
        Some(_) => Ok(text.to_owned()),
        None => Err("write HOST:PORT, such as 127.0.0.1:9464, or :PORT for every interface; a port is 0 to 65535"),
    }
}

/// Serves until the process ends.
pub async fn serve(address: &str) -> Result<Monitor, Failure> {
    let listener = bind(address).await.map_err(|error| {
        Failure::Usage(format!("cannot listen on {address:?}: {error}; give --listen a free port of this machine"))
    })?;
    tracing::info!("serving /healthz, /readyz and /metrics on {}", listener.local_addr()?);
    let monitor = Monitor::new();
    tokio::spawn(accept(listener, monitor.clone()));
    Ok(monitor)
}

async fn bind(address: &str) -> io::Result<TcpListener> {
    let Some(Ok(port)) = address.strip_prefix(':').map(str::parse) else { return TcpListener::bind(address).await };
    match bind_both_versions(port) {
        // The machine has no IPv6.
        Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await
        }
        listener => listener,
    }
}

fn bind_both_versions(port: u16) -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v6()?;
    socket2::SockRef::from(&socket).set_only_v6(false)?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv6Addr::UNSPECIFIED, port).into())?;
    socket.listen(BACKLOG)
}

async fn accept(listener: TcpListener, monitor: Monitor) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        let monitor = monitor.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(answer(&request, &monitor))));
            let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            _ = tokio::time::timeout(LONGEST_CONNECTION, connection).await;
            drop(place);
        });
    }
}

fn answer(request: &Request<Incoming>, monitor: &Monitor) -> Response<String> {
    const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";
    let snapshot = monitor.snapshot();
    let check = |is_well| {
        let status = if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        (status, "application/json", snapshot.to_json() + "\n")
    };
    let (status, kind, body) = match request.uri().path() {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
            (StatusCode::METHOD_NOT_ALLOWED, TEXT, "this server only reads; use GET\n".into())
        }
        "/healthz" => check(snapshot.healthy),
        "/readyz" => check(snapshot.ready),
        "/metrics" => (StatusCode::OK, TEXT, snapshot.prometheus()),
        _ => (StatusCode::NOT_FOUND, TEXT, "ask for /healthz, /readyz or /metrics\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = [(CONTENT_TYPE, kind), (ALLOW, "GET, HEAD")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
