//! What a host owes its machine.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    Protocol,
    Start,
    Extend,
    Save,
    WindUp,
    Timer,
    Deadline,
    Clocks,
    Seed,
    Stop,
}

/// A duty that the host has broken, and what showed that.
#[derive(Clone, Debug)]
pub struct Breach(pub Duty, pub String);

impl Duty {
    fn name_and_rule(self) -> (&'static str, &'static str) {
        match self {
            Duty::Protocol => {
                ("protocol", "write only the lines that `leasekit conform --help` lists to standard output")
            }
            Duty::Start => ("start", "carry out each `send`, and at each `start` run the handler with that grant"),
            Duty::Extend => ("extend", "move a hold's deadline at each `extend`"),
            Duty::Save => ("save", "let a checkpoint succeed only at its `saved`, and only if that has no error"),
            Duty::WindUp => {
                ("wind-up", "pass `windUp` and `end` on to the handler, and send `returned` when it returns")
            }
            Duty::Timer => ("timer", "send \"tick\" at `wakeAt`, and never wait for the store between two steps"),
            Duty::Deadline => {
                ("deadline", "compare both clocks with `until` each time that a handler asks whether it holds")
            }
            Duty::Clocks => ("clocks", "give each step the present time on both clocks, in milliseconds"),
            Duty::Seed => ("seed", "give `start` a new random seed each time"),
            Duty::Stop => ("stop", "pass `stop` on to the machine, and exit with status 0 at `stopped`"),
        }
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, rule) = self.0.name_and_rule();
        write!(out, "the host breaks the duty {name:?}: {}; {rule}", self.1)
    }
}
