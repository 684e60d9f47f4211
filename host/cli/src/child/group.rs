//! A command and everything that it starts.

use std::{
    io,
    process::ExitStatus,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, getpid, getrlimit, kill_process_group, setrlimit, test_kill_process_group,
};
use tokio::process::{Child, Command};

use super::guard::{Guard, Permit};

/// The limit on open files that leasekit was started with, which commands get back. Reading it lifts leasekit's own,
/// because each command costs three descriptors and the usual limit is 1,024.
static USUAL_FILE_LIMIT: LazyLock<Rlimit> = LazyLock::new(|| {
    let usual = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: usual.maximum, ..usual });
    usual
});

/// Dropping it kills the group.
pub(super) struct Group {
    leader: Child,
    id: Pid,
    is_gone: bool,
    watch: Watch,
}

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
        static LAST_NUMBER: AtomicU64 = AtomicU64::new(0);
        let watch = Watch { guard: guard.clone(), number: LAST_NUMBER.fetch_add(1, Ordering::Relaxed) };
        let permit = Permit::new(watch.number, None, time_left()?);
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
        Ok(Group { leader, id: id.expect("a child that nobody has waited for has an id"), is_gone: false, watch })
    }

    /// Tells the guard how much longer the group may run.
    pub fn allow(&self, time_left: Duration) -> io::Result<()> {
        let sent = self.watch.guard.send(Permit::new(self.watch.number, Some(self.id), time_left));
        sent.map_err(|error| io::Error::other(format!("the guard process is gone or stuck ({error})")))
    }

    pub fn signal(&self, signal: Signal) {
        if !self.is_gone {
            _ = kill_process_group(self.id, signal);
        }
    }

    /// Waits for the leader, and if `for_all` then for the rest too. Returns the leader's status.
    pub async fn wait(&mut self, for_all: bool) -> io::Result<ExitStatus> {
        let status = self.leader.wait().await?;
        let mut pause = Duration::from_millis(1);
        while for_all && !self.is_gone {
            self.is_gone = !has_living_member(self.id);
            if !self.is_gone {
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(Duration::from_millis(50));
            }
        }
        Ok(status)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

fn has_living_member(group: Pid) -> bool {
    if test_kill_process_group(group) == Err(rustix::io::Errno::SRCH) {
        return false;
    }
    // Zombies are members too, and in a container without an init they stay for ever.
    let Some(processes) = std::fs::read_dir("/proc").ok().filter(|_| cfg!(target_os = "linux")) else { return true };
    let group = group.as_raw_nonzero().to_string();
    processes.flatten().filter_map(|process| std::fs::read(process.path().join("stat")).ok()).any(|stat| {
        // After the name in brackets come the state, the parent and the group.
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        fields.next() != Some("Z") && fields.nth(1) == Some(&group)
    })
}
