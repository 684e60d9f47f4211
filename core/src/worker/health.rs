//! Telling a wrong setup, which stops the worker, from an outage, which it waits out.

use crate::{
    Millis,
    base::time::Timing,
    store::{StoreError, StoreErrorKind},
};

/// For how many lease durations a table may be missing, as while someone makes it anew.
const MISSING_DURATIONS: Millis = 3;
/// One write in a row can fail by chance.
const LASTING_FAILURES: u32 = 2;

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
pub(crate) struct Health {
    has_read: bool,
    writes: Writes,
    /// Since one was answered.
    failed_writes: u32,
    missing_since: Option<Millis>,
    pub throttled_at: Option<Millis>,
    last_report: Option<(StoreErrorKind, Millis)>,
}

/// What follows from a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub is_fatal: bool,
    pub is_news: bool,
}

impl Health {
    pub fn judge(&mut self, error: &StoreError, is_scan: bool, now: Millis, timing: Timing) -> Verdict {
        let is_gone = is_scan && self.is_table_gone(error, now, timing);
        if error.kind == StoreErrorKind::Throttled {
            self.throttled_at = Some(now);
        }
        Verdict {
            is_fatal: self.is_fatal(error, is_scan) || is_gone,
            is_news: self.is_news(error, now, timing.duration),
        }
    }

    pub fn scan_answered(&mut self) {
        self.has_read = true;
        self.missing_since = None;
        if self.writes == Writes::Refused {
            self.writes = Writes::RefusedAlone;
        }
    }

    pub fn write_answered(&mut self) {
        self.writes = Writes::Answered;
        self.failed_writes = 0;
    }

    pub fn write_failed(&mut self) {
        self.failed_writes = self.failed_writes.saturating_add(1);
    }

    pub fn has_written(&self) -> bool {
        self.writes == Writes::Answered
    }

    /// Such writes may land all the same, and take leases that this worker then cannot use.
    pub fn are_writes_failing(&self) -> bool {
        self.failed_writes >= LASTING_FAILURES
    }

    /// Takes in a failed scan. Only a new start makes a table again.
    fn is_table_gone(&mut self, error: &StoreError, now: Millis, timing: Timing) -> bool {
        error.kind == StoreErrorKind::MissingTable
            && now >= *self.missing_since.get_or_insert(now) + MISSING_DURATIONS * timing.duration
    }

    /// Whether this kind of call has never worked and will not. A standby may make its first write after days.
    fn is_fatal(&mut self, error: &StoreError, is_scan: bool) -> bool {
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
    fn is_news(&mut self, error: &StoreError, now: Millis, interval: Millis) -> bool {
        let is_news = self.last_report.is_none_or(|(kind, at)| kind != error.kind || now >= at + interval);
        if is_news {
            self.last_report = Some((error.kind, now));
        }
        is_news
    }
}
