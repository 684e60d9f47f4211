//! What a command needs to fence and checkpoint in its own PostgreSQL transactions.

use leasekit::Store;

pub type Variables = Vec<(&'static str, String)>;

/// None for any other store.
pub fn sql_variables(rows: &dyn Store) -> Variables {
    let functions = rows.as_postgres().and_then(|calls| calls.sql_functions());
    let names = ["LEASEKIT_SCOPE", "LEASEKIT_FENCE", "LEASEKIT_ADVANCE"];
    functions.into_iter().flat_map(|it| names.into_iter().zip([it.scope, it.fence, it.advance])).collect()
}
