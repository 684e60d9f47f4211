//! A process that only routes, with a directory on the simulated tables.

use leasekit_core::{
    Millis,
    base::Machine,
    fleet::directory::{Directory, Report},
    store::{Reply, Request, Rounds, RoundsAction, RoundsInput},
};

use super::Fleet;
use crate::{
    Clock,
    network::{CALL_MS, CallFaults},
};

/// A directory, and what it has done.
#[derive(Debug)]
pub struct Router {
    rounds: Rounds<Directory>,
    /// The replies that are on their way.
    inputs: Vec<RoundsInput>,
    /// What it has told its host.
    pub reports: Vec<Report>,
    /// How many pages of the lease table it has read.
    pub pages: u64,
    /// How old the rows in those pages can be.
    pub staleness: Millis,
}

impl Default for Router {
    fn default() -> Router {
        Router {
            rounds: Rounds::new(Directory::default()),
            inputs: Vec::new(),
            reports: Vec::new(),
            pages: 0,
            staleness: 0,
        }
    }
}

impl Router {
    /// What it answers now.
    pub fn directory(&self) -> &Directory {
        &self.rounds.procedure
    }

    /// Whether it names the worker that holds the key, or nobody if none does.
    pub fn is_right(&self, fleet: &Fleet, key: &str) -> bool {
        self.directory().holder_of(key).map(|it| it.holder).as_deref() == fleet.holder(key).map(|pid| fleet.id(pid))
    }
}

impl Fleet {
    /// Lets time pass for the fleet and the router.
    pub fn run_with(&mut self, router: &mut Router, duration: Millis) {
        for _ in 0..duration.div_ceil(CALL_MS) {
            for input in std::mem::take(&mut router.inputs).into_iter().chain([RoundsInput::Tick]) {
                for action in router.rounds.step(Clock::default().read(self.time), input).actions {
                    match action {
                        RoundsAction::Send { id, request } => {
                            let reply = self.answer_router(&request, router);
                            router.inputs.push(RoundsInput::Replied { id, reply });
                        }
                        RoundsAction::Report { report } => {
                            router.reports.push(report);
                            router.inputs.push(RoundsInput::Resume);
                        }
                        action => panic!("a directory goes on, but gave {action:?}"),
                    }
                }
            }
            self.run_for(CALL_MS);
        }
    }

    fn answer_router(&mut self, request: &Request, router: &mut Router) -> Reply {
        match request {
            Request::Scan { after } => {
                router.pages += 1;
                Reply::Page(self.table.scan(after, self.time, router.staleness, &mut self.rng).0)
            }
            Request::Get { key } => self.table.row(key).cloned().map_or(Reply::Missing, Reply::Found),
            Request::Workers(scan) if matches!(**scan, Request::Scan { .. }) => {
                self.call_workers(scan, CallFaults::default())
            }
            _ => panic!("a directory only reads, but sent {request:?}"),
        }
    }
}
