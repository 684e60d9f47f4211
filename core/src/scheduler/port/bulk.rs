//! What goes to PostgreSQL in one statement, and what comes back. `stores/postgres/bulk.sql` reads it.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Purpose;
use crate::{
    Millis,
    base::{
        Id,
        json::{push_name, push_text},
    },
    store::{Listed, Outcome, Reply, Row, StoreError, Write, item},
    stores::postgres::{batch::push_patch, text},
};

/// A wake, or a timer and its first occurrence.
#[derive(Clone, Debug)]
pub(in crate::scheduler) struct Letter(String);

impl Letter {
    /// Without a time it is due as it arrives.
    pub fn new(key: &str, timer: Option<&str>, first_at: Option<Millis>) -> Letter {
        let mut json = String::from("{");
        push_text(&mut json, "key", key);
        if let Some(timer) = timer {
            push_text(&mut json, "timer", timer);
        }
        if let Some(at) = first_at {
            json += &format!(",\"at\":{at}");
        }
        Letter(json + "}")
    }

    /// A JSON array.
    pub fn list<'a>(letters: impl Iterator<Item = &'a Letter>) -> String {
        format!("[{}]", letters.map(|letter| &*letter.0).collect::<Vec<_>>().join(","))
    }
}

/// Claims the keys that have been due longest, without reading them first.
#[derive(Debug)]
pub(in crate::scheduler) struct Take {
    pub id: Id,
    pub limit: usize,
    /// The index is full of dead entries before this.
    pub from_ms: Millis,
    /// What each claim sets.
    pub holding: Write,
    pub duration_ms: Millis,
    /// How far ahead its `lookAt` is.
    pub look_ms: Millis,
}

/// It has letters, or else puts and a take.
#[derive(Debug, Default)]
pub(super) struct Bulk {
    pub letters: Vec<(Purpose, Letter)>,
    /// Releases that only expect values, and change no checkpoint.
    pub puts: Vec<(Purpose, Write)>,
    pub take: Option<Take>,
    /// Whether a caller wants to hear the time, and that the inbox is empty.
    pub syncs: bool,
    /// Whether the inbox is delivered first.
    pub drains: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Answer<'a> {
    time: Option<Millis>,
    #[serde(borrow)]
    rejected: Vec<(String, Option<&'a RawValue>)>,
    taken: Vec<&'a RawValue>,
    last: Millis,
    /// Whether the inbox has more.
    is_behind: bool,
    /// Whether nothing else was done because of that.
    is_postponed: bool,
}

pub(super) enum Replies {
    /// With the store's time.
    Answered(Option<Millis>, Vec<(Purpose, Reply)>),
    /// It must be sent again.
    Postponed(Bulk),
}

impl Bulk {
    pub fn is_empty(&self) -> bool {
        self.letters.is_empty() && self.puts.is_empty() && self.take.is_none() && !self.syncs
    }

    pub fn render(&self) -> String {
        let mut json = String::from(if self.drains { r#"{"drains":true"# } else { "{" });
        if !self.letters.is_empty() {
            push_name(&mut json, "letters");
            json += &Letter::list(self.letters.iter().map(|(_, letter)| letter));
        }
        if !self.puts.is_empty() {
            push_name(&mut json, "puts");
            json.push('{');
            self.puts.iter().for_each(|(_, write)| push_put(&mut json, write));
            json.push('}');
        }
        if let Some(Take { limit, from_ms, holding, duration_ms, look_ms, .. }) = &self.take {
            push_name(&mut json, "take");
            json += &format!(r#"{{"limit":{limit},"from":{from_ms},"durationMs":{duration_ms},"lookMs":{look_ms}"#);
            push_patch(&mut json, "patch", holding);
            json.push('}');
        }
        text::to_stored(&(json + "}"))
    }

    pub fn failed(self, error: &StoreError) -> Vec<(Purpose, Reply)> {
        let purposes = self.letters.into_iter().map(|(purpose, _)| purpose).chain(self.syncs.then_some(Purpose::Sync));
        let purposes = purposes.chain(self.puts.into_iter().map(|(purpose, _)| purpose));
        purposes
            .chain(self.take.map(|take| Purpose::Take(take.id)))
            .map(|purpose| (purpose, Reply::Failed(error.clone())))
            .collect()
    }

    /// A take is answered last, since it can claim a key that a put has just released. Its `count` is the last
    /// `lookAt` that it passed, and it has a `next` if the inbox has more.
    pub fn replies(self, stored: &str) -> Replies {
        let json = text::from_stored(stored);
        let Some(answer) = serde_json::from_str::<Answer<'_>>(&json).ok().filter(|answer| answer.time.is_some()) else {
            return Replies::Answered(None, self.failed(&StoreError::invalid("PostgreSQL's answer cannot be read")));
        };
        if answer.is_postponed {
            return Replies::Postponed(self);
        }
        let to_row = |json: &RawValue| Row::from(json.get().to_owned());
        let done = |purpose| (purpose, Reply::Written(Outcome::Applied(None)));
        let mut replies: Vec<_> = self
            .letters
            .into_iter()
            .map(|(purpose, _)| purpose)
            .chain(self.syncs.then_some(Purpose::Sync))
            .map(done)
            .collect();
        for (purpose, write) in self.puts {
            replies.push(match answer.rejected.iter().find(|(key, _)| *key == write.key) {
                Some((_, row)) => (purpose, Reply::Written(Outcome::Rejected(row.map(to_row)))),
                None => done(purpose),
            });
        }
        if let Some(Take { id, .. }) = self.take {
            let (rows, next) = (answer.taken.into_iter().map(to_row).collect(), answer.is_behind.then(String::new));
            replies.push((
                Purpose::Take(id),
                Reply::Listed(Listed { rows, count: answer.last, next, time_ms: answer.time }),
            ));
        }
        Replies::Answered(answer.time, replies)
    }
}

fn push_put(json: &mut String, write: &Write) {
    push_name(json, &write.key);
    json.push('{');
    push_name(json, "expect");
    json.push('{');
    for condition in &write.expect {
        let value = condition.equals.as_ref().expect("a put is for a row that exists");
        item::push_attribute(json, &condition.attribute, value);
    }
    json.push('}');
    push_patch(json, "patch", write);
    json.push('}');
}
