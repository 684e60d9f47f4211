//! Prints `kcl-histories COUNT` seeded histories, each with what leasekit's taker does in every pass.
//!
//! `tests/release/kcl/java/common` replays them on KCL's taker. A line is one of these, and `-` stands for none:
//!
//! ```text
//! history SEED DURATION_MS MAX_LEASES MAX_STEALS MULTIPLIER
//! row KEY COUNTER OWNER CHECKPOINT_OWNER CHECKPOINT
//! pass NOW_MS REASON COUNT POOL...        a pool is keys joined by commas
//! lease OWNER CHECKPOINT_OWNER CHECKPOINT CHANGED_AT DEADLINE FLAG DURATION_MS NOW_MS VERDICT
//! ```

use std::io::{self, BufWriter, Write};

use fastrand::Rng;
use leasekit_core::{
    kcl::{JobStep, Lease, Taker, TakerSettings},
    store::{Outcome, Page, Reply, Request, Row},
};

const WORKERS: [&str; 7] = ["me", "a", "b", "c", "d", "e", "f"];
const YEAR_MS: u64 = 365 * 24 * 60 * 60 * 1000;

fn main() -> io::Result<()> {
    let count = std::env::args().nth(1).and_then(|count| count.parse().ok()).expect("usage: kcl-histories COUNT");
    let mut out = BufWriter::new(io::stdout().lock());
    for seed in 0..count {
        history(seed, &mut out)?;
        predicates(seed, &mut out)?;
    }
    out.flush()
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn chance(rng: &mut Rng, percent: u32) -> bool {
    rng.u32(..100) < percent
}

fn show(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// The table of one history, and how it tends to change.
struct Table {
    rng: Rng,
    leases: Vec<Lease>,
    created: usize,
    workers: &'static [&'static str],
    unowned_percent: u32,
    stall_percent: u32,
}

impl Table {
    /// The later of two draws, so that loads are uneven and "me" is often short.
    fn worker(&mut self) -> Option<String> {
        let index = self.rng.usize(..self.workers.len()).max(self.rng.usize(..self.workers.len()));
        Some(self.workers[index].to_owned())
    }

    fn owner(&mut self) -> Option<String> {
        if chance(&mut self.rng, self.unowned_percent) { None } else { self.worker() }
    }

    fn create(&mut self) {
        let mut lease = Lease::new(format!("s{}", self.created));
        (lease.counter, lease.owner) = (self.rng.u64(1..50), self.owner());
        lease.checkpoint = pick(&mut self.rng, &["TRIM_HORIZON", "17", "17", "SHARD_END"]).parse().expect("a position");
        self.leases.push(lease);
        self.created += 1;
    }

    fn change(&mut self) {
        let dead = chance(&mut self.rng, self.stall_percent).then(|| self.worker()).flatten();
        for mut lease in std::mem::take(&mut self.leases) {
            match self.rng.u32(..100) {
                0..2 => continue,
                2..7 => (lease.owner, lease.counter) = (self.owner(), lease.counter + 1),
                7..10 => (lease.checkpoint_owner, lease.owner) = (lease.owner, self.worker()),
                10..12 => lease.counter = lease.counter.saturating_sub(2),
                _ => {}
            }
            let renews = lease.owner.is_some() && lease.owner != dead && !chance(&mut self.rng, self.stall_percent / 4);
            lease.counter += u64::from(renews);
            self.leases.push(lease);
        }
        (0..pick(&mut self.rng, &[0, 0, 0, 1, 3])).for_each(|_| self.create());
    }
}

fn row(lease: &Lease) -> Row {
    let owners = [("leaseOwner", &lease.owner), ("checkpointOwner", &lease.checkpoint_owner)];
    let owners = owners.iter().filter_map(|(name, id)| Some(format!(r#","{name}":{{"S":"{}"}}"#, id.as_ref()?)));
    let (key, counter, checkpoint, owners) = (lease.key(), lease.counter, &lease.checkpoint, String::from_iter(owners));
    let rest = format!(r#""ownerSwitchesSinceCheckpoint":{{"N":"0"}},"checkpoint":{{"S":"{checkpoint}"}}{owners}"#);
    format!(r#"{{"leaseKey":{{"S":"{key}"}},"leaseCounter":{{"N":"{counter}"}},{rest}}}"#).into()
}

fn history(seed: u64, out: &mut impl Write) -> io::Result<()> {
    let mut rng = Rng::with_seed(seed);
    let duration = pick(&mut rng, &[1_000, 10_000, 60_000]);
    let (cap, steals) = (pick(&mut rng, &[1, 2, 5, 9, 1 << 30, 1 << 30]), pick(&mut rng, &[1, 1, 2, 3, 1_000]));
    let multiplier = pick(&mut rng, &[1, 2, 3, 3, 5]);
    let mut settings = TakerSettings::default();
    (settings.worker, settings.lease_duration_ms) = ("me".into(), Some(duration));
    (settings.max_leases, settings.max_steals, settings.very_old_multiplier) =
        (Some(cap), Some(steals), Some(multiplier));
    let mut taker = Taker::new(settings, seed).expect("valid settings");
    writeln!(out, "history {seed} {duration} {cap} {steals} {multiplier}")?;

    let mut table = Table {
        leases: Vec::new(),
        created: 0,
        workers: &WORKERS[..rng.usize(1..=WORKERS.len())],
        unowned_percent: pick(&mut rng, &[0, 0, 0, 10, 60]),
        stall_percent: pick(&mut rng, &[0, 0, 30, 90]),
        rng: rng.fork(),
    };
    (0..rng.u32(..=24)).for_each(|_| table.create());
    let very_old = u64::from(multiplier) * duration;
    let mut now = pick(&mut rng, &[1, very_old, very_old + 1, 1_800_000_000_000, 1_800_000_000_000]);
    for _ in 0..rng.u32(2..=6) {
        for lease in &table.leases {
            let (owner, holder) = (show(lease.owner.as_ref()), show(lease.checkpoint_owner.as_ref()));
            writeln!(out, "row {} {} {owner} {holder} {}", lease.key(), lease.counter, lease.checkpoint)?;
        }
        writeln!(out, "pass {now} {}", pass(&mut taker, &table.leases, now))?;
        table.change();
        now += pick(&mut rng, &[duration / 2, duration, duration + 1, 2 * duration + 50, very_old, very_old + 1]);
    }
    Ok(())
}

/// Runs one pass in which every take fails, so that both takers go on from the same table.
fn pass(taker: &mut Taker, leases: &[Lease], now: u64) -> String {
    let mut tried = Vec::new();
    let mut step = taker.start(now);
    while let JobStep::Send { request, .. } = step.expect("the store never fails") {
        let reply = match request {
            Request::Scan { .. } => Reply::Page(Page::Rows { rows: leases.iter().map(row).collect(), next: None }),
            Request::Write(write) => {
                let stored = leases.iter().find(|lease| lease.key() == write.key).map(row);
                tried.push(write.key);
                Reply::Written(Outcome::Rejected(stored))
            }
            other => panic!("a pass has no use for {other:?}"),
        };
        step = taker.step(now, reply);
    }
    let Some(choice) = taker.choice(now) else {
        assert_eq!(tried, [""; 0]);
        return "Nothing 0".into();
    };
    let keys = |pool: &Vec<usize>| pool.iter().map(|&index| leases[index].key()).collect();
    let pools: Vec<Vec<&str>> = choice.pools.iter().map(keys).collect();
    tried.sort();
    tried.dedup();
    assert!(pools.iter().any(|pool| tried.iter().all(|key| pool.contains(&&**key))), "{tried:?} is from no one pool");
    let pools: Vec<String> = pools.iter().map(|pool| pool.join(",")).collect();
    format!("{:?} {} {}", choice.reason, tried.len(), pools.join(" "))
}

/// One lease whose times lie on or beside a boundary.
fn predicates(seed: u64, out: &mut impl Write) -> io::Result<()> {
    let rng = &mut Rng::with_seed(!seed);
    let (now, duration) = (2 * YEAR_MS, pick(rng, &[10_000, 10_000, YEAR_MS + 5]));
    let beside = |rng: &mut Rng, at: u64| at + rng.u64(..3) - 1;
    let mut lease = Lease::new("s");
    lease.owner = rng.bool().then(|| "a".into());
    lease.checkpoint_owner = rng.bool().then(|| "b".into());
    lease.checkpoint = pick(rng, &["LATEST", "17", "SHARD_END"]).parse().expect("a position");
    let changed_at = pick(rng, &[now, now - duration, now + duration, now - YEAR_MS, now + YEAR_MS]);
    lease.last_counter_increment_ms = chance(rng, 90).then(|| beside(rng, changed_at));
    lease.handoff_deadline_ms = Some(beside(rng, now));
    lease.expired_or_unassigned = chance(rng, 25);
    let given = [
        show(lease.owner.as_ref()),
        show(lease.checkpoint_owner.as_ref()),
        lease.checkpoint.to_string(),
        show(lease.last_counter_increment_ms),
        show(lease.handoff_deadline_ms),
        lease.expired_or_unassigned.to_string(),
    ];
    let verdict = [
        lease.is_expired(duration, now),
        lease.is_available(duration, now),
        lease.shutdown_requested(),
        lease.blocked_on_pending_checkpoint(now),
        lease.is_eligible_for_graceful_shutdown(),
    ];
    let verdict = verdict.map(|holds| holds.to_string()).join(",");
    writeln!(out, "lease {} {duration} {now} {verdict},{}", given.join(" "), show(lease.actual_owner()))
}
