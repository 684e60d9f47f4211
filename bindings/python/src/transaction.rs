//! Checkpoints and fences in a transaction of Python's, which runs each statement as a job.

use leasekit::{
    CheckpointError,
    postgres::{InTransaction, PostgresStore, SqlError, with_function},
};
use leasekit_core::stores::postgres::Fault;
use pyo3::{prelude::*, types::PyEllipsis};

use crate::{
    call::{Call, Port, Reply},
    errors::CheckpointRefused,
    hold::Hold,
    options::{read, wrong_type},
    outbox::value,
    store::Store,
    stream::{Batch, Record},
    turn::Turn,
};

pub fn in_python(port: Port) -> impl InTransaction + Send {
    with_function(move |sql, values| async move {
        match port.ask("sql", value((sql, values))).await {
            Reply::Done(answer) => Ok(answer),
            Reply::Failed(failure) => Err(SqlError::new(failure.code, failure.text)),
            _ => Err(SqlError::new("", "the statement was cancelled")),
        }
    })
}

/// Whether a SQLSTATE says that a hold is over.
#[pyfunction]
pub fn is_refusal(code: String) -> bool {
    Fault { code, message: String::new() }.is_loss()
}

#[pyfunction]
pub fn checkpoint_in(store: &Store, lease: &Bound<'_, PyAny>, cursor: &Bound<'_, PyAny>) -> PyResult<Call> {
    // `None` is often a last page's missing `next`. A mere fence would let each run store that page again.
    let cursor = Some(cursor).filter(|it| !it.is_instance_of::<PyEllipsis>());
    let refusal = || CheckpointRefused::new_err("only a store on PostgreSQL takes a transaction");
    let store = PostgresStore::of(&store.rows()?).cloned().ok_or_else(refusal)?;
    if let Ok(turn) = lease.cast::<Turn>() {
        if let Some(cursor) = cursor {
            return Err(wrong_type("the cursor of a turn", cursor, "left out"));
        }
        let turn = turn.get().turn()?.detached();
        return Ok(Call::with_jobs(async move |port| store.fence_in(in_python(port), &turn).await));
    }
    let batch = lease.cast::<Batch>().ok().map(|it| it.get().batch().cloned()).transpose()?;
    let hold = match &batch {
        Some(batch) => batch.hold().clone(),
        None => lease.cast::<Hold>()?.get().hold()?.clone(),
    };
    // A cursor of the wrong type must fail the transaction too, or its effects could commit without one.
    let given = cursor.map(|cursor| match (&batch, cursor.cast::<Record>()) {
        (None, _) => read::<String>("the cursor", cursor).map(|text| (Some(text), None)),
        (Some(_), Ok(record)) => Ok((None, Some(record.get().record().clone()))),
        (Some(_), Err(_)) => Err(wrong_type("the cursor of a batch", cursor, "one of its records")),
    });
    let given = given.unwrap_or(Ok((None, None))).map_err(|error| error.value(lease.py()).to_string());
    Ok(Call::with_jobs(async move |port| match (given, batch) {
        (Err(fault), _) => store.link_in(in_python(port), &hold, Err(CheckpointError::Refused(fault))).await,
        (Ok((_, record)), Some(batch)) => store.checkpoint_batch_in(in_python(port), &batch, record.as_ref()).await,
        (Ok((Some(cursor), _)), None) => store.checkpoint_in(in_python(port), &hold, cursor).await,
        (Ok((None, _)), None) => store.fence_in(in_python(port), &hold).await,
    }))
}
