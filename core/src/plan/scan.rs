//! Reading a whole scan, one row at a time, so that memory grows with the rows that count and not with the text.

use std::fmt;

use serde::{
    Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};

use super::settings::{PlanError, require};
use crate::{
    base::{
        json::{RawObject, Text},
        text::excerpt,
    },
    lease::{Problem, compact, page},
    store::{Page, StoreError},
};

/// The most rows in one scan.
pub const MAX_ROWS: usize = 1_000_000;
/// The most bytes in one scan, over all its pages.
pub const MAX_SCAN_BYTES: usize = 256 << 20;

/// Refuses a scan of this many bytes if [`plan`](super::plan) would, for a host that has yet to copy them.
pub fn check_size(bytes: usize) -> Result<(), PlanError> {
    require(bytes <= MAX_SCAN_BYTES, || {
        format!("the scan is larger than {} MiB; check that it is of a lease table", MAX_SCAN_BYTES >> 20)
    })
}

/// What to pass as `after` for the page that follows this one, if any does.
pub fn next_page(page: &Page) -> Result<Option<String>, StoreError> {
    match page {
        Page::Rows { next, .. } => Ok(next.clone()),
        Page::Dynamodb(_) => page::read_items(page, &mut |_| {}),
    }
}

/// A row, or why it is none.
type Item<'a, 'b> = Result<&'a compact::Item<'b>, &'a Problem>;

/// What the pages so far have shown.
#[derive(Debug, Default)]
pub(super) struct Scan {
    pages: usize,
    bytes: usize,
    rows: usize,
    has_workers: bool,
    has_more: bool,
    is_cut_short: bool,
}

pub(super) fn size(page: &Page) -> usize {
    match page {
        Page::Dynamodb(body) => body.len(),
        Page::Rows { rows, .. } => rows.iter().map(|row| row.as_str().len()).sum(),
    }
}

impl Scan {
    /// Passes on each row of the next page. `each` says whether it was a worker row.
    pub fn read(&mut self, page: &Page, each: &mut dyn FnMut(Item<'_, '_>) -> bool) -> Result<(), PlanError> {
        (self.pages, self.bytes) = (self.pages + 1, self.bytes + size(page));
        check_size(self.bytes)?;
        let mut rows = Rows { each, count: self.rows, has_workers: self.has_workers };
        let read = match page {
            Page::Dynamodb(body) => read_response(body, &mut rows),
            Page::Rows { rows: texts, next } => {
                let mut item = compact::Item::default();
                texts
                    .iter()
                    .try_for_each(|row| rows.push(item.read_row(row.as_str()).as_deref()))
                    .map(|()| next.is_some())
            }
        };
        // The worker rows must not hide that the lease table's last page is missing.
        self.is_cut_short |= self.has_more && rows.has_workers && !self.has_workers;
        (self.rows, self.has_workers) = (rows.count, rows.has_workers);
        let number = self.pages;
        self.has_more =
            read.map_err(|cause| PlanError(format!("page {number} of the scan cannot be used: {cause}")))?;
        Ok(())
    }

    /// With a page missing, shares would be wrong, and a parent that was not read would look finished.
    pub fn check_whole(&self) -> Result<(), PlanError> {
        require(self.pages > 0, || "the scan has no pages; even an empty table has one".into())?;
        require(!self.has_more && !self.is_cut_short, || {
            "the scan is incomplete: its last page says where the next one starts (LastEvaluatedKey or NextToken); \
             read on, and give every page"
                .into()
        })
    }
}

/// Returns whether another page follows.
fn read_response(body: &[u8], rows: &mut Rows<'_>) -> Result<bool, String> {
    let json = str::from_utf8(body).map_err(|error| format!("it is not UTF-8 at byte {}", error.valid_up_to()))?;
    let json = json.trim_start_matches('\u{feff}');
    let rest = compact::read_items(json, &mut |item| rows.push(Ok(item)))?;
    // A fault's place must be in the text as it was given.
    read_json(&rest, rows).map_err(|fault| {
        read_json(json, &mut Rows { each: &mut |_| false, count: 0, has_workers: false }).err().unwrap_or(fault)
    })
}

fn read_json(json: &str, rows: &mut Rows<'_>) -> Result<bool, String> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let has_more = reader.deserialize_map(Response(rows)).and_then(|has_more| reader.end().map(|()| has_more));
    has_more.map_err(|error| {
        let error = error.to_string();
        // The reader quotes a misplaced string in full.
        let (cause, place) = error.rsplit_once(" at line ").unwrap_or((&error, "1"));
        let cause = if cause.len() > 200 { excerpt(cause) } else { cause.to_owned() };
        format!("{cause} at line {place}; give the body of DynamoDB's response to Scan")
    })
}

struct Rows<'a> {
    each: &'a mut dyn FnMut(Item<'_, '_>) -> bool,
    count: usize,
    has_workers: bool,
}

impl Rows<'_> {
    fn push(&mut self, item: Item<'_, '_>) -> Result<(), String> {
        self.count += 1;
        if self.count > MAX_ROWS {
            return Err(format!("the scan has more than {MAX_ROWS} rows"));
        }
        self.has_workers |= (self.each)(item);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Rows<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for &mut Rows<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of items")
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<(), S::Error> {
        while let Some(item) = items.next_element::<RawObject<'de>>()? {
            self.push(Ok(&item.into())).map_err(Error::custom)?;
        }
        Ok(())
    }
}

struct Response<'a, 'b>(&'a mut Rows<'b>);

impl<'de> Visitor<'de> for Response<'_, '_> {
    type Value = bool;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object with Items")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut members: M) -> Result<bool, M::Error> {
        let (mut has_items, mut has_more) = (false, false);
        while let Some(Text(name)) = members.next_key()? {
            match &*name {
                "Items" => {
                    members.next_value_seed(&mut *self.0)?;
                    has_items = true;
                }
                "LastEvaluatedKey" => {
                    has_more |=
                        members.next_value::<Option<RawObject<'de>>>()?.is_some_and(|key| key.iter().count() > 0);
                }
                "NextToken" => has_more |= members.next_value::<Option<IgnoredAny>>()?.is_some(),
                "__type" => {
                    let Text(error) = members.next_value()?;
                    return Err(Error::custom(format_args!("it is the error {:?}", excerpt(&error))));
                }
                _ => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        if has_items { Ok(has_more) } else { Err(Error::custom("it has no Items")) }
    }
}
