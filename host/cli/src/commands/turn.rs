//! What `leasekit lock`, `once` and `elect` share: their flags, and running a command for one turn.

use std::{
    os::unix::process::ExitStatusExt,
    process::ExitCode,
    time::{Duration, Instant},
};

use clap::Args;
use leasekit::{
    CancellationToken, LeaseLost,
    recipes::{Turn, WaitError},
};

use crate::{
    backend::{BackendFlags, PASSWORD_VARIABLE},
    child::{CUT_SHORT, Ending, Held, Linger, Orders, Program, Supervisor},
    failure::Failure,
    flags::duration,
    signals::Stop,
};

/// sysexits.h's "try again later".
pub const WAIT_RAN_OUT: u8 = 75;
pub const HOLD_LOST: u8 = 76;
/// What a shell reports for SIGTERM.
pub const STOPPED: u8 = 143;

pub const DETAILS: &str = r#"CMD's environment:
  LEASEKIT_KEY    What stands for the turn in the back end: a row's key, an etcd key or a ZooKeeper path
  LEASEKIT_TOKEN  The fencing token, larger than that of every earlier turn on NAME
  LEASEKIT_SCOPE, LEASEKIT_FENCE
                  On PostgreSQL, the scope and the SQL function that fences CMD's own transactions

CMD gets SIGTERM when contact with the back end is in doubt, and all that it started is killed before the turn ends.
The first SIGTERM, SIGINT or SIGHUP to leasekit goes to CMD as SIGTERM, and a second kills it. CMD can use the terminal.
What CMD leaves running when it exits gets one lease duration to end, while the turn is kept.

Exit status:
  CMD's     It ran to its end; 128 plus the signal if one killed it
  75        The wait ran out
  76        The turn was suspended or lost while CMD ran
  143       A signal ended the wait, or what CMD had left running
  1         The back end is unusable, or a filter of CMD's output was cut short
  2         A flag or a setting is wrong
  126, 127  CMD is not executable, or not found"#;

#[derive(Args)]
pub struct TurnFlags {
    /// On etcd the name that etcdctl takes, and on ZooKeeper the path that Curator takes
    pub name: String,
    /// How long to wait; 0 only tries [default: for ever]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    pub wait: Option<Duration>,
    /// A name for people to read; it need not be unique [default: the host name]
    #[arg(long, value_name = "NAME")]
    pub worker: Option<String>,
    /// How long a turn outlives its last renewal
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration, allow_hyphen_values = true)]
    pub lease_duration: Duration,
    /// On SQLite, DynamoDB and PostgreSQL: how far any machine's clock can be from the true time. One read then proves a holder dead
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    pub max_clock_skew: Option<Duration>,
    #[command(flatten)]
    pub backend: BackendFlags,
}

/// Makes a lock or an election from [`TurnFlags`]. The two have the same settings and no common type.
macro_rules! configured {
    ($make:path, $flags:expr) => {{
        let mut handle = $make($flags.backend.backend().await?, &$flags.name).lease_duration($flags.lease_duration);
        if let Some(name) = &$flags.worker {
            handle = handle.worker(name);
        }
        if let Some(skew) = $flags.max_clock_skew {
            handle = handle.max_clock_skew(skew);
        }
        handle
    }};
}

pub(super) use configured;

impl Held for Turn {
    fn remaining(&self) -> Duration {
        self.remaining()
    }

    fn deadline(&self) -> Instant {
        self.deadline()
    }

    fn deadline_changed(&self, known: Instant) -> impl Future<Output = ()> + Send {
        self.deadline_changed(known)
    }
}

impl From<WaitError> for Failure {
    fn from(error: WaitError) -> Failure {
        match error {
            WaitError::Setting(_) => Failure::Usage(error.to_string()),
            WaitError::TimedOut { .. } => Failure::Other(WAIT_RAN_OUT, error.to_string()),
            _ => Failure::Unusable(error.to_string()),
        }
    }
}

/// A command that is ready to run. Everything that can fail early has been done before the wait begins.
pub struct Job {
    program: Program,
    supervisor: Supervisor,
    lease_duration: Duration,
    pub stop: Stop,
}

impl Job {
    pub async fn new(command: Vec<std::ffi::OsString>, lease_duration: Duration) -> Result<Job, Failure> {
        Ok(Job {
            program: Program::find(command)?,
            stop: Stop::listen()?,
            supervisor: Supervisor::start(lease_duration).await?,
            lease_duration,
        })
    }

    /// Waits for a turn, unless a signal comes first. Then `withdrawn` waits until its traces are gone.
    pub async fn wait<T>(
        &self,
        turn: impl Future<Output = Result<T, WaitError>>,
        withdrawn: impl Future<Output = ()>,
    ) -> Result<T, Failure> {
        if let Some(turn) = self.stop.leave.run_until_cancelled(turn).await {
            return Ok(turn?);
        }
        self.stop.hurry.run_until_cancelled(withdrawn).await;
        Err(Failure::Other(STOPPED, "a signal ended the wait".into()))
    }

    /// Runs the command, and returns when nothing of it is alive.
    pub async fn run(&self, turn: &Turn, period: Option<&str>) -> Result<ExitCode, Failure> {
        let mut command = self.program.command();
        command
            .env("LEASEKIT_KEY", turn.key())
            .env("LEASEKIT_TOKEN", turn.token().to_string())
            .envs(period.map(|period| ("LEASEKIT_PERIOD", period)))
            .env_remove(PASSWORD_VARIABLE);
        command.envs(crate::store::OPENED.get().into_iter().flat_map(|store| crate::child::sql_variables(store)));
        let signal = turn.signal();
        let orders = Orders { terminate: signal.child_token(), kill: self.stop.hurry.clone(), lends_terminal: true };
        let mut linger = Linger::new(self.lease_duration);
        linger.interrupt = orders.terminate.clone();
        let exited = CancellationToken::new();
        let supervise = async {
            let _on_exit = exited.drop_guard_ref();
            self.supervisor.run(command, turn, &orders, Some(&linger)).await
        };
        let forward = async {
            self.stop.leave.cancelled().await;
            orders.terminate.cancel();
        };
        let (ending, _) = tokio::join!(supervise, exited.run_until_cancelled(forward));
        // Whether a period's run was alone is for its row to say.
        let is_whole = period.is_some() && ending.as_ref().is_ok_and(|it| it.is_unasked && !it.is_cut_short);
        if !is_whole && (signal.is_cancelled() || !turn.is_held()) {
            return Err(Failure::Other(
                HOLD_LOST,
                format!("{} was stopped, because the hold was in doubt", self.program),
            ));
        }
        let Ending { status, is_cut_short, .. } =
            ending.map_err(|error| Failure::Unusable(format!("cannot run {}: {error}", self.program)))?;
        if is_cut_short && status.success() {
            let status = if self.stop.leave.is_cancelled() { STOPPED } else { 1 };
            return Err(Failure::Other(status, format!("{} {CUT_SHORT}", self.program)));
        }
        Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
    }
}

/// A loss outweighs whatever the command said, since it may not have run alone.
pub fn verdict(ran: Result<ExitCode, Failure>, released: Result<(), LeaseLost>) -> Result<ExitCode, Failure> {
    released.map_err(|lost| Failure::Other(HOLD_LOST, lost.to_string())).and(ran)
}
