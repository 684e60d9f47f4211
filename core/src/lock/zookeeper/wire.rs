//! The calls that a host makes with its ZooKeeper client.

use serde::{Deserialize, Serialize};

use crate::{
    Millis,
    base::{InvalidSetting, text::excerpt},
    store::{StoreError, StoreErrorKind},
};

/// ZooKeeper's own numbers for the results that a contender tells apart.
pub mod code {
    /// The call succeeded.
    pub const OK: i32 = 0;
    /// The node, or the parent of a new one, does not exist.
    pub const NO_NODE: i32 = -101;
    /// An access list forbids the call.
    pub const NO_AUTH: i32 = -102;
    /// The parent of a new node is ephemeral.
    pub const NO_CHILDREN_FOR_EPHEMERALS: i32 = -108;
    /// The node exists already.
    pub const NODE_EXISTS: i32 = -110;
    /// The session is over, or the client has given it up.
    pub const SESSION_EXPIRED: i32 = -112;
    /// The server refused the credentials.
    pub const AUTH_FAILED: i32 = -115;
}

/// What a [`ZookeeperCall`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum ZookeeperOperation {
    /// Answer once there is a connected session, which other contenders may share. Make every later call in that
    /// session and in order, and never repeat one.
    Connect,
    /// End that session, even if the server cannot be told. Fail all calls and watches in it at once, but keep it alive
    /// for 0.3 of its timeout, so that the other contenders in it can stop before their nodes go.
    Close,
    /// Create a container node or, if the client cannot, a persistent one.
    CreateParent,
    /// Create an ephemeral node.
    Create,
    /// Create an ephemeral sequential node, and answer with its name.
    Enqueue,
    /// Answer with the node's data and czxid. Watch it only if it exists.
    Get,
    /// Answer whether the node exists. Watch it either way.
    Exists,
    /// Answer with the names of the children.
    List,
    /// Run a multi that only checks that the node exists. It needs a quorum, as a read does not.
    Check,
    /// Set the node's data.
    Set,
    /// Delete the node.
    Delete,
}

/// One call to ZooKeeper.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ZookeeperCall {
    /// What to do.
    pub operation: ZookeeperOperation,
    /// The node.
    pub path: String,
    /// The data to store, as UTF-8.
    pub data: String,
    /// Whether to set a watch. Answer again when it fires, and report a failure if the connection breaks first.
    pub watch: bool,
    /// The timeout to ask for, if a session has to be made.
    pub session_timeout_ms: Millis,
}

impl ZookeeperCall {
    /// The call that ends a contender's session, which a host makes by itself if the contender has trapped.
    pub fn close(session_timeout_ms: Millis) -> ZookeeperCall {
        let (path, data) = ("/".into(), String::new());
        ZookeeperCall { operation: ZookeeperOperation::Close, path, data, watch: false, session_timeout_ms }
    }
}

/// What ZooKeeper said. Leave empty whatever the operation does not answer with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct ZookeeperAnswer {
    /// ZooKeeper's result code. A lost connection is a failure, not an answer.
    pub code: i32,
    /// The names of the children, or of the new node, without their path.
    pub names: Vec<String>,
    /// The node's data, as UTF-8.
    pub data: String,
    /// The node's czxid, in decimal.
    pub czxid: String,
    /// The timeout that the server granted the session. Give it with every answer.
    pub session_timeout_ms: Millis,
}

pub(super) fn explain(code: i32, path: &str) -> StoreError {
    use StoreErrorKind::*;
    let (kind, words) = match code {
        code::NO_AUTH => (
            Denied,
            "access is denied; give a user who may read, write, create and delete there. A node that leasekit made for a user is that user's alone, unless it was told to leave its nodes open",
        ),
        code::AUTH_FAILED => (Denied, "the credentials were refused; check them"),
        code::NO_NODE => (Invalid, "it does not exist; create the chroot path"),
        code::NO_CHILDREN_FOR_EPHEMERALS => (Invalid, "its parent is ephemeral; choose another path"),
        _ => (Unavailable, "the server refused"),
    };
    StoreError::new(kind, format!("code {code} at {path:?}: {words}"))
}

/// The name as a path. The leading slash may be left out.
pub(super) fn path_of(name: &str) -> String {
    ["/", name.strip_prefix('/').unwrap_or(name)].concat()
}

pub(in crate::lock) fn check_path(name: &str) -> Result<(), InvalidSetting> {
    let is_forbidden = |letter: char| letter.is_control() || matches!(letter, '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..);
    if name.chars().any(is_forbidden) || path_of(name).split('/').skip(1).any(|part| matches!(part, "" | "." | "..")) {
        return Err(InvalidSetting(format!(
            "{:?} is no ZooKeeper path; write it like /locks/report, with no empty, \".\" or \"..\" part and no \
             control character or emoji",
            excerpt(name)
        )));
    }
    Ok(())
}

/// How long a host keeps a session alive after it is told to close it, so that the other contenders in it can stop.
pub fn linger_ms(session_timeout_ms: Millis) -> Millis {
    session_timeout_ms * 3 / 10
}
