//! Keeping all workers of a table in one region. Each replica of a global table checks conditions by itself, so two
//! regions would both grant a lease.

use crate::{
    base::{json::RawObject, text::excerpt},
    store::{Row, StoreError},
};

/// The region of the client, and the one that the store names as the table's home.
#[derive(Debug, Default)]
pub(super) struct Regions {
    pub client: Option<String>,
    pub home: Option<String>,
}

impl Regions {
    /// A client without a region passes, since it can make no call.
    pub fn check_client(&self, table: &str) -> Result<(), StoreError> {
        match (&self.home, &self.client) {
            (Some(home), Some(client)) if home != client => Err(StoreError::invalid(format!(
                "table {table:?} has the home region {:?}, but the client is in {:?}; give the client the home region, \
                 such as through AWS_REGION",
                excerpt(home),
                excerpt(client)
            ))),
            _ => Ok(()),
        }
    }

    /// Judges what `DescribeTable` says.
    pub fn check_table(&self, table: &str, description: &Row) -> Result<(), StoreError> {
        let description = RawObject::parse(description.as_str()).unwrap_or_default();
        let is_global = match description.objects("Replicas").filter(|replicas| !replicas.is_empty()) {
            Some(replicas) => replicas.iter().any(|replica| replica.owned("RegionName") != self.client),
            None => description.string("GlobalTableVersion").is_some(),
        };
        let is_strong = description.string("MultiRegionConsistency").is_some_and(|it| it == "STRONG");
        if !is_global || is_strong || self.home.is_some() {
            return Ok(());
        }
        Err(StoreError::invalid(format!(
            "table {table:?} is a global table, in which each region would grant the same lease; name one region for \
             all workers, with homeRegion, home_region or dynamodb://TABLE?home_region=REGION (in a properties file, \
             leasekitHomeRegion)"
        )))
    }
}
