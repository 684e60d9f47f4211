//! Carrying out the calls of a scheduler's machines.

use leasekit_core::{
    scheduler::{Answer, Call, StoreKind},
    store::Reply,
};

use crate::{
    base::zone::zone_offsets,
    store::{Store, carry_out_once},
};

pub(super) fn kind_of(rows: &dyn Store) -> StoreKind {
    match (rows.as_postgres(), rows.as_dynamodb()) {
        (Some(_), _) => StoreKind::Postgres,
        (_, Some(_)) => StoreKind::Dynamodb,
        _ => StoreKind::Plain,
    }
}

pub(super) async fn answer(rows: &dyn Store, call: Call, is_of_worker: bool) -> Answer {
    match call {
        Call::Store(request) => Answer::Store(carry_out_once(rows, request).await),
        Call::Bulk(text) => {
            let calls = rows.as_postgres().expect("only a machine for PostgreSQL makes bulk calls");
            calls.bulk(text, is_of_worker).await.map_or_else(|error| Answer::Store(Reply::Failed(error)), Answer::Bulk)
        }
        Call::Zone(query) => Answer::Zone(zone_offsets(&query).ok()),
        Call::Turn => {
            tokio::task::yield_now().await;
            Answer::Turn
        }
    }
}
