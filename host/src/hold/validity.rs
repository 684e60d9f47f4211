//! Whether a hold is valid. The host writes it, and the application reads it.

use std::time::{Duration, Instant};

use leasekit_core::{
    Now,
    base::{EndReason, WindUpReason},
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::base::{clock::Clock, error::LeaseLost};

/// With heartbeats most holds share one deadline, so that a heartbeat costs nothing for each.
#[derive(Default)]
pub(crate) struct SharedDeadline(watch::Sender<Now>);

impl SharedDeadline {
    /// If the former one has passed, its holds stay behind with that: an ended hold never resumes.
    pub fn extend(&mut self, until: Now, clock: Clock) {
        let is_in_time = self.0.send_if_modified(|former| {
            let is_in_time = clock.now().is_before(*former);
            *former = if is_in_time { until } else { *former };
            is_in_time
        });
        if !is_in_time {
            self.0 = watch::Sender::new(until);
        }
    }
}

enum Deadline {
    Own(Now),
    Shared(watch::Receiver<Now>),
}

impl Deadline {
    fn get(&self) -> Now {
        match self {
            Deadline::Own(until) => *until,
            Deadline::Shared(until) => *until.borrow(),
        }
    }
}

struct State {
    until: Deadline,
    wind_up: Option<WindUpReason>,
    ended: Option<LeaseLost>,
}

pub(crate) struct Validity {
    key: String,
    clock: Clock,
    state: watch::Sender<State>,
    signal: CancellationToken,
    /// Tells the machine that the deadline was seen to pass.
    on_lapse: Box<dyn Fn() + Send + Sync>,
}

impl Validity {
    pub fn new(key: String, clock: Clock, until: Now, on_lapse: impl Fn() + Send + Sync + 'static) -> Validity {
        let state = watch::Sender::new(State { until: Deadline::Own(until), wind_up: None, ended: None });
        Validity { key, clock, state, signal: CancellationToken::new(), on_lapse: Box::new(on_lapse) }
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn signal(&self) -> &CancellationToken {
        &self.signal
    }

    /// The time that is left. It reads the clocks, because a timer fires late after a stall.
    pub fn check(&self) -> Result<Duration, LeaseLost> {
        self.update(None)
    }

    /// Moves the deadline, unless the former one has passed: an ended hold never resumes.
    pub fn extend(&self, until: Now) {
        _ = self.update(Some(Deadline::Own(until)));
    }

    /// Likewise takes its deadline from `shared`, until it is extended by itself.
    pub fn follow(&self, shared: &SharedDeadline) {
        _ = self.update(Some(Deadline::Shared(shared.0.subscribe())));
    }

    /// Keeps the deadline that it has now, whatever becomes of a shared one.
    pub fn detach(&self) {
        self.state.send_modify(|state| state.until = Deadline::Own(state.until.get()));
    }

    fn update(&self, extension: Option<Deadline>) -> Result<Duration, LeaseLost> {
        let (mut lapsed, mut left) = (false, Ok(Duration::ZERO));
        // The clocks are read under the lock, so that no extension slips between a reading and its verdict.
        self.state.send_if_modified(|state| {
            let (now, is_extension) = (self.clock.now(), extension.is_some());
            if let Some(until) = extension.filter(|_| now.is_before(state.until.get())) {
                state.until = until;
            }
            let until = state.until.get();
            lapsed = state.ended.is_none() && !now.is_before(until);
            if lapsed {
                state.ended = Some(LeaseLost::new(EndReason::Expired, EndReason::Expired.describe(&self.key)));
            }
            left = match &state.ended {
                Some(lost) => Err(lost.clone()),
                None => Ok(Duration::from_millis((until.monotonic - now.monotonic).min(until.wall - now.wall))),
            };
            lapsed || is_extension
        });
        if lapsed {
            (self.on_lapse)();
            self.signal.cancel();
        }
        left
    }

    pub fn wind_up(&self, reason: WindUpReason) {
        self.state.send_modify(|state| state.wind_up = Some(reason));
        self.signal.cancel();
    }

    pub fn wind_up_reason(&self) -> Option<WindUpReason> {
        self.state.borrow().wind_up
    }

    /// Ends the hold. This reason replaces that of a lapse, since only the machine knows which deadline it was.
    pub fn end(&self, lost: LeaseLost) {
        self.state.send_modify(|state| state.ended = Some(lost));
        self.signal.cancel();
    }

    pub fn deadline(&self) -> Instant {
        self.clock.instant(self.state.borrow().until.get().monotonic).into_std()
    }

    pub async fn deadline_changed(&self, known: Instant) {
        let mut changes = self.state.subscribe();
        loop {
            let shared = match &*changes.borrow_and_update() {
                State { ended: Some(_), .. } => return,
                State { until: Deadline::Own(_), .. } => None,
                State { until: Deadline::Shared(until), .. } => Some(until.clone()),
            };
            let is_news = |until: &Now| self.clock.instant(until.monotonic).into_std() != known;
            let has_moved = async {
                match shared {
                    Some(mut until) => until.wait_for(is_news).await.is_ok(),
                    None => self.deadline() != known,
                }
            };
            tokio::select! {
                true = has_moved => return,
                _ = changes.changed() => {}
            }
        }
    }

    pub async fn ended(&self) -> LeaseLost {
        let mut changes = self.state.subscribe();
        loop {
            if let Err(lost) = self.check() {
                return lost;
            }
            _ = changes.changed().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    fn cell(monotonic: u64, wall: u64) -> (Validity, mpsc::Receiver<()>) {
        let (lapse, lapses) = mpsc::channel();
        (Validity::new("a".into(), Clock::start(), Now { monotonic, wall }, move || _ = lapse.send(())), lapses)
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_extension_revives_nothing() {
        let (cell, lapses) = cell(100, u64::MAX);
        cell.extend(Now { monotonic: 200, wall: u64::MAX });
        tokio::time::advance(Duration::from_millis(150)).await;
        assert_eq!(cell.check(), Ok(Duration::from_millis(50)));

        tokio::time::advance(Duration::from_millis(50)).await;
        cell.extend(Now { monotonic: 900, wall: u64::MAX });
        assert!(cell.signal().is_cancelled());
        assert_eq!(cell.check().unwrap_err().reason(), EndReason::Expired);
        assert_eq!(lapses.try_iter().count(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn nor_does_a_late_heartbeat() {
        let ((cell, lapses), mut shared) = (cell(100, u64::MAX), SharedDeadline::default());
        shared.extend(Now { monotonic: 200, wall: u64::MAX }, cell.clock);
        cell.follow(&shared);
        let known = cell.deadline();
        tokio::join!(cell.deadline_changed(known), async {
            shared.extend(Now { monotonic: 300, wall: u64::MAX }, cell.clock)
        });
        assert_eq!(cell.check(), Ok(Duration::from_millis(300)));

        tokio::time::advance(Duration::from_millis(300)).await;
        shared.extend(Now { monotonic: 900, wall: u64::MAX }, cell.clock);
        assert_eq!(cell.check().unwrap_err().reason(), EndReason::Expired);
        assert_eq!(lapses.try_iter().count(), 1);
    }

    #[test]
    fn the_wall_clock_alone_ends_a_hold() {
        let (cell, lapses) = cell(u64::MAX, 1);
        assert_eq!(cell.check().unwrap_err().reason(), EndReason::Expired);
        assert_eq!(lapses.try_iter().count(), 1);
    }
}
