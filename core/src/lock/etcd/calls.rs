//! Which call is due, and its body.

use serde_json::{Value, json};

use super::{EtcdProtocol, wire};
use crate::lock::{
    Role,
    state::{ContenderState, Phase},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Call {
    Authenticate,
    Grant,
    Enter,
    KeepAlive,
    Watch,
    Read,
    Publish,
    Delete,
    Revoke,
}

/// Where a leader keeps its services. It sorts before `NAME/`, so no contender takes it for a rival.
fn services_key(turn: &ContenderState) -> String {
    [&turn.settings.name, wire::SERVICES_SUFFIX].concat()
}

impl EtcdProtocol {
    /// The call that is due now, if any.
    pub(super) fn next_call(&self, turn: &ContenderState) -> Option<Call> {
        let contends = !turn.is_observer();
        Some(match turn.phase {
            Phase::Leaving if self.must_delete => Call::Delete,
            Phase::Leaving => Call::Revoke,
            _ if self.must_revoke => Call::Revoke,
            _ if contends && self.lease.is_none() => Call::Grant,
            // An announcement or a read comes first after a renewal, or a slow server would leave time for renewals only.
            _ if contends && turn.must_renew() && !self.has_just_renewed => Call::KeepAlive,
            _ if contends && self.place.is_none() => Call::Enter,
            _ if turn.announcement.is_unpublished() => Call::Publish,
            _ if self.must_read => Call::Read,
            _ if contends && turn.must_renew() => Call::KeepAlive,
            _ if self.watch_at <= turn.now.monotonic => Call::Watch,
            _ => return None,
        })
    }

    pub(super) fn render(&self, call: Call, turn: &mut ContenderState) -> (&'static str, Value) {
        let (key, lease) = (self.key(turn), self.lease.unwrap_or(0).to_string());
        let encoded = wire::encode(&key);
        let (created, modified) = self.place.as_ref().map_or((0, 0), |place| (place.created, place.modified));
        let created_at = |at: u64| json!([{ "key": encoded, "target": "CREATE", "create_revision": at.to_string() }]);
        let list = json!({ "request_range": wire::prefix(&turn.settings.name, json!({ "keys_only": true })) });
        let transaction = |compare: Value, success: Value| {
            ("kv/txn", json!({ "compare": compare, "success": success, "failure": [list] }))
        };
        match call {
            Call::Authenticate => {
                ("auth/authenticate", json!({ "name": self.cluster.user, "password": self.cluster.password }))
            }
            Call::Grant => ("lease/grant", json!({ "TTL": turn.duration.div_ceil(1000).to_string() })),
            Call::KeepAlive => ("lease/keepalive", json!({ "ID": lease })),
            Call::Revoke => ("lease/revoke", json!({ "ID": lease })),
            Call::Watch => {
                let filters = if turn.is_observer() { json!([]) } else { json!(["NOPUT"]) };
                ("watch", json!({ "create_request": wire::prefix(&turn.settings.name, json!({ "filters": filters })) }))
            }
            Call::Enter => {
                let value = if turn.settings.role == Role::Lock { "" } else { &turn.announcement.value };
                transaction(created_at(0), json!([wire::put(&key, value, &lease), list]))
            }
            Call::Read if turn.is_observer() => {
                let services = json!({ "key": wire::encode(&services_key(turn)) });
                let limit = if self.has_nested_names { "0" } else { "1" };
                let oldest = json!({ "limit": limit, "sort_order": "ASCEND", "sort_target": "CREATE" });
                let leader = wire::prefix(&turn.settings.name, oldest);
                transaction(json!([]), json!([{ "request_range": services }, { "request_range": leader }]))
            }
            Call::Read => transaction(json!([]), json!([list])),
            // Expecting the mod revision keeps a try that was given up from landing on top of a later one.
            Call::Publish => {
                let unchanged = json!([{ "key": encoded, "target": "MOD", "mod_revision": modified.to_string() }]);
                let services = wire::put(&services_key(turn), &turn.announcement.send(), &lease);
                transaction(unchanged, json!([wire::put(&key, &turn.announcement.value, &lease), services, list]))
            }
            Call::Delete => transaction(created_at(created), json!([{ "request_delete_range": { "key": encoded } }])),
        }
    }
}
