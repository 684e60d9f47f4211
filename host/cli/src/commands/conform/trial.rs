//! The stages of a trial. Each waits for what must happen, so a slow machine only makes it longer.

use std::time::{Duration, Instant};

use leasekit::{Hold, store::MemoryStore};
use leasekit_core::worker::Input;
use rustix::process::Signal;
use serde_json::json;
use tokio::time::sleep;
use tracing::{instrument::WithSubscriber, subscriber::NoSubscriber};

use super::{
    duty::{Breach, Duty},
    host::Host,
    ledger::{Ledger, Shared, Side, wall_ms},
};
use crate::{child::Program, failure::Failure};

const KEYS: [&str; 4] = ["a", "b", "c", "d"];
const LEASE_DURATION_MS: u64 = 2_000;
/// How long a stage waits for each thing, and for a host that may have to compile the component first.
const PATIENCE: Duration = Duration::from_secs(20);
const START_PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(10);
/// A host with threads can step first, and pass one by luck.
const PAUSES: usize = 2;

pub struct Trial {
    program: Program,
    store: MemoryStore,
    ledger: Shared,
    host: Host,
}

impl From<Breach> for Failure {
    fn from(breach: Breach) -> Failure {
        Failure::Unusable(breach.to_string())
    }
}

fn settings() -> String {
    let keys = KEYS.map(|key| json!({ "key": key }));
    // No wind-up may end by its timeout.
    json!({ "keys": { "fixed": keys }, "leaseDurationMs": LEASE_DURATION_MS, "windUpTimeoutMs": 600_000 }).to_string()
}

fn working(ledger: &Ledger, side: Side) -> usize {
    ledger.latest(side).filter(|hold| hold.checkpoints > 0).count()
}

impl Trial {
    pub fn new(program: Program) -> Result<Trial, Failure> {
        let (store, ledger) = (leasekit::memory(), Shared::default());
        Ok(Trial { host: Host::start(&program, &settings(), store.clone(), ledger.clone())?, program, store, ledger })
    }

    /// `duty` is broken if `is_done` never holds, or the host exits first.
    async fn wait(&mut self, duty: Duty, sign: &str, mut is_done: impl FnMut(&Ledger) -> bool) -> Result<(), Breach> {
        let (began, patience) = (Instant::now(), if duty == Duty::Start { START_PATIENCE } else { PATIENCE });
        loop {
            let exit = self.host.child.try_wait().ok().flatten();
            sleep(POLL).await;
            let ledger = self.ledger.lock();
            match (ledger.breach.clone(), exit) {
                (Some(breach), _) => return Err(breach),
                _ if is_done(&ledger) => return Ok(()),
                (_, Some(status)) => return Err(Breach(duty, format!("it ended early, with {status}"))),
                _ if began.elapsed() > patience => {
                    return Err(Breach(duty, format!("{sign} in {} s", patience.as_secs())));
                }
                _ => {}
            }
        }
    }

    /// The real worker needs nothing of the host, which is paused or dead.
    async fn wait_for_takeover(&self) {
        while working(&self.ledger.lock(), Side::Peer) < KEYS.len() {
            sleep(POLL).await;
        }
    }

    pub async fn alone(&mut self) -> Result<(), Breach> {
        self.wait(Duty::Start, "it has started no key", |it| it.latest(Side::Host).count() > 0).await?;
        self.wait(Duty::Save, "it has not checkpointed every key", |it| working(it, Side::Host) == KEYS.len()).await?;
        let has_lasted = |it: &Ledger| it.latest(Side::Host).any(|it| it.worked_at > it.started_at + LEASE_DURATION_MS);
        self.wait(Duty::Extend, "none of its holds has outlasted its first deadline", has_lasted).await
    }

    pub async fn handoff(&mut self) -> Result<(), Breach> {
        let (ledger, duration) = (self.ledger.clone(), Duration::from_millis(LEASE_DURATION_MS));
        let peer = leasekit::share(self.store.clone()).keys(KEYS).lease_duration(duration);
        tokio::spawn(peer.run(move |hold| work(hold, ledger.clone())).with_subscriber(NoSubscriber::new()));
        self.wait(Duty::WindUp, "it has not handed two keys over", |it| working(it, Side::Peer) >= 2).await
    }

