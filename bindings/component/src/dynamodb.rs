//! The `dynamodb` interface.

use std::cell::RefCell;

use leasekit_core::{
    Now,
    store::{self, Operation, Procedure, Round},
    stores::dynamodb::{Call, Opening, failure, read_reply, render},
};

use crate::{
    Exports,
    mirror::Convert,
    wit::{
        dynamodb as d,
        store::{Reply, Request, StoreError},
    },
};

record!(d::Call { operation, body });

pub struct Table {
    name: String,
    opening: Opening,
    awaited: Operation,
}

impl Table {
    fn next(&mut self, replies: Vec<Option<store::Reply>>) -> Result<d::OpeningStep, StoreError> {
        let round = self.opening.next(Now::default(), replies).map_err(Convert::convert)?;
        let Round::Send { delay_ms, timeout_ms, requests } = round else { return Ok(d::OpeningStep::Ready) };
        let call = render(&self.name, &requests[0]);
        self.awaited = call.operation;
        Ok(d::OpeningStep::Send(d::TimedCall { delay_ms, timeout_ms, call: call.convert() }))
    }
}

impl d::Guest for Exports {
    type Opening = RefCell<Table>;

    fn render(table: String, request: Request) -> d::Call {
        render(&table, &request.convert()).convert()
    }

    fn read_reply(table: String, operation: d::Operation, status: u16, body: Vec<u8>) -> Reply {
        read_reply(&table, operation.convert(), status, body).convert()
    }

    fn failure(table: String, operation: d::Operation, code: String, detail: String) -> StoreError {
        failure(&table, operation.convert(), &code, &detail).convert()
    }
}

impl d::GuestOpening for RefCell<Table> {
    fn start(name: String) -> Result<(d::Opening, d::OpeningStep), StoreError> {
        let opening = Opening::new(&name).map_err(Convert::convert)?;
        let mut table = Table { name, opening, awaited: Operation::DescribeTable };
        let step = table.next(Vec::new())?;
        Ok((d::Opening::new(RefCell::new(table)), step))
    }

    fn responded(&self, status: u16, body: Vec<u8>) -> Result<d::OpeningStep, StoreError> {
        let mut table = self.borrow_mut();
        let reply = read_reply(&table.name, table.awaited, status, body);
        table.next(vec![Some(reply)])
    }

    fn failed(&self, error: StoreError) -> Result<d::OpeningStep, StoreError> {
        self.borrow_mut().next(vec![Some(store::Reply::Failed(error.convert()))])
    }
}
