//! A hold, or a scheduler's run.

use std::time::{Duration, SystemTime};

use leasekit::{BoxError, EndReason, scheduler::Run};
use pyo3::prelude::*;

use crate::{
    call::{Call, Port, Reply},
    errors::{Raise, word},
    options::read,
    outbox::{Value, value},
    runtime::Owned,
};

#[pyclass(frozen)]
pub struct Hold(Owned<(leasekit::Hold, Option<Run>)>);

/// Has Python do a job under `hold`.
pub async fn ask(port: Port, kind: &'static str, argument: Value, hold: &leasekit::Hold) -> Reply {
    let lost = async {
        // A handler that has finished its key may still clean up.
        if hold.ended().await.reason() == EndReason::Finished {
            std::future::pending::<()>().await;
        }
    };
    let reply = port.ask_until(kind, argument, lost).await;
    if matches!(reply, Reply::Interrupted) {
        // Python interrupts a job only if this is on its way. A run that returned before it would count as complete.
        hold.signal().cancelled().await;
    }
    reply
}

/// Runs the handler of a hold or a run.
pub async fn handle(port: Port, hold: leasekit::Hold, run: Option<Run>) -> Result<(), BoxError> {
    match ask(port, "hold", value(Hold::new(hold.clone(), run)), &hold).await {
        Reply::Interrupted => Ok(()),
        Reply::Failed(failure) if failure.is_loss && hold.signal().is_cancelled() => Ok(()),
        reply => reply.into_result(),
    }
}

impl Hold {
    pub fn new(hold: leasekit::Hold, run: Option<Run>) -> Hold {
        Hold(Owned::new((hold, run)))
    }

    pub fn hold(&self) -> PyResult<&leasekit::Hold> {
        Ok(&self.0.get()?.0)
    }

    fn run(&self) -> PyResult<&Run> {
        Ok(self.0.get()?.1.as_ref().expect("Python asks this only of a run"))
    }
}

#[pymethods]
impl Hold {
    fn key(&self) -> PyResult<&str> {
        Ok(self.hold()?.key())
    }

    fn token(&self) -> PyResult<u64> {
        Ok(self.hold()?.token())
    }

    fn cursor(&self) -> PyResult<Option<&str>> {
        Ok(self.hold()?.cursor())
    }

    fn prepared(&self) -> PyResult<Option<(String, Option<Vec<u8>>)>> {
        Ok(self.hold()?.prepared().map(|it| (it.cursor.clone(), it.state.clone())))
    }

    fn is_held(&self) -> PyResult<bool> {
        Ok(self.hold()?.is_held())
    }

    fn is_stopping(&self) -> PyResult<bool> {
        Ok(!self.is_held()? || self.hold()?.signal().is_cancelled())
    }

    fn wind_up_reason(&self) -> PyResult<Option<String>> {
        Ok(self.hold()?.wind_up_reason().map(word))
    }

    fn remaining(&self) -> PyResult<Duration> {
        Ok(self.hold()?.remaining())
    }

    fn wait(&self, timeout: Option<Duration>) -> PyResult<Call> {
        Ok(Call::wait(self.hold()?.signal().clone(), timeout))
    }

    fn checkpoint(&self, cursor: &Bound<'_, PyAny>) -> PyResult<Call> {
        Ok(Call::of(self.hold()?.checkpoint(read::<String>("the cursor", cursor)?)))
    }

    fn prepare(&self, cursor: &Bound<'_, PyAny>, state: Option<Vec<u8>>) -> PyResult<Call> {
        Ok(Call::of(self.hold()?.prepare(read::<String>("the cursor", cursor)?, state)))
    }

    fn finish(&self) -> PyResult<Call> {
        Ok(Call::of(self.hold()?.finish()))
    }

    fn alive(&self) -> PyResult<()> {
        self.hold().map(leasekit::Hold::alive)
    }

    fn report_load(&self, load: f64) -> PyResult<()> {
        self.hold()?.report_load(load).map_err(Raise::raise)
    }

    fn attempt(&self) -> PyResult<u64> {
        Ok(self.run()?.attempt())
    }

    fn scheduled_for(&self) -> PyResult<SystemTime> {
        Ok(self.run()?.scheduled_for())
    }

    fn run_again_at(&self, time: &Bound<'_, PyAny>) -> PyResult<()> {
        self.run()?.run_again_at(read("the time", time)?).map_err(Raise::raise)
    }

    fn remove(&self) -> PyResult<()> {
        self.run().map(Run::remove)
    }
}
