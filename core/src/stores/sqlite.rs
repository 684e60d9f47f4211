//! The SQLite file, as every host must open it, and what its errors mean.
//!
//! Parameters are positional and unnumbered, so that every driver binds them alike. One file can
//! hold several lease tables, told apart by `scope`.

use serde::Serialize;

use crate::{
    Millis,
    store::{StoreError, StoreErrorKind},
};

/// The scope when none is given.
pub const DEFAULT_SCOPE: &str = "leases";
/// The rows in a full page. A full page continues after its last key.
pub const PAGE_ROWS: usize = 1000;
/// The most writes in one transaction. It bounds how long other processes are kept out.
pub const WRITES_PER_COMMIT: usize = 128;
/// How long a call is repeated while the file [`is_busy`]. A worker gives its own calls up sooner.
pub const LOCK_TIMEOUT_MS: Millis = 15_000;

/// Returns one row of three integers for [`inspect`].
pub const INSPECT: &str = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) \
                           FROM pragma_application_id, pragma_user_version";
/// Run on every connection, once [`inspect`] has accepted the file. An acknowledged write survives a power cut.
pub const CONFIGURE: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;";
/// Run inside `BEGIN IMMEDIATE` when [`inspect`] finds the file empty. Running it twice is harmless.
pub const CREATE: &str = "CREATE TABLE IF NOT EXISTS leases (scope TEXT NOT NULL, key TEXT NOT NULL, \
                          item TEXT NOT NULL, PRIMARY KEY (scope, key)) STRICT; \
                          PRAGMA application_id = 1280002388; PRAGMA user_version = 1;";
/// Takes the scope, the key to start after (empty at first) and [`PAGE_ROWS`]. Returns keys and items.
pub const SCAN: &str = "SELECT key, item FROM leases WHERE scope = ? AND key > ? ORDER BY key LIMIT ?";
/// Takes the scope and the key. Returns the item.
pub const GET: &str = "SELECT item FROM leases WHERE scope = ? AND key = ?";
/// Takes the scope, the key and the item.
pub const PUT: &str = "INSERT INTO leases VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET item = excluded.item";
/// Takes the scope and the key.
pub const DELETE: &str = "DELETE FROM leases WHERE scope = ? AND key = ?";

/// Run when a scheduler's rows are opened. Other scopes stay out of the index.
pub const CREATE_INDEX: &str = "CREATE INDEX IF NOT EXISTS lanes \
                                ON leases (scope, item ->> '$.lane.S', CAST(item ->> '$.lookAt.N' AS INTEGER), key) \
                                WHERE scope GLOB '*/*.scheduler-leasekit' AND instr(item, '\"lane\"') AND json_valid(item)";

macro_rules! lane {
    ($columns:literal, $ending:literal) => {
        concat!(
            "SELECT ",
            $columns,
            " FROM leases INDEXED BY lanes \
             WHERE scope GLOB '*/*.scheduler-leasekit' AND instr(item, '\"lane\"') AND json_valid(item) \
             AND scope = ? AND item ->> '$.lane.S' = ? AND CAST(item ->> '$.lookAt.N' AS INTEGER) BETWEEN ? AND ?",
            $ending
        )
    };
}

/// Takes the scope, and a listing's lane, first time, last time and limit. Returns items.
pub const LIST: &str = lane!("item", " ORDER BY CAST(item ->> '$.lookAt.N' AS INTEGER), key LIMIT ?");
/// Takes the same without the limit. Returns a number.
pub const COUNT: &str = lane!("count(*)", "");

/// Takes a scope. Returns the next one, or null.
pub const NEXT_SCOPE: &str = "SELECT min(scope) FROM leases WHERE scope > ?";

/// The name of the scheduler whose rows are in `found`, if that belongs to `scope`.
pub fn scheduler_in<'a>(found: &'a str, scope: &str) -> Option<&'a str> {
    found.strip_prefix(scope)?.strip_prefix('/')?.strip_suffix(".scheduler-leasekit").filter(|it| !it.contains('/'))
}

/// The scope of a scheduler's rows. No user's scope has its ending.
pub fn scheduler_scope(scope: &str, name: &str) -> String {
    format!("{scope}/{name}.scheduler-leasekit")
}

/// All of the above, for a host in another language.
#[derive(Serialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "SqliteFormat"),
    schemars(rename = "SqliteFormat")
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Format {
    default_scope: &'static str,
    page_rows: usize,
    writes_per_commit: usize,
    lock_timeout_ms: Millis,
    inspect: &'static str,
    configure: &'static str,
    create: &'static str,
    scan: &'static str,
    get: &'static str,
    put: &'static str,
    delete: &'static str,
    create_index: &'static str,
    list: &'static str,
    count: &'static str,
}

