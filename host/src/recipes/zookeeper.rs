//! The core's calls, made with `zookeeper-client` in a session that contenders share.

use std::{
    collections::HashMap,
    fmt,
    net::ToSocketAddrs,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, Shared},
    stream,
};
use leasekit_core::{
    Millis,
    lock::{
        self as core, Reply, Request, ZookeeperAnswer, ZookeeperCall, ZookeeperOperation::*, zookeeper_code as code,
    },
};
use tokio_util::sync::CancellationToken;
use zookeeper_client::{Acls, Client, CreateMode, Error, EventType, OneshotWatcher, SessionState};

use super::{
    backend::{Backend, Connection, MISMATCH, Replies, Transport, unavailable},
    without_user,
};
use crate::{
    base::{clock::millis, panics::locked},
    store::{StoreError, StoreErrorKind, async_trait},
};

/// A ZooKeeper ensemble, such as `zk-1:2181,zk-2:2181` or `zk-1:2181/chroot`.
///
/// A lock takes turns with Curator's `InterProcessSemaphoreMutex`, and an election with its `LeaderLatch`.
pub fn zookeeper(servers: impl Into<String>) -> Zookeeper {
    Zookeeper { servers: servers.into(), digest: None, has_open_acl: false, sessions: Arc::default() }
}

/// The back end from [`zookeeper`]. Clones share one session for each lease duration, until the last is dropped.
#[derive(Clone)]
pub struct Zookeeper {
    servers: String,
    digest: Option<String>,
    has_open_acl: bool,
    sessions: Arc<Mutex<HashMap<Millis, Connecting>>>,
}

type Connecting = Shared<BoxFuture<'static, Result<Arc<Session>, Error>>>;

struct Session {
    /// The client ends its session when its last clone is dropped.
    client: Mutex<Option<Client>>,
    closed: CancellationToken,
}

impl Session {
    fn client(&self) -> Result<Client, Error> {
        locked(&self.client).clone().filter(|client| !client.state().is_terminated()).ok_or(Error::SessionExpired)
    }

    fn close(&self) {
        let client = locked(&self.client).take();
        self.closed.cancel();
        if let (Some(client), Ok(runtime)) = (client, tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move {
                let linger_ms =
                    leasekit_core::lock::zookeeper_linger_ms(crate::base::clock::millis(client.session_timeout()));
                tokio::time::sleep(Duration::from_millis(linger_ms)).await;
                drop(client);
            });
        }
    }
}

impl Zookeeper {
    /// Authenticates as this user, with the `digest` scheme. Only that user can use the nodes that leasekit creates.
    pub fn user(self, user: impl Into<String>, password: impl Into<String>) -> Zookeeper {
        Zookeeper { digest: Some(user.into() + ":" + &password.into()), sessions: Arc::default(), ..self }
    }

    /// Leaves those nodes open to all, for contenders that have other users or none.
    pub fn open_acl(self) -> Zookeeper {
        Zookeeper { has_open_acl: true, ..self }
    }

    fn acl(&self) -> Acls<'static> {
        if self.digest.is_some() && !self.has_open_acl { Acls::creator_all() } else { Acls::anyone_all() }
    }

    /// The client knows no such form, and would show it in its log.
    fn has_user_in_servers(&self) -> bool {
        self.servers.split('/').next().is_some_and(|hosts| hosts.contains('@'))
    }

    fn session(&self, timeout_ms: Millis) -> Connecting {
        let mut sessions = locked(&self.sessions);
        let is_over = |session: &Result<Arc<Session>, Error>| !session.as_ref().is_ok_and(|it| it.client().is_ok());
        sessions.retain(|_, session| !session.peek().is_some_and(is_over));
        let connect = || {
            let mut connector =
                Client::connector().with_session_timeout(Duration::from_millis(timeout_ms)).with_fail_eagerly();
            if let Some(digest) = &self.digest {
                connector = connector.with_auth("digest", digest.as_bytes());
            }
            let servers = self.servers.clone();
            let session =
                |client| Arc::new(Session { client: Mutex::new(Some(client)), closed: CancellationToken::new() });
            async move { connector.connect(&servers).await.map(session) }.boxed().shared()
        };
        sessions.entry(timeout_ms).or_insert_with(connect).clone()
    }

    /// The client does not say why it reached no server. This is the failure if none of their names is known.
    async fn unknown_hosts(&self) -> Option<Reply> {
        let servers = self.servers.split('/').next()?.to_owned();
        let look_up = move || {
            let fault = |server: &str| {
                let host = server.rsplit_once(':').map_or(server, |(host, _)| host).trim_matches(['[', ']']);
                let fault = (host, 0).to_socket_addrs().err()?;
                Some(unavailable(format!("{fault} at {server:?}; check the servers")))
                    .filter(StoreError::is_wrong_address)
            };
            servers.split(',').map(fault).collect::<Option<Vec<_>>>()?.pop()
        };
        tokio::task::spawn_blocking(look_up).await.ok()?.map(Reply::Failed)
    }

    fn failure(&self, error: Error) -> Reply {
        let code = match error {
            Error::NoNode => code::NO_NODE,
            Error::NoAuth => code::NO_AUTH,
            Error::NoChildrenForEphemerals => code::NO_CHILDREN_FOR_EPHEMERALS,
            Error::NodeExists => code::NODE_EXISTS,
            Error::SessionExpired | Error::ClientClosed => code::SESSION_EXPIRED,
            Error::AuthFailed => code::AUTH_FAILED,
            Error::BadArguments(fault) => {
                let message = format!("{fault} in {:?}; write HOST:PORT,HOST:PORT", without_user(&self.servers));
                return Reply::Failed(StoreError::new(StoreErrorKind::Invalid, message));
            }
            error => {
                return Reply::Failed(unavailable(format!(
                    "{error} at {:?}; check the servers",
                    without_user(&self.servers)
                )));
            }
        };
        Reply::Zookeeper(ZookeeperAnswer { code, ..ZookeeperAnswer::default() })
    }

    /// The answer and then, for a watch, its notification.
    fn replies(self: Arc<Self>, session: Connecting, call: ZookeeperCall) -> Replies {
        let replies = async move {
            let answered = async {
                let session = session.await?;
                let client = session.client()?;
                let found = session.closed.run_until_cancelled(perform(&client, &call, self.acl())).await;
                Ok((found.unwrap_or(Err(Error::SessionExpired))?, session, client))
            };
            let ((mut answer, watcher), session, client) = match answered.await {
                Ok(answered) => answered,
                Err(Error::NoHosts) if let Some(failure) = self.unknown_hosts().await => {
                    return stream::iter([failure]).boxed();
                }
                Err(error) => return stream::iter([self.failure(error)]).boxed(),
            };
            answer.session_timeout_ms = millis(client.session_timeout());
            let notification =
                stream::iter(watcher.map(|watcher| notification(watcher, client, session))).then(|it| it);
            stream::iter([Reply::Zookeeper(answer)]).chain(notification).boxed()
        };
        replies.flatten_stream().boxed()
    }
}

