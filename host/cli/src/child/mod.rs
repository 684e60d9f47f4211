//! Running a command for no longer than a hold is valid.

mod group;
pub mod guard;
mod leftovers;
mod program;
mod reports;
mod sql;
mod terminal;
mod tree;

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::Arc,
    time::{Duration, Instant},
};

use group::Group;
use guard::Guard;
use leasekit::{CancellationToken, Hold};
pub use leftovers::Linger;
pub use program::Program;
pub use reports::Reports;
use rustix::process::Signal;
pub use sql::sql_variables;
use terminal::Terminal;
use tokio::{process::Command, sync::Mutex};

/// What a supervisor needs of a hold.
pub trait Held: Sync {
    /// Zero once the hold is over.
    fn remaining(&self) -> Duration;
    fn deadline(&self) -> Instant;
    /// Resolves when the deadline differs from `known`, or the hold is over.
    fn deadline_changed(&self, known: Instant) -> impl Future<Output = ()> + Send;
}

impl Held for Hold {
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

/// Each token sends its signal to the command and all that it has started.
pub struct Orders {
    pub terminate: CancellationToken,
    pub kill: CancellationToken,
    /// Whether the command may use the terminal. Only one at a time can.
    pub lends_terminal: bool,
}

/// How a command ended.
pub struct Ending {
    pub status: ExitStatus,
    /// Whether it exited by itself, and what it left was killed before its time or with input still to work on.
    pub is_cut_short: bool,
    /// Whether it exited by itself, and the guard cannot have killed what it left.
    pub is_unasked: bool,
}

pub const CUT_SHORT: &str = "left processes that had to be killed before their work was done; let it wait for them";

pub struct Supervisor {
    guard: Mutex<Arc<Guard>>,
    /// How long before a deadline a command is killed, so that it is dead by then.
    margin: Duration,
}

impl Supervisor {
    /// `shortest_term` is the lease duration, or the wind-up timeout if that is shorter.
    pub async fn start(shortest_term: Duration) -> io::Result<Supervisor> {
        let margin = (shortest_term / 20).min(Duration::from_secs(1));
        Ok(Supervisor { guard: Mutex::new(Guard::start().await?), margin })
    }

    /// Runs `command` in a process group of its own, and returns when nothing that it started is alive. Only a command
    /// that exits by itself leaves its daemons.
    ///
    /// Dropping the future kills all that.
    /// With `linger`, what a command leaves when it exits by itself gets time to end.
    pub async fn run(
        &self,
        command: Command,
        hold: &impl Held,
        orders: &Orders,
        linger: Option<&Linger>,
    ) -> io::Result<Ending> {
        let guard = self.living_guard().await?;
        let time_left = || self.time_left(hold).ok_or(io::Error::other("the hold is about to end"));
        let mut group = Group::spawn(command, guard, time_left)?;
        let mut terminal = orders.lends_terminal.then(|| Terminal::find(group.id())).flatten();
        let (allow, mut is_cut_short, mut is_unasked) = (group.allowance(), false, false);
        let mut was_late = false;
        let life = async {
            let mut status = orders.terminate.run_until_cancelled(group.wait()).await;
            // After a pause of leasekit's own, the order can be seen before an exit that came long before it.
            if status.is_none() && linger.is_some() && group.is_empty().await {
                status = Some(group.wait().await);
            }
            let Some(status) = status else {
                group.signal(Signal::TERM);
                // A wrapper script dies of SIGTERM at once, while the program that it started is still winding up.
                return group.wait().await;
            };
            // What dies with it under the guard's signal is no leftover.
            if status.as_ref().is_ok_and(|it| it.signal() == Some(Signal::KILL.as_raw())) && self.is_out_of_time(hold) {
                return status;
            }
            is_unasked = status.is_ok();
            if let Some(linger) = linger
                && linger.see_out(&mut group, &mut is_cut_short).await
            {
                // They may be gone because the guard has killed them.
                is_cut_short |= self.is_out_of_time(hold);
            }
            status
        };
        let watched = tokio::select! {
            biased;
            watched = self.watch(hold, allow, &mut was_late) => watched,
            () = orders.kill.cancelled() => Ok(()),
            Some(never) = async { Some(terminal.as_mut()?.serve().await) } => match never {},
            status = life => status.map(drop),
        };
        is_unasked &= !was_late && !self.is_out_of_time(hold);
        if is_unasked {
            group.spare_daemons();
        }
        group.signal(Signal::KILL);
        let status = group.wait().await;
        watched.and(status).map(|status| Ending { status, is_cut_short, is_unasked })
    }

    /// Passes the hold's deadlines on to the guard. It returns when the time is up.
    ///
    /// `was_late` says whether one came after the guard may have acted on the one before.
    async fn watch(
        &self,
        hold: &impl Held,
        allow: impl Fn(Duration) -> io::Result<()>,
        was_late: &mut bool,
    ) -> io::Result<()> {
        let mut permitted = None::<Instant>;
        loop {
            let deadline = hold.deadline();
            let Some(left) = self.time_left(hold) else { return Ok(()) };
            // Every checkpoint moves the deadline a little, and passing each on could fill the guard's pipe.
            if permitted.is_none_or(|former| deadline < former || deadline > former + self.margin) {
                *was_late |= permitted.is_some_and(|former| Instant::now() + self.margin >= former);
                permitted = Some(deadline);
                allow(left)?;
            }
            _ = tokio::time::timeout(left, hold.deadline_changed(deadline)).await;
        }
    }

    fn time_left(&self, hold: &impl Held) -> Option<Duration> {
        Some(hold.remaining().saturating_sub(self.margin)).filter(|left| !left.is_zero())
    }

    /// Whether a command under this hold has been killed for lack of time, here or a little sooner by the guard.
    pub fn is_out_of_time(&self, hold: &impl Held) -> bool {
        hold.remaining() <= 2 * self.margin
    }

    async fn living_guard(&self) -> io::Result<Arc<Guard>> {
        let mut guard = self.guard.lock().await;
        if !guard.is_alive() {
            *guard = Guard::start().await?;
        }
        Ok(guard.clone())
    }
}
