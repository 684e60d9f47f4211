//! Reading the rows of a scan page.

use std::fmt::Display;

use super::{
    Problem,
    attribute::KEY,
    compact::{self, Item},
    sighting::Seen,
};
use crate::{
    base::json::RawObject,
    store::{Page, StoreError, item},
};

fn unreadable(cause: impl Display) -> StoreError {
    StoreError::invalid(format!("a scan page is unreadable: {cause}"))
}

/// Passes on each item, or why a row is none, and returns where the next page starts.
///
/// A page that turns out to be unreadable may have shown its first rows, which were in the table all the same.
fn read(page: &Page, each: &mut dyn FnMut(Result<&Item<'_>, &Problem>)) -> Result<Option<String>, StoreError> {
    let body = match page {
        Page::Dynamodb(body) => body,
        Page::Rows { rows, next } => {
            let mut item = Item::default();
            for row in rows {
                each(item.read_row(row.as_str()).as_deref());
            }
            return Ok(next.clone());
        }
    };
    let rest = compact::read_items(str::from_utf8(body).map_err(unreadable)?, &mut |item| {
        each(Ok(item));
        Ok(())
    });
    let rest = rest.map_err(unreadable)?;
    let response = RawObject::parse(&rest).map_err(unreadable)?;
    for object in response.objects("Items").ok_or_else(|| unreadable("it has no list of Items"))? {
        each(Ok(&object.into()));
    }
    match response.get("LastEvaluatedKey").filter(|json| *json != "null").map(RawObject::parse) {
        Some(Ok(last)) if !last.0.is_empty() => {
            let key = last.get(KEY).and_then(item::text).ok_or_else(|| unreadable("it has no leaseKey"))?;
            Ok(Some(key.into_owned()))
        }
        Some(Err(error)) => Err(unreadable(error)),
        _ => Ok(None),
    }
}

/// The same, with each item's attributes.
pub(crate) fn read_items(
    page: &Page,
    each: &mut dyn FnMut(Result<&RawObject<'_>, &Problem>),
) -> Result<Option<String>, StoreError> {
    read(page, &mut |item| each(item.map(|item| &item.object)))
}

/// The same, with what planning needs of each.
pub(crate) fn read_page(page: &Page, each: &mut dyn FnMut(Seen<'_>)) -> Result<Option<String>, StoreError> {
    read(page, &mut |item| match item {
        Ok(item) => item.show(&mut *each),
        Err(problem) => each(Seen::Bad(problem)),
    })
}
