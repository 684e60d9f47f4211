use leasekit_core::{
    Millis,
    base::EndReason,
    store::{Edit, Request, Row, Value},
    worker::Event,
};
use leasekit_sim::{
    Fleet, Pid,
    network::{Call, CallFaults},
    seconds,
    table::shard_row,
};
use serde_json::json;

pub fn empty(seed: u64) -> Fleet {
    Fleet::new(seed).with_timeline()
}

/// Unowned shards named `s0`, `s1` and so on.
pub fn shards(seed: u64, count: usize) -> Fleet {
    let mut fleet = empty(seed);
    for key in (0..count).map(|n| format!("s{n}")) {
        fleet.put(&key, shard_row(&key, "TRIM_HORIZON", &[]));
    }
    fleet
}

/// Starts the workers together, and waits until they are balanced and scanning at their leisure.
pub fn settle(fleet: &mut Fleet, workers: usize) -> Vec<Pid> {
    let pids = (0..workers).map(|n| fleet.start(&char::from(b'a' + (n % 26) as u8).to_string())).collect();
    fleet.run_until(seconds(30), Fleet::is_balanced);
    fleet.run_for(seconds(15));
    pids
}

/// Runs until just after the next write to `key` has been applied and confirmed.
pub fn until_renewed(fleet: &mut Fleet, key: &str) {
    let counter = |fleet: &Fleet| fleet.table.lease(key).unwrap().counter;
    let before = counter(fleet);
    fleet.run_until(seconds(30), |fleet| counter(fleet) > before);
    fleet.run_for(5);
}

pub fn with(row: &Row, attribute: &str, value: serde_json::Value) -> Row {
    let mut item: serde_json::Value = serde_json::from_str(row.as_str()).unwrap();
    item[attribute] = value;
    item.to_string().into()
}

pub fn owned_by(row: &Row, owner: &str) -> Row {
    with(row, "leaseOwner", json!({ "S": owner }))
}

pub fn losses(fleet: &Fleet, pid: Pid) -> Vec<(String, EndReason)> {
    let loss = |event: &Event| match event {
        Event::Lost { key, reason } => Some((key.clone(), *reason)),
        _ => None,
    };
    fleet.events(pid).iter().filter_map(loss).collect()
}

/// What a worker's request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Read,
    Claim,
    Request,
    Renew,
    Checkpoint,
    Release,
}

pub fn kind(request: &Request) -> Kind {
    let Request::Write(write) = request else { return Kind::Read };
    let edit = |name: &str| write.patch.iter().find(|change| change.attribute == name).map(|change| &change.edit);
    match () {
        () if edit("leasekitDurationMs").is_some() && matches!(edit("leaseOwner"), Some(Edit::Set(_))) => Kind::Claim,
        () if edit("leaseCounter").is_none() => Kind::Request,
        () if [edit("leaseOwner"), edit("checkpointOwner")].contains(&Some(&Edit::Remove)) => Kind::Release,
        () if matches!(edit("leasekitCursor").or(edit("checkpoint")), Some(Edit::Set(Value::Text(_)))) => {
            Kind::Checkpoint
        }
        () => Kind::Renew,
    }
}

pub fn writes_to(request: &Request, key: &str) -> bool {
    matches!(request, Request::Write(write) if write.key == key)
}

pub fn throttled() -> CallFaults {
    CallFaults { throttle: true, ..CallFaults::default() }
}

/// Serves the calls of worker `a` one after another, also those that it has given up.
pub fn queue(per_second: Millis) -> impl FnMut(Call<'_>) -> Option<CallFaults> {
    let mut free_at = 0;
    move |call| {
        (call.from == "a").then(|| {
            free_at = call.time.max(free_at) + 1000 / per_second;
            CallFaults { request_delay: free_at - call.time, ..CallFaults::default() }
        })
    }
}
