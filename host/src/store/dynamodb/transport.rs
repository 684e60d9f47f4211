//! Sending one of the core's calls through the user's SDK client, as bytes in both directions.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use aws_sdk_dynamodb::{
    Client,
    config::{
        ConfigBag, Intercept, RuntimeComponents,
        interceptors::{BeforeDeserializationInterceptorContextMut, BeforeTransmitInterceptorContextMut},
    },
    error::{BoxError, SdkError},
};
use aws_smithy_types::{body::SdkBody, byte_stream::ByteStream};
use leasekit_core::dynamodb::{Call, Operation, failure};

use crate::{StoreError, error::describe_chain};

/// The HTTP status and body.
type Response = (u16, Vec<u8>);

/// Returns whatever DynamoDB answered after the client's own retries, or why no answer came.
pub(crate) async fn send(client: &Client, table: &str, call: Call) -> Result<Response, StoreError> {
    let Call { operation, body } = call;
    let fail = |code: &str, detail: &str| failure(table, operation, code, detail);
    if client.config().region().is_none() {
        return Err(fail("NoRegion", "the client has no region"));
    }

    let seen = Arc::new(Seen::default());
    let swap = SwapBodies { request: body, seen: seen.clone() };
    // Each operation has a builder and an error type of its own. The table's name takes part in choosing the endpoint.
    macro_rules! send {
        ($builder:ident) => {
            Box::pin(client.$builder().table_name(table).customize().interceptor(swap).send())
                .await
                .err()
                .map(|error| read_error(&error, seen.endpoint.get(), fail))
        };
    }
    let refusal = match operation {
        Operation::Scan => send!(scan),
        Operation::GetItem => send!(get_item),
        Operation::UpdateItem => send!(update_item),
        Operation::DeleteItem => send!(delete_item),
        Operation::DescribeTable => send!(describe_table),
        Operation::CreateTable => send!(create_table),
    };
    if let Some(refusal) = refusal {
        return refusal;
    }
    let body = seen.success.lock().unwrap_or_else(PoisonError::into_inner).take();
    let body = body.ok_or_else(|| fail("UnexpectedResponse", "the client returned no HTTP 200 response"))?;
    match ByteStream::new(body).collect().await {
        Ok(bytes) => Ok((200, bytes.to_vec())),
        Err(error) => Err(fail("NetworkError", &describe_chain(&error))),
    }
}

fn read_error<E: std::error::Error + 'static>(
    error: &SdkError<E>,
    endpoint: Option<&String>,
    fail: impl Fn(&str, &str) -> StoreError,
) -> Result<Response, StoreError> {
    if let Some(response) = error.raw_response().filter(|response| !response.status().is_success())
        && let Some(body) = response.body().bytes()
    {
        return Ok((response.status().as_u16(), body.to_vec()));
    }
    // The default credentials chain repeats this phrase for each provider, on a line of its own.
    let chain = describe_chain(error).replace("the credential provider was not enabled: ", "");
    let chain = chain.lines().map(str::trim).collect::<Vec<_>>().join("; ").replace(":;", ":");
    let detail = ["dispatch failure: ", "other: ", "io error: "]
        .iter()
        .fold(&*chain, |detail, wrapper| detail.strip_prefix(wrapper).unwrap_or(detail));
    if let Some(endpoint) = endpoint {
        return Err(fail("NetworkError", &format!("{endpoint}: {detail}")));
    }
    // The SDK's error for a client without a credentials provider is private, so only its words can tell.
    let lacks_credentials = ["credential", "auth scheme"].iter().any(|sign| describe_chain(error).contains(sign));
    Err(fail(if lacks_credentials { "NoCredentials" } else { "NetworkError" }, detail))
}

/// Puts the core's body in before signing, and takes a successful response's body out before the SDK decodes it.
///
/// The SDK still decodes errors, since its retries depend on them.
#[derive(Debug)]
struct SwapBodies {
    request: String,
    seen: Arc<Seen>,
}

#[derive(Debug, Default)]
struct Seen {
    /// Known once the client has found its credentials.
    endpoint: OnceLock<String>,
    success: Mutex<Option<SdkBody>>,
}

impl Intercept for SwapBodies {
    fn name(&self) -> &'static str {
        "leasekit"
    }

    fn modify_before_retry_loop(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let request = context.request_mut();
        request.headers_mut().insert("content-length", self.request.len().to_string());
        *request.body_mut() = SdkBody::from(self.request.as_str());
        Ok(())
    }

    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        self.seen.endpoint.get_or_init(|| context.request().uri().to_owned());
        Ok(())
    }

    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response_mut();
        if response.status().as_u16() == 200 {
            let body = std::mem::replace(response.body_mut(), SdkBody::from("{}"));
            *self.seen.success.lock().unwrap_or_else(PoisonError::into_inner) = Some(body);
        }
        Ok(())
    }
}
