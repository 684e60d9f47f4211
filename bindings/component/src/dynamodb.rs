//! The `dynamodb` interface.

use std::cell::RefCell;

use leasekit_core::dynamodb::{Call, Opening, OpeningStep, failure, read_reply, render};

use crate::{
    Exports,
    mirror::Cross,
    wit::{
        dynamodb as d,
        store::{Reply, Request, StoreError},
    },
};

record!(d::Call { operation, body });
mirror!(OpeningStep, d::OpeningStep;
    [OpeningStep::Send { delay_ms, timeout_ms, call }]
        [d::OpeningStep::Send(d::TimedCall { delay_ms, timeout_ms, call })] delay_ms timeout_ms call,
    [OpeningStep::Ready] [d::OpeningStep::Ready],
);

impl d::Guest for Exports {
    type Opening = RefCell<Opening>;

    fn render(table: String, request: Request) -> d::Call {
        render(&table, &request.cross()).cross()
    }

    fn read_reply(table: String, operation: d::Operation, status: u16, body: Vec<u8>) -> Reply {
        read_reply(&table, operation.cross(), status, body).cross()
    }

    fn failure(table: String, operation: d::Operation, code: String, detail: String) -> StoreError {
        failure(&table, operation.cross(), &code, &detail).cross()
    }
}

impl d::GuestOpening for RefCell<Opening> {
    fn start(table: String) -> Result<(d::Opening, d::OpeningStep), StoreError> {
        let (opening, step) = Opening::new(&table).map_err(Cross::cross)?;
        Ok((d::Opening::new(RefCell::new(opening)), step.cross()))
    }

    fn responded(&self, status: u16, body: Vec<u8>) -> Result<d::OpeningStep, StoreError> {
        self.borrow_mut().responded(status, &body).map(Cross::cross).map_err(Cross::cross)
    }

    fn failed(&self, error: StoreError) -> Result<d::OpeningStep, StoreError> {
        self.borrow_mut().failed(error.cross()).map(Cross::cross).map_err(Cross::cross)
    }
}
