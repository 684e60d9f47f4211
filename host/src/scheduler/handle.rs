//! What an application can ask of a scheduler.

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use leasekit_core::{
    base::InvalidSetting,
    lease::why::Why,
    scheduler::{
        caller::{Order, Outcome, PATIENCE_MS},
        no_scheduler_rows,
    },
    store::check_scheduler_name,
};
use tokio::sync::{OnceCell, watch};

use super::{KeyInfo, Keys, Status, When, Worker, caller::Caller};
use crate::{
    base::{clock::Clock, error::Error, panics::locked},
    store::{Store, StoreError, StoreErrorKind, open_patiently},
};

/// The scheduler with this name on `store`. All processes that give both alike share its keys.
///
/// A name has 1 to 64 ASCII letters, digits, `_`, `.` and `-`. Nothing happens until a method is awaited.
pub fn scheduler(store: impl Store, name: &str) -> Scheduler {
    let find = |()| store.scheduler_rows(name).ok_or_else(|| no_scheduler_rows("scheduler_rows"));
    Scheduler(Arc::new(Shared {
        name: name.into(),
        rows: check_scheduler_name(name).and_then(find),
        opening: Mutex::default(),
        caller: Mutex::default(),
        #[cfg(feature = "postgres")]
        has_mailed: false.into(),
        nudges: watch::Sender::new(()),
    }))
}

/// Wakes, schedules and runs the keys of one [`scheduler`](scheduler()). Keep one, since its clones' calls share their requests.
///
/// A method fails with [`Error::Setting`] if an argument is wrong, and has then stored nothing. It fails with
/// [`Error::Store`] if the store has failed for five seconds. Calling it again is always safe.
#[derive(Clone)]
pub struct Scheduler(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub name: Arc<str>,
    rows: Result<Arc<dyn Store>, InvalidSetting>,
    /// The calls that come during an opening share its result.
    opening: Mutex<Arc<OnceCell<Result<(), StoreError>>>>,
    caller: Mutex<Option<Caller>>,
    /// Whether the last order in a transaction got through.
    #[cfg(feature = "postgres")]
    pub has_mailed: std::sync::atomic::AtomicBool,
    /// For the workers of this process.
    pub nudges: watch::Sender<()>,
}

impl Scheduler {
    /// Makes each key run soon, and creates one that does not exist. Wakes before a run merge, and one during a run
    /// causes one more.
    pub async fn wake(&self, keys: impl Keys) -> Result<(), Error> {
        self.order(Order::Wake(keys.into_keys())).await.map(drop)
    }

    /// Sets or replaces each key's one timer. The same `when` again changes nothing, so call it at every start.
    pub async fn schedule(&self, keys: impl Keys, when: When) -> Result<(), Error> {
        self.order(Order::Schedule { keys: keys.into_keys(), when }).await.map(drop)
    }

    /// Drops each key's timer, and keeps its cursor. Like the next four, it returns how many of the keys exist.
    pub async fn unschedule(&self, keys: impl Keys) -> Result<u32, Error> {
        self.count(Order::Unschedule(keys.into_keys())).await
    }

    /// Winds each key's run up, waits for its end, and deletes the key. In its own handler use [`Run::remove`](super::Run::remove).
    pub async fn remove(&self, keys: impl Keys) -> Result<u32, Error> {
        self.count(Order::Remove(keys.into_keys())).await
    }

    /// Winds each key's run up, and waits for its end. Its wakes and its timer are kept until it is resumed.
    pub async fn pause(&self, keys: impl Keys) -> Result<u32, Error> {
        self.count(Order::Pause(keys.into_keys())).await
    }

    /// Lets each key run now, if it is paused, given up or backing off. Its attempts start again.
    pub async fn resume(&self, keys: impl Keys) -> Result<u32, Error> {
        self.count(Order::Resume(keys.into_keys())).await
    }

