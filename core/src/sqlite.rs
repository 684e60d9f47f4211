//! The SQLite file, as every host must open it.
//!
//! Parameters are positional and unnumbered, so that every driver binds them alike. One file can
//! hold several lease tables, told apart by `scope`.

use crate::store::StoreError;

/// The scope when none is given.
pub const DEFAULT_SCOPE: &str = "leases";
/// The rows in a full page. A full page continues after its last key.
pub const PAGE_ROWS: usize = 1000;

/// Returns one row of three integers for [`inspect`].
pub const INSPECT: &str = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) \
                           FROM pragma_application_id, pragma_user_version";
/// Run on every connection, once [`inspect`] has accepted the file. An acknowledged write survives a power cut.
pub const CONFIGURE: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;";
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
