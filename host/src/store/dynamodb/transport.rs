//! Sending one of the core's calls to DynamoDB.

use aws_sdk_dynamodb::Client;
use leasekit_core::{
    store::Operation,
    stores::dynamodb::{Call, failure},
};

use crate::{
    base::aws::{Response, SwapBodies},
    store::StoreError,
};

/// Returns what DynamoDB answered after the client's own retries, or why no answer came.
pub(crate) async fn send(
    client: &Client,
    table: &str,
    call: Call,
    retries_refusals: bool,
) -> Result<Response, StoreError> {
    let Call { operation, body } = call;
    if client.config().region().is_none() {
        return Err(failure(table, operation, "NoRegion", "the client has no region"));
    }

    let swap = SwapBodies::new(body, retries_refusals);
    // Each operation has a builder and an error type of its own. The table's name takes part in choosing the endpoint.
    macro_rules! send {
        ($builder:ident) => {
            swap.response(client.$builder().table_name(table).customize().interceptor(swap.clone()).send()).await
        };
    }
    let response = match operation {
        Operation::Scan => send!(scan),
        Operation::GetItem => send!(get_item),
        Operation::UpdateItem => send!(update_item),
        Operation::DeleteItem => send!(delete_item),
        Operation::DescribeTable => send!(describe_table),
        Operation::CreateTable => send!(create_table),
        Operation::Query => send!(query),
        _ => unreachable!("the host sends every operation of the core that it is pinned to"),
    };
    response.map_err(|(code, detail)| failure(table, operation, code, &detail))
}
