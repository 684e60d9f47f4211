//! `leasekit wake` and `leasekit schedule`.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use clap::{ArgGroup, Args};
use leasekit::{
    Store,
    scheduler::{Scheduler, When},
};
use leasekit_core::scheduler::parse_interval;

use crate::{failure::Failure, flags::future_time, keys, store::StoreAddress};

macro_rules! details {
    ($about:literal, $examples:literal) => {
        concat!(
            $about,
            "

Exit status:
  0  It is stored
  1  The store is unusable. Any part may be stored, and running it again is safe
  2  A name, a key or a flag is wrong, and nothing is stored

Examples:
  ",
            $examples
        )
    };
}

/// Which scheduler is meant.
#[derive(Args)]
pub struct Named {
    /// The scheduler: up to 64 letters, digits, "_", "." and "-"
    #[arg(value_name = "NAME")]
    pub name: String,
    /// Where its keys are: sqlite:PATH, dynamodb://TABLE or a postgres:// URL. It is created if it is missing
    #[arg(long, value_name = "STORE", default_value = crate::store::FROM_VARIABLE)]
    store: StoreAddress,
    /// Fail if the store is missing, so that a mistyped name cannot start a second one
    #[arg(long)]
    no_create: bool,
}

impl Named {
    pub async fn store(&self) -> Result<Arc<dyn Store>, Failure> {
        self.store.store(!self.no_create).await
    }

    async fn scheduler(&self) -> Result<Scheduler, Failure> {
        Ok(leasekit::scheduler(self.store().await?, &self.name))
    }
}

#[derive(Args)]
struct Keys {
    /// The keys. One that does not exist is created
    #[arg(value_name = "KEY", required_unless_present = "keys_file")]
    keys: Vec<String>,
    /// A file with one key on each line
    #[arg(long, value_name = "FILE", conflicts_with = "keys")]
    keys_file: Option<PathBuf>,
}

impl Keys {
    fn read(self) -> Result<Vec<String>, Failure> {
        self.keys_file.as_deref().map_or(Ok(self.keys), keys::from_file)
    }
}

/// Make a scheduler's keys run soon
#[derive(Args)]
#[command(after_help = details!(
    "Any number of wakes before a run cause one run, and a wake during a run causes one more. `leasekit work` runs the keys.",
    "leasekit wake sync acct-7 acct-8 --store sqlite:leases.db"
))]
pub struct Wake {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    keys: Keys,
}

impl Wake {
    pub async fn execute(self) -> Result<(), Failure> {
        let keys = self.keys.read()?;
        Ok(self.named.scheduler().await?.wake(keys).await?)
    }
}

/// Set, replace or drop the timer of a scheduler's keys
#[derive(Args)]
#[command(group(ArgGroup::new("when").required(true)), after_help = details!(
    "A key has one timer. Giving the same again changes nothing. Occurrences that are missed merge into one run.",
    "leasekit schedule sync --keys-file accounts.txt --every 15m --store sqlite:leases.db
  leasekit schedule reports daily --cron '0 9 * * MON-FRI' --time-zone Europe/Berlin --store sqlite:leases.db
  leasekit schedule trials trial-42 --at 2027-02-01T00:00:00Z --store sqlite:leases.db"
))]
pub struct Schedule {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    keys: Keys,
    /// At once, and then at this interval of 1s to 366 days
    #[arg(long, value_name = "DURATION", group = "when", value_parser = interval, allow_hyphen_values = true)]
    every: Option<Duration>,
    /// Five fields in quotes, or a name such as @daily
    #[arg(long, value_name = "PATTERN", group = "when")]
    cron: Option<String>,
    /// The zone of --cron, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", conflicts_with_all = ["every", "at", "never"])]
    time_zone: Option<String>,
    /// Once: at a time such as 2027-02-01T09:00:00Z, or after a time such as 15m
    #[arg(long, value_name = "TIME", group = "when", value_parser = future_time)]
    at: Option<SystemTime>,
    /// Drop the timer, and keep the key
    #[arg(long, group = "when")]
    never: bool,
}

fn interval(text: &str) -> Result<Duration, String> {
    let length = parse_interval(text).map_err(|error| error.to_string())?;
    length.try_into().map(Duration::from_millis).map_err(|_| "write a positive length, such as 15m".into())
}

impl Schedule {
    pub async fn execute(self) -> Result<(), Failure> {
        let cron = self.cron.map(|pattern| When::cron_in(pattern, self.time_zone.as_deref().unwrap_or("UTC")));
        let (keys, scheduler) = (self.keys.read()?, self.named.scheduler().await?);
        match cron.or(self.every.map(When::every)).or(self.at.map(When::at)) {
            Some(when) => scheduler.schedule(keys, when).await?,
            None => _ = scheduler.unschedule(keys).await?,
        }
        Ok(())
    }
}
