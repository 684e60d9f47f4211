//! A turn at a lock, a leadership, or a run of `once`.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use leasekit::recipes::{self, Leadership, Run};
use pyo3::prelude::*;

use crate::{call::Call, runtime::Owned};

pub enum Held {
    Turn(recipes::Turn),
    Leadership(Leadership),
    Run(Run),
}

#[pyclass(frozen)]
pub struct Turn(Owned<Arc<Held>>);

impl Turn {
    pub fn new(held: Held) -> Turn {
        Turn(Owned::new(Arc::new(held)))
    }

    pub fn turn(&self) -> PyResult<&recipes::Turn> {
        Ok(match &**self.0.get()? {
            Held::Turn(turn) => turn,
            Held::Leadership(leadership) => leadership,
            Held::Run(run) => run,
        })
    }
}

#[pymethods]
impl Turn {
    /// Until this is called, dropping it releases it, as is right for a wait that was given up.
    fn keep(&self) -> PyResult<()> {
        self.turn().map(recipes::Turn::keep)
    }

    fn key(&self) -> PyResult<&str> {
        Ok(self.turn()?.key())
    }

    fn token(&self) -> PyResult<u64> {
        Ok(self.turn()?.token())
    }

    fn is_held(&self) -> PyResult<bool> {
        Ok(self.turn()?.is_held())
    }

    /// An election that is closed asks its leader to stop while that still leads.
    fn is_stopping(&self) -> PyResult<bool> {
        Ok(!self.is_held()? || matches!(&**self.0.get()?, Held::Leadership(it) if it.signal().is_cancelled()))
    }

    fn is_lost(&self) -> PyResult<bool> {
        Ok(self.turn()?.lost().now_or_never().flatten().is_some())
    }

    fn remaining(&self) -> PyResult<Duration> {
        Ok(self.turn()?.remaining())
    }

    fn period(&self) -> PyResult<&str> {
        let Held::Run(run) = &**self.0.get()? else { unreachable!("Python asks this only of a run") };
        Ok(run.period())
    }

    fn wait(&self, timeout: Option<Duration>) -> PyResult<Call> {
        Ok(Call::wait(self.turn()?.signal(), timeout))
    }

    /// It fails if the turn is lost, and succeeds if it is released.
    fn watch(&self) -> PyResult<Call> {
        let turn = self.turn()?.detached();
        Ok(Call::of(async move { turn.lost().await.map_or(Ok(()), Err) }))
    }

    fn release(&self) -> PyResult<Call> {
        Ok(Call::begun(self.turn()?.detached().release()))
    }

    /// Without a service it is the leader's value.
    fn publish(&self, service: Option<String>, text: String) -> PyResult<Call> {
        let held = self.0.get()?.clone();
        Ok(Call::of(async move {
            let Held::Leadership(leadership) = &*held else { unreachable!("Python asks this only of a leadership") };
            match service {
                Some(service) => leadership.register(service, text).await,
                None => leadership.proclaim(text).await,
            }
        }))
    }
}
