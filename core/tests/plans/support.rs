use leasekit_core::{
    Millis,
    plan::{Page, Plan, Settings, TakeReason, WaitReason, plan},
};
use serde_json::{Value, json};

pub const T: Millis = 1_800_000_000_000;
/// The default lease duration and twice the default skew.
pub const EXPIRY: Millis = 12_000;

pub fn row(key: &str, owner: Option<&str>, counter: u64) -> Value {
    let row = json!({
        "leaseKey": { "S": key },
        "leaseCounter": { "N": counter.to_string() },
        "ownerSwitchesSinceCheckpoint": { "N": "0" },
        "checkpoint": { "S": "TRIM_HORIZON" },
    });
    match owner {
        Some(owner) => with(row, "leaseOwner", json!({ "S": owner })),
        None => row,
    }
}

pub fn with(mut row: Value, attribute: &str, value: Value) -> Value {
    row[attribute] = value;
    row
}

pub fn rows(count: usize, owner: Option<&str>, counter: u64) -> Vec<Value> {
    (0..count).map(|n| row(&format!("k{n}"), owner, counter)).collect()
}

pub fn page(rows: &[Value]) -> Page {
    Page::Dynamodb(json!({ "Items": rows }).to_string().into())
}

pub fn me(adjust: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::new("leases", "me");
    adjust(&mut settings);
    settings
}

pub fn first(settings: &Settings, rows: &[Value]) -> Plan {
    plan(settings, &[page(rows)], T, None).unwrap()
}

pub fn next(settings: &Settings, rows: &[Value], after: Millis, former: &Plan) -> Plan {
    plan(settings, &[page(rows)], T + after, Some(&former.memo)).unwrap()
}

pub fn takes(plan: &Plan) -> Vec<TakeReason> {
    plan.takes.iter().map(|take| take.reason).collect()
}

pub fn waits(plan: &Plan) -> Vec<WaitReason> {
    plan.waiting.iter().map(|wait| wait.reason).collect()
}
