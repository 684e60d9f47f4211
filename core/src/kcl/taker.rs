//! KCL's lease taker: scan, plan, then take the picks one by one.

use serde::{Deserialize, Serialize};

use super::{Answer, Job, JobStep, Lease, LeasingError, Task, error::require, writes::check_owner};
use crate::{
    Millis, Now,
    balance::kcl::{self, Choice, Reason, Rules, Standing},
    base::{
        hash::{Map, Rng},
        limits::MIN_DURATION_MS,
        setting::check_duration,
        time::DEFAULT_LEASE_DURATION_MS,
    },
    store::{Procedure, Reply, Round},
};

/// How often a throttled take is tried.
const TAKE_TRIES: u32 = 3;

/// A taker's setup. `None` means KCL's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct TakerSettings {
    /// The id that goes into `leaseOwner`, as it is. No two processes may share one.
    pub worker: String,
    /// How long a counter may stand still; 10 s by default.
    pub lease_duration_ms: Option<Millis>,
    /// The most leases that the worker may have; no limit by default.
    pub max_leases: Option<u32>,
    /// The most leases that one pass steals; 1 by default.
    pub max_steals: Option<u32>,
    /// After how many durations a lease is taken whatever the worker's share; 3 by default.
    pub very_old_multiplier: Option<u32>,
    /// Whether scans see every write that has been acknowledged.
    pub consistent_reads: bool,
}

impl TakerSettings {
    fn rules(&self) -> Result<Rules<'_>, LeasingError> {
        check_owner(&self.worker)?;
        let duration = self.lease_duration_ms.unwrap_or(DEFAULT_LEASE_DURATION_MS);
        check_duration("lease duration", self.lease_duration_ms, MIN_DURATION_MS)
            .map_err(|error| LeasingError::InvalidArgument(error.0))?;
        for (name, value) in [
            ("max leases", self.max_leases),
            ("max steals", self.max_steals),
            ("the very-old multiplier", self.very_old_multiplier),
        ] {
            require!(value != Some(0), "{name} is 0; choose 1 or more, or leave it out");
        }
        let defaults = Rules::new(&self.worker, duration);
        Ok(Rules {
            max_leases: self.max_leases.unwrap_or(defaults.max_leases),
            max_steals: self.max_steals.unwrap_or(defaults.max_steals),
            very_old_multiplier: self.very_old_multiplier.unwrap_or(defaults.very_old_multiplier),
            ..defaults
        })
    }
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    Scan,
    /// After a slow scan, the victim has renewed since.
    Refresh(usize),
    Take {
        index: usize,
        tries: u32,
    },
}

#[derive(Debug)]
struct Pass {
    job: Job,
    stage: Stage,
}

/// Remembers how long each counter has stood still, from one pass to the next.
///
/// Its clock is monotonic, and must read more than three lease durations from the start: KCL dates an unowned
/// lease at 0, to make it very old.
#[derive(Debug)]
pub struct Taker {
    settings: TakerSettings,
    rng: Rng,
    leases: Vec<Lease>,
    pass: Option<Pass>,
    started_at: Millis,
    was_slow: bool,
    picks: Vec<usize>,
    answer: Answer,
}

impl Taker {
    /// A taker that has seen nothing. `seed` must be random.
    pub fn new(settings: TakerSettings, seed: u64) -> Result<Taker, LeasingError> {
        settings.rules()?;
        let (rng, leases, picks, answer) = (Rng(seed), Vec::new(), Vec::new(), Answer::default());
        Ok(Taker { settings, rng, leases, pass: None, started_at: 0, was_slow: false, picks, answer })
    }

    /// Every lease of the last scan, with the takes since.
    pub fn leases(&self) -> &[Lease] {
        &self.leases
    }

    /// What a plan over [`Taker::leases`] would go for.
    pub fn choice(&self, now: Millis) -> Option<Choice> {
        let standings: Vec<Standing<'_>> = (self.leases.iter())
            .map(|lease| Standing {
                owner: lease.owner.as_deref(),
                changed_at: lease.last_counter_increment_ms.unwrap_or(0),
            })
            .collect();
        kcl::choose(&standings, &self.settings.rules().ok()?, now)
    }

    /// Starts a pass, and gives up any that is under way. Its answer has the leases that were taken.
    pub fn start(&mut self, now: Millis) -> Result<JobStep, LeasingError> {
        self.started_at = now;
        self.answer = Answer::default();
        self.begin(Stage::Scan, now)
    }