    /// Winds the key's run up, replaces its cursor, and wakes it.
    pub async fn rewind(&self, key: impl Into<String>, cursor: Option<&str>) -> Result<u32, Error> {
        self.count(Order::Rewind { key: key.into(), cursor: cursor.map(Into::into) }).await
    }

    /// The key as it is now, if it exists.
    pub async fn get(&self, key: impl Into<String>) -> Result<Option<KeyInfo>, Error> {
        let Outcome::Key(info) = self.order(Order::Get(key.into())).await? else { unreachable!("a get finds a key") };
        Ok(info.map(|info| *info))
    }

    /// Why the key has not run, and what to do.
    pub async fn why(&self, key: impl Into<String>) -> Result<Why, Error> {
        let Outcome::Why(why) = self.order(Order::Why(key.into())).await? else { unreachable!("it has asked why") };
        Ok(*why)
    }

    /// Counts the keys that are not asleep, and says what is wrong.
    pub async fn status(&self) -> Result<Status, Error> {
        let Outcome::Status(status) = self.order(Order::Status).await? else {
            unreachable!("it has asked for a status")
        };
        Ok(*status)
    }

    /// Sets up a worker that runs the keys.
    pub fn worker(&self) -> Worker {
        Worker::new(self.clone())
    }

    /// A part for your own `TransactWriteItems`, which wakes `key` if that succeeds. It conflicts with nothing.
    #[cfg(feature = "dynamodb")]
    pub async fn wake_item(&self, key: impl Into<String>) -> Result<aws_sdk_dynamodb::types::TransactWriteItem, Error> {
        let invalid = |words: &str| StoreError::new(StoreErrorKind::Invalid, words);
        let calls = self.rows()?.as_dynamodb().ok_or_else(|| invalid("only a scheduler on DynamoDB has items"))?;
        let Outcome::Row(row) = self.order(Order::WakeRow(key.into())).await? else {
            unreachable!("it has asked for a row")
        };
        Ok(crate::store::dynamodb::put_item(calls.table(), &row))
    }

    pub(crate) fn rows(&self) -> Result<&Arc<dyn Store>, Error> {
        self.0.rows.as_ref().map_err(|error| error.clone().into())
    }

    async fn count(&self, order: Order) -> Result<u32, Error> {
        Ok(if let Outcome::Found(count) = self.order(order).await? { count } else { 0 })
    }

    async fn order(&self, order: Order) -> Result<Outcome, Error> {
        let rows = self.rows()?;
        order.check(Clock::start().now().wall)?;
        self.open(Duration::from_millis(PATIENCE_MS)).await?;
        let outcome = {
            let mut caller = locked(&self.0.caller);
            caller.take_if(|caller| caller.has_ended());
            caller.get_or_insert_with(|| Caller::start(rows.clone(), self.0.nudges.clone())).order(order)
        };
        match outcome.await {
            Ok(Outcome::Refused(error)) => Err(error.into()),
            Ok(Outcome::Failed(error)) => {
                if error.kind == StoreErrorKind::MissingTable {
                    self.forget_opening();
                }
                Err(error.into())
            }
            Ok(outcome) => Ok(outcome),
            Err(_) => Err(StoreError::new(StoreErrorKind::Unavailable, "the runtime is shutting down").into()),
        }
    }

    /// The next opening makes the table again.
    pub(crate) fn forget_opening(&self) {
        *locked(&self.0.opening) = Arc::default();
    }

    /// Opens the rows once. A store that is away is tried for `wait`.
    pub(crate) async fn open(&self, wait: Duration) -> Result<(), Error> {
        let (rows, opening) = (self.rows()?, locked(&self.0.opening).clone());
        let result = opening.get_or_init(|| open_patiently(|| rows.open(), Some(wait), false)).await.clone();
        let mut latest = locked(&self.0.opening);
        if result.is_err() && Arc::ptr_eq(&latest, &opening) {
            *latest = Arc::default();
        }
        Ok(result?)
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Scheduler").field("name", &self.0.name).finish_non_exhaustive()
    }
}
