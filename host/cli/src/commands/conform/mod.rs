//! `leasekit conform`.

mod duty;
mod host;
mod ledger;
mod trial;

use std::{
    ffi::OsString,
    io::{self, Write},
};

use clap::Args;
use trial::Trial;

use crate::{child::Program, failure::Failure, signals::Stop};

const DETAILS: &str = r#"CMD starts a `worker` with the settings in $LEASEKIT_SETTINGS. Its store is this command, through lines of JSON:
it writes each `send` action to standard output, and each line of standard input is an input for the machine.

Its handler counts on from the cursor, and writes these lines. Each also has the hold's "key" and "token".
  1. Write {"type": "started", "cursor": CURSOR}.
  2. Return if it is asked to wind up. Otherwise block its thread for 100 ms.
  3. Read the wall clock, in milliseconds. Then return if it no longer holds the key.
  4. Write {"type": "working", "at": THAT TIME}.
  5. Checkpoint the next number, and return if that fails.
  6. Write {"type": "checkpointed", "cursor": THAT NUMBER, as text}, and go to 2.

Exit status:
  0  The host kept every duty
  1  It broke one, which the message names

Examples:
  leasekit conform -- ./my-host leasekit.wasm"#;

/// Test your own host of the component beside a real worker, through a handoff, a lost reply, a pause and a kill
#[derive(Args)]
#[command(after_help = DETAILS)]
pub struct Conform {
    /// The host, and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Conform {
    pub async fn execute(self) -> Result<(), Failure> {
        let stop = Stop::listen()?;
        let mut trial = Trial::new(Program::find(self.command)?)?;
        let passed = |stage: &str| _ = writeln!(io::stdout(), "ok  {stage}");
        let stages = async {
            trial.alone().await.map(|()| passed("alone"))?;
            trial.handoff().await.map(|()| passed("handoff"))?;
            trial.lost_reply().await.map(|()| passed("lost reply"))?;
            trial.pause().await.map(|()| passed("pause"))?;
            trial.kill().await.map(|()| passed("kill"))?;
            Ok(trial.stop().await.map(|()| passed("stop"))?)
        };
        let outcome = stop.leave.run_until_cancelled(stages).await;
        outcome.unwrap_or_else(|| Err(Failure::Other(130, "the trial was interrupted".into())))
    }
}
