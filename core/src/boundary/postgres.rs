//! The PostgreSQL store's statements alone, so that other workers do not load them.

use serde::Deserialize;

use super::Refusal;
use crate::{
    base::SaveError,
    hold::Link,
    store::{Listed, Listing, Reply, Request, StoreError},
    stores::postgres::{self, Fault, Limits, Names, Statement, Table},
};

/// A store's names, and whether its worker rows are meant. Each function takes it, so that a store outlives a trap.
#[derive(Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "PostgresPlace"),
    schemars(rename = "PostgresPlace")
)]
struct Place(
    #[cfg_attr(
        test,
        ts(type = "{ schema?: string, table?: string, scope?: string, scheduler?: string, isBorrowed?: boolean }")
    )]
    Names,
    bool,
);

impl Place {
    fn table(&self) -> Result<Table, Refusal> {
        let table = Table::new(&self.0).map_err(Refusal::words)?;
        Ok(if self.1 { table.of_workers() } else { table })
    }
}

/// The first column of a statement's last row, or why there is none.
#[derive(Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "PostgresOutcome"),
    schemars(rename = "PostgresOutcome")
)]
#[serde(untagged)]
enum Outcome {
    Answer(String),
    Fault(Fault),
}

impl From<Outcome> for Result<String, Fault> {
    fn from(outcome: Outcome) -> Result<String, Fault> {
        match outcome {
            Outcome::Answer(answer) => Ok(answer),
            Outcome::Fault(fault) => Err(fault),
        }
    }
}

/// Requests that share a round trip. It keeps them, since reading them twice would cost as much as all the rest.
struct Call(Table, Vec<Request>);

exported!(Call as "PostgresCall", |Call(table, requests), _| {
    statement() -> Statement = table.call(requests);
    replies(outcome: Outcome) -> Vec<Reply> = table.replies(requests, outcome.into());
});

module! {
    /// The statements of the PostgreSQL store, and what their answers mean.
    Postgres;

    kinds {
        postgresCall((place, requests): (Place, Vec<Request>), _) -> Call = Call(place.table()?, requests);
    }

    functions {
        postgresLimits() -> (usize, Limits) = (postgres::MOST_REQUESTS, postgres::LIMITS);
        postgresTagged(text: String, tag: u64 as "bigint") -> String = Statement { text, parameter: None }.tagged(tag).text;
        postgresCancel(tag: u64 as "bigint") -> Statement = Statement::cancel(tag);
        postgresWhatHeldUp(answer: String) -> Option<String> = postgres::what_held_up(&answer).map(Into::into);
        postgresIsInTransaction(fault: Fault) -> bool = fault.is_in_transaction();
        postgresIsAnswer(outcome: Outcome) -> bool = Result::from(outcome).err().is_none_or(|fault| fault.is_from_server());

        postgresSchema(place: Place, role: String) -> String = place.table()?.schema_sql(&role).map_err(Refusal::words)?;
        postgresGrants(place: Place, role: String) -> String = place.table()?.grants_sql(&role).map_err(Refusal::words)?;
        postgresCheckScope(place: Place) -> () = place.table()?.check_scope().map_err(Refusal::words)?;
        postgresListScopes(place: Place) -> Option<Statement> = place.table()?.list_scopes();
        postgresOnlyScope(place: Place, outcome: Outcome) -> String = place.table()?.only_scope(outcome.into())?;
        postgresInspect(place: Place) -> Statement = place.table()?.inspect();
        postgresInspected(place: Place, outcome: Outcome, creates: bool) -> Option<Statement> =
            place.table()?.inspected(outcome.into(), creates)?;
        postgresCreated(place: Place, outcome: Outcome, existed: bool, tries: u32) -> Option<String> =
            place.table()?.created(outcome.into(), existed, tries)?;
        postgresListPublications(place: Place) -> Statement = place.table()?.list_publications();
        postgresPublished(place: Place, outcome: Outcome) -> Option<String> = place.table()?.published(outcome.into());

        postgresCheckpoint(place: Place, key: String, token: u64 as "bigint", is_shard: bool, link: Option<Link>) -> Statement =
            place.table()?.checkpoint(&key, token, is_shard, link.as_ref());
        postgresFailTransaction() -> Statement = Statement::fail_transaction();
        postgresCheckpointFailed(key: String, fault: Fault, is_turn: Option<bool>) -> Option<SaveError> =
            fault.of_checkpoint(&key, is_turn == Some(true));

        postgresList(place: Place, listing: Listing) -> Statement = place.table()?.list(&listing);
        postgresListed(place: Place, outcome: Outcome) -> Listed = place.table()?.listed(outcome.into())?;
        postgresBulk(place: Place) -> (String, String) = place.table().map(|table| (table.bulk(), table.topic().into()))?;
        postgresFailure(place: Place, fault: Fault) -> StoreError = place.table()?.failure(&fault);
        postgresLookFromInside(place: Place) -> Statement = place.table()?.look_from_inside();
        postgresMail(place: Place, letters: String) -> Statement = place.table()?.mail(&letters);
        postgresMailFailed(fault: Fault) -> Option<String> = fault.of_mail().map(Into::into);
    }
}
