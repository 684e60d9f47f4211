//! The user's command, checked before any lease is taken for it.

use std::{
    ffi::{OsStr, OsString},
    fmt,
    fs::File,
    io::Read,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use rustix::fs::{Access, access};
use tokio::process::Command;

use crate::failure::Failure;

pub struct Program {
    name: OsString,
    arguments: Vec<OsString>,
    pub variables: super::sql::Variables,
}

impl Program {
    /// Looks for the first of `words` as a shell would.
    pub fn find(words: Vec<OsString>) -> Result<Program, Failure> {
        let mut words = words.into_iter();
        let name = words.next().unwrap_or_default();
        let mut candidates: Vec<PathBuf> = if name.as_bytes().contains(&b'/') {
            vec![name.clone().into()]
        } else {
            let folders = std::env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
            std::env::split_paths(&folders).map(|folder| folder.join(&name)).collect()
        };
        candidates.retain(|path| !name.is_empty() && path.exists());
        if candidates.is_empty() {
            let has_space = name.as_bytes().contains(&b' ');
            let remedy = if has_space { "to run a shell line, put sh -c before it" } else { "check its name and PATH" };
            return Err(Failure::CommandNotFound(format!("the command {name:?} was not found; {remedy}")));
        }
        let Some(path) = candidates.iter().find(|path| is_executable(path)) else {
            let message = format!("the command {name:?} is not an executable file; check it, or run chmod +x on it");
            return Err(Failure::CommandNotExecutable(message));
        };
        if let Some(interpreter) = interpreter(path).filter(|interpreter| !is_executable(interpreter)) {
            return Err(Failure::CommandNotExecutable(format!(
                "the command {name:?} needs the interpreter {interpreter:?}, which cannot be run; check its #! line, \
                 and that its lines do not end in CRLF"
            )));
        }
        Ok(Program { name, arguments: words.collect(), variables: Vec::new() })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.name);
        command.args(&self.arguments).envs(self.variables.clone());
        command
    }
}

impl fmt::Display for Program {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}", self.name)
    }
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// What a script's `#!` line names.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty()).map(|word| OsStr::from_bytes(word).into())
}