    /// Takes the reply to the last step's request.
    pub fn step(&mut self, now: Millis, reply: Reply) -> Result<JobStep, LeasingError> {
        let Some(mut pass) = self.pass.take() else {
            return Err(LeasingError::InvalidArgument("the taker awaits no reply; start a pass first".into()));
        };
        let result = match pass.job.step(now, reply) {
            Ok(JobStep::Done(answer)) => Ok(answer),
            Ok(send) => {
                self.pass = Some(pass);
                return Ok(send);
            }
            Err(error) => Err(error),
        };
        match (pass.stage, result) {
            (Stage::Scan, Ok(answer)) => self.scanned(answer, now),
            (Stage::Refresh(index), fresh) => {
                // Whoever owns the lease by now, KCL steals it.
                if let Some(fresh) = fresh.ok().and_then(|mut answer| answer.leases.pop()) {
                    self.leases[index] =
                        Lease { marked_for_steal: true, last_counter_increment_ms: Some(now), ..fresh };
                }
                return self.begin(Stage::Take { index, tries: 1 }, now);
            }
            (Stage::Take { index, .. }, Ok(mut answer)) => {
                if let Some(taken) = answer.leases.pop() {
                    self.leases[index] = Lease { last_counter_increment_ms: Some(now), ..taken };
                    self.answer.leases.push(self.leases[index].clone());
                }
            }
            (Stage::Take { index, tries }, Err(LeasingError::ProvisionedThroughput(_))) => {
                if tries < TAKE_TRIES {
                    return self.begin(Stage::Take { index, tries: tries + 1 }, now);
                }
            }
            (Stage::Scan, Err(LeasingError::ProvisionedThroughput(_))) => self.picks.clear(),
            // KCL throws here, and its caller never hears of the leases that it owns by now.
            (_, Err(_)) if !self.answer.leases.is_empty() => self.picks.clear(),
            (_, Err(error)) => return Err(error),
        }
        match self.picks.pop() {
            Some(index) if self.was_slow && self.leases[index].marked_for_steal => {
                self.begin(Stage::Refresh(index), now)
            }
            Some(index) => self.begin(Stage::Take { index, tries: 1 }, now),
            None => Ok(JobStep::Done(Answer { ok: true, ..std::mem::take(&mut self.answer) })),
        }
    }

    fn begin(&mut self, stage: Stage, now: Millis) -> Result<JobStep, LeasingError> {
        let task = match stage {
            Stage::Scan => Task::List { consistent: self.settings.consistent_reads },
            Stage::Refresh(index) => Task::Get(self.leases[index].key.clone()),
            Stage::Take { index, .. } => {
                Task::Take { lease: self.leases[index].clone(), owner: self.settings.worker.clone() }
            }
        };
        let mut job = Job::new(task, self.rng.next());
        let step = job.start(now)?;
        self.pass = Some(Pass { job, stage });
        Ok(step)
    }

    fn scanned(&mut self, Answer { mut leases, problems, .. }: Answer, now: Millis) {
        let known: Map<&str, usize> = self.leases.iter().enumerate().map(|(at, lease)| (&*lease.key, at)).collect();
        for lease in &mut leases {
            let former = known.get(&*lease.key).map(|&at| &self.leases[at]);
            let former = former.and_then(|former| Some((former.counter, former.last_counter_increment_ms?)));
            lease.last_counter_increment_ms = Some(kcl::changed_at(former, lease.counter, lease.owner.is_some(), now));
        }
        self.leases = leases;
        self.answer.problems = problems;

        let duration = self.settings.lease_duration_ms.unwrap_or(DEFAULT_LEASE_DURATION_MS);
        self.was_slow = now.saturating_sub(self.started_at) * 2 > duration / 3;
        let choice = self.choice(now);
        let steals = choice.as_ref().is_some_and(|choice| choice.reason == Reason::Steal);
        self.picks = choice.map_or(Vec::new(), |choice| choice.pick(self.rng.next()));
        // A row that no write can move must not fail the pass for the others.
        self.picks.retain(|&index| super::writes::take(&self.leases[index], &self.settings.worker).is_ok());
        for &index in &self.picks {
            self.leases[index].marked_for_steal = steals;
        }
    }
}

/// Each run is one pass.
impl Procedure for Taker {
    type Report = ();
    type Output = Answer;
    type Error = LeasingError;

    fn next(&mut self, now: Now, mut replies: Vec<Option<Reply>>) -> Result<Round<(), Answer>, LeasingError> {
        let Some(reply) = replies.pop() else { return self.start(now.monotonic).map(Round::from) };
        self.step(now.monotonic, reply.unwrap_or_else(Reply::late)).map(Round::from)
    }
}
