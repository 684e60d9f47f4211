//! A scratch folder in which workers run.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::eventually;

pub const LEASEKIT: &str = env!("CARGO_BIN_EXE_leasekit");

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Waits until the file has `count` whole lines.
    pub fn lines(&self, name: &str, count: usize) -> Vec<String> {
        eventually(&format!("{name} has {count} lines"), || self.read(name).matches('\n').count() >= count);
        self.read(name).lines().map(String::from).collect()
    }

    /// `leasekit run` with these flags.
    pub fn command(&self, flags: &str) -> Command {
        self.leasekit(&format!("run {flags}"))
    }

    pub fn leasekit(&self, words: &str) -> Command {
        let mut command = self.program(LEASEKIT);
        command.args(words.split_whitespace());
        command
    }

    /// A program that runs in this folder, on its leasekit.db, with no AWS settings of the developer's.
    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.0.path());
        command.env("AWS_EC2_METADATA_DISABLED", "true").current_dir(self.0.path());
        command.env("LEASEKIT_STORE", "sqlite:leasekit.db");
        heed_signals(&mut command);
        command
    }

    pub fn start(&self, flags: &str, script: &str) -> Worker {
        self.spawn(self.command(flags).args(["--", "sh", "-c", script]))
    }

    /// A command whose standard error is a pipe that nobody reads.
    pub fn spawn_unread(&self, command: &mut Command) -> Worker {
        fs::write(self.path("log"), "").unwrap();
        Worker { process: command.stderr(Stdio::piped()).spawn().unwrap(), log: self.path("log") }
    }

    pub fn spawn(&self, command: &mut Command) -> Worker {
        let (_, log) = tempfile::NamedTempFile::new_in(self.0.path()).unwrap().keep().unwrap();
        Worker { process: command.stderr(File::options().append(true).open(&log).unwrap()).spawn().unwrap(), log }
    }
}

/// A signal that the tests ignore, as under `nohup` or in the background, would stay ignored in what they start.
#[expect(unsafe_code, reason = "nothing safe runs between fork and exec")]
fn heed_signals(command: &mut Command) {
    // SAFETY: the closure only makes system calls.
    unsafe {
        command.pre_exec(|| {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU] {
                libc::signal(signal, libc::SIG_DFL);
            }
            Ok(())
        });
    }
}

pub struct Worker {
    process: Child,
    log: PathBuf,
}

impl Worker {
    pub fn id(&self) -> String {
        self.process.id().to_string()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn logs(&self, words: &str) {
        eventually(&format!("the log says {words:?}"), || self.log().contains(words));
    }

    /// Returns the log.
    #[track_caller]
    pub fn exits(mut self, code: i32) -> String {
        eventually("leasekit exits", || self.process.try_wait().unwrap().is_some());
        let log = fs::read_to_string(&self.log).unwrap();
        assert_eq!(self.process.wait().unwrap().code(), Some(code), "{log}");
        log
    }

    #[track_caller]
    pub fn fails(self, code: i32, words: &str) {
        let log = self.exits(code);
        assert!(log.contains(words), "{log:?} does not say {words:?}");
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}
