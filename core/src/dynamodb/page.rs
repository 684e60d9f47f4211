//! Reading the rows of a scan page.

use serde::Deserialize;

use super::{
    compact,
    decode::{Decoded, decode_item, decode_text},
    item::{self, Item},
};
use crate::{
    lease::attribute::KEY,
    observer::Seen,
    store::{Page, StoreError},
};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ScanResponse<'a> {
    #[serde(borrow)]
    items: Vec<Item<'a>>,
    last_evaluated_key: Option<Item<'a>>,
}

fn unreadable(cause: &dyn std::fmt::Display) -> StoreError {
    StoreError::invalid(format!("a scan page is unreadable: {cause}"))
}

/// Passes on each item of DynamoDB's response to `Scan`, and returns where the next page starts.
pub(crate) fn read_response(body: &[u8], each: &mut dyn FnMut(Decoded<'_>)) -> Result<Option<String>, StoreError> {
    read_items(body, &mut |item| each(decode_item(item)))
}

/// The same, without decoding the items.
pub(crate) fn read_items(body: &[u8], each: &mut dyn FnMut(&Item<'_>)) -> Result<Option<String>, StoreError> {
    let json = str::from_utf8(body).map_err(|error| unreadable(&error))?;
    let response: ScanResponse<'_> = serde_json::from_str(json).map_err(|error| unreadable(&error))?;
    let next = match response.last_evaluated_key.filter(|key| key.iter().next().is_some()) {
        Some(key) => Some(key.get(KEY).and_then(item::text).ok_or_else(|| unreadable(&"it has no leaseKey"))?),
        None => None,
    };
    response.items.iter().for_each(each);
    Ok(next.map(Into::into))
}

/// Passes on what each row shows an observer, and returns where the next page starts.
///
/// A page that turns out to be unreadable may have shown its first rows, which were in the table all the same.
pub(crate) fn read_page(page: &Page, each: &mut dyn FnMut(Seen<'_>)) -> Result<Option<String>, StoreError> {
    match page {
        Page::Dynamodb(body) => {
            let json = str::from_utf8(body).map_err(|error| unreadable(&error))?;
            let rest = compact::read_items(json, &mut |item| {
                each(decode_item(item).seen());
                Ok(())
            });
            read_response(rest.map_err(StoreError::invalid)?.as_bytes(), &mut |decoded| each(decoded.seen()))
        }
        Page::Rows { rows, next } => {
            rows.iter().for_each(|row| each(decode_text(row.as_str()).seen()));
            Ok(next.clone())
        }
        Page::Decoded { leases, next } => {
            leases.iter().for_each(|lease| each(Seen::Lease(lease.into())));
            Ok(next.clone())
        }
    }
}

impl Decoded<'_> {
    pub(crate) fn seen(&self) -> Seen<'_> {
        match self {
            Decoded::Lease(view) => Seen::Lease(view.sighting()),
            Decoded::Other(key) => Seen::Other(key),
            Decoded::Bad(problem) => Seen::Bad(problem),
        }
    }
}
