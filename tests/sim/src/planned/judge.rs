//! Promises 1 to 3 among followers, and between them and ordinary workers, in true time.

use std::ops::Range;

use leasekit_core::Millis;

use crate::{Fleet, checker::Violation};

/// One follower's hold.
#[derive(Debug)]
pub struct Hold {
    key: String,
    token: u64,
    from: Millis,
    pub(super) until: Millis,
    acknowledged: u64,
}

/// What followers have held.
#[derive(Debug, Default)]
pub struct Judge {
    /// Every hold so far, in order of start.
    pub holds: Vec<Hold>,
    /// The first broken promise.
    pub violation: Option<Violation>,
    /// Whether live leases are stolen, so that holds may overlap and claims overtake each other.
    pub allows_steals: bool,
    /// How many holds of ordinary workers have been judged.
    watched: usize,
}

impl Judge {
    pub(super) fn started(&mut self, fleet: &Fleet, key: &str, token: u64, record: u64, valid: Range<Millis>) -> usize {
        self.check(key, token, record, valid.start);
        if let Some(rival) = fleet.hold(key) {
            self.fail(1, key, format!("token {token} began while a worker's token {} was valid", rival.token));
        }
        if fleet.checker.holds_of(key).any(|earlier| earlier.token >= token) {
            self.fail(2, key, format!("token {token} is not above every worker's"));
        }
        self.holds.push(Hold { key: key.to_owned(), token, from: valid.start, until: valid.end, acknowledged: 0 });
        self.holds.len() - 1
    }

    pub(super) fn renewed(&mut self, index: usize, until: Millis, record: u64) {
        (self.holds[index].until, self.holds[index].acknowledged) = (until, record);
    }

    pub(super) fn end(&mut self, index: usize, now: Millis) {
        self.holds[index].until = self.holds[index].until.min(now);
    }

    /// Judges the holds that ordinary workers have started since the last call.
    pub(super) fn watch(&mut self, fleet: &Fleet) {
        for hold in &fleet.checker.holds[self.watched..] {
            self.check(&hold.key, hold.token, hold.resumed_from, hold.started_at);
        }
        self.watched = fleet.checker.holds.len();
    }

    fn check(&mut self, key: &str, token: u64, record: u64, time: Millis) {
        let fault = self.holds.iter().filter(|earlier| earlier.key == key).find_map(|earlier| match earlier.token {
            other if other > token && self.allows_steals => None,
            other if other >= token => Some((2, format!("token {token} came after {other}"))),
            _ if record < earlier.acknowledged => {
                Some((3, format!("it resumed from {record}, but {} was acknowledged", earlier.acknowledged)))
            }
            other if (earlier.from..earlier.until).contains(&time) && !self.allows_steals => {
                Some((1, format!("token {token} began at {time}, and {other} is valid until {}", earlier.until)))
            }
            _ => None,
        });
        if let Some((promise, what)) = fault {
            self.fail(promise, key, what);
        }
    }

    fn fail(&mut self, promise: u8, key: &str, what: String) {
        self.violation.get_or_insert(Violation {
            promise,
            key: Some(key.to_owned()),
            what: format!("on {key}, {what}"),
        });
    }
}
