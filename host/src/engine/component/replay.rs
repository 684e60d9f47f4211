//! The simulator's traces, recorded natively, must give the same actions through the component.

use super::tests::BUILT;
use crate::engine::Running;

const SEEDS: u64 = 100;

#[test]
fn the_component_repeats_the_native_cores_every_action() {
    let mut steps = 0;
    for seed in 0..SEEDS {
        for trace in leasekit_sim::trace::record(seed) {
            let mut instance = BUILT.start("worker", &trace.settings, trace.seed).unwrap();
            for (now, input, step) in trace.steps {
                assert_eq!(instance.step(now, input), Ok(step), "seed {seed} at {now:?}");
                steps += 1;
            }
        }
    }
    assert!(steps > 10_000, "only {steps} steps were replayed");
}
