//! Running a procedure of the core's on a store.

use std::{ops::ControlFlow, sync::Arc};

use leasekit_core::{
    base::Machine,
    store::{Procedure, Rounds, RoundsAction, RoundsInput},
};

use super::{Store, Tables, carry_out};
use crate::base::{clock::Clock, driver::Driver};

/// For a procedure that reports nothing.
pub(crate) async fn run<P: Procedure>(procedure: P, store: Arc<dyn Store>) -> Result<P::Output, P::Error> {
    run_with(&mut Rounds::new(procedure), Driver::new(Clock::start()), store.into(), |_| ControlFlow::Continue(()))
        .await
}

/// The procedure is cancelled if `report` breaks.
pub(crate) async fn run_with<P: Procedure>(
    rounds: &mut Rounds<P>,
    mut driver: Driver<RoundsInput>,
    tables: Tables,
    mut report: impl FnMut(P::Report) -> ControlFlow<()>,
) -> Result<P::Output, P::Error> {
    let act = |action, driver: &mut Driver<RoundsInput>| {
        match action {
            RoundsAction::Send { id, request } => {
                let (store, request) = tables.route(request);
                driver.spawn(id, async move { RoundsInput::Replied { id, reply: carry_out(&*store, request).await } });
            }
            RoundsAction::Cancel { id } => driver.cancel(id),
            RoundsAction::Report { report: what } => {
                if report(what).is_break() {
                    driver.inbox().send(RoundsInput::Cancel);
                }
                driver.inbox().send(RoundsInput::Resume);
            }
            RoundsAction::Done { output } => return Some(Ok(output)),
            RoundsAction::Failed { error } => return Some(Err(error)),
        }
        None
    };
    driver.run(|now, input| Ok(rounds.step(now, input)), act).await.expect("a procedure ends with a result")
}
