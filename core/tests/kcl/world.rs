//! One worker, DynamoDB's tables, and Java workers that do nothing but renew.

use std::collections::{BTreeMap, VecDeque};

use leasekit_core::{
    Millis, Now,
    base::Machine,
    store::{Operation, Outcome, Page, RawDynamodbCall, Reply, Request, Row, apply},
    stores::dynamodb::{failure, render},
    worker::{Action, Event, Input, KclSettings, Settings, Worker},
};
use serde_json::{Value, json};

pub const LEASES: &str = "app";
pub const STATE: &str = "app-CoordinatorState";
pub const METRICS: &str = "app-WorkerMetricStats";
pub const SECOND: Millis = 1_000;

pub struct World {
    worker: Worker,
    now: Millis,
    wake_at: Option<Millis>,
    pub tables: BTreeMap<String, BTreeMap<String, Value>>,
    /// The error with which DynamoDB answers every call on a table.
    pub refusals: BTreeMap<&'static str, &'static str>,
    /// Whether the Java workers renew their leases, and whether their leader renews its lock.
    pub java_renews: bool,
    pub leader_beats: bool,
    pub direct_calls: Vec<(Operation, String)>,
    pub lease_writes: usize,
    pub events: Vec<Event>,
    pub held: BTreeMap<u64, String>,
}

pub fn text(text: &str) -> Value {
    json!({ "S": text })
}

pub fn lease(key: &str, owner: &str) -> Value {
    json!({
        "leaseKey": text(key), "leaseOwner": text(owner), "leaseCounter": { "N": "1" },
        "ownerSwitchesSinceCheckpoint": { "N": "0" }, "checkpoint": text("17"),
    })
}

impl World {
    /// The Java worker `java` holds `a` to `d`.
    pub fn new(kcl: KclSettings, adjust: impl FnOnce(&mut Settings)) -> World {
        let mut settings = Settings::default();
        settings.kcl = kcl;
        adjust(&mut settings);
        let leases = ["a", "b", "c", "d"].map(|key| (key.to_owned(), lease(key, "java")));
        World {
            worker: Worker::new(settings, 7).unwrap(),
            now: 0,
            wake_at: Some(0),
            tables: [(LEASES.to_owned(), leases.into())].into(),
            refusals: BTreeMap::new(),
            java_renews: true,
            leader_beats: true,
            direct_calls: Vec::new(),
            lease_writes: 0,
            events: Vec::new(),
            held: BTreeMap::new(),
        }
    }

    pub fn me(&self) -> String {
        self.worker.id().to_owned()
    }

    pub fn put(&mut self, table: &str, key: &str, mut row: Value) {
        if table == LEASES {
            row["leaseKey"] = text(key);
        }
        self.tables.entry(table.to_owned()).or_default().insert(key.to_owned(), row);
    }

    pub fn row(&mut self, key: &str) -> &mut Value {
        self.tables.get_mut(LEASES).unwrap().get_mut(key).unwrap()
    }

    pub fn set_version(&mut self, table: &str, version: &str) {
        let version = format!("CLIENT_VERSION_{version}");
        self.put(
            table,
            "Migration3.0",
            json!({ "cv": text(&version), "entityType": text("CLIENT_VERSION_MIGRATION") }),
        );
    }

    /// Makes the fleet native, with its state in `state` and its liveness rows in `metrics`.
    pub fn led(mut self, state: &str, metrics: &str) -> World {
        self.set_version(state, "3X");
        let lock = json!({
            "ownerName": text("java"), "leaseDuration": text("120000"), "recordVersionNumber": text("0"),
            "entityType": text("LEADER"),
        });
        self.put(state, "Leader", lock);
        let metric = |values: &[&str]| json!({ "M": { "C": { "L": Value::from_iter(values.iter().map(|n| json!({ "N": n }))) } } });
        let row = json!({ "sts": metric(&["20", "-1", "40"]), "opr": metric(&["80"]), "entityType": text("WORKER_METRIC_STATS") });
        self.put(metrics, "java", row);
        self
    }

    /// My liveness row's values, by placeholder.
    pub fn report(&self, table: &str) -> Option<&Value> {
        self.tables.get(table)?.get(self.worker.id())
    }

