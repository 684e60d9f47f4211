//! A second process that kills the commands when leasekit cannot, because it was itself killed or stopped.
//!
//! leasekit writes a [`Permit`] to the guard's standard input whenever a deadline moves. The guard kills a group when
//! its permit runs out, and every group when the input ends.

use std::{
    collections::HashMap,
    io::{self, PipeWriter},
    os::fd::AsFd,
    process::Stdio,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use rustix::{
    process::{Pid, Signal, getppid, kill_process_group},
    time::{ClockId, clock_gettime},
};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
};

use super::tree;

/// The timer stands still while the machine is suspended, so the wall clock is read at least this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// Far below `PIPE_BUF`, so that writers never interleave.
type Record = [[u8; 8]; 4];

/// Lets one process group run until either clock reaches its deadline.
#[derive(Clone, Copy)]
pub(super) struct Permit {
    number: u64,
    /// `None` withdraws the permit of a group that is gone.
    group: Option<Pid>,
    until_ms: [u64; 2],
}

/// Readings that mean the same in every process.
fn clocks_ms() -> [u64; 2] {
    [ClockId::Monotonic, ClockId::Realtime]
        .map(clock_gettime)
        .map(|at| (at.tv_sec * 1000 + at.tv_nsec / 1_000_000) as u64)
}

impl Permit {
    pub fn new(number: u64, group: Option<Pid>, time_left: Duration) -> Permit {
        Permit { number, group, until_ms: clocks_ms().map(|now| now + time_left.as_millis() as u64) }
    }

    pub fn withdrawn(number: u64) -> Permit {
        Permit { number, group: None, until_ms: [0; 2] }
    }

    pub fn for_group(self, group: Pid) -> Permit {
        Permit { group: Some(group), ..self }
    }

    fn time_left(&self, [monotonic, wall]: [u64; 2]) -> Duration {
        Duration::from_millis(self.until_ms[0].saturating_sub(monotonic).min(self.until_ms[1].saturating_sub(wall)))
    }

    fn encode(self) -> Record {
        [self.number, Pid::as_raw(self.group) as u64, self.until_ms[0], self.until_ms[1]].map(u64::to_ne_bytes)
    }

    fn decode(record: Record) -> Permit {
        let [number, group, monotonic, wall] = record.map(u64::from_ne_bytes);
        // To kill(2), "group 1" means every process.
        let group = i32::try_from(group).ok().filter(|group| *group > 1).and_then(Pid::from_raw);
        Permit { number, group, until_ms: [monotonic, wall] }
    }
}

/// leasekit's end.
pub(super) struct Guard {
    process: Mutex<Child>,
    permits: PipeWriter,
}

/// How to start this command again.
pub static ITSELF: std::sync::OnceLock<Vec<std::ffi::OsString>> = std::sync::OnceLock::new();

impl Guard {
    pub async fn start() -> io::Result<Arc<Guard>> {
        Guard::spawn().await.map_err(|error| io::Error::other(format!("cannot start the guard process: {error}")))
    }

    async fn spawn() -> io::Result<Arc<Guard>> {
        let (program, arguments) = ITSELF.get().and_then(|it| it.split_first()).expect("the command says so first");
        let (input, permits) = io::pipe()?;
        rustix::io::ioctl_fionbio(&permits, true)?;
        // In a group of its own it is out of reach of Ctrl-Z, and of a SIGKILL to leasekit's group.
        let mut process = Command::new(program)
            // An interpreter finds its packages by its own name.
            .arg0(if arguments.is_empty() { "leasekit".as_ref() } else { program.as_os_str() })
            .args(arguments)
            .arg("guard")
            .process_group(0)
            .stdin(input)
            .stdout(Stdio::piped())
            .spawn()?;
        process.stdout.take().expect("it was piped").read_u8().await?;
        Ok(Arc::new(Guard { process: Mutex::new(process), permits }))
    }

    pub fn is_alive(&self) -> bool {
        matches!(self.process.lock().unwrap_or_else(PoisonError::into_inner).try_wait(), Ok(None))
    }

    /// One system call that never blocks, so it can be made between fork and exec.
    pub fn send(&self, permit: Permit) -> io::Result<()> {
        rustix::io::write(&self.permits, permit.encode().as_flattened())?;
        Ok(())
    }
}

/// The guard's end. It says that it is ready with one byte on standard output.
pub async fn serve() -> io::Result<()> {
    // A service manager signals every process at once, and the guard has to outlive leasekit's clean stop.
    for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
        drop(signal(kind)?);
    }
    let leasekit = getppid().ok_or(io::Error::other("only leasekit starts a guard"))?;
    let mut input = pipe::Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    rustix::io::write(io::stdout(), b"\n")?;

    let mut permits: HashMap<u64, Permit> = HashMap::new();
    let mut records = vec![Record::default(); 2048];
    loop {
        let now = clocks_ms();
        let sleep = permits.values().map(|permit| permit.time_left(now)).min().map(|left| left.min(LONGEST_SLEEP));
        tokio::select! {
            biased;
            read = input.read(records.as_flattened_mut().as_flattened_mut()) => {
                let Ok(size @ 1..) = read else { break };
                for permit in records[..size / size_of::<Record>()].iter().copied().map(Permit::decode) {
                    match permit.group {
                        Some(_) => permits.insert(permit.number, permit),
                        None => permits.remove(&permit.number),
                    };
                }
            }
            () = tokio::time::sleep(sleep.unwrap_or_default()), if sleep.is_some() => {}
        }
        let now = clocks_ms();
        kill(leasekit, permits.extract_if(|_, permit| permit.time_left(now).is_zero()));
    }
    kill(leasekit, permits.drain());
    Ok(())
}

fn kill(leasekit: Pid, permits: impl Iterator<Item = (u64, Permit)>) {
    let mut numbers = Vec::new();
    for (number, permit) in permits {
        _ = permit.group.map(|group| kill_process_group(group, Signal::KILL));
        numbers.push(number);
    }
    if !numbers.is_empty() {
        tree::kill_all(leasekit, &numbers);
    }
}
