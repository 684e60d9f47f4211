//! What the dashboard answers.

use std::{net::IpAddr, sync::Arc};

use hyper::{
    Request, Response, StatusCode,
    body::Incoming,
    header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, HeaderValue, X_CONTENT_TYPE_OPTIONS},
};
use serde_json::json;

use super::{Site, board::now_ms};
use crate::{
    http::{JSON, TEXT, respond},
    secrets::hide_in_line,
};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 6] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/board.mjs", SCRIPT, include_str!("page/board.mjs")),
    ("/chart.mjs", SCRIPT, include_str!("page/chart.mjs")),
    ("/dom.mjs", SCRIPT, include_str!("page/dom.mjs")),
    ("/why.mjs", SCRIPT, include_str!("page/why.mjs")),
];

/// Another site could otherwise point its own name at this machine, and read the page from a visitor's browser.
fn names_loopback(request: &Request<Incoming>) -> bool {
    let authority =
        request.headers().get(HOST).and_then(|it| it.to_str().ok()?.parse::<hyper::http::uri::Authority>().ok());
    authority.is_some_and(|it| {
        let host = it.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

pub async fn answer(request: Request<Incoming>, site: Arc<Site>) -> Response<String> {
    let mut response = match request.uri().path() {
        _ if site.is_on_loopback && !names_loopback(&request) => {
            let words = "open this page as localhost, or give --listen an address that others may use\n";
            respond(StatusCode::FORBIDDEN, TEXT, words.into())
        }
        "/board" => respond(StatusCode::OK, JSON, json!({ "timeMs": now_ms(), "board": &*site.board() }).to_string()),
        "/why" => match why(request.uri().query().unwrap_or_default(), &site).await {
            Ok(json) => respond(StatusCode::OK, JSON, json),
            Err(fault) => respond(StatusCode::UNPROCESSABLE_ENTITY, TEXT, hide_in_line(&fault.to_string())),
        },
        path => match FILES.iter().find(|file| file.0 == path) {
            Some((_, kind, text)) => respond(StatusCode::OK, kind, (*text).into()),
            None => respond(StatusCode::NOT_FOUND, TEXT, "the page is at /\n".into()),
        },
    };
    let headers = [(CONTENT_SECURITY_POLICY, POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn why(query: &str, site: &Site) -> Result<String, leasekit::BoxError> {
    let given =
        |name: &str| form_urlencoded::parse(query.as_bytes()).find(|it| it.0 == name).map(|it| it.1.into_owned());
    let key = given("key").filter(|key| !key.is_empty()).ok_or("give a key")?;
    let mut why = match given("scheduler").filter(|name| !name.is_empty()) {
        Some(name) => leasekit::scheduler(site.store.clone(), &name).why(key).await?,
        None => site.operate().why(key).await?,
    };
    let has_cursor = why.checkpoint.is_some();
    why.checkpoint.take_if(|_| given("cursor").is_none());
    Ok(json!({ "why": why, "hasCursor": has_cursor }).to_string())
}
