//! Answers a POST of `plan`'s options, as JSON, with the plan. It keeps nothing, and reaches no store.

#![cfg_attr(not(target_family = "wasm"), allow(dead_code, reason = "only a WASM build exports anything"))]

mod question;

#[allow(unsafe_code, reason = "the canonical ABI passes pointers")]
mod generated {
    wit_bindgen::generate!({
        path: "../wit",
        inline: "package leasekit:http; world planner { import leasekit:core/machines@0.2.0; }",
        world: "leasekit:http/planner",
        generate_all,
    });

    // The exported names are not symbols that a native linker accepts.
    #[cfg(target_family = "wasm")]
    use super::Handler;
    #[cfg(target_family = "wasm")]
    wasip2::http::proxy::export!(Handler);
}

use std::{
    collections::BTreeMap,
    io::{Read, Write},
};

use generated::leasekit::core::machines::Machine;
use question::Question;
use wasip2::{
    clocks::wall_clock,
    exports::http::incoming_handler::Guest,
    http::types::{Fields, IncomingRequest, Method, OutgoingBody, OutgoingResponse, ResponseOutparam},
};

/// About 80,000 of KCL's rows. A request takes several times its size in memory.
const MAX_BODY_BYTES: u64 = 32 << 20;

/// A status, and the cause.
type Refusal = (u16, String);

struct Handler;

impl Guest for Handler {
    fn handle(request: IncomingRequest, out: ResponseOutparam) {
        let (status, json) = match read_body(&request).and_then(|body| plan(&body).map_err(|cause| (400, cause))) {
            Ok(plan) => (200, plan),
            Err((status, cause)) => (status, serde_json::json!({ "error": cause }).to_string()),
        };
        // A caller that has gone needs no answer.
        _ = respond(out, status, &json);
    }
}

fn read_body(request: &IncomingRequest) -> Result<Vec<u8>, Refusal> {
    if !matches!(request.method(), Method::Post) {
        return Err((405, "POST a JSON object with table, worker and rows".into()));
    }
    let body = request.consume().expect("nothing has consumed it");
    let mut bytes = Vec::new();
    let read = body.stream().expect("nothing has read it").take(MAX_BODY_BYTES + 1).read_to_end(&mut bytes);
    match read {
        Err(error) => Err((400, format!("the body cannot be read: {error}"))),
        Ok(size) if size as u64 > MAX_BODY_BYTES => Err((
            413,
            format!("the body is larger than {} MiB; plan a table of this size in process", MAX_BODY_BYTES >> 20),
        )),
        Ok(_) => Ok(bytes),
    }
}

fn plan(body: &[u8]) -> Result<String, String> {
    let Question { settings, now, query } = Question::read(body)?;
    // The scan is over by now, as a plan requires.
    let time = wall_clock::now();
    let now = now.unwrap_or(time.seconds * 1000 + u64::from(time.nanoseconds) / 1_000_000);
    let start = |settings: serde_json::Result<String>| Machine::start("planner", &settings.unwrap_or_default(), 0);
    // The core's error gives only a place in the JSON, so each option is first tried alone.
    for (name, value) in &settings {
        start(serde_json::to_string(&BTreeMap::from([(name, value)]))).map_err(|cause| format!("{name}: {cause}"))?;
    }
    start(serde_json::to_string(&settings))?.query(0, now, &query)
}

fn respond(out: ResponseOutparam, status: u16, json: &str) -> Option<()> {
    let mut headers = vec![("content-type".into(), "application/json".into())];
    headers.extend((status == 405).then(|| ("allow".into(), "POST".into())));
    let response = OutgoingResponse::new(Fields::from_list(&headers).ok()?);
    response.set_status_code(status).ok()?;
    let body = response.body().ok()?;
    ResponseOutparam::set(out, Ok(response));
    let mut stream = body.write().ok()?;
    stream.write_all(json.as_bytes()).ok()?;
    Write::flush(&mut stream).ok()?;
    drop(stream);
    OutgoingBody::finish(body, None).ok()
}