    pub fn leader_events(&self) -> Vec<bool> {
        self.events
            .iter()
            .filter_map(|event| if let Event::KclLeader { present } = event { Some(*present) } else { None })
            .collect()
    }

    pub fn is_stopped(&self) -> bool {
        self.wake_at.is_none()
    }

    pub fn run(&mut self, duration: Millis) {
        let end = self.now + duration;
        while self.now < end {
            if self.wake_at.is_some_and(|at| at <= self.now) {
                self.feed(Input::Tick);
            }
            self.now += 100;
            if self.now.is_multiple_of(3 * SECOND) {
                self.move_java();
            }
        }
    }

    fn move_java(&mut self) {
        for row in self.tables.values_mut().flat_map(BTreeMap::values_mut) {
            if self.leader_beats && row.get("recordVersionNumber").is_some() {
                row["recordVersionNumber"] = text(&self.now.to_string());
            }
            if self.java_renews && row.get("checkpointOwner").or(row.get("leaseOwner")) == Some(&text("java")) {
                let counter: u64 = row["leaseCounter"]["N"].as_str().unwrap().parse().unwrap();
                row["leaseCounter"]["N"] = (counter + 1).to_string().into();
            }
        }
    }

    /// Every call is answered, and every handler that is told to return does so, in no time.
    pub fn feed(&mut self, input: Input) {
        let mut inputs = VecDeque::from([input]);
        while let Some(input) = inputs.pop_front() {
            let step = self.worker.step(Now { monotonic: self.now, wall: 1_800_000_000_000 + self.now }, input);
            self.wake_at = step.wake_at;
            for action in step.actions {
                match action {
                    Action::Send { id, request } => {
                        inputs.push_back(Input::Replied { id, reply: self.answer(request) })
                    }
                    Action::Start(grant) => _ = self.held.insert(grant.hold, grant.key),
                    Action::WindUp { hold, .. } => inputs.push_back(Input::Returned { hold, error: None }),
                    Action::End { hold, .. } => _ = self.held.remove(&hold),
                    Action::Report { event, .. } => self.events.push(event),
                    _ => {}
                }
            }
        }
    }

    fn answer(&mut self, request: Request) -> Reply {
        let leases = self.tables.get_mut(LEASES).unwrap();
        match request {
            Request::Workers(_) | Request::List(_) => unreachable!("only workers with heartbeats send it"),
            Request::Scan { .. } => Reply::Page(Page::Rows { rows: leases.values().map(as_row).collect(), next: None }),
            Request::Get { key } => leases.get(&key).map(as_row).map_or(Reply::Missing, Reply::Found),
            Request::Write(write) => {
                self.lease_writes += 1;
                let outcome = apply(leases.get(&write.key).map(as_row).as_ref(), &write).unwrap();
                if let Outcome::Applied(Some(row)) = &outcome {
                    leases.insert(write.key, serde_json::from_str(row.as_str()).unwrap());
                }
                Reply::Written(outcome)
            }
            Request::Direct(direct) => self.answer_direct(direct),
        }
    }

    fn answer_direct(&mut self, direct: RawDynamodbCall) -> Reply {
        let (operation, table) = (direct.operation, direct.table(LEASES));
        self.direct_calls.push((operation, table.clone()));
        let missing = (!self.tables.contains_key(&table)).then_some("ResourceNotFoundException");
        if let Some(code) = self.refusals.get(&*table).copied().or(missing) {
            return Reply::Failed(failure(&table, operation, code, "no"));
        }
        let body: Value = serde_json::from_str(&render(LEASES, &direct.into()).body).unwrap();
        let key = body["Key"].as_object().unwrap().values().next().unwrap()["S"].as_str().unwrap();
        match operation {
            Operation::GetItem => return self.tables[&table].get(key).map(as_row).map_or(Reply::Missing, Reply::Found),
            Operation::DeleteItem => _ = self.tables.get_mut(&table).unwrap().remove(key),
            _ => {
                let mut row = body["ExpressionAttributeValues"].clone();
                row["entityType"] = row[":e"].clone();
                self.put(&table, key, row);
            }
        }
        Reply::Written(Outcome::Applied(None))
    }
}

pub fn as_row(item: &Value) -> Row {
    item.to_string().into()
}
