//! The host under test: its process, the store that it reaches over its pipes, and its handlers' reports.

use std::{collections::HashMap, io, process::Stdio, sync::Arc, time::Duration};

use leasekit::store::{MemoryStore, Outcome, Store};
use leasekit_core::{
    base::{Id, text::excerpt},
    lease::{Lease, decode},
    store::{Reply, Request},
    worker::Input,
};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Child,
    sync::{
        Mutex,
        mpsc::{UnboundedSender, unbounded_channel},
    },
};

use super::{
    duty::Duty,
    ledger::{Shared, Side, wall_ms},
};
use crate::child::Program;

/// A host that reports a checkpoint without waiting for the store is then ahead of it.
const STORE_DELAY: Duration = Duration::from_millis(20);
/// Both sides read one machine's clock, so a larger gap means another unit.
const MOST_CLOCK_GAP_MS: u64 = 3_600_000;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Line {
    Send { id: Id, request: Request },
    Started { key: String, token: String, cursor: Option<String> },
    Working { key: String, token: String, at: u64 },
    Checkpointed { key: String, token: String, cursor: String },
}

pub struct Host {
    pub child: Child,
    pub inputs: UnboundedSender<Input>,
    group: Option<Pid>,
}

impl Host {
    pub fn start(program: &Program, settings: &str, store: MemoryStore, ledger: Shared) -> io::Result<Host> {
        let mut command = program.command();
        command.env("LEASEKIT_SETTINGS", settings).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut child = command.spawn()?;
        let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let (inputs, mut outgoing) = unbounded_channel::<Input>();
        tokio::spawn(async move {
            while let Some(input) = outgoing.recv().await {
                _ = stdin.write_all(format!("{}\n", serde_json::json!(input)).as_bytes()).await;
            }
        });
        let server = Server { store, ledger, inputs: inputs.clone(), claims: Default::default() };
        tokio::spawn(async move {
            let mut lines = BufReader::new(stdout).split(b'\n');
            while let Ok(Some(line)) = lines.next_segment().await {
                if let Err((duty, sign)) = server.take(&line).await {
                    server.ledger.lock().broken(duty, sign);
                }
            }
        });
        Ok(Host { group: child.id().and_then(|id| Pid::from_raw(id.cast_signed())), child, inputs })
    }

    /// It goes to the whole group, since the command may be a wrapper.
    pub fn signal(&self, signal: Signal) {
        _ = self.group.map(|group| kill_process_group(group, signal));
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

#[derive(Clone)]
struct Server {
    store: MemoryStore,
    ledger: Shared,
    inputs: UnboundedSender<Input>,
    /// Each row that a write of the host's has left, by its key and its counter.
    claims: Arc<Mutex<HashMap<(String, String), Lease>>>,
}

impl Server {
    async fn take(&self, line: &[u8]) -> Result<(), (Duty, String)> {
        let unreadable = |error| {
            (Duty::Protocol, format!("it wrote the line {:?} ({error})", excerpt(&String::from_utf8_lossy(line))))
        };
        let number = |token: &str| token.parse::<u64>().unwrap_or_default();
        match serde_json::from_slice(line).map_err(unreadable)? {
            Line::Send { id, request } => _ = tokio::spawn(self.clone().serve(id, request)),
            Line::Started { key, token, cursor } => {
                let claimed = self.claims.lock().await.get(&(key.clone(), token.clone())).cloned();
                let Some(row) = claimed.filter(|row| row.cursor == cursor) else {
                    return Err((
                        Duty::Start,
                        format!("it started {key:?} with a token or a cursor that no claim gave it"),
                    ));
                };
                self.ledger.lock().started(Side::Host, row.owner.unwrap_or_default(), &key, number(&token));
            }
            Line::Working { at, .. } if at.abs_diff(wall_ms()) > MOST_CLOCK_GAP_MS => {
                return Err((Duty::Protocol, format!("its `at` is {at}, and not the wall clock in milliseconds")));
            }
            Line::Working { key, token, at } => self.ledger.lock().worked(&key, number(&token), at),
            Line::Checkpointed { key, token, cursor } => {
                let row = self.store.get(&key).await.ok().flatten().and_then(|row| decode(&row).ok()?);
                if row.and_then(|row| row.cursor).is_none_or(|stored| number(&stored) < number(&cursor)) {
                    return Err((
                        Duty::Save,
                        format!("it reported a checkpoint of {key:?} that the store does not have"),
                    ));
                }
                self.ledger.lock().checkpointed(&key, number(&token));
            }
        }
        Ok(())
    }

    async fn serve(self, id: Id, request: Request) {
        tokio::time::sleep(STORE_DELAY).await;
        let reply = match request {
            Request::Scan { after } => self.store.scan(after.as_deref()).await.map(Reply::Page),
            Request::Get { key } => self.store.get(&key).await.map(|row| row.map_or(Reply::Missing, Reply::Found)),
            Request::Write(write) => self.store.write(write).await.map(Reply::Written),
            _ => Ok(Reply::Missing),
        };
        if let Ok(Reply::Written(Outcome::Applied(Some(row)))) = &reply
            && let Ok(Some(lease)) = decode(row)
        {
            self.claims.lock().await.insert((lease.key.clone(), lease.counter.to_string()), lease);
        }
        let mut ledger = self.ledger.lock();
        ledger.lost_replies += usize::from(ledger.loses_replies);
        if !ledger.loses_replies {
            _ = self.inputs.send(Input::Replied { id, reply: reply.unwrap_or_else(Reply::Failed) });
        }
    }
}
