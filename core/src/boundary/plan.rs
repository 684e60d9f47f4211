//! Take plans alone, so that an edge function loads little.

use serde_bytes::ByteBuf;

use super::Refusal;
use crate::{
    plan::{self, ClaimMachine, Page, Settings, Terms},
    store::{Operation, Reply, Request},
    stores::dynamodb,
};

module! {
    /// Take plans, and the holds that they begin.
    Plan;

    kinds {
        planner(settings: Settings, _) -> Settings = settings;
        claim(take: Terms, _) -> ClaimMachine = ClaimMachine::new(take);
    }

    functions {
        checkScanSize(bytes: f64) -> () = plan::check_size(bytes as usize).map_err(Refusal::words)?;
        dynamodbRender(table: String, request: Request) -> dynamodb::Call = dynamodb::render(&table, &request);
        dynamodbReadReply(table: String, operation: Operation, status: u16, body: ByteBuf as "Uint8Array") -> Reply =
            dynamodb::read_reply(&table, operation, status, body.into_vec());
    }
}

exported!(Settings as "PlannerMachine", |settings, now| {
    plan(scan: Vec<Page>, memo: Option<String>) -> plan::Plan as "unknown", large =
        plan::plan(settings, &scan, now.wall, memo.as_deref()).map_err(Refusal::words)?;
});

exported!(ClaimMachine as "ClaimMachine", steps, |claim, now| {
    held() -> bool = claim.is_held(now);
    wanted() -> bool = claim.is_wanted();
});