pub(crate) const FORMAT: Format = Format {
    default_scope: DEFAULT_SCOPE,
    page_rows: PAGE_ROWS,
    writes_per_commit: WRITES_PER_COMMIT,
    lock_timeout_ms: LOCK_TIMEOUT_MS,
    inspect: INSPECT,
    configure: CONFIGURE,
    create: CREATE,
    scan: SCAN,
    get: GET,
    put: PUT,
    delete: DELETE,
    create_index: CREATE_INDEX,
    list: LIST,
    count: COUNT,
};

const APPLICATION_ID: i64 = u32::from_be_bytes(*b"LKIT") as i64;
const FORMAT_VERSION: i64 = 1;

/// Judges the result of [`INSPECT`], before anything is written. Returns whether the file needs [`CREATE`].
pub fn inspect(path: &str, application_id: i64, version: i64, objects: i64) -> Result<bool, StoreError> {
    match (application_id, version, objects) {
        (0, 0, 0) => Ok(true),
        (APPLICATION_ID, FORMAT_VERSION, _) => Ok(false),
        (APPLICATION_ID, ..) => Err(StoreError::invalid(format!(
            "{path:?} has format {version}, and this leasekit reads format {FORMAT_VERSION}; upgrade leasekit"
        ))),
        _ => Err(StoreError::invalid(format!(
            "{path:?} is another application's database; give leasekit a file of its own"
        ))),
    }
}

/// Refuses a version of SQLite that can lose commits when several processes write one file. A lost claim means two holders.
pub fn check_version(version: &str) -> Result<(), StoreError> {
    let numbers: Vec<u32> = version.split('.').filter_map(|part| part.parse().ok()).collect();
    let is_mended =
        numbers[..] >= [3, 51, 3][..] || matches!(numbers[..], [3, 50, 7..=u32::MAX] | [3, 44, 6..=u32::MAX]);
    if is_mended {
        return Ok(());
    }
    Err(StoreError::invalid(format!(
        "SQLite {version} can lose commits when several processes write one file; use SQLite 3.51.3 or later, as in \
         better-sqlite3 12.8 or later"
    )))
}

/// What to say of a file that has just been made.
pub fn created(path: &str) -> String {
    format!("created the SQLite file {path:?}; only those who use this very file take turns with each other")
}

/// `SQLITE_BUSY_SNAPSHOT` as `BUSY`.
fn primary(code: &str) -> &str {
    code.strip_prefix("SQLITE_").and_then(|name| name.split('_').next()).unwrap_or(code)
}

/// Whether another connection was in the way, so that nothing happened and the call can be repeated.
pub fn is_busy(code: &str) -> bool {
    matches!(primary(code), "5" | "BUSY" | "6" | "LOCKED" | "15" | "PROTOCOL")
}

/// Explains a failed call. `code` is SQLite's result code, by name or as its primary number. What a host finds out
/// from the file system is `Missing`, `Replaced`, `NoFolder` or `Directory`.
pub fn failure(path: &str, code: &str, detail: &str) -> StoreError {
    use StoreErrorKind::*;
    let (kind, fault) = match primary(code) {
        _ if is_busy(code) => {
            (Unavailable, "stays locked; end the other process's transaction, or resume one that Ctrl-Z has stopped")
        }
        "Missing" => (MissingTable, "is missing or empty; name the workers' store"),
        "Replaced" => (MissingTable, "was removed or replaced while in use; start again, to use the one that is there"),
        "NoFolder" => (Invalid, "is in a folder that does not exist; create that, or use a folder that exists"),
        "Directory" => (Invalid, "is a directory; name a file in a folder that exists"),
        "26" | "NOTADB" => (Invalid, "is not a database; give leasekit a file of its own"),
        "11" | "CORRUPT" => (Invalid, "is corrupt; restore it from a backup"),
        "8" | "READONLY" => (Denied, "is read-only; give this user write access to the file and its folder"),
        "14" | "CANTOPEN" | "3" | "PERM" | "23" | "AUTH" => {
            (Denied, "cannot be opened; give this user write access to the file and its folder")
        }
        "13" | "FULL" => (Unavailable, "cannot grow; free some disk space"),
        _ => (Unavailable, "failed; check the disk"),
    };
    let detail = if detail.is_empty() { String::new() } else { format!(" (SQLite says: {detail})") };
    StoreError::new(kind, format!("the SQLite file {path:?} {fault}{detail}"))
}
