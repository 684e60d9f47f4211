//! A command and everything that it starts.

use std::{
    io,
    process::ExitStatus,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, SystemTime},
};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, getpid, getrlimit, setrlimit, test_kill_process_group, waitpid,
};
use tokio::process::{Child, Command};

use super::{
    guard::{Guard, Permit},
    tree::{self, Census, Process, Target},
};

/// The limit on open files that leasekit was started with, which commands get back. Reading it lifts leasekit's own,
/// because each command costs three descriptors and the usual limit is 1,024.
static USUAL_FILE_LIMIT: LazyLock<Rlimit> = LazyLock::new(|| {
    let usual = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: usual.maximum, ..usual });
    usual
});

/// The command's process group, and those that it has made. Dropping it kills them.
pub(super) struct Group {
    leader: Child,
    id: Pid,
    /// Whether the first group is empty, so that its id may be another's. And whether all are.
    is_gone: bool,
    is_all_gone: bool,
    /// The last signal, and who has had it.
    signalled: Option<(Signal, Vec<Target>)>,
    /// Whether signals also go to what has started a session of its own.
    reaches_daemons: bool,
    watch: Arc<Watch>,
}

/// The values of the marker. They start at the time, because a daemon can have been left by an earlier leasekit that
/// had the same process id.
static NEXT_NUMBER: LazyLock<AtomicU64> =
    LazyLock::new(|| AtomicU64::new(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64));

/// An entry in the guard's list. It has a number of its own, since a failed start leaves no process id to strike out.
struct Watch {
    guard: Arc<Guard>,
    number: u64,
}

impl Drop for Watch {
    fn drop(&mut self) {
        _ = self.guard.send(Permit::withdrawn(self.number));
    }
}

impl Group {
    pub fn spawn(
        mut command: Command,
        guard: Arc<Guard>,
        time_left: impl FnOnce() -> io::Result<Duration>,
    ) -> io::Result<Group> {
        let watch = Arc::new(Watch { guard: guard.clone(), number: NEXT_NUMBER.fetch_add(1, Ordering::Relaxed) });
        let permit = Permit::new(watch.number, None, time_left()?);
        command.env(tree::marker(getpid()), watch.number.to_string());
        let file_limit = *USUAL_FILE_LIMIT;
        // The child reports itself, so that there is no moment at which it runs and the guard does not know.
        let report = move || {
            setrlimit(Resource::Nofile, file_limit)?;
            #[cfg(target_os = "linux")]
            rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
            guard.send(permit.for_group(getpid()))
        };
        #[expect(unsafe_code, reason = "nothing safe runs between fork and exec")]
        // SAFETY: the closure only makes system calls. It takes no lock and allocates nothing.
        unsafe {
            command.process_group(0).pre_exec(report);
        }
        let leader = command.spawn()?;
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let id = id.expect("a child that nobody has waited for has an id");
        Ok(Group { leader, id, is_gone: false, is_all_gone: false, signalled: None, reaches_daemons: true, watch })
    }

    pub fn id(&self) -> Pid {
        self.id
    }

    /// Gives a function that tells the guard how much longer the group may run.
    pub fn allowance(&self) -> impl Fn(Duration) -> io::Result<()> + use<> {
        let (watch, id) = (self.watch.clone(), self.id);
        move |time_left| {
            let sent = watch.guard.send(Permit::new(watch.number, Some(id), time_left));
            sent.map_err(|error| io::Error::other(format!("the guard process is gone or stuck ({error})")))
        }
    }

    /// Whether the leader has exited and left nothing.
    pub async fn is_empty(&mut self) -> bool {
        matches!(self.leader.try_wait(), Ok(Some(_))) && self.leftovers().await.is_some_and(|left| left.is_empty())
    }

    pub fn spare_daemons(&mut self) {
        self.reaches_daemons = false;
    }

    /// Signals the first group at once, and the others while it [waits](Group::wait).
    pub fn signal(&mut self, signal: Signal) {
        if !self.is_gone {
            Target::Group(self.id).signal(signal);
        }
        self.signalled = Some((signal, vec![Target::Group(self.id)]));
    }

    /// What is left after the leader's exit, without daemons. `None` if something is, and the system does not show what.
    pub async fn leftovers(&mut self) -> Option<Vec<Process>> {
        let census = Census::fresh(false).await;
        self.is_gone |= !is_alive(self.id, &census);
        let mut left = if self.is_gone { Vec::new() } else { census.members(self.id)?.to_vec() };
        for target in census.targets_of(self.watch.number) {
            if let Target::Group(group) = target
                && group != self.id
            {
                left.extend_from_slice(census.members(group)?);
            }
        }
        Some(left)
    }

    /// Waits for the leader, and after a signal for all the rest too. Returns the leader's status.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let mut pause = Duration::from_millis(1);
        while let Some((signal, signalled)) = self.signalled.as_mut().filter(|_| !self.is_all_gone) {
            let has_exited = self.leader.try_wait()?.is_some();
            let census = Census::fresh(self.reaches_daemons).await;
            let mut has_others = false;
            for target in census.targets_of(self.watch.number) {
                has_others = true;
                if !signalled.contains(&target) {
                    signalled.push(target);
                    target.signal(*signal);
                }
            }
            self.is_gone |= has_exited && !is_alive(self.id, &census);
            self.is_all_gone = self.is_gone && !has_others;
            if self.is_all_gone {
                // As process 1, leasekit has inherited the leaders of the other groups.
                for Target::Group(id) | Target::Process(id) in &signalled[1..] {
                    _ = waitpid(Some(*id), WaitOptions::NOHANG);
                }
            } else if !has_exited {
                self.leader.wait().await?;
            } else {
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(Duration::from_millis(50));
            }
        }
        self.leader.wait().await
    }
}

fn is_alive(group: Pid, census: &Census) -> bool {
    let exists = || test_kill_process_group(group) != Err(rustix::io::Errno::SRCH);
    census.members(group).map_or_else(exists, |members| !members.is_empty())
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.is_all_gone {
            self.signal(Signal::KILL);
            tree::kill_all(getpid(), &[self.watch.number]);
        }
    }
}
