//! The statements that only a scheduler's table has.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Fault, Statement, Table, text, transaction::NO_TRANSACTION};
use crate::{
    base::json::push_text,
    store::{Listed, Listing, StoreError, StoreErrorKind},
};

pub(super) const TABLES: &str = concat!("\n", include_str!("lanes.sql"));
pub(super) const ROUTINES: &str = concat!(include_str!("bulk.sql"), "\n");

#[derive(Deserialize)]
struct Answer<'a> {
    #[serde(borrow)]
    rows: Vec<&'a RawValue>,
    count: u64,
    time: u64,
}

/// JSON for a statement that has no parameter to spare. Base64 cannot end a string.
fn literal(json: &str) -> String {
    format!("convert_from(decode('{}', 'base64'), 'UTF8')::jsonb", BASE64.encode(text::to_stored(json)))
}

impl Table {
    pub(super) fn scheduler_grants(&self) -> Vec<String> {
        let routines =
            ["_now", "_list", "_mail", "_wake", "_post", "_drain", "_trade", "_bulk"].map(|it| self.object(it));
        let grants = [
            format!("SELECT, INSERT, DELETE ON {}", self.object("_inbox")),
            format!("EXECUTE ON ROUTINE {}", routines.join(", ")),
        ];
        if self.is_of_scheduler { grants.into() } else { Vec::new() }
    }

    /// The start of an object that names the scope.
    fn scoped(&self) -> String {
        let mut json = String::from("{");
        push_text(&mut json, "scope", &self.scope);
        json
    }

    /// The payload of the notifications that say that this scheduler's keys are due. A bulk call begins to listen.
    pub fn topic(&self) -> &str {
        &self.scope
    }

    /// The statement whose parameter is the text of a scheduler's bulk call, and whose answer is that call's.
    pub fn bulk(&self) -> String {
        let mut place = self.scoped();
        push_text(&mut place, "inbox", &self.object("_inbox"));
        place += if self.is_borrowed { r#","isBorrowed":true}"# } else { "}" };
        format!("CALL {}({}, $1::text)", self.object("_bulk"), literal(&place))
    }

    /// The statement for a listing. Its outcome is for [`Table::listed`].
    pub fn list(&self, listing: &Listing) -> Statement {
        let Listing { lane, from_ms, until_ms, limit, .. } = listing;
        let mut json = self.scoped();
        push_text(&mut json, "lane", lane);
        json += &format!(r#","from":{from_ms},"until":{until_ms}"#);
        json += &limit.map_or("}".into(), |limit| format!(r#","limit":{limit}}}"#));
        Statement {
            text: format!("SELECT {}($1::text::jsonb)", self.object("_list")),
            parameter: Some(text::to_stored(&json)),
        }
    }

    /// What came of a [`Table::list`].
    pub fn listed(&self, outcome: Result<String, Fault>) -> Result<Listed, StoreError> {
        let json = text::from_stored(&outcome.map_err(|fault| self.failure(&fault))?);
        let Ok(Answer { rows, count, time }) = serde_json::from_str(&json) else {
            return Err(self.error(StoreErrorKind::Invalid, "gave an answer that cannot be read; create it again"));
        };
        let rows = rows.into_iter().map(|row| row.get().to_owned().into()).collect();
        Ok(Listed { rows, count, next: None, time_ms: Some(time) })
    }

    /// The statement for a [`Look`](crate::scheduler::caller::Look), in the application's own transaction.
    ///
    /// It names no object, so it cannot fail, and leaves nothing in the session's caches of what is missing.
    pub fn look_from_inside(&self) -> Statement {
        let text = format!(
            "SELECT CAST(json_build_object('exists', count(*) > 0, 'timeMs', \
             CAST(extract(epoch FROM clock_timestamp()) * 1000 AS bigint)) AS text) AS message \
             FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace \
             WHERE relname = CAST(convert_from(decode('{}', 'base64'), 'UTF8') AS name) AND CAST(nspname AS text) = ($1)",
            BASE64.encode(&self.table)
        );
        Statement { text, parameter: Some(self.schema.clone()) }
    }

    /// The statement that puts a scheduler's `letters` into the inbox, in the application's own transaction.
    pub fn mail(&self, letters: &str) -> Statement {
        self.in_transaction(&format!(r#"{},"letters":{letters}}}"#, self.scoped()))
    }
}

impl Fault {
    /// Why a [`Table::mail`] failed. `None` if the driver's own error says it best.
    pub fn of_mail(&self) -> Option<&'static str> {
        (self.code == "25P01").then_some(NO_TRANSACTION)
    }
}
