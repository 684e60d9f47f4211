//! The PostgreSQL store: its SQL, and what the server's answers and errors mean.
//!
//! `tables.sql` and `lanes.sql` are a stored format. The routines beside them are replaced in place, and must go on serving the workers of
//! the last release. A host only runs a [`Statement`], and hands back the first column of its last row.

pub(crate) mod batch;
mod connection;
mod failure;
mod names;
mod publications;
mod scheduler;
mod scopes;
pub(crate) mod text;
mod transaction;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
pub use batch::{MOST_REQUESTS, ends_transactions};
pub use connection::{LIMITS, Limits, what_held_up};
pub use failure::Fault;
pub use names::{Names, Table};
use serde::Serialize;
pub use transaction::SqlFunctions;

use crate::{
    base::InvalidSetting,
    store::{StoreError, StoreErrorKind},
};

/// A rival can be first with the schema, and then with the tables.
const CREATE_TRIES: u32 = 3;
const FORMAT_VERSION: &str = "1";
const TABLES: &str = include_str!("tables.sql");
const VIEW: &str = include_str!("view.sql");
/// Two sessions that replace a routine at once would fail. The lock ends with the statement's transaction.
const IN_TURN: &str = "SELECT pg_advisory_xact_lock(hashtext('leasekit routines'));\n";
/// They take no lock on a table, so workers go on while they are replaced.
const ROUTINES: &str = concat!(
    "DO 'BEGIN PERFORM pg_advisory_xact_lock(hashtext(''leasekit''), 1); END';\n\n",
    include_str!("fence.sql"),
    "\n",
    include_str!("call.sql"),
    "\n",
    include_str!("public.sql"),
    "\n",
    include_str!("within.sql")
);
const CALLED_ROUTINES: [&str; 13] = [
    "_format",
    "_cursor",
    "_checkpoint",
    "_link",
    "_listen",
    "_call",
    "_stored",
    "_fence",
    "_advance",
    "_bucket",
    "_atomic",
    "_within",
    "_time",
];

/// One round trip. It is never prepared under a name, which PgBouncer would lose.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Statement {
    /// Without a parameter it can be several commands, for the simple protocol.
    pub text: String,
    /// `$1`, of the type `text`.
    pub parameter: Option<String>,
}

impl Statement {
    fn plain(text: String) -> Statement {
        Statement { text, parameter: None }
    }
}

impl Table {
    /// The SQL that creates everything or brings it up to date, for an administrator, and the least grants for `role`.
    pub fn schema_sql(&self, role: &str) -> Result<String, InvalidSetting> {
        self.with_schedulers(|table| Ok(format!("{}\n{}", table.own_schema_sql(), table.own_grants_sql(role)?)))
    }

    /// The grants alone.
    pub fn grants_sql(&self, role: &str) -> Result<String, InvalidSetting> {
        self.with_schedulers(|table| table.own_grants_sql(role))
    }

    fn with_schedulers(
        &self,
        sql: impl Fn(&Table) -> Result<String, InvalidSetting>,
    ) -> Result<String, InvalidSetting> {
        // A name that is too long for schedulers still serves everything else.
        match self.of_scheduler("any") {
            Ok(schedulers) => Ok(sql(self)? + "\n" + &sql(&schedulers)?),
            Err(_) => sql(self),
        }
    }

    fn own_grants_sql(&self, role: &str) -> Result<String, InvalidSetting> {
        let (role, schema) = (names::quote(names::check("role", role, names::MAX_NAME_BYTES)?), self.schema());
        let grants = [
            format!("USAGE ON SCHEMA {schema}"),
            format!("SELECT, INSERT, UPDATE, DELETE ON {}, {}", self.object(""), self.object("_holds")),
            format!("SELECT, INSERT, DELETE ON {}", self.object("_commits")),
            format!("SELECT ON {}", self.object("_status")),
            format!("EXECUTE ON ROUTINE {}", CALLED_ROUTINES.map(|it| self.object(it)).join(", ")),
        ];
        let grants = grants.into_iter().chain(self.scheduler_grants());
        Ok(grants.map(|grant| format!("GRANT {grant} TO {role};\n")).collect())
    }

    fn own_schema_sql(&self) -> String {
        let tables =
            self.tables().lines().map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect::<String>();
        let unless_there = "DO $$\nBEGIN\n  PERFORM @_format();\nEXCEPTION WHEN undefined_function THEN";
        self.creation(true, &format!("{unless_there}\n{tables}END\n$$;\n"))
    }

    fn creation(&self, with_schema: bool, tables: &str) -> String {
        let schema =
            if with_schema { format!("CREATE SCHEMA IF NOT EXISTS {};\n\n", self.schema()) } else { String::new() };
        let bulk = if self.is_of_scheduler { scheduler::ROUTINES } else { "" };
        schema + &self.fill(&format!("{ROUTINES}\n{bulk}{tables}\n{VIEW}"))
    }

    fn tables(&self) -> String {
        [TABLES, if self.is_of_scheduler { scheduler::TABLES } else { "" }].concat()
    }

    /// What a host runs first. It hands the outcome to [`Table::inspected`].
    pub fn inspect(&self) -> Statement {
        Statement::plain(self.fill(include_str!("inspect.sql")))
    }

    /// Returns the statement that creates the tables or brings their routines up to date, if that is due. Inspect again after running it.
    pub fn inspected(&self, outcome: Result<String, Fault>, creates: bool) -> Result<Option<Statement>, StoreError> {
        match outcome.as_ref().map(|answer| answer.split_once(' ').unwrap_or_default()) {
            Ok((FORMAT_VERSION, "UTF8" | "SQL_ASCII")) => Ok(None),
            Ok((FORMAT_VERSION, "UTF8 outdated" | "SQL_ASCII outdated")) => {
                Ok(creates.then(|| self.script(&self.creation(false, ""))))
            }
            Ok((FORMAT_VERSION, encoding)) => Err(self
                .error(StoreErrorKind::Invalid, &format!("is in a database that is in {encoding}; use one in UTF8"))),
            Ok((version, _)) => Err(self.error(
                StoreErrorKind::Invalid,
                &format!("has format {version}, and this leasekit reads format {FORMAT_VERSION}; upgrade leasekit"),
            )),
            // Creating a schema takes a right on the database, even if the schema exists.
            Err(fault) if creates && self.failure(fault).kind == StoreErrorKind::MissingTable => {
                Ok(Some(self.script(&self.creation(fault.code == failure::NO_SCHEMA, &self.tables()))))
            }
            Err(fault) => Err(self.failure(fault)),
        }
    }

    /// A driver that speaks HTTP takes one command at a time. Base64 cannot end a string.
    fn script(&self, commands: &str) -> Statement {
        let text = [IN_TURN, commands].concat();
        Statement::plain(match self.is_borrowed {
            true => format!(
                "DO 'BEGIN EXECUTE convert_from(decode(''{}'', ''base64''), ''UTF8''); END'",
                BASE64.encode(text)
            ),
            false => text,
        })
    }

    /// Takes the outcome of creating the tables, or of renewing those that `existed`, for the `tries`th time. Returns
    /// what to tell the user.
    pub fn created(
        &self,
        outcome: Result<String, Fault>,
        existed: bool,
        tries: u32,
    ) -> Result<Option<String>, StoreError> {
        match outcome {
            Ok(_) if existed => Ok(Some(format!("brought the routines of {self} up to date"))),
            Ok(_) => Ok(Some(format!("created {self}"))),
            Err(fault) if fault.is_duplicate() && tries < CREATE_TRIES => Ok(None),
            Err(fault) => Err(self.failure(&fault)),
        }
    }
}
