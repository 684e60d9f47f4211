//! `leasekit completions`.

use clap::{Args, Command};
use clap_complete::Shell;

use crate::failure::Failure;

const DETAILS: &str = "Examples:
  source <(leasekit completions bash)
  leasekit completions fish > ~/.config/fish/completions/leasekit.fish";

/// Print a script that completes leasekit's commands and flags in a shell
#[derive(Args)]
#[command(after_help = DETAILS)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn execute(self, mut command: Command) -> Result<(), Failure> {
        // Into memory first, because the generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "leasekit", &mut script);
        crate::operate::write(&String::from_utf8_lossy(&script)).map(drop)
    }
}
