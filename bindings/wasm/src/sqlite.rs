//! The SQLite file's statements.

use leasekit_core::stores::sqlite;
use serde::Serialize;
use wasm_bindgen::prelude::*;

use crate::convert::{Answer, answer, write};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Format {
    default_scope: &'static str,
    page_rows: usize,
    writes_per_commit: usize,
    lock_timeout_ms: u64,
    inspect: &'static str,
    configure: &'static str,
    create: &'static str,
    scan: &'static str,
    get: &'static str,
    put: &'static str,
    delete: &'static str,
}

#[wasm_bindgen(js_name = sqliteFormat)]
pub fn format() -> JsValue {
    write(&Format {
        default_scope: sqlite::DEFAULT_SCOPE,
        page_rows: sqlite::PAGE_ROWS,
        writes_per_commit: sqlite::WRITES_PER_COMMIT,
        lock_timeout_ms: sqlite::LOCK_TIMEOUT_MS,
        inspect: sqlite::INSPECT,
        configure: sqlite::CONFIGURE,
        create: sqlite::CREATE,
        scan: sqlite::SCAN,
        get: sqlite::GET,
        put: sqlite::PUT,
        delete: sqlite::DELETE,
    })
}

#[wasm_bindgen(js_name = sqliteInspect)]
pub fn inspect(path: &str, application_id: i32, version: i32, objects: i32) -> Answer {
    answer(sqlite::inspect(path, application_id.into(), version.into(), objects.into()))
}

#[wasm_bindgen(js_name = sqliteIsBusy)]
pub fn is_busy(code: &str) -> bool {
    sqlite::is_busy(code)
}

#[wasm_bindgen(js_name = sqliteFailure)]
pub fn failure(path: &str, code: &str, detail: &str) -> JsValue {
    write(&sqlite::failure(path, code, detail))
}

#[wasm_bindgen(js_name = sqliteCreated)]
pub fn created(path: &str) -> String {
    sqlite::created(path)
}

#[wasm_bindgen(js_name = sqliteCheckVersion)]
pub fn check_version(version: &str) -> Answer<()> {
    sqlite::check_version(version).map_err(|error| write(&error))
}
