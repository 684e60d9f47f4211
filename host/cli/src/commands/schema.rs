//! `leasekit schema`.

use clap::Args;
use leasekit::url::{Address, postgres::Url};
use leasekit_core::stores::postgres::{Names, Table};

use crate::{failure::Failure, store::StoreAddress};

const DETAILS: &str = "It connects to nothing. Run its output as a user that may create tables; workers then need only the grants in it. \
Running it again is safe, and brings the routines up to date.

Exit status:
  0  It was printed
  2  A flag or a name is wrong

Examples:
  leasekit schema --role billing_app | psql --single-transaction shop
  leasekit schema --role billing_app --store 'postgres:///?leasekit_schema=ops'";

/// Print the SQL that creates leasekit's tables in PostgreSQL, and the least grants
#[derive(Args)]
#[command(after_help = DETAILS)]
pub struct Schema {
    /// The workers' URL, for its schema, table and user [default: $LEASEKIT_STORE, or the table leases in the schema leasekit]
    #[arg(long, value_name = "STORE")]
    store: Option<StoreAddress>,
    /// Who gets the grants [default: the URL's user, PGUSER, or else app]
    #[arg(long, value_name = "ROLE")]
    role: Option<String>,
    /// Print only the grants, as for one more role
    #[arg(long)]
    grants_only: bool,
}

impl Schema {
    pub fn execute(self) -> Result<(), Failure> {
        let inherited =
            Some(StoreAddress::from_variable()).filter(|it| matches!(it, StoreAddress::Named(Address::Postgres(_))));
        let url = match &self.store.or(inherited) {
            None => None,
            Some(StoreAddress::Named(Address::Postgres(url))) => Some(Url::parse(url)?),
            Some(_) => {
                return Err(Failure::Usage("only PostgreSQL has a schema; give a postgres:// URL, or none".into()));
            }
        };
        if let Some(schema) = url.as_ref().and_then(Url::foreign_schema) {
            tracing::warn!(
                "`schema` in the URL is not leasekit's; to have the tables in {schema:?}, give leasekit_schema"
            );
        }
        let names = url.as_ref().map_or_else(Names::default, Url::names);
        let role = self.role.or_else(|| url?.get("user")).or_else(|| std::env::var("PGUSER").ok());
        let (table, role) = (Table::new(&names)?, role.as_deref().unwrap_or("app"));
        let sql = if self.grants_only { table.grants_sql(role) } else { table.schema_sql(role) }?;
        crate::operate::write(&sql).map(drop)
    }
}
