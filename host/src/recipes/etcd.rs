//! HTTP to etcd's JSON gateway. The core writes the requests and reads the responses.

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, stream};
use leasekit_core::lock::{self as core, HttpCall, Reply, Request};
use reqwest::{Certificate, Client, Identity, Response, header::AUTHORIZATION, redirect::Policy};
use tokio::time::Instant;

use super::{
    backend::{Backend, Connection, MISMATCH, Replies, Transport, unavailable},
    without_user,
};
use crate::{
    base::{error::describe_chain, panics::locked},
    store::{StoreError, StoreErrorKind, async_trait},
};

/// An etcd cluster with these client URLs, such as `https://etcd-1:2379`. After a failure the next one is used.
///
/// A lock takes turns with `etcdctl lock`, and an election with `etcdctl elect`.
pub fn etcd(endpoints: impl IntoIterator<Item = impl Into<String>>) -> Etcd {
    let cluster = core::Etcd { endpoints: endpoints.into_iter().map(Into::into).collect(), ..core::Etcd::default() };
    Etcd { cluster, ca: None, identity: None, client: Arc::default() }
}

/// The back end from [`etcd`]. Clones share their connections.
#[derive(Clone)]
pub struct Etcd {
    cluster: core::Etcd,
    ca: Option<Vec<u8>>,
    identity: Option<Vec<u8>>,
    client: SharedClient,
}

type SharedClient = Arc<Mutex<Option<Client>>>;

/// A request that is given up sooner says nothing about its connection.
const SILENCE: Duration = Duration::from_millis(250);

/// Discards the client if a request is given up unanswered. Its idle connections may be just as dead, and each would
/// cost a timeout to find out.
struct Unanswered(SharedClient, Option<Instant>);

impl Drop for Unanswered {
    fn drop(&mut self) {
        if self.1.is_some_and(|sent_at| sent_at.elapsed() > SILENCE) {
            locked(&self.0).take();
        }
    }
}

impl Etcd {
    /// Authenticates as this user.
    pub fn user(mut self, user: impl Into<String>, password: impl Into<String>) -> Etcd {
        self.cluster.user = Some(user.into());
        self.cluster.password = password.into();
        self
    }

    /// Trusts these authorities, in PEM, instead of the system's.
    pub fn ca(self, pem: impl Into<Vec<u8>>) -> Etcd {
        Etcd { ca: Some(pem.into()), client: Arc::default(), ..self }
    }

    /// Shows this client certificate, with its private key, both in PEM.
    pub fn client_certificate(self, cert: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Etcd {
        Etcd { identity: Some([cert.as_ref(), b"\n", key.as_ref()].concat()), client: Arc::default(), ..self }
    }

    fn client(&self) -> Result<Client, StoreError> {
        let mut client = locked(&self.client);
        match &*client {
            Some(client) => Ok(client.clone()),
            None => Ok(client.insert(self.build()?).clone()),
        }
    }

    fn build(&self) -> Result<Client, StoreError> {
        let invalid = |message| StoreError::new(StoreErrorKind::Invalid, message);
        let mut builder = Client::builder().redirect(Policy::none()).no_proxy().http1_only();
        if let Some(pem) = &self.ca {
            let authorities = Certificate::from_pem_bundle(pem).ok().filter(|found| !found.is_empty());
            builder = builder
                .tls_certs_only(authorities.ok_or(invalid("etcd's CA has no certificate; give it in PEM".into()))?);
        } else if !self.cluster.endpoints.iter().any(|endpoint| endpoint.starts_with("https:")) {
            // Loading the system's authorities takes time, and fails in a container that has none.
            builder = builder.tls_certs_only([]);
        }
        if let Some(pem) = &self.identity {
            let fault = |_| invalid("etcd's client certificate or its key is unreadable; give both in PEM".into());
            builder = builder.identity(Identity::from_pem(pem).map_err(fault)?);
        }
        builder.build().map_err(|error| invalid(format!("etcd's TLS settings cannot work: {}", describe_chain(&error))))
    }
}

impl fmt::Debug for Etcd {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let endpoints: Vec<&str> = self.cluster.endpoints.iter().map(|endpoint| without_user(endpoint)).collect();
        out.debug_struct("Etcd").field("endpoints", &endpoints).finish_non_exhaustive()
    }
}

impl From<Etcd> for Backend {
    fn from(etcd: Etcd) -> Backend {
        Backend(Arc::new(etcd))
    }
}

#[async_trait]
impl Transport for Etcd {
    fn protocol(&self) -> core::Backend {
        core::Backend::Etcd(self.cluster.clone())
    }

    async fn connect(self: Arc<Self>) -> Result<Connection, StoreError> {
        self.client()?;
        Ok(Box::new(move |request| {
            let Request::Http(call) = request else { unreachable!("{MISMATCH}") };
            match self.client() {
                Ok(client) => post(&client, call, Unanswered(self.client.clone(), Some(Instant::now()))),
                Err(error) => stream::iter([Reply::Failed(unavailable(error.message))]).boxed(),
            }
        }))
    }
}

fn failure(error: reqwest::Error) -> Reply {
    Reply::Failed(unavailable(describe_chain(&error.without_url())))
}

fn post(
    client: &Client,
    HttpCall { url, body, authorization, stream }: HttpCall,
    mut unanswered: Unanswered,
) -> Replies {
    let mut request = client.post(url).body(body);
    if let Some(token) = authorization {
        request = request.header(AUTHORIZATION, token);
    }
    let replies = async move {
        let response = request.send().await;
        unanswered.1 = None;
        drop(unanswered);
        let response = response?;
        let status = response.status().as_u16();
        if stream {
            return Ok(stream::unfold(Some(response), next_chunk).boxed());
        }
        Ok(stream::iter([Reply::Http { status, body: response.bytes().await?.into() }]).boxed())
    };
    replies
        .map(|replies| replies.unwrap_or_else(|error| stream::iter([failure(error)]).boxed()))
        .flatten_stream()
        .boxed()
}

async fn next_chunk(response: Option<Response>) -> Option<(Reply, Option<Response>)> {
    let mut response = response?;
    Some(match response.chunk().await {
        Ok(Some(chunk)) => (Reply::Http { status: response.status().as_u16(), body: chunk.into() }, Some(response)),
        Ok(None) => (Reply::Failed(unavailable("the stream ended")), None),
        Err(error) => (failure(error), None),
    })
}
