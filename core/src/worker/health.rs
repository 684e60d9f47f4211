//! Telling a wrong setup, which stops the worker, from an outage, which it waits out.

use crate::{
    Millis,
    store::{StoreError, StoreErrorKind},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Writes {
    #[default]
    Untried,
    Refused,
    /// Reads have worked since, so the cause is not a credential that has run out.
    RefusedAlone,
    Answered,
}

#[derive(Debug, Default)]
pub(super) struct Health {
    has_read: bool,
    writes: Writes,
    last_report: Option<(StoreErrorKind, Millis)>,
}

impl Health {
    pub fn scan_answered(&mut self) {
        self.has_read = true;
        if self.writes == Writes::Refused {
            self.writes = Writes::RefusedAlone;
        }
    }

    pub fn write_answered(&mut self) {
        self.writes = Writes::Answered;
    }

    /// Whether this kind of call has never worked and will not. A standby may make its first write after days.
    pub fn is_fatal(&mut self, error: &StoreError, is_scan: bool) -> bool {
        match self.writes {
            _ if error.is_transient() => false,
            Writes::RefusedAlone if is_scan => {
                self.writes = Writes::Refused;
                false
            }
            _ if is_scan => !self.has_read,
            Writes::Untried => {
                self.writes = Writes::Refused;
                false
            }
            writes => writes == Writes::RefusedAlone,
        }
    }

    /// Whether a scan would tell what a refused write means.
    pub fn wants_scan(&self) -> bool {
        self.writes == Writes::Refused
    }

    /// Whether to report this failure: one of a kind every `interval` is enough.
    pub fn is_news(&mut self, error: &StoreError, now: Millis, interval: Millis) -> bool {
        let is_news = self.last_report.is_none_or(|(kind, at)| kind != error.kind || now >= at + interval);
        if is_news {
            self.last_report = Some((error.kind, now));
        }
        is_news
    }
}