    /// Once the store has kept every reply for a while, only the host's timer can get it going again.
    pub async fn lost_reply(&mut self) -> Result<(), Breach> {
        self.ledger.lock().loses_replies = true;
        self.wait(Duty::Timer, "it has sent nothing", |it| it.lost_replies > 0).await?;
        sleep(Duration::from_millis(LEASE_DURATION_MS / 4)).await;
        self.ledger.lock().loses_replies = false;
        let before = self.ledger.lock().checkpoints(Side::Host);
        self.wait(Duty::Timer, "after a lost reply it has not gone on", |it| it.checkpoints(Side::Host) > before).await
    }

    pub async fn pause(&mut self) -> Result<(), Breach> {
        for _ in 0..PAUSES {
            self.pause_in_handler().await?;
            self.wait_for_takeover().await;
            self.host.signal(Signal::CONT);
            self.wait(Duty::WindUp, "after a pause it has not taken keys again", |it| working(it, Side::Host) >= 2)
                .await?;
        }
        Ok(())
    }

    /// Pauses the host while a handler blocks, so that asking whether it holds is the next thing that this does.
    async fn pause_in_handler(&mut self) -> Result<(), Breach> {
        let is_blocked = |it: &Ledger| it.latest(Side::Host).any(|hold| hold.is_blocked);
        loop {
            self.wait(Duty::Save, "it has made no checkpoint", is_blocked).await?;
            self.host.signal(Signal::STOP);
            // Its last lines may still be in the pipe.
            sleep(3 * POLL).await;
            if is_blocked(&self.ledger.lock()) {
                return Ok(());
            }
            self.host.signal(Signal::CONT);
        }
    }

    pub async fn kill(&mut self) -> Result<(), Failure> {
        let former: Vec<String> = self.ledger.lock().latest(Side::Host).map(|hold| hold.worker.clone()).collect();
        self.host.signal(Signal::KILL);
        self.wait_for_takeover().await;
        self.host = Host::start(&self.program, &settings(), self.store.clone(), self.ledger.clone())?;
        self.wait(Duty::Start, "after a restart it has taken no keys", |it| working(it, Side::Host) >= 2).await?;
        match self.ledger.lock().latest(Side::Host).find(|hold| former.contains(&hold.worker)) {
            Some(hold) => Err(Breach(Duty::Seed, format!("after a restart it is {:?} again", hold.worker)).into()),
            None => Ok(()),
        }
    }

    pub async fn stop(&mut self) -> Result<(), Breach> {
        _ = self.host.inputs.send(Input::Stop { hurry: false });
        match tokio::time::timeout(PATIENCE, self.host.child.wait()).await {
            Ok(Ok(status)) if status.success() => self.wait_for_takeover().await,
            Ok(Ok(status)) => return Err(Breach(Duty::Stop, format!("it ended with {status}"))),
            _ => return Err(Breach(Duty::Stop, format!("it has not exited in {} s", PATIENCE.as_secs()))),
        }
        self.ledger.lock().breach.clone().map_or(Ok(()), Err)
    }
}

/// The real worker's handler, which does what the host's must.
async fn work(hold: Hold, ledger: Shared) -> Result<(), leasekit::BoxError> {
    let (key, token) = (hold.key(), hold.token());
    ledger.lock().started(Side::Peer, String::new(), key, token);
    let mut count: u64 = hold.cursor().unwrap_or("0").parse()?;
    while !hold.signal().is_cancelled() {
        sleep(Duration::from_millis(100)).await;
        let at = wall_ms();
        hold.check()?;
        ledger.lock().worked(key, token, at);
        count += 1;
        hold.checkpoint(count.to_string()).await?;
        ledger.lock().checkpointed(key, token);
    }
    Ok(())
}
