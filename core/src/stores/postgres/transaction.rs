//! A checkpoint, or only a fence, in the application's own transaction.
//!
//! The statement locks nothing. It asks for a check that runs inside `COMMIT`, so a holder that pauses before that
//! holds nobody up. The check and a later claim both need the key's row in `_holds`, so one of them comes first.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};

use super::{
    Fault, Table,
    batch::{push_patch, push_text},
    text,
};
use crate::{
    base::{EndReason, SaveError, json::push_name},
    hold::{Link, checkpoint_write},
};

/// What a host runs when it refuses a checkpoint itself. An application that caught that error could still commit.
pub const FAIL_TRANSACTION: &str = "DO 'BEGIN RAISE ''leasekit: a checkpoint of this transaction was refused''; END'";

impl Table {
    /// The SQL for the hold or turn with this `key` and `token`. Without a `link` it only fences.
    ///
    /// It answers `bare` if the worker must be [told so](crate::worker::Input::Bare).
    pub fn checkpoint(&self, key: &str, token: u64, is_shard: bool, link: Option<&Link>) -> String {
        let mut json = String::from("{");
        for (name, text) in [("scope", &*self.scope), ("key", key), ("token", &token.to_string())] {
            push_text(&mut json, name, text);
        }
        if let Some(Link { follows, cursor, is_retry, repeats, has_written }) = link {
            push_name(&mut json, "progress");
            json += &format!(
                r#"{{"isShard":{is_shard},"isRetry":{is_retry},"repeats":{repeats},"hasWritten":{has_written}"#
            );
            push_text(&mut json, "cursor", cursor);
            if let Some(follows) = follows {
                push_text(&mut json, "follows", follows);
            }
            push_patch(&mut json, "patch", &checkpoint_write(key, is_shard, cursor));
            json.push('}');
        }
        self.in_transaction(if link.is_some() { "_link" } else { "_checkpoint" }, &(json + "}"))
    }

    /// Calls a routine with `json`. The savepoint is an error outside a transaction.
    pub(super) fn in_transaction(&self, routine: &str, json: &str) -> String {
        format!("SAVEPOINT leasekit; RELEASE leasekit; SELECT {}({})", self.object(routine), literal(json))
    }
}

/// JSON for a statement that has no parameter to spare, as in the simple protocol. Base64 cannot end a string.
pub(super) fn literal(json: &str) -> String {
    format!("convert_from(decode('{}', 'base64'), 'UTF8')::jsonb", BASE64.encode(text::to_stored(json)))
}

impl Fault {
    /// Why a [`Table::checkpoint`] of `key` failed. `None` if the driver's own error says it best.
    ///
    /// A hold that is out of step, or has repeated itself, must be [ended](crate::worker::Input::Refused). One that was
    /// taken must be [reported](crate::worker::Input::Disowned).
    pub fn of_checkpoint(&self, key: &str) -> Option<SaveError> {
        let refusal = |fault: &str| SaveError { lost: None, message: format!("cannot checkpoint {key:?}: {fault}") };
        let end = |reason: EndReason| SaveError { lost: Some(reason), message: reason.describe(key) };
        Some(match &*self.code {
            "LK001" => SaveError {
                lost: Some(EndReason::Taken),
                message: format!("the hold on {key:?} is over, or is not of this store; roll the transaction back"),
            },
            "LK002" => end(EndReason::OutOfStep),
            "LK003" => end(EndReason::Repeated),
            "25P01" => refusal("the client is in no transaction; give the one on which you have sent BEGIN"),
            "42883" => refusal(
                "the database has the routines of an older leasekit, which this worker may not replace; have an \
                 administrator run what `leasekit schema` prints, while the workers go on",
            ),
            _ => return None,
        })
    }
}
