//! Why a command ends badly, and with which exit status.

use std::{fmt, io, process::ExitCode};

use leasekit_core::base::text::Escaped;

const GAVE_UP: u8 = 3;

#[derive(Debug)]
pub enum Failure {
    /// The store, the component or the system is unusable.
    Unusable(String),
    /// The flags or their files are wrong.
    Usage(String),
    /// The same, in several lines that quote nobody.
    Advice(String),
    CommandNotExecutable(String),
    CommandNotFound(String),
    /// With a status that the subcommand documents.
    Other(u8, String),
}

impl Failure {
    /// For a flag or a subcommand that this build parses and cannot carry out.
    #[cfg(not(all(
        feature = "aws",
        feature = "postgres",
        feature = "etcd",
        feature = "zookeeper",
        feature = "component"
    )))]
    pub fn missing_feature(what: &str, feature: &str) -> Failure {
        let remedy = format!("build it with --features {feature}, or without --no-default-features");
        Failure::Usage(format!("this build of leasekit has no {what}; {remedy}"))
    }

    /// 2 is also what clap uses, and 126 and 127 are the shell's.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Failure::Unusable(_) => 1,
            Failure::Usage(_) | Failure::Advice(_) => 2,
            Failure::CommandNotExecutable(_) => 126,
            Failure::CommandNotFound(_) => 127,
            Failure::Other(status, _) => *status,
        })
    }
}

/// A message may quote a server, whose control characters must not reach the terminal.
impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Advice(lines) => out.write_str(lines),
            Failure::Unusable(message)
            | Failure::Usage(message)
            | Failure::CommandNotExecutable(message)
            | Failure::CommandNotFound(message)
            | Failure::Other(_, message) => Escaped(message).fmt(out),
        }
    }
}

impl From<leasekit::Error> for Failure {
    fn from(error: leasekit::Error) -> Failure {
        match error {
            leasekit::Error::Setting(_) => Failure::Usage(error.to_string()),
            leasekit::Error::GaveUp { .. } | leasekit::Error::Handler { .. } => {
                Failure::Other(GAVE_UP, error.to_string())
            }
            _ => Failure::Unusable(error.to_string()),
        }
    }
}

impl From<leasekit::InvalidSetting> for Failure {
    fn from(error: leasekit::InvalidSetting) -> Failure {
        Failure::Usage(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Unusable(error.to_string())
    }
}

/// A command's failure, of which its key's row gets only how it ended.
pub fn coded(status: std::process::ExitStatus, text: String) -> leasekit::BoxError {
    let signal = std::os::unix::process::ExitStatusExt::signal(&status).unwrap_or_default();
    let code = status.code().map_or_else(|| format!("signal {signal}"), |code| format!("exit status {code}"));
    leasekit::CodedError::new(code, text).into()
}
