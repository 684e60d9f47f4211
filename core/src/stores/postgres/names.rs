//! Where the rows are, and how those names become SQL.

use std::fmt;

use serde::Deserialize;

use crate::{
    base::{InvalidSetting, text::excerpt},
    store::{check_scheduler_name, check_scope},
    stores::sqlite::DEFAULT_SCOPE,
};

/// PostgreSQL would silently cut a longer one.
pub(super) const MAX_NAME_BYTES: usize = 63;
const LONGEST_SUFFIX: &str = "_checkpoint";
const SCHEDULER_SUFFIX: &str = "_scheduler";
/// With the longest key, it still fits in an index.
const MAX_SCOPE_BYTES: usize = 256;

/// Where a store keeps its rows. `None` means the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "PostgresNames"))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Names {
    /// `leasekit` by default.
    pub schema: Option<String>,
    /// `leases` by default. The other objects have this name with an ending.
    pub table: Option<String>,
    /// Which of the independent lease tables in it. A job's keys need one; locks without one are in `leases`.
    pub scope: Option<String>,
    /// Means the rows of the scheduler with this name, which are in a second table.
    pub scheduler: Option<String>,
    /// Whether the application runs the statements, on connections of its own. Each is then one command, and none listens.
    pub is_borrowed: bool,
}

/// One lease table, with names that are known to fit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    pub(super) schema: String,
    pub(super) table: String,
    pub(super) scope: String,
    /// Whether the scope was given.
    pub(super) has_scope: bool,
    pub(super) is_of_scheduler: bool,
    pub(super) is_borrowed: bool,
}

pub(super) fn check<'a>(what: &str, name: &'a str, most: usize) -> Result<&'a str, InvalidSetting> {
    if (1..=most).contains(&name.len()) && !name.contains('\0') {
        return Ok(name);
    }
    Err(InvalidSetting(format!(
        "the {what} {:?} cannot be stored; give it 1 to {most} bytes, without NUL",
        excerpt(name)
    )))
}

pub(super) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Table {
    /// Checks the names.
    pub fn new(names: &Names) -> Result<Table, InvalidSetting> {
        let name = |what, given: &Option<String>, default, most| {
            check(what, given.as_deref().unwrap_or(default), most).map(str::to_owned)
        };
        names.scope.as_deref().map_or(Ok(()), check_scope)?;
        let table = Table {
            schema: name("schema", &names.schema, "leasekit", MAX_NAME_BYTES)?,
            table: name("table", &names.table, "leases", MAX_NAME_BYTES - LONGEST_SUFFIX.len())?,
            scope: name("scope", &names.scope, DEFAULT_SCOPE, MAX_SCOPE_BYTES)?,
            has_scope: names.scope.is_some(),
            is_of_scheduler: false,
            is_borrowed: names.is_borrowed,
        };
        names.scheduler.as_deref().map_or(Ok(table.clone()), |name| table.of_scheduler(name))
    }

    /// The table of a scheduler's rows. It is a lease table with an index and an inbox, so transactions are fenced alike.
    pub fn of_scheduler(&self, name: &str) -> Result<Table, InvalidSetting> {
        check_scheduler_name(name)?;
        let most = MAX_NAME_BYTES - LONGEST_SUFFIX.len() - SCHEDULER_SUFFIX.len();
        Ok(Table {
            schema: self.schema.clone(),
            table: [check("scheduler's table", &self.table, most)?, SCHEDULER_SUFFIX].concat(),
            scope: format!("{}/{name}", self.scope),
            has_scope: true,
            is_of_scheduler: true,
            is_borrowed: self.is_borrowed,
        })
    }

    /// The table of this one's worker rows.
    pub fn of_workers(&self) -> Table {
        Table { scope: crate::store::workers_table(&self.scope), ..self.clone() }
    }

    pub(super) fn schema(&self) -> String {
        quote(&self.schema)
    }

    pub(super) fn object(&self, suffix: &str) -> String {
        format!("{}.{}", self.schema(), quote(&[&self.table, suffix].concat()))
    }

    /// Writes `@` and the letters after it as an object's name, and `$$` as a quote that no name can end.
    pub(super) fn fill(&self, template: &str) -> String {
        let mut tag = String::from("$body");
        while self.object("").contains(&tag) {
            tag.push('0');
        }
        let template = template.replace("$$", &(tag + "$"));
        let mut pieces = template.split('@');
        let mut sql = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let rest = piece.trim_start_matches(|letter: char| letter == '_' || letter.is_ascii_lowercase());
            sql += &self.object(&piece[..piece.len() - rest.len()]);
            sql += rest;
        }
        sql
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the PostgreSQL table {:?} in the schema {:?}", self.table, self.schema)
    }
}
