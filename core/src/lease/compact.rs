//! A short cut through rows as DynamoDB and PostgreSQL write them. Reading is most of a plan's time.
//!
//! It only ever takes sound items. Whatever it is unsure of is left to the JSON reader. Rows mostly have the same
//! attributes in the same order, so it first compares each with the one in its place in the row before.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Problem,
    decode::{Decoded, LeaseView, decode_item, parse_row},
    readers::{Raw, Reader, reader_of},
    sighting::Seen,
};
use crate::base::{
    bytes::{is_same, plain_length},
    json::{RawObject, Text},
};

/// One row. It is filled again for the next.
#[derive(Default)]
pub(crate) struct Item<'a> {
    pub object: RawObject<'a>,
    /// One for each member, if the short cut has read them.
    members: Vec<Member<'a>>,
}

struct Member<'a> {
    /// All that comes before a string or a number, such as `,"leaseKey":{"S":"`. It is empty for any other value.
    lead: &'a [u8],
    /// Where the value's JSON starts in that.
    value_at: usize,
    value: Raw<'a>,
    reader: Reader,
}

/// Passes on the first items of a response, and returns the response without them.
pub(crate) fn read_items<'a>(
    json: &'a str,
    each: &mut dyn FnMut(&Item<'a>) -> Result<(), String>,
) -> Result<Cow<'a, str>, String> {
    let is_top_level = |head: &str| head.ends_with("\"Items\":[") && head.rfind('{') == Some(0) && !head.contains('\\');
    let Some((head, items)) = json.find('[').map(|at| json.split_at(at + 1)).filter(|(head, _)| is_top_level(head))
    else {
        return Ok(json.into());
    };
    let (mut item, mut at) = (Item::default(), 0);
    while let Some(end) = item.read(items, at) {
        at = match items.as_bytes()[end..] {
            [b',', b'{', ..] => end + 1,
            [b']', ..] => end,
            _ => break,
        };
        each(&item)?;
    }
    Ok(if at == 0 { json.into() } else { [head, &items[at..]].concat().into() })
}

impl<'a> From<RawObject<'a>> for Item<'a> {
    fn from(object: RawObject<'a>) -> Item<'a> {
        Item { object, members: Vec::new() }
    }
}

impl<'a> Item<'a> {
    /// Fills it from a row that is a text of its own.
    pub fn read_row(&mut self, json: &'a str) -> Result<&Item<'a>, Problem> {
        if self.read(json, 0) != Some(json.len()) {
            *self = parse_row(json)?.into();
        }
        Ok(self)
    }

    pub fn decode(&self) -> Decoded<'a> {
        let mut view = LeaseView::default();
        if self.fill(&mut view) { Decoded::Lease(view) } else { decode_item(&self.object) }
    }

    /// The same for a caller that keeps little. It spares WASM the copies of a whole lease.
    pub fn show<T>(&self, look: impl FnOnce(Seen<'_>) -> T) -> T {
        let mut view = LeaseView::default();
        if self.fill(&mut view) { look(Seen::Lease(view.sighting())) } else { look(decode_item(&self.object).seen()) }
    }

    /// Returns whether it is a sound lease that the short cut has read.
    fn fill(&self, view: &mut LeaseView<'a>) -> bool {
        self.members.iter().all(|member| (member.reader)(view, &member.value).is_ok()) && view.is_whole()
    }

    /// Fills it from the object at `start`, and returns where that ends.
    fn read(&mut self, json: &'a str, start: usize) -> Option<usize> {
        let (mut at, mut count) = (start, 0);
        while count == 0 || json.as_bytes().get(at) != Some(&b'}') {
            at = match self.members.get_mut(count).and_then(|member| member.follow(json, at)) {
                Some(end) => end,
                None => self.learn(json, at, count)?,
            };
            self.object.0[count].1 = self.members[count].value.json;
            count += 1;
        }
        self.members.truncate(count);
        self.object.0.truncate(count);
        Some(at + 1)
    }

    /// Reads the member at `start` as the one with this `index`, and returns where it ends.
    fn learn(&mut self, json: &'a str, start: usize, index: usize) -> Option<usize> {
        let place = |rest: &str| json.len() - rest.len();
        let rest = json[start..].strip_prefix(if index == 0 { '{' } else { ',' })?.trim_start_matches(' ');
        let rest = rest.strip_prefix('"')?;
        let (name, rest) = rest.split_at(plain_length(rest.as_bytes()));
        let rest = rest.strip_prefix("\":")?.trim_start_matches(' ');
        let (lead, tag) = match rest.as_bytes() {
            [b'{', b'"', tag @ (b'S' | b'N'), b'"', b':', b'"', ..] => (&json[start..place(rest) + 6], *tag),
            [b'{', b'"', tag @ (b'S' | b'N'), b'"', b':', b' ', b'"', ..] => (&json[start..place(rest) + 7], *tag),
            [b'{', ..] => ("", 0),
            _ => return None,
        };
        let value = Raw { json: "", tag, text: "" };
        let mut member =
            Member { lead: lead.as_bytes(), value_at: place(rest) - start, value, reader: reader_of(name) };
        let end = member.follow(json, start).or_else(|| {
            let value = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()?.get();
            (member.lead, member.value) = (&[], value.into());
            Some(place(rest) + value.len())
        })?;
        if index < self.members.len() {
            (self.members[index], self.object.0[index].0) = (member, Text(name.into()));
        } else {
            self.object.0.truncate(index);
            self.object.0.push((Text(name.into()), ""));
            self.members.push(member);
        }
        Some(end)
    }
}

impl<'a> Member<'a> {
    /// Takes the member at `start` if it has this one's lead and no escape, and returns where it ends.
    fn follow(&mut self, json: &'a str, start: usize) -> Option<usize> {
        let (bytes, text_at) = (json.as_bytes(), start + self.lead.len());
        if self.lead.is_empty() || !is_same(bytes.get(start..text_at)?, self.lead) {
            return None;
        }
        let end = text_at + plain_length(bytes.get(text_at..)?);
        let Some([b'"', b'}', ..]) = bytes.get(end..) else { return None };
        (self.value.json, self.value.text) = (json.get(start + self.value_at..end + 2)?, json.get(text_at..end)?);
        Some(end + 2)
    }
}
