//! A call is what Python asks of Rust, and a job is what a call asks of Python.

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use leasekit::{BoxError, CancellationToken, CodedError, Key, RetryAfter};
use pyo3::{IntoPyObjectExt, exceptions::PyRuntimeError, prelude::*};
use tokio::sync::oneshot;

use crate::{
    errors::{Closed, Raise},
    options::keys_of,
    outbox::{Value, post},
    runtime::{Owned, locked, spawn},
};

type Work = Box<dyn FnOnce(Port) -> BoxFuture<'static, Value> + Send>;

fn failure(error: PyErr) -> Value {
    Box::new(|_| Err(error))
}

/// Its last message is `done` or `error`.
#[pyclass(frozen)]
pub struct Call(Owned<(Mutex<Option<Work>>, CancellationToken)>);

impl Call {
    pub fn of<T, E: Raise>(work: impl Future<Output = Result<T, E>> + Send + 'static) -> Call
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        Call::with_jobs(|_| work)
    }

    /// For a release. Its first step, which stops the turn, is taken now, so no interruption of the caller can keep that.
    pub fn begun<E: Raise>(work: impl Future<Output = Result<(), E>> + Send + 'static) -> Call {
        let mut work = work.boxed();
        match (&mut work).now_or_never() {
            Some(result) => Call::of(std::future::ready(result)),
            None => Call::of(work),
        }
    }

    pub fn with_jobs<T, E: Raise, F>(work: impl FnOnce(Port) -> F + Send + 'static) -> Call
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        let finish = |result: Result<T, E>| -> Value { Box::new(|py| result.map_err(Raise::raise)?.into_py_any(py)) };
        let work = move |port| async move { finish(work(port).await) }.boxed();
        Call(Owned::new((Mutex::new(Some(Box::new(work))), CancellationToken::new())))
    }

    /// Whether `signal` is cancelled within `timeout`.
    pub fn wait(signal: CancellationToken, timeout: Option<Duration>) -> Call {
        Call::of(async move {
            let cancelled = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), signal.cancelled());
            PyResult::Ok(cancelled.await.is_ok())
        })
    }
}

#[pymethods]
impl Call {
    fn start(&self, number: u64) -> PyResult<()> {
        let (work, cancel) = self.0.get()?;
        let (work, cancel) = (locked(work).take().expect("a call starts once"), cancel.clone());
        spawn(async move {
            let value = match cancel.run_until_cancelled(AssertUnwindSafe(work(Port(number))).catch_unwind()).await {
                Some(Ok(value)) => value,
                Some(Err(_)) => failure(PyRuntimeError::new_err("leasekit has panicked; please report it")),
                None => failure(Closed::new_err("the call was given up")),
            };
            post(number, "done", value);
        });
        Ok(())
    }

    fn cancel(&self) -> PyResult<()> {
        self.0.get().map(|(_, cancel)| cancel.cancel())
    }
}

/// How a job has ended.
pub enum Reply {
    Done(String),
    Listed(Vec<Key>),
    /// Its task was cancelled, or it was not begun.
    Interrupted,
    Failed(Failure),
}

/// A Python exception. The object stays in Python.
#[derive(Default)]
pub struct Failure {
    pub code: String,
    pub text: String,
    retry_after: Option<Duration>,
    pub is_loss: bool,
}

impl Reply {
    pub fn into_result(self) -> Result<(), BoxError> {
        match self {
            Reply::Done(_) | Reply::Listed(_) => Ok(()),
            Reply::Interrupted => Err(CodedError::new("CancelledError", "it was cancelled").into()),
            Reply::Failed(Failure { code, text, retry_after, .. }) => {
                let error = CodedError::new(code, text);
                Err(match retry_after {
                    Some(delay) => RetryAfter::new(delay, error).into(),
                    None => error.into(),
                })
            }
        }
    }
}

/// Where a call's messages go.
#[derive(Clone, Copy)]
pub struct Port(u64);

/// Tells Python when nobody wants a job's reply any more.
struct Waiting(Port, Option<u64>);

impl Drop for Waiting {
    fn drop(&mut self) {
        if let Some(job) = self.1.take() {
            self.0.post("cancel", crate::outbox::value(job));
        }
    }
}

impl Port {
    pub fn post(self, kind: &'static str, value: Value) {
        post(self.0, kind, value);
    }

    pub async fn ask(self, kind: &'static str, argument: Value) -> Reply {
        self.ask_until(kind, argument, std::future::pending()).await
    }

    /// At `lost` it asks Python to cancel the job, and waits on.
    pub async fn ask_until(self, kind: &'static str, argument: Value, lost: impl Future<Output = ()>) -> Reply {
        static JOBS: AtomicU64 = AtomicU64::new(0);
        let (number, (reply, mut replied)) = (JOBS.fetch_add(1, Relaxed), oneshot::channel());
        let reply = Owned::new(Mutex::new(Some(reply)));
        self.post("job", Box::new(move |py| Job { number, kind, argument: argument(py)?, reply }.into_py_any(py)));
        let mut waiting = Waiting(self, Some(number));
        let reply = tokio::select! {
            biased;
            reply = &mut replied => {
                waiting.1 = None;
                reply
            }
            () = lost => {
                drop(waiting);
                replied.await
            }
        };
        reply.unwrap_or_else(|_| Reply::Failed(Failure { text: "Python has not run it".into(), ..Failure::default() }))
    }
}

#[pyclass(frozen)]
pub struct Job {
    #[pyo3(get)]
    number: u64,
    #[pyo3(get)]
    kind: &'static str,
    #[pyo3(get)]
    argument: Py<PyAny>,
    reply: Owned<Mutex<Option<oneshot::Sender<Reply>>>>,
}

impl Job {
    fn reply(&self, reply: Reply) -> PyResult<()> {
        if let Some(sender) = locked(self.reply.get()?).take() {
            _ = sender.send(reply);
        }
        Ok(())
    }
}

#[pymethods]
impl Job {
    /// Only keys and a statement have an `answer` that counts.
    fn succeed(&self, answer: &Bound<'_, PyAny>) -> PyResult<()> {
        self.reply(match self.kind {
            "keys" => Reply::Listed(keys_of(answer)?),
            "sql" => Reply::Done(answer.extract()?),
            _ => Reply::Done(String::new()),
        })
    }

    fn interrupt(&self) -> PyResult<()> {
        self.reply(Reply::Interrupted)
    }

    fn fail(&self, code: String, text: String, retry_after: Option<Duration>, is_loss: bool) -> PyResult<()> {
        self.reply(Reply::Failed(Failure { code, text, retry_after, is_loss }))
    }
}