async fn notification(watcher: OneshotWatcher, client: Client, session: Arc<Session>) -> Reply {
    let mut states = client.state_watcher();
    let has_fired = states.state() == SessionState::SyncConnected
        && tokio::select! {
            event = watcher.changed() => event.event_type != EventType::Session,
            _ = states.changed() => false,
            () = session.closed.cancelled() => false,
        };
    if has_fired {
        Reply::Zookeeper(ZookeeperAnswer::default())
    } else {
        Reply::Failed(unavailable("the connection broke"))
    }
}

async fn perform(
    client: &Client,
    call: &ZookeeperCall,
    acl: Acls<'_>,
) -> Result<(ZookeeperAnswer, Option<OneshotWatcher>), Error> {
    let (path, data, mut answer, mut watcher) = (&*call.path, call.data.as_bytes(), ZookeeperAnswer::default(), None);
    let create = async |mode: CreateMode| client.create(path, data, &mode.with_acls(acl)).await;
    match call.operation {
        Connect | Close => {
            let mut states = client.state_watcher();
            if states.state() != SessionState::SyncConnected && states.changed().await != SessionState::SyncConnected {
                return Err(Error::ConnectionLoss);
            }
        }
        CreateParent => _ = create(CreateMode::Container).await?,
        Create => _ = create(CreateMode::Ephemeral).await?,
        Enqueue => {
            let (_, sequence) = create(CreateMode::EphemeralSequential).await?;
            answer.names.push(format!("{}{sequence}", path.rsplit('/').next().unwrap_or_default()));
        }
        Get => {
            let (data, stat) = match call.watch {
                true => {
                    client.get_and_watch_data(path).await.map(|(data, stat, it)| ((data, stat), watcher = Some(it)))?.0
                }
                false => client.get_data(path).await?,
            };
            answer.data = String::from_utf8_lossy(&data).into_owned();
            answer.czxid = stat.czxid.to_string();
        }
        Exists => {
            let (stat, it) = client.check_and_watch_stat(path).await?;
            answer.code = if stat.is_some() { code::OK } else { code::NO_NODE };
            watcher = Some(it);
        }
        List if call.watch => {
            let (names, it) = client.list_and_watch_children(path).await?;
            answer.names = names;
            watcher = Some(it);
        }
        List => answer.names = client.list_children(path).await?,
        Check => _ = client.new_check_writer(path, None)?.commit().await?,
        Set => _ = client.set_data(path, data, None).await?,
        Delete => client.delete(path, None).await?,
    }
    Ok((answer, watcher))
}

impl fmt::Debug for Zookeeper {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Zookeeper").field("servers", &without_user(&self.servers)).finish_non_exhaustive()
    }
}

impl From<Zookeeper> for Backend {
    fn from(zookeeper: Zookeeper) -> Backend {
        Backend(Arc::new(zookeeper))
    }
}

#[async_trait]
impl Transport for Zookeeper {
    fn protocol(&self) -> core::Backend {
        core::Backend::Zookeeper
    }

    async fn connect(self: Arc<Self>) -> Result<Connection, StoreError> {
        if self.has_user_in_servers() {
            let message = "ZooKeeper's servers have a user in them; set the user and the password by themselves";
            return Err(StoreError::new(StoreErrorKind::Invalid, message));
        }
        let mut current = None;
        Ok(Box::new(move |request| {
            let Request::Zookeeper(call) = request else { unreachable!("{MISMATCH}") };
            current.take_if(|_| call.operation == Connect);
            if call.operation == Close && current.is_none() {
                return stream::empty().boxed();
            }
            let session: &Connecting = current.get_or_insert_with(|| self.session(call.session_timeout_ms));
            if let (Close, Some(Ok(session))) = (call.operation, session.peek()) {
                session.close();
            }
            self.clone().replies(session.clone(), call)
        }))
    }
}
