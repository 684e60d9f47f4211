//! What becomes of a request and its reply.

use fastrand::Rng;
use leasekit_core::{Millis, store::Request};

/// The latency of a read or write, as in the measurements of KCL.
pub const CALL_MS: Millis = 5;
/// What a scan adds for every thousand rows.
pub const THOUSAND_ROWS_MS: Millis = 50;

/// What happens to one call. The default is a healthy call.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallFaults {
    /// Extra time on the way to the store.
    pub request_delay: Millis,
    /// Extra time on the way back.
    pub reply_delay: Millis,
    /// The store never gets it.
    pub lose_request: bool,
    /// The store handles it, and the worker never hears.
    pub lose_reply: bool,
    /// Whether a loss shows as an error at once, not as silence.
    pub loudly: bool,
    /// The store refuses it for lack of capacity.
    pub throttle: bool,
    /// The store refuses it for lack of permission.
    pub deny: bool,
    /// The SDK loses the first reply and tries again by itself, this much later.
    pub retry_after: Option<Millis>,
    /// A copy reaches the store this much later, and nobody hears of it.
    pub ghost_after: Option<Millis>,
    /// The reply arrives a second time, this much later.
    pub echo_after: Option<Millis>,
    /// A rejection comes without the row.
    pub hide_row: bool,
    /// A scan shows each row as it was up to this long ago.
    pub staleness: Millis,
}

/// One of the two tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The lease table.
    Keys,
    /// The table of worker rows.
    Workers,
}

impl Side {
    /// Where a request goes.
    pub fn of(request: &Request) -> Side {
        if let Request::Workers(_) = request { Side::Workers } else { Side::Keys }
    }
}

/// A call on its way out.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// The worker's name, without its nonce.
    pub from: &'a str,
    /// What it asks.
    pub request: &'a Request,
    /// The true time.
    pub time: Millis,
}

/// Chances per thousand calls of each fault, and the scale of the delays.
#[derive(Clone, Copy, Debug, Default)]
pub struct FaultRates {
    rates: [u32; 11],
    scale: Millis,
    /// How late a copy of a request can land at most, if that is later than other delays.
    pub latest_ghost: Millis,
}

impl FaultRates {
    /// Each fault is absent in half of all runs: a few strong faults find more than many weak ones.
    pub fn random(rng: &mut Rng, scale: Millis) -> FaultRates {
        let mut rates = std::array::from_fn(|_| [0, 0, 0, 20, 100, 300][rng.usize(..6)]);
        // A worker that is refused at its start gives up, so most runs would lose their fleet.
        if rng.u8(..4) > 0 {
            rates[10] = 0;
        }
        FaultRates { rates, scale, latest_ghost: 0 }
    }

    pub(crate) fn draw(&self, rng: &mut Rng) -> CallFaults {
        if self.scale == 0 {
            return CallFaults::default();
        }
        let [slow_out, slow_back, lose_request, lose_reply, throttle, retry, ghost, echo, hide_row, stale, deny] =
            self.rates.map(|rate| rate > 0 && rng.u32(..1000) < rate);
        let loudly = rng.bool();
        let late_ghost = (ghost && self.latest_ghost > 0 && rng.bool()).then(|| rng.u64(..=self.latest_ghost));
        let mut delay = |happens: bool| {
            happens.then(|| {
                let most = [self.scale / 20, self.scale / 3, self.scale / 3, self.scale * 3 / 2][rng.usize(..4)];
                rng.u64(..=most)
            })
        };
        CallFaults {
            request_delay: delay(slow_out).unwrap_or(0),
            reply_delay: delay(slow_back).unwrap_or(0),
            retry_after: delay(retry),
            ghost_after: late_ghost.or(delay(ghost)),
            echo_after: delay(echo),
            staleness: delay(stale).unwrap_or(0),
            lose_request,
            lose_reply,
            loudly,
            throttle,
            deny,
            hide_row,
        }
    }
}
