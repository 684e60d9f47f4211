//! The core's statements on one connection.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use leasekit_core::stores::sqlite::{
    CONFIGURE, COUNT, CREATE, CREATE_INDEX, DELETE, GET, INSPECT, LIST, NEXT_SCOPE, PAGE_ROWS, PUT, SCAN,
    check_version, created, failure, inspect, is_busy, scheduler_in,
};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior::Immediate, types::ValueRef};

use crate::store::{Listed, Listing, Outcome, Page, Row, StoreError, Write, apply};

pub(super) struct Database {
    connection: Connection,
    /// The file and its write-ahead log, as they were when it was opened.
    files: [(PathBuf, FileId); 2],
}

/// The device and the inode.
type FileId = Option<(u64, u64)>;

#[cfg(unix)]
fn file_id(path: &Path) -> FileId {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Elsewhere a file that is open cannot be removed.
#[cfg(not(unix))]
fn file_id(_: &Path) -> FileId {
    None
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Explained(#[from] StoreError),
}

impl Database {
    pub fn open(path: &Path) -> Result<Database, Fault> {
        check_version(rusqlite::version())?;
        let refuse = |code| Err(failure(&path.to_string_lossy(), code, "").into());
        // An absolute path is never taken for a URI, or for ":memory:".
        let Ok(absolute) = std::path::absolute(path) else { return refuse("Directory") };
        match (absolute.metadata(), absolute.parent()) {
            (Ok(file), _) if file.is_dir() => return refuse("Directory"),
            (Ok(file), _) if file.permissions().readonly() => return refuse("READONLY"),
            (Err(_), Some(folder)) if !folder.is_dir() => return refuse("NoFolder"),
            _ => {}
        }

        let mut connection = Connection::open(&absolute)?;
        let opened = file_id(&absolute);
        connection.busy_timeout(Duration::ZERO)?;
        if connection.is_readonly(rusqlite::MAIN_DB)? {
            return refuse("READONLY");
        }
        let (id, version, objects) = connection.query_row(INSPECT, [], |row| row.try_into())?;
        let is_empty = inspect(&path.to_string_lossy(), id, version, objects)?;
        connection.execute_batch(CONFIGURE)?;
        if is_empty {
            let transaction = connection.transaction_with_behavior(Immediate)?;
            transaction.execute_batch(CREATE)?;
            transaction.commit()?;
            tracing::info!(target: "leasekit", "{}", created(&absolute.to_string_lossy()));
        }
        // The log exists from the first read on, beside the file that any link leads to.
        connection.query_row(INSPECT, [], |_| Ok(()))?;
        let mut log = absolute.canonicalize().unwrap_or_else(|_| absolute.clone());
        log.as_mut_os_string().push("-wal");
        Ok(Database { connection, files: [(absolute, opened), (log.clone(), file_id(&log))] })
    }

    /// Whether other processes would now open another file. SQLite works on with the old one, and says nothing.
    pub fn is_replaced(&self) -> bool {
        self.files.iter().any(|(path, id)| file_id(path) != *id)
    }

    pub fn scan(&self, scope: &str, after: &str) -> Result<Page, Fault> {
        let mut statement = self.connection.prepare_cached(SCAN)?;
        let mut found = statement.query((scope, after, PAGE_ROWS as i64))?;
        let (mut rows, mut next) = (Vec::new(), None);
        while let Some(row) = found.next()? {
            rows.push(item(row.get_ref(1)?));
            if rows.len() == PAGE_ROWS {
                next = Some(row.get(0)?);
            }
        }
        Ok(Page::Rows { rows, next })
    }

    pub fn get(&self, scope: &str, key: &str) -> Result<Option<Row>, Fault> {
        get(&self.connection, scope, key)
    }

    pub fn schedulers(&self, scope: &str) -> Result<Vec<String>, Fault> {
        let (mut names, mut last) = (Vec::new(), String::new());
        while let Some(found) = self.connection.query_row(NEXT_SCOPE, [&last], |row| row.get::<_, Option<String>>(0))? {
            names.extend(scheduler_in(&found, scope).map(String::from));
            last = found;
        }
        Ok(names)
    }

    pub fn create_index(&self) -> Result<(), Fault> {
        Ok(self.connection.execute_batch(CREATE_INDEX)?)
    }

    pub fn list(&self, scope: &str, listing: &Listing) -> Result<Listed, Fault> {
        let (lane, from, until) = (&listing.lane, listing.from_ms as i64, listing.until_ms as i64);
        let Some(limit) = listing.limit else {
            let count: i64 =
                self.connection.prepare_cached(COUNT)?.query_row((scope, lane, from, until), |row| row.get(0))?;
            return Ok(Listed { count: count as u64, ..Listed::default() });
        };
        let mut statement = self.connection.prepare_cached(LIST)?;
        let rows = statement.query_map((scope, lane, from, until, limit), |row| Ok(item(row.get_ref(0)?)))?;
        Ok(Listed { rows: rows.collect::<Result<_, _>>()?, ..Listed::default() })
    }

    /// Decides each write in turn, and commits them together.
    pub fn write<'a>(
        &mut self,
        writes: impl Iterator<Item = (&'a str, &'a Write)>,
    ) -> Result<Vec<Result<Outcome, StoreError>>, Fault> {
        let transaction = self.connection.transaction_with_behavior(Immediate)?;
        let mut outcomes = Vec::new();
        for (scope, write) in writes {
            let outcome = apply(get(&transaction, scope, &write.key)?.as_ref(), write);
            if let Ok(Outcome::Applied(row)) = &outcome {
                match row {
                    Some(row) => transaction.prepare_cached(PUT)?.execute((scope, &write.key, row.as_str()))?,
                    None => transaction.prepare_cached(DELETE)?.execute((scope, &write.key))?,
                };
            }
            outcomes.push(outcome);
        }
        transaction.commit()?;
        Ok(outcomes)
    }
}

fn get(connection: &Connection, scope: &str, key: &str) -> Result<Option<Row>, Fault> {
    Ok(connection.prepare_cached(GET)?.query_row((scope, key), |row| Ok(item(row.get_ref(0)?))).optional()?)
}

/// What is not UTF-8 text becomes an empty row, which the core reports as damaged and never overwrites.
fn item(value: ValueRef<'_>) -> Row {
    value.as_str().unwrap_or_default().to_owned().into()
}

fn code(error: &rusqlite::Error) -> String {
    error.sqlite_error().map_or(0, |error| error.extended_code.get() & 0xff).to_string()
}

impl Fault {
    pub fn is_busy(&self) -> bool {
        matches!(self, Fault::Sqlite(error) if is_busy(&code(error)))
    }

    pub fn explain(self, path: &Path) -> StoreError {
        match self {
            Fault::Explained(error) => error,
            Fault::Sqlite(error) => failure(&path.to_string_lossy(), &code(&error), &error.to_string()),
        }
    }
}
