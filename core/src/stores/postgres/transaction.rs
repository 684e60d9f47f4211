//! A checkpoint, or only a fence, in the application's own transaction.
//!
//! The statement locks nothing. It asks for a check that runs inside `COMMIT`, so a holder that pauses before that
//! holds nobody up. The check and a later claim both need the key's row in `_holds`, so one of them comes first.

use super::{Fault, Statement, Table, batch::push_patch, text};
use crate::{
    base::{
        EndReason, SaveError,
        json::{push_name, push_text},
    },
    hold::{Link, checkpoint_write},
    lease::lock::PERMIT_PREFIX,
};

impl Statement {
    /// What a host runs when it refuses a checkpoint or a wake itself. An application that caught that error could still commit.
    pub fn fail_transaction() -> Statement {
        Statement::plain("DO 'BEGIN RAISE ''leasekit: a call in this transaction was refused''; END'".into())
    }
}

pub(super) const NO_TRANSACTION: &str =
    "the client is in no transaction; give the one on which you have sent BEGIN, or your library's transaction";

/// What a command needs to call the SQL functions.
#[derive(Clone, Debug)]
pub struct SqlFunctions {
    /// Their first argument.
    pub scope: String,
    /// The quoted name of the one that fences.
    pub fence: String,
    /// That of the one that checkpoints.
    pub advance: String,
}

impl Table {
    /// Those of this table.
    pub fn sql_functions(&self) -> SqlFunctions {
        SqlFunctions { scope: self.scope.clone(), fence: self.object("_fence"), advance: self.object("_advance") }
    }

    /// The statement for the hold or turn with this `key` and `token`. Without a `link` it only fences.
    ///
    /// It answers `bare` if the worker must be [told so](crate::worker::Input::Bare).
    pub fn checkpoint(&self, key: &str, token: u64, is_shard: bool, link: Option<&Link>) -> Statement {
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
        self.in_transaction(&(json + "}"))
    }

    /// One statement with one parameter of text is what every library can send. Outside a transaction it is an error.
    pub(super) fn in_transaction(&self, json: &str) -> Statement {
        Statement { text: format!("CALL {}($1)", self.object("_within")), parameter: Some(text::to_stored(json)) }
    }
}

impl Fault {
    /// Whether a statement or a commit was refused because its hold is over.
    pub fn is_loss(&self) -> bool {
        self.of_checkpoint("", false).is_some_and(|error| error.lost.is_some())
    }

    /// Why a [`Table::checkpoint`] of `key` failed. `None` if the driver's own error says it best.
    ///
    /// A hold that is out of step, or has repeated itself, must be [ended](crate::worker::Input::Refused). One that was
    /// taken must be [reported](crate::worker::Input::Disowned).
    pub fn of_checkpoint(&self, key: &str, is_turn: bool) -> Option<SaveError> {
        let refusal = |fault: &str| SaveError { lost: None, message: format!("cannot checkpoint {key:?}: {fault}") };
        let end = |reason: EndReason| SaveError { lost: Some(reason), message: reason.describe(key) };
        Some(match &*self.code {
            "LK001" if key.starts_with(PERMIT_PREFIX) && is_turn => {
                refusal("a semaphore has several holders, so its turn fences nothing; use a lock")
            }
            "LK001" => SaveError {
                lost: Some(EndReason::Taken),
                message: format!("the hold on {key:?} is over, or is not of this store; roll the transaction back"),
            },
            "LK002" => end(EndReason::OutOfStep),
            "LK003" => end(EndReason::Repeated),
            "25P01" => refusal(NO_TRANSACTION),
            "42883" => refusal(
                "the database has the routines of an older leasekit, which this worker may not replace; have an \
                 administrator run what `leasekit schema` prints, while the workers go on",
            ),
            _ => return None,
        })
    }
}
