//! Finding all that a command has started.
//!
//! A variable in the environment marks those processes, whoever their parent is by now. They can be in groups of their
//! own, as under `timeout`, or in a session of their own, which is called a daemon here. Only Linux shows all this;
//! elsewhere nothing is found.

use std::{
    collections::{HashMap, HashSet},
    fs,
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, waitpid};

/// The name of the variable. It has leasekit's process id, so that one leasekit can run under another.
pub(super) fn marker(leasekit: Pid) -> String {
    format!("LEASEKIT_GROUP_{}", leasekit.as_raw_nonzero())
}

#[derive(Clone)]
pub(super) struct Process {
    pub id: Pid,
    pub name: String,
    group: i32,
    session: i32,
    is_zombie: bool,
    /// In ticks since the machine started.
    started_at: u64,
}

impl Process {
    fn read(id: Pid) -> Option<Process> {
        let stat = String::from_utf8_lossy(&read(id, "stat")).into_owned();
        // After the name in brackets come the state, the parent, the group and the session, and later the start.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let [state, _, group, session, .., started_at] = *rest.split_whitespace().take(20).collect::<Vec<_>>() else {
            return None;
        };
        let (group, session, started_at) = (group.parse().ok()?, session.parse().ok()?, started_at.parse().ok()?);
        Some(Process { id, name: name.to_owned(), group, session, is_zombie: state == "Z", started_at })
    }

    /// The number of the command that started it.
    fn number(&self, prefix: &str) -> Option<u64> {
        let environment = read(self.id, "environ");
        let value = environment.split(|byte| *byte == 0).find_map(|entry| entry.strip_prefix(prefix.as_bytes()))?;
        str::from_utf8(value).ok()?.parse().ok()
    }

    /// Process 1 inherits orphans. The runtime waits for leasekit's own children, which lead a group and no session.
    fn reap_if_inherited(&self) {
        let id = self.id.as_raw_nonzero().get();
        if getpid().is_init() && (self.group != id || self.session == id) {
            _ = waitpid(Some(self.id), WaitOptions::NOHANG);
        }
    }
}

fn read(process: Pid, file: &str) -> Vec<u8> {
    fs::read(format!("/proc/{}/{file}", process.as_raw_nonzero())).unwrap_or_default()
}

/// What a signal goes to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Target {
    Group(Pid),
    Process(Pid),
}

impl Target {
    /// What is stopped, as by reading the terminal, acts on a signal only once it is continued.
    pub fn signal(self, signal: Signal) {
        for signal in [signal, Signal::CONT] {
            _ = match self {
                Target::Group(group) => kill_process_group(group, signal),
                Target::Process(process) => kill_process(process, signal),
            };
        }
    }
}

/// The living processes, at one moment.
#[derive(Default)]
pub(super) struct Census {
    /// Those of this session, by group. `None` where the system does not show them.
    groups: Option<HashMap<i32, Vec<Process>>>,
    /// By the marker's value.
    marked: HashMap<u64, HashSet<Target>>,
}

impl Census {
    /// Looking for daemons means looking at every process of the machine.
    pub fn take(leasekit: Pid, with_daemons: bool) -> Census {
        let Some(listing) = fs::read_dir("/proc").ok().filter(|_| cfg!(target_os = "linux")) else {
            return Census::default();
        };
        let (session, prefix) = (session_of(getpid()), marker(leasekit) + "=");
        let (mut groups, mut numbers, mut found) = (HashMap::<i32, Vec<Process>>::new(), HashMap::new(), Vec::new());
        let since = Process::read(getpid()).map_or(0, |own| own.started_at);
        let ids = listing.flatten().filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
        for process in ids.filter(|id| with_daemons || session_of(*id) == session).filter_map(Process::read) {
            if process.is_zombie {
                process.reap_if_inherited();
                continue;
            }
            // Reading an environment can block, as on a process whose file server is away. An older one has no marker.
            let number = if process.started_at >= since { process.number(&prefix) } else { None };
            numbers.insert(process.id.as_raw_nonzero().get(), number);
            if process.session == session {
                groups.entry(process.group).or_default().push(process.clone());
            }
            found.extend(number.map(|number| (number, process)));
        }
        let mut marked = HashMap::<u64, HashSet<Target>>::new();
        // A process can start a session between the two looks at it.
        for (number, process) in found.into_iter().filter(|(_, it)| with_daemons || it.session == session) {
            // A service such as atd copies the environment into a group that is its own.
            let is_guest =
                process.session != session && numbers.get(&process.group).is_some_and(|it| *it != Some(number));
            // To kill(2), "group 1" means every process.
            let group = Some(process.group).filter(|group| *group > 1 && !is_guest).and_then(Pid::from_raw);
            marked.entry(number).or_default().insert(group.map_or(Target::Process(process.id), Target::Group));
        }
        Census { groups: Some(groups), marked }
    }

    /// One that is begun after this call. Commands that end together share it, or the cost would be their square.
    pub async fn fresh(with_daemons: bool) -> Arc<Census> {
        type Last = Mutex<Option<(Instant, Arc<Census>)>>;
        static LAST: [Last; 2] = [const { Mutex::new(None) }; 2];
        let asked_at = Instant::now();
        let take = move || {
            let mut last = LAST[usize::from(with_daemons)].lock().unwrap_or_else(PoisonError::into_inner);
            last.take_if(|(begun_at, _)| *begun_at <= asked_at);
            last.get_or_insert_with(|| (Instant::now(), Arc::new(Census::take(getpid(), with_daemons)))).1.clone()
        };
        tokio::task::spawn_blocking(take).await.unwrap_or_default()
    }

    /// The members of a group in this session that are no zombies, if that is known.
    pub fn members(&self, group: Pid) -> Option<&[Process]> {
        Some(self.groups.as_ref()?.get(&group.as_raw_nonzero().get()).map_or(&[], Vec::as_slice))
    }

    /// What the command with this number has started.
    pub fn targets_of(&self, number: u64) -> impl Iterator<Item = Target> {
        self.marked.get(&number).into_iter().flatten().copied()
    }
}

/// It is 0 for a session that began outside this container, which rustix's own call takes for impossible.
#[expect(unsafe_code, reason = "see above")]
fn session_of(process: Pid) -> i32 {
    // SAFETY: `getsid` touches no memory.
    unsafe { libc::getsid(process.as_raw_nonzero().get()) }
}

/// Kills all that these commands have started, also what those start meanwhile. It blocks.
pub(super) fn kill_all(leasekit: Pid, numbers: &[u64]) {
    let mut killed = HashSet::new();
    loop {
        let (census, known) = (Census::take(leasekit, true), killed.len());
        for target in numbers.iter().flat_map(|number| census.targets_of(*number)) {
            killed.insert(target);
            target.signal(Signal::KILL);
        }
        if killed.len() == known {
            return;
        }
    }
}
