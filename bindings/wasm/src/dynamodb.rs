//! DynamoDB's requests and responses, and getting a table ready.

use leasekit_core::{store::Rounds, stores::dynamodb};
use wasm_bindgen::prelude::*;

use crate::convert::{Answer, machine, read, write};

#[wasm_bindgen(js_name = dynamodbRender)]
pub fn render(table: &str, request: JsValue) -> Answer {
    Ok(write(&dynamodb::render(table, &read(request)?)))
}

#[wasm_bindgen(js_name = dynamodbReadReply)]
pub fn read_reply(table: &str, operation: JsValue, status: u16, body: Vec<u8>) -> Answer {
    Ok(write(&dynamodb::read_reply(table, read(operation)?, status, body)))
}

#[wasm_bindgen(js_name = dynamodbFailure)]
pub fn failure(table: &str, operation: JsValue, code: &str, detail: &str) -> Answer {
    Ok(write(&dynamodb::failure(table, read(operation)?, code, detail)))
}

machine!(Opening(Rounds<dynamodb::Opening>));

#[wasm_bindgen]
impl Opening {
    #[wasm_bindgen(constructor)]
    pub fn new(table: &str, creates: bool, region: Option<String>, home: Option<String>) -> Answer<Opening> {
        let opening = dynamodb::Opening::new(table).and_then(|it| it.create(creates).regions(region, home));
        opening.map(Rounds::new).map(Opening).map_err(|error| write(&error))
    }
}
