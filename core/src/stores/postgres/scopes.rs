//! Who needs a scope, and finding one for an operator.
//!
//! Two jobs in one scope would split each other's keys. A lock has a name of its own, so it can do without.

use super::{Fault, Statement, Table, text};
use crate::{
    base::{InvalidSetting, text::excerpt},
    store::{StoreError, StoreErrorKind, workers_table},
};

/// The most that an error lists.
const MOST_LISTED: usize = 50;
const WAYS: &str = "as the store's `scope`, or as ?scope=NAME in the command's URL";

impl Table {
    /// Refuses a table for a job's keys unless its scope was given.
    pub fn check_scope(&self) -> Result<(), InvalidSetting> {
        if self.has_scope {
            return Ok(());
        }
        Err(InvalidSetting(format!(
            "a job on PostgreSQL needs a scope, which keeps its keys apart from those of other jobs; name one {WAYS}. \
             A job that has run without one must give scope \"leases\" (?scope=leases), where its checkpoints are"
        )))
    }

    /// The statement that lists the scopes, unless one was given. Its outcome is for [`Table::only_scope`].
    pub fn list_scopes(&self) -> Option<Statement> {
        (!self.has_scope).then(|| self.scopes_after(""))
    }

    fn scopes_after(&self, start: &str) -> Statement {
        let table = self.object("");
        // It steps through the index from scope to scope. Each can have a second one for its worker rows.
        let sql = format!(
            "WITH RECURSIVE found (name) AS (SELECT min(scope) FROM {table} WHERE scope >= $1 UNION ALL \
             SELECT (SELECT min(scope) FROM {table} WHERE scope > name) FROM found WHERE name IS NOT NULL) \
             SELECT coalesce(json_agg(name), '[]')::text FROM (SELECT name FROM found WHERE name IS NOT NULL LIMIT {}) AS names",
            2 * (MOST_LISTED + 1)
        );
        Statement { text: sql, parameter: Some(text::to_stored(start)) }
    }

    /// The statement that finds the schedulers in this scope. Its outcome is for [`Table::schedulers`].
    pub fn list_schedulers(&self) -> Result<Statement, InvalidSetting> {
        Ok(self.of_scheduler("any")?.scopes_after(&format!("{}/", self.scope)))
    }

    /// Their names.
    pub fn schedulers(&self, outcome: Result<String, Fault>) -> Result<Vec<String>, StoreError> {
        let (found, start) = (self.scopes(outcome)?, format!("{}/", self.scope));
        Ok(found
            .iter()
            .filter_map(|scope| scope.strip_prefix(&start))
            .filter(|it| !it.contains('/'))
            .map(Into::into)
            .collect())
    }

    fn scopes(&self, outcome: Result<String, Fault>) -> Result<Vec<String>, StoreError> {
        let json = text::from_stored(&outcome.map_err(|fault| self.failure(&fault))?);
        Ok(serde_json::from_str(&json).unwrap_or_default())
    }

    /// The scope that an operator must mean. If there are several, an `Invalid` error lists them.
    pub fn only_scope(&self, outcome: Result<String, Fault>) -> Result<String, StoreError> {
        let (found, ending) = (self.scopes(outcome)?, workers_table(""));
        let mut scopes = Vec::new();
        for scope in found.iter().map(|scope| scope.strip_suffix(&ending).unwrap_or(scope)) {
            if !scopes.contains(&scope) {
                scopes.push(scope);
            }
        }
        if scopes.len() < 2 {
            return Ok(scopes.pop().unwrap_or(&self.scope).to_owned());
        }
        let list: Vec<String> = scopes.iter().take(MOST_LISTED).map(|scope| format!("{:?}", excerpt(scope))).collect();
        let more = if scopes.len() > MOST_LISTED { " and more" } else { "" };
        Err(self.error(StoreErrorKind::Invalid, &format!("has the scopes {}{more}; name one {WAYS}", list.join(", "))))
    }

    /// The statement that looks for a table of this name in `schema`. Its outcome is for [`Table::found_elsewhere`].
    pub fn look_in(&self, schema: &str) -> Statement {
        let text = "SELECT count(*)::text FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace \
                    WHERE nspname || '.' || proname = $1";
        Statement { text: text.into(), parameter: Some(format!("{schema}.{}_format", self.table)) }
    }

    /// Refuses to go on beside leasekit's tables in the `schema` that a URL names for another program, such as Prisma.
    pub fn found_elsewhere(&self, schema: &str, outcome: Result<String, Fault>) -> Result<(), StoreError> {
        if outcome.map_err(|fault| self.failure(&fault))? == "0" {
            return Ok(());
        }
        Err(StoreError::invalid(format!(
            "leasekit no longer reads `schema` in a URL, and has tables in the schema {schema:?}; add \
             leasekit_schema={schema} to go on with those, or leasekit_schema=leasekit to leave them"
        )))
    }
}
