//! A small HTTP server that only reads.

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
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Semaphore,
};

use crate::failure::Failure;

pub const TEXT: &str = "text/plain; charset=utf-8";
pub const JSON: &str = "application/json";
/// Connections must not use up the descriptors that the store and the commands need.
const MOST_CONNECTIONS: usize = 64;
const BACKLOG: u32 = 128;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// `HOST:PORT`, or `:PORT` for every interface, on IPv4 and IPv6.
pub fn address(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok() && !text.contains('/')) {
        Some(_) => Ok(text.to_owned()),
        None => Err("write HOST:PORT, such as 127.0.0.1:9464, or :PORT for every interface; a port is 0 to 65535"),
    }
}

pub async fn listen(address: &str) -> Result<TcpListener, Failure> {
    bind(address).await.map_err(|error| {
        Failure::Usage(format!("cannot listen on {address:?}: {error}; give --listen a free port of this machine"))
    })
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

/// Serves until the process ends. Each connection has one request, and lasts for `longest` at most.
pub async fn serve<F>(
    listener: TcpListener,
    longest: Duration,
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) where
    F: Future<Output = Response<String>> + Send + 'static,
{
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        let answer = answer.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let answered = [Method::GET, Method::HEAD].contains(request.method()).then(|| answer(request));
            async move {
                Ok::<_, Infallible>(match answered {
                    Some(answered) => answered.await,
                    None => respond(StatusCode::METHOD_NOT_ALLOWED, TEXT, "this server only reads; use GET\n".into()),
                })
            }
        });
        tokio::spawn(async move {
            let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            _ = tokio::time::timeout(longest, connection).await;
            drop(place);
        });
    }
}

pub fn respond(status: StatusCode, kind: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = [(CONTENT_TYPE, kind), (ALLOW, "GET, HEAD")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
