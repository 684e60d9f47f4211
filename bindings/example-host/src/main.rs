//! A whole host, on wasmtime and the WIT alone: `leasekit conform -- example-host leasekit.wasm`.
//!
//! Its store is at the other end of standard input and output, and its handler is the one that `conform` asks for.

use std::{
    collections::HashMap,
    env,
    hash::{BuildHasher, RandomState},
    io,
    sync::{Arc, LazyLock, Mutex, mpsc},
    thread,
    time::{Duration, Instant, SystemTime},
};

use serde_json::{Value, json};
use wasmtime::{
    Engine, Error, Result, Store,
    component::{Component, Linker, bindgen},
};

bindgen!({
    path: "../wit",
    inline: "package example:host; world hosted { export leasekit:core/machines@0.2.0; }",
    world: "example:host/hosted",
});

/// Both clocks, in milliseconds. The monotonic one can stand still while the machine sleeps.
fn now() -> (u64, u64) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    (START.elapsed().as_millis() as u64, wall.as_millis() as u64)
}

/// What the loop and a handler share.
struct State {
    until: Value,
    is_winding_up: bool,
    is_over: bool,
}

/// What a handler gets.
struct Hold {
    id: u64,
    state: Arc<Mutex<State>>,
    inputs: mpsc::Sender<Value>,
    saves: mpsc::Receiver<bool>,
}

impl Hold {
    /// It reads the clocks, because the loop may not have run since the deadline. Once false, it stays false.
    fn is_held(&self) -> bool {
        let (mut state, (monotonic, wall)) = (self.state.lock().unwrap(), now());
        let is_in_time =
            Some(monotonic) < state.until["monotonic"].as_u64() && Some(wall) < state.until["wall"].as_u64();
        if !is_in_time && !state.is_over {
            state.is_over = true;
            _ = self.inputs.send(json!({ "lapsed": { "hold": self.id } }));
        }
        !state.is_over
    }

    /// Waits for the store. A hold has one at a time, so its id can name the call.
    fn checkpoint(&self, cursor: &str) -> bool {
        let save = json!({ "save": { "hold": self.id, "call": self.id, "progress": { "checkpoint": cursor } } });
        self.inputs.send(save).is_ok() && self.saves.recv() == Ok(true)
    }
}

fn handle(hold: &Hold, grant: &Value) {
    let (key, token) = (&grant["key"], &grant["token"]);
    println!("{}", json!({ "type": "started", "key": key, "token": token, "cursor": grant["cursor"] }));
    let mut count: u64 = grant["cursor"].as_str().and_then(|cursor| cursor.parse().ok()).unwrap_or(0);
    while !hold.state.lock().unwrap().is_winding_up {
        thread::sleep(Duration::from_millis(100));
        let (_, at) = now();
        if !hold.is_held() {
            return;
        }
        println!("{}", json!({ "type": "working", "key": key, "token": token, "at": at }));
        count += 1;
        if !hold.checkpoint(&count.to_string()) {
            return;
        }
        println!("{}", json!({ "type": "checkpointed", "key": key, "token": token, "cursor": count.to_string() }));
    }
}

fn main() -> Result<()> {
    let path = env::args().nth(1).ok_or_else(|| Error::msg("usage: example-host leasekit.wasm"))?;
    let engine = Engine::default();
    let mut wasm = Store::new(&engine, ());
    let exports = Hosted::instantiate(&mut wasm, &Component::from_file(&engine, path)?, &Linker::new(&engine))?;
    let calls = exports.leasekit_core_machines().machine();
    // The seed makes the worker's id, so no two starts may have the same.
    let (settings, seed) = (env::var("LEASEKIT_SETTINGS")?, RandomState::new().hash_one(0));
    let worker = calls.call_start(&mut wasm, "worker", &settings, seed)?.map_err(Error::msg)?;

    let (inputs, inbox) = mpsc::channel();
    let replies = inputs.clone();
    thread::spawn(move || {
        for input in serde_json::Deserializer::from_reader(io::stdin()).into_iter().map_while(Result::ok) {
            _ = replies.send(input);
        }
    });

    let mut holds: HashMap<u64, Arc<Mutex<State>>> = HashMap::new();
    let mut saves: HashMap<u64, mpsc::Sender<bool>> = HashMap::new();
    let mut input = json!("tick");
    loop {
        if let Some(id) = input["returned"]["hold"].as_u64() {
            holds.remove(&id);
            saves.remove(&id);
        }
        let (monotonic, wall) = now();
        let step = calls.call_step(&mut wasm, worker, monotonic, wall, &input.to_string())?.map_err(Error::msg)?;
        let step: Value = serde_json::from_str(&step)?;
        for action in step["actions"].as_array().into_iter().flatten() {
            let id = action["hold"].as_u64().or(action["call"].as_u64()).unwrap_or_default();
            let state = holds.get(&id).cloned();
            match (action["type"].as_str().unwrap_or_default(), state) {
                // The loop never waits for the store. The reply is an input, and the machine times the call out.
                ("send", _) => println!("{action}"),
                ("start", _) => {
                    let state = State { until: action["until"].clone(), is_winding_up: false, is_over: false };
                    let (saved, outcomes) = mpsc::channel();
                    let hold = Hold { id, state: Arc::new(state.into()), inputs: inputs.clone(), saves: outcomes };
                    holds.insert(id, hold.state.clone());
                    saves.insert(id, saved);
                    let grant = action.clone();
                    thread::spawn(move || {
                        handle(&hold, &grant);
                        _ = hold.inputs.send(json!({ "returned": { "hold": id } }));
                    });
                }
                ("extend", Some(state)) => state.lock().unwrap().until = action["until"].clone(),
                ("windUp", Some(state)) => state.lock().unwrap().is_winding_up = true,
                ("end", Some(state)) => state.lock().unwrap().is_over = true,
                ("saved", Some(_)) => _ = saves[&id].send(action["error"].is_null()),
                ("report", _) if action["level"] == "warn" => eprintln!("{}", action["message"]),
                ("stopped", _) if action["error"].is_null() => return Ok(()),
                ("stopped", _) => return Err(Error::msg(action["error"]["message"].to_string())),
                _ => {}
            }
        }
        let wait = step["wakeAt"].as_u64().unwrap_or_default().saturating_sub(now().0);
        input = inbox.recv_timeout(Duration::from_millis(wait)).unwrap_or(json!("tick"));
    }
}
