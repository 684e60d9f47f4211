//! Each function takes the names, so that a store outlives a trapped instance.

use leasekit_core::{
    hold::Link,
    store::Request,
    stores::postgres::{self, Fault, Names, Statement, Table},
};
use wasm_bindgen::prelude::*;

use crate::convert::{Answer, answer, read, refusal, write};

fn table(place: JsValue) -> Answer<Table> {
    let (names, is_of_workers): (Names, bool) = read(place)?;
    Table::new(&names).map(|table| if is_of_workers { table.of_workers() } else { table }).map_err(refusal)
}

/// A string, or else a fault.
fn outcome(value: JsValue) -> Answer<Result<String, Fault>> {
    Ok(match value.as_string() {
        Some(answer) => Ok(answer),
        None => Err(read(value)?),
    })
}

#[wasm_bindgen(js_name = postgresLimits)]
pub fn limits() -> JsValue {
    write(&(postgres::MOST_REQUESTS, postgres::LIMITS))
}

#[wasm_bindgen(js_name = postgresTagged)]
pub fn tagged(text: String, tag: u64) -> String {
    Statement { text, parameter: None }.tagged(tag).text
}

#[wasm_bindgen(js_name = postgresCancel)]
pub fn cancel(tag: u64) -> JsValue {
    write(&Statement::cancel(tag))
}

#[wasm_bindgen(js_name = postgresWhatHeldUp)]
pub fn what_held_up(answer: &str) -> JsValue {
    write(&postgres::what_held_up(answer))
}

#[wasm_bindgen(js_name = postgresIsAnswer)]
pub fn is_answer(result: JsValue) -> Answer<bool> {
    Ok(outcome(result)?.err().is_none_or(|fault| fault.is_from_server()))
}

#[wasm_bindgen(js_name = postgresListPublications)]
pub fn list_publications(place: JsValue) -> Answer {
    Ok(write(&table(place)?.list_publications()))
}

#[wasm_bindgen(js_name = postgresPublished)]
pub fn published(place: JsValue, result: JsValue) -> Answer {
    Ok(write(&table(place)?.published(outcome(result)?)))
}

#[wasm_bindgen(js_name = postgresSchema)]
pub fn schema(place: JsValue, role: &str) -> Answer<String> {
    table(place)?.schema_sql(role).map_err(refusal)
}

#[wasm_bindgen(js_name = postgresCheckScope)]
pub fn check_scope(place: JsValue) -> Answer<()> {
    table(place)?.check_scope().map_err(refusal)
}

#[wasm_bindgen(js_name = postgresListScopes)]
pub fn list_scopes(place: JsValue) -> Answer {
    Ok(write(&table(place)?.list_scopes()))
}

#[wasm_bindgen(js_name = postgresOnlyScope)]
pub fn only_scope(place: JsValue, result: JsValue) -> Answer {
    answer(table(place)?.only_scope(outcome(result)?))
}

#[wasm_bindgen(js_name = postgresInspect)]
pub fn inspect(place: JsValue) -> Answer {
    Ok(write(&table(place)?.inspect()))
}

#[wasm_bindgen(js_name = postgresInspected)]
pub fn inspected(place: JsValue, result: JsValue, creates: bool) -> Answer {
    answer(table(place)?.inspected(outcome(result)?, creates))
}

#[wasm_bindgen(js_name = postgresCreated)]
pub fn created(place: JsValue, result: JsValue, tries: u32) -> Answer {
    answer(table(place)?.created(outcome(result)?, tries))
}

#[wasm_bindgen(js_name = postgresCall)]
pub fn call(place: JsValue, requests: JsValue) -> Answer {
    Ok(write(&table(place)?.call(&read::<Vec<Request>>(requests)?)))
}

#[wasm_bindgen(js_name = postgresReplies)]
pub fn replies(place: JsValue, requests: JsValue, result: JsValue) -> Answer {
    Ok(write(&table(place)?.replies(&read::<Vec<Request>>(requests)?, outcome(result)?)))
}

#[wasm_bindgen(js_name = postgresCheckpoint)]
pub fn checkpoint(place: JsValue, key: &str, token: u64, is_shard: bool, link: JsValue) -> Answer<String> {
    Ok(table(place)?.checkpoint(key, token, is_shard, read::<Option<Link>>(link)?.as_ref()))
}

#[wasm_bindgen(js_name = postgresFailTransaction)]
pub fn fail_transaction() -> String {
    postgres::FAIL_TRANSACTION.into()
}

#[wasm_bindgen(js_name = postgresCheckpointFailed)]
pub fn checkpoint_failed(key: &str, fault: JsValue) -> Answer {
    Ok(write(&read::<Fault>(fault)?.of_checkpoint(key)))
}
