//! A run as a person would tell it.

use leasekit_core::{
    Millis,
    store::{Edit, Outcome, Reply, Request, Value},
};

#[derive(Debug, Default)]
pub(crate) struct Timeline {
    pub enabled: bool,
    /// Each line with the key that it is about, if it is about one.
    lines: Vec<(Option<String>, String)>,
}

impl Timeline {
    pub fn note(&mut self, time: Millis, who: &str, key: Option<&str>, what: impl FnOnce() -> String) {
        if self.enabled {
            let line = format!("{:>5}.{:03}  {who:<10} {}", time / 1000, time % 1000, what());
            self.lines.push((key.map(str::to_owned), line));
        }
    }

    /// The last `most` lines, leaving out those about keys other than `key`.
    pub fn tell(&self, key: Option<&str>, most: usize) -> String {
        let matters = |about: &Option<String>| key.is_none() || about.is_none() || about.as_deref() == key;
        let lines: Vec<&str> = self.lines.iter().filter(|(about, _)| matters(about)).map(|(_, line)| &**line).collect();
        lines[lines.len().saturating_sub(most)..].join("\n")
    }
}

pub(crate) fn key_of(request: &Request) -> Option<&str> {
    match request {
        Request::Scan { .. } | Request::List(_) | Request::Direct(_) | Request::Workers(_) => None,
        Request::Get { key } => Some(key),
        Request::Write(write) => Some(&write.key),
    }
}

pub(crate) fn describe_request(request: &Request) -> String {
    let write = match request {
        Request::Scan { .. } | Request::List(_) => return "scan".into(),
        Request::Get { key } => return format!("get {key}"),
        Request::Direct(_) => return "look for a KCL leader".into(),
        Request::Workers(request) => return format!("in the worker rows, {}", describe_request(request)),
        Request::Write(write) => write,
    };
    let show = |value: Option<&Value>| match value {
        Some(Value::Text(text) | Value::Number(text)) => text.clone(),
        Some(other) => format!("{other:?}"),
        None => "none".into(),
    };
    let expected =
        write.expect.iter().map(|condition| format!("{}={}", condition.attribute, show(condition.equals.as_ref())));
    let telling = [
        "leaseCounter",
        "leaseOwner",
        "checkpointOwner",
        "checkpoint",
        "leasekitCursor",
        "leasekitDurationMs",
        "beat",
        "dead",
        "recent",
    ];
    let changes =
        write.patch.iter().filter(|change| telling.contains(&&*change.attribute)).map(|change| match &change.edit {
            Edit::Set(value) => format!("{}={}", change.attribute, show(Some(value))),
            Edit::Remove => format!("{}=none", change.attribute),
            Edit::Increment => format!("{}+1", change.attribute),
        });
    let join = |parts: Vec<String>| parts.join(" ");
    format!("write {} if {} set {}", write.key, join(expected.collect()), join(changes.collect()))
}

pub(crate) fn describe_reply(reply: &Reply) -> &'static str {
    match reply {
        Reply::Page(_) | Reply::Listed(_) => "a page",
        Reply::Found(_) => "the row",
        Reply::Missing => "no row",
        Reply::Written(Outcome::Applied(_)) => "applied",
        Reply::Written(Outcome::Rejected(_)) => "rejected",
        Reply::Failed(_) => "failed",
    }
}
