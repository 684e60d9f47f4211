//! The thread that serves one file. Writes that wait together share a transaction, and so one flush to disk.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, RwLock, mpsc},
    time::{Duration, Instant},
};

use leasekit_core::stores::sqlite::{LOCK_TIMEOUT_MS, WRITES_PER_COMMIT, failure};
use tokio::sync::oneshot;

use super::database::{Database, Fault};
use crate::store::{Listed, Listing, Outcome, Page, Row, StoreError, Write};

/// Short and even, because SQLite's growing pauses let a busy process starve the others.
const LOCK_RETRY: Duration = Duration::from_millis(2);

static COMMITS: RwLock<()> = RwLock::new(());

/// Runs `pause` while this process has no transaction open. One that stops inside a transaction locks everyone out.
#[doc(hidden)]
pub fn between_commits(pause: impl FnOnce()) {
    let _none_open = COMMITS.write();
    pause();
}

pub(super) type Answer<T> = oneshot::Sender<Result<T, StoreError>>;

pub(super) struct Job {
    pub scope: Arc<str>,
    pub call: Call,
}

pub(super) enum Call {
    /// With whether the file needs the index of schedulers.
    Open(bool, Answer<()>),
    List(Listing, Answer<Listed>),
    Schedulers(Answer<Vec<String>>),
    Scan(String, Answer<Page>),
    Get(String, Answer<Option<Row>>),
    Write(Write, Answer<Outcome>),
}

struct QueuedWrite {
    scope: Arc<str>,
    write: Write,
    answer: Answer<Outcome>,
}

/// The thread ends when the last sender is dropped. If it cannot start, every job is dropped unanswered.
pub(super) fn start(path: PathBuf) -> mpsc::Sender<Job> {
    let (sender, jobs) = mpsc::channel();
    let serve = move || Server { path: &path, database: None }.serve(&jobs);
    _ = std::thread::Builder::new().name("leasekit-sqlite".into()).spawn(serve);
    sender
}

struct Server<'a> {
    path: &'a Path,
    database: Option<Database>,
}

impl Server<'_> {
    fn serve(&mut self, jobs: &mpsc::Receiver<Job>) {
        while let Ok(first) = jobs.recv() {
            let mut writes = Vec::new();
            for Job { scope, call } in std::iter::once(first).chain(jobs.try_iter()).take(WRITES_PER_COMMIT) {
                match call {
                    Call::Open(is_indexed, answer) => {
                        self.database.take_if(|database| database.is_replaced());
                        self.read(answer, |database| if is_indexed { database.create_index() } else { Ok(()) });
                    }
                    Call::Scan(after, answer) => self.read(answer, |database| database.scan(&scope, &after)),
                    Call::List(listing, answer) => self.read(answer, |database| database.list(&scope, &listing)),
                    Call::Schedulers(answer) => self.read(answer, |database| database.schedulers(&scope)),
                    Call::Get(key, answer) => self.read(answer, |database| database.get(&scope, &key)),
                    Call::Write(write, answer) => writes.push(QueuedWrite { scope, write, answer }),
                }
            }
            self.write(writes);
        }
    }

    fn read<T>(&mut self, answer: Answer<T>, read: impl Fn(&Database) -> Result<T, Fault>) {
        let result = self.persist(|server| (!answer.is_closed()).then(|| read(server.database()?)));
        if let Some(result) = result {
            _ = answer.send(result);
        }
    }

    fn write(&mut self, mut writes: Vec<QueuedWrite>) {
        let result = self.persist(|server| {
            writes.retain(|queued| !queued.answer.is_closed());
            let batch = writes.iter().map(|queued| (&*queued.scope, &queued.write));
            let _committing = COMMITS.read();
            (!writes.is_empty()).then(|| server.database()?.write(batch))
        });
        let outcomes = result.map(|result| result.unwrap_or_else(|error| vec![Err(error); writes.len()]));
        for (queued, outcome) in writes.into_iter().zip(outcomes.unwrap_or_default()) {
            _ = queued.answer.send(outcome);
        }
    }

    /// Tries again while the file is locked. `attempt` returns `None` when its callers have gone.
    ///
    /// SQLite's own busy handler would not do: it is not called when two processes switch a new file to WAL.
    fn persist<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Option<Result<T, Fault>>,
    ) -> Option<Result<T, StoreError>> {
        let started = Instant::now();
        loop {
            match attempt(self)? {
                Err(fault) if fault.is_busy() && started.elapsed() < Duration::from_millis(LOCK_TIMEOUT_MS) => {
                    std::thread::sleep(LOCK_RETRY)
                }
                // Looking afterwards leaves no moment at which a write is acknowledged and others cannot see it.
                _ if self.database.as_ref().is_some_and(Database::is_replaced) => {
                    return Some(Err(failure(&self.path.to_string_lossy(), "Replaced", "")));
                }
                result => return Some(result.map_err(|fault| fault.explain(self.path))),
            }
        }
    }

    fn database(&mut self) -> Result<&mut Database, Fault> {
        let database = self.database.take().map_or_else(|| Database::open(self.path), Ok)?;
        Ok(self.database.insert(database))
    }
}
