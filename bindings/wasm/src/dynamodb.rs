//! DynamoDB's requests and responses, and getting a table ready.

use leasekit_core::dynamodb::{self, OpeningStep};
use wasm_bindgen::prelude::*;

use crate::convert::{Answer, answer, read, write};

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

#[wasm_bindgen]
pub struct Opening {
    opening: dynamodb::Opening,
    first: OpeningStep,
}

#[wasm_bindgen]
impl Opening {
    #[wasm_bindgen(constructor)]
    pub fn new(table: &str) -> Answer<Opening> {
        let (opening, first) = dynamodb::Opening::new(table).map_err(|error| write(&error))?;
        Ok(Opening { opening, first })
    }

    pub fn first(&self) -> JsValue {
        write(&self.first)
    }

    pub fn responded(&mut self, status: u16, body: &[u8]) -> Answer {
        answer(self.opening.responded(status, body))
    }

    pub fn failed(&mut self, error: JsValue) -> Answer {
        answer(self.opening.failed(read(error)?))
    }
}
