//! Logical replication, which does not carry a new table to its subscribers.

use super::{Fault, Statement, Table};
use crate::base::text::excerpt;

impl Table {
    /// What a host runs when it has created the tables. It hands the outcome to [`Table::published`].
    pub fn list_publications(&self) -> Statement {
        let text = "SELECT coalesce(string_agg(pubname, ', ' ORDER BY pubname), '') FROM pg_publication_tables \
                    WHERE schemaname || '.' || tablename = $1";
        Statement { text: text.into(), parameter: Some(format!("{}.{}", self.schema, self.table)) }
    }

    /// What to warn of.
    pub fn published(&self, outcome: Result<String, Fault>) -> Option<String> {
        let names = outcome.ok().filter(|names| !names.is_empty())?;
        Some(format!(
            "{self} is now in the publication {:?}, whose subscribers halt until they have leasekit's tables too; run \
             what `leasekit schema` prints on each of them",
            excerpt(&names)
        ))
    }
}
