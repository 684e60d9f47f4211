//! Which generation of KCL's libraries a processor is written on. They differ in how they are told that a shard is over,
//! none says which it is, and each exits on a message that it does not know.

use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// It knows `leaseLost` and `shardEnded`.
    #[default]
    Current,
    /// It knows `shutdown`, with a reason, in their place.
    Kcl1,
    /// The same, but it lacks `shutdownRequested`, and calls a checkpoint's sequence number `checkpoint`.
    EarlyKcl1,
}

/// What the processors of all shards have shown so far, and whether that is proof.
#[derive(Default)]
pub struct Guess(Mutex<(Dialect, bool)>);

impl Guess {
    fn state(&self) -> MutexGuard<'_, (Dialect, bool)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn dialect(&self) -> Dialect {
        self.state().0
    }

    pub fn is_proven(&self) -> bool {
        self.state().1
    }

    pub fn prove(&self, dialect: Dialect) {
        *self.state() = (dialect, true);
    }

    /// A processor has not understood its last message, which was in this dialect. Returns whether the other is tried next.
    pub fn doubt(&self, dialect: Dialect) -> bool {
        let mut state = self.state();
        if !state.1 {
            state.0 = if dialect == Dialect::Current { Dialect::Kcl1 } else { Dialect::Current };
        }
        !state.1
    }
}
