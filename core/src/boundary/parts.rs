//! The bytes in a message, which can cross beside its JSON and not inside it.

use std::sync::Arc;

use crate::{
    lock, plan, scheduler,
    store::{Page, Reply, RoundsAction, RoundsInput, Row},
    stream::{self, Record, Response},
    worker,
};

/// Where a message has its bulk.
#[derive(Debug)]
pub enum Payload<'a> {
    /// The body of a response, which is one part.
    Body(&'a mut Vec<u8>),
    /// A part for each row.
    Rows(&'a mut Vec<Row>),
    /// A part for each record's data.
    Records(&'a mut Arc<[Record]>),
}

impl Payload<'_> {
    /// Moves it out of its message.
    pub fn take(self) -> Vec<Vec<u8>> {
        match self {
            Payload::Body(body) => vec![std::mem::take(body)],
            Payload::Rows(rows) => rows.drain(..).map(|row| String::from(row).into_bytes()).collect(),
            Payload::Records(records) => {
                Arc::make_mut(records).iter_mut().map(|record| std::mem::take(&mut record.data)).collect()
            }
        }
    }

    /// Adds `parts` to an input.
    pub(super) fn fill(self, parts: Vec<Vec<u8>>) -> Result<(), String> {
        match (self, <[Vec<u8>; 1]>::try_from(parts)) {
            (Payload::Body(body), Ok([part])) => *body = part,
            (Payload::Rows(rows), parts) => {
                for part in parts.map_or_else(|parts| parts, Vec::from) {
                    rows.push(String::from_utf8(part).map_err(|error| format!("a row is not UTF-8: {error}"))?.into());
                }
            }
            _ => return Err("a body is one part; join its pieces".into()),
        }
        Ok(())
    }
}

/// An input or an action.
pub trait Message {
    /// Its page, response or records, if it has any.
    fn payload(&mut self) -> Option<Payload<'_>> {
        None
    }
}

impl Message for Reply {
    fn payload(&mut self) -> Option<Payload<'_>> {
        match self {
            Reply::Page(Page::Dynamodb(body)) => Some(Payload::Body(body)),
            Reply::Page(Page::Rows { rows, .. }) => Some(Payload::Rows(rows)),
            _ => None,
        }
    }
}

impl Message for worker::Input {
    fn payload(&mut self) -> Option<Payload<'_>> {
        if let worker::Input::Replied { reply, .. } = self { reply.payload() } else { None }
    }
}

impl Message for RoundsInput {
    fn payload(&mut self) -> Option<Payload<'_>> {
        if let RoundsInput::Replied { reply, .. } = self { reply.payload() } else { None }
    }
}

impl Message for stream::Input {
    fn payload(&mut self) -> Option<Payload<'_>> {
        match self {
            stream::Input::Worker(input) => input.payload(),
            stream::Input::Responded { response: Response::Http { body, .. }, .. } => Some(Payload::Body(body)),
            _ => None,
        }
    }
}

impl Message for stream::Action {
    fn payload(&mut self) -> Option<Payload<'_>> {
        if let stream::Action::Deliver { delivery, .. } = self {
            Some(Payload::Records(&mut delivery.records))
        } else {
            None
        }
    }
}

impl Message for plan::ClaimInput {
    fn payload(&mut self) -> Option<Payload<'_>> {
        if let plan::ClaimInput::Responded { body, .. } = self { Some(Payload::Body(body)) } else { None }
    }
}

impl Message for worker::Action {}
impl Message for scheduler::caller::Input {}
impl Message for scheduler::caller::Action {}
impl Message for scheduler::worker::Input {}
impl Message for scheduler::worker::Action {}
impl Message for lock::Input {}
impl Message for lock::Action {}
impl Message for plan::ClaimAction {}
impl<R, O, E> Message for RoundsAction<R, O, E> {}
