//! The suite for a store of one's own, which no worker loads.

use super::main::NoSettings;
use crate::{store::Rounds, stores::conformance::Conformance as Suite};

module! {
    /// The checks of a store, and of a scheduler's rows in it.
    Conformance;

    kinds {
        conformance(_: NoSettings as "object", seed) -> Rounds<Suite> = Rounds::new(Suite::new(seed));
        indexConformance(_: NoSettings as "object", seed) -> Rounds<Suite> = Rounds::new(Suite::of_index(seed));
    }

    functions {}
}

exported!(Rounds<Suite> as "ConformanceMachine", steps as "Rounds<null, null, string>", |_, _| {});
