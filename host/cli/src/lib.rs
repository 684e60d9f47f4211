//! The `leasekit` command. It is a library only so that the Python package can bring it, and promises nothing as one.

mod backend;
mod child;
mod commands;
mod dashboard;
mod failure;
mod flags;
mod http;
mod kcl;
mod keys;
mod keys_watch;
mod listen;
mod log;
#[cfg(test)]
mod manual;
mod operate;
mod scan_file;
mod secrets;
mod signals;
mod store;

use std::{ffi::OsString, io::Write, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};
use failure::Failure;
use leasekit::url::text;

/// Splits work across a fleet, so that each key has one holder, survives crashes and resumes from a checkpoint
#[derive(Parser)]
#[command(name = "leasekit", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: log::Logging,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<commands::run::Run>),
    Wake(Box<commands::schedule::Wake>),
    Schedule(Box<commands::schedule::Schedule>),
    Work(Box<commands::work::Work>),
    Plan(Box<commands::plan::Plan>),
    Lock(Box<commands::lock::Lock>),
    Once(Box<commands::once::Once>),
    Elect(Box<commands::elect::Elect>),
    Consume(Box<commands::consume::Consume>),
    Status(Box<operate::status::Status>),
    Why(Box<operate::why::Why>),
    Dashboard(Box<dashboard::Dashboard>),
    Doctor(Box<operate::doctor::Doctor>),
    Rewind(Box<operate::rewind::Rewind>),
    Evict(Box<operate::evict::Evict>),
    Rescue(Box<operate::rescue::Rescue>),
    Rebucket(Box<operate::rebucket::Rebucket>),
    Holder(Box<operate::holder::Holder>),
    #[command(flatten)]
    Steer(operate::steer::Steer),
    Schema(commands::schema::Schema),
    Conform(commands::conform::Conform),
    Completions(commands::completions::Completions),
    /// Kills the commands of the leasekit that started it, if that one dies or stalls
    #[command(hide = true)]
    Guard,
}

/// clap's errors repeat arguments, so the one that is shown comes from arguments without their passwords.
fn parse(arguments: &[OsString]) -> Cli {
    Cli::try_parse_from(arguments).unwrap_or_else(|error| {
        let hidden = arguments.iter().map(|word| secrets::hide(&word.to_string_lossy()));
        Cli::try_parse_from(hidden).err().unwrap_or(error).exit()
    })
}

/// Runs the command. `itself` is a program, with any arguments, that starts it again.
pub fn run(arguments: Vec<OsString>, itself: Vec<OsString>) -> ExitCode {
    let Cli { command, logging } = parse(&arguments);
    child::guard::ITSELF.get_or_init(|| itself);
    let mut log = logging.start();
    // The guard needs no threads. Elsewhere, starting a process must not hold up a renewal.
    let mut builder = match command {
        Command::Guard => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let outcome = builder.worker_threads(2).enable_all().build().map_err(Failure::from).and_then(|runtime| {
        let outcome = runtime.block_on(async {
            match command {
                Command::Run(run) => run.execute().await?,
                Command::Wake(wake) => wake.execute().await?,
                Command::Schedule(schedule) => schedule.execute().await?,
                Command::Work(work) => work.execute().await?,
                Command::Plan(plan) => plan.execute()?,
                Command::Lock(lock) => return lock.execute().await,
                Command::Once(once) => return once.execute().await,
                Command::Elect(elect) => return elect.execute().await,
                Command::Consume(consume) => consume.execute().await?,
                Command::Status(status) => return status.execute().await,
                Command::Why(why) => why.execute().await?,
                Command::Dashboard(dashboard) => dashboard.execute().await?,
                Command::Doctor(doctor) => return doctor.execute().await,
                Command::Rewind(rewind) => return rewind.execute().await,
                Command::Evict(evict) => return evict.execute().await,
                Command::Rescue(rescue) => return rescue.execute().await,
                Command::Rebucket(rebucket) => return rebucket.execute().await,
                Command::Holder(holder) => holder.execute().await?,
                Command::Steer(steer) => return steer.execute().await,
                Command::Schema(schema) => schema.execute()?,
                Command::Conform(conform) => conform.execute().await?,
                Command::Completions(completions) => completions.execute(Cli::command())?,
                Command::Guard => child::guard::serve().await?,
            }
            Ok(ExitCode::SUCCESS)
        });
        #[cfg(feature = "postgres")]
        runtime.block_on(store::close());
        outcome
    });
    let status = outcome.unwrap_or_else(|failure| {
        _ = log.write_all(format!("leasekit: {failure}\n").as_bytes());
        failure.exit_code()
    });
    _ = log.flush();
    status
}
