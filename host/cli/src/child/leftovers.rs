//! Giving time to what a command leaves running when it exits by itself.
//!
//! No shell waits for the `gzip` in `dump > >(gzip >file)`, so a script can succeed before its output is whole. Such a
//! filter is known by its input, a pipe that nobody writes any more, and is waited for much longer than the rest.

use std::{
    collections::BTreeSet,
    fs,
    os::fd::{AsRawFd, OwnedFd},
    time::{Duration, Instant},
};

use leasekit::CancellationToken;
use rustix::{
    fs::{Mode, OFlags, open},
    process::Signal,
};

use super::{
    group::Group,
    tree::{Process, Target},
};

const FILTER_TIME: Duration = Duration::from_secs(600);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// How long leftovers may run on.
pub struct Linger {
    /// Until SIGTERM, and again until SIGKILL. It does not pass while a filter works.
    time: Duration,
    /// Cancelled when the command has exited by itself.
    pub begun: CancellationToken,
    /// Cancelling it ends the wait, and sends SIGTERM to the leftovers.
    pub interrupt: CancellationToken,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Input {
    /// A pipe that is still written, by a process whose end will close it.
    OpenPipe,
    ClosedPipe,
    Other,
}

impl Linger {
    pub fn new(time: Duration) -> Linger {
        Linger { time, begun: CancellationToken::new(), interrupt: CancellationToken::new() }
    }

    /// Waits until nothing is left or the time is up, and returns whether it had to wait.
    ///
    /// `is_cut_short` says all along whether a kill would now lose work.
    pub(super) async fn see_out(&self, group: &mut Group, is_cut_short: &mut bool) -> bool {
        self.begun.cancel();
        let (begun_at, mut pause) = (Instant::now(), Duration::from_millis(1));
        let (mut due_at, mut has_asked, mut has_told) = (begun_at + self.time, false, false);
        let mut has_waited = false;
        *is_cut_short = true;
        loop {
            let left = group.leftovers().await;
            if left.as_ref().is_some_and(Vec::is_empty) {
                *is_cut_short = false;
                return has_waited;
            }
            if self.interrupt.is_cancelled() {
                group.spare_daemons();
                group.signal(Signal::TERM);
                _ = tokio::time::timeout(self.time, group.wait()).await;
                return true;
            }
            let (is_shown, left, now) = (left.is_some(), left.unwrap_or_default(), Instant::now());
            let inputs: Vec<Input> = left.iter().map(input_of).collect();
            let has_filter = inputs.contains(&Input::ClosedPipe);
            *is_cut_short = has_filter || !has_asked;
            if now > begun_at + Duration::from_secs(1) && !std::mem::replace(&mut has_told, true) {
                tracing::info!("the command has exited; waiting for what it left running{}", names(&left));
            }
            if has_filter && now < begun_at + FILTER_TIME {
                due_at = now + self.time;
            } else if now >= due_at {
                if has_filter || has_asked {
                    return true;
                }
                (due_at, has_asked) = (now + self.time, true);
                tracing::warn!(
                    "ending what the command left running{}; let it wait for work that must finish, or start a daemon \
                     with setsid",
                    names(&left)
                );
                // The reader of an open pipe is spared, so that it can write out what it has when the pipe closes.
                let others = left.iter().zip(inputs).filter(|(_, input)| *input == Input::Other);
                let unseen = (!is_shown).then_some(Target::Group(group.id()));
                others.map(|(it, _)| Target::Process(it.id)).chain(unseen).for_each(|it| it.signal(Signal::TERM));
            }
            has_waited = true;
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

fn names(processes: &[Process]) -> String {
    let names: BTreeSet<&str> = processes.iter().map(|process| process.name.as_str()).take(10).collect();
    if names.is_empty() { String::new() } else { format!(": {:?}", Vec::from_iter(names)) }
}

fn input_of(process: &Process) -> Input {
    let path = format!("/proc/{}/fd/0", process.id.as_raw_nonzero());
    let Ok(link) = fs::read_link(&path) else { return Input::Other };
    // leasekit's own input is inherited by processes that never read it.
    if !link.to_string_lossy().starts_with("pipe:") || fs::read_link("/proc/self/fd/0").is_ok_and(|own| own == link) {
        return Input::Other;
    }
    let Ok(pipe) = open(&path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) else {
        return Input::Other;
    };
    if has_no_writer(&pipe) { Input::ClosedPipe } else { Input::OpenPipe }
}

#[expect(unsafe_code, reason = "the standard library has no poll")]
fn has_no_writer(pipe: &OwnedFd) -> bool {
    let mut asked = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: the call gets one entry, which outlives it.
    unsafe { libc::poll(&raw mut asked, 1, 0) > 0 && asked.revents & libc::POLLHUP != 0 }
}
