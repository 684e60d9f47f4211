//! The machine that carries out an application's orders: waking, scheduling, removing and reading keys.

mod key_info;
mod letters;
mod message;
mod status;
mod why;

use std::collections::{BTreeMap, VecDeque};

pub use key_info::{KeyInfo, KeyState, LastRun};
pub use letters::{Letters, Look, letters};
pub use message::{Action, Input, Order, Outcome};
use status::Survey;
pub use status::{Entry, Finding, Group, Status};

use super::{
    StoreKind,
    editor::{Edit, Edited, Editor},
    port::{Port, Purpose, Receipt},
    row::{Lane, OWED_AT, REVISION, WAKES},
    timer::Timer,
};
use crate::{
    Millis, Now,
    base::{
        Id, InvalidSetting, Machine, Step,
        hash::Rng,
        limits::{MAX_CURSOR_BYTES, MAX_KEYS},
        setting::key_fault,
    },
    store::{
        self, Reply, Row, StoreError, Value, Write,
        listing::{LANE, LOOK_AT},
    },
};

const REQUEST_TIMEOUT_MS: Millis = 10_000;
/// For how long a store may fail before the orders do. A restart is often over by then.
pub const PATIENCE_MS: Millis = 5_000;
const SYNC_RETRY_MS: Millis = 250;
/// How old a reading of the store's time may be for a wake, where it only decides the order, and for anything else.
const WAKE_READING_MS: Millis = 60_000;
const READING_MS: Millis = 1_000;
/// An order with more keys waits for smaller ones.
const MOST_URGENT_KEYS: usize = 10;

/// An order that is known to be sound, and has not been started.
#[derive(Debug)]
struct Admitted {
    call: Id,
    order: Order,
    timer: Option<Timer>,
    /// Whether the store's time has been read since it came.
    is_synced: bool,
}

#[derive(Debug)]
enum Progress {
    Admitted,
    Editing {
        left: usize,
        found: u32,
    },
    /// It reads this key, to say why it has not run.
    Explaining(String),
    Surveying(Box<Survey>),
}

/// One scheduler's orders, from one process.
#[derive(Debug)]
pub struct Caller {
    port: Port,
    editor: Editor,
    /// They start in order, so that the last timer that was set for a key stays.
    admitted: VecDeque<Admitted>,
    /// Every order that is not done, with when it came.
    calls: BTreeMap<Id, (Millis, Progress)>,
    /// How many of the admitted orders the reading of the time that is under way is for.
    syncing: Option<usize>,
    sync_at: Millis,
    /// When the first request left that has failed since one was answered.
    failing_since: Option<Millis>,
    actions: Vec<Action>,
}

fn check_keys(keys: &[String]) -> Result<(), InvalidSetting> {
    if keys.len() > MAX_KEYS {
        return Err(InvalidSetting(format!("there are {} keys; give at most {MAX_KEYS} in one call", keys.len())));
    }
    match keys.iter().enumerate().find_map(|(index, key)| Some((index, key_fault(key)?))) {
        Some((index, fault)) if keys.len() > 1 => Err(InvalidSetting(format!("at index {index}, {fault}"))),
        Some((_, fault)) => Err(InvalidSetting(fault)),
        None => Ok(()),
    }
}

impl Order {
    fn keys(&self) -> &[String] {
        match self {
            Order::Wake(keys) | Order::Unschedule(keys) | Order::Remove(keys) => keys,
            Order::Pause(keys) | Order::Resume(keys) => keys,
            Order::Schedule { keys, .. } => keys,
            Order::Rewind { key, .. } | Order::Get(key) | Order::Why(key) | Order::WakeRow(key) => {
                std::slice::from_ref(key)
            }
            Order::Status => &[],
        }
    }

    /// Refuses one that is wrong, so that a host need not open the store for it.
    pub fn check(&self, wall: Millis) -> Result<(), InvalidSetting> {
        self.checked_timer(wall).map(drop)
    }

    fn checked_timer(&self, wall: Millis) -> Result<Option<Timer>, InvalidSetting> {
        check_keys(self.keys())?;
        match self {
            Order::Rewind { cursor: Some(cursor), .. } if cursor.len() > MAX_CURSOR_BYTES => {
                Err(InvalidSetting(format!("the cursor has {} bytes; keep it to {MAX_CURSOR_BYTES}", cursor.len())))
            }
            Order::Schedule { when, .. } => Timer::new(when, wall).map(Some),
            _ => Ok(None),
        }
    }
}

impl Caller {
    /// `seed` must be random, and new at every start.
    pub fn new(kind: StoreKind, seed: u64) -> Caller {
        Caller {
            // One bulk call at a time keeps the orders in order.
            port: Port::new(kind, REQUEST_TIMEOUT_MS, 1, Rng(seed)),
            editor: Editor::default(),
            admitted: VecDeque::new(),
            calls: BTreeMap::new(),
            syncing: None,
            sync_at: 0,
            failing_since: None,
            actions: Vec::new(),
        }
    }

    fn admit(&mut self, call: Id, order: Order) {
        match order.checked_timer(self.port.now.wall) {
            Ok(timer) => {
                self.calls.insert(call, (self.port.now.monotonic, Progress::Admitted));
                self.admitted.push_back(Admitted { call, order, timer, is_synced: false });
            }
            Err(error) => self.actions.push(Action::Done { call, outcome: Outcome::Refused(error) }),
        }
    }

    fn finish(&mut self, call: Id, outcome: Outcome) {
        if self.calls.remove(&call).is_some() {
            self.actions.push(Action::Done { call, outcome });
        }
    }

    /// Whether an order must first read the store's time, or have PostgreSQL's inbox delivered.
    fn needs_sync(&self, Admitted { order, timer, is_synced, .. }: &Admitted) -> bool {
        let has_bulk = self.port.has_bulk();
        match order {
            _ if *is_synced => false,
            Order::WakeRow(_) => false,
            Order::Wake(_) => !has_bulk && !self.port.has_read_time_within(WAKE_READING_MS),
            _ if matches!(timer, Some(Timer::At(_))) => false,
            _ => (has_bulk && timer.is_none()) || !self.port.has_read_time_within(READING_MS),
        }
    }

    fn start_orders(&mut self) {
        while let Some(next) = self.admitted.front() {
            let is_wanted = self.calls.contains_key(&next.call);
            if is_wanted && self.needs_sync(next) {
                if self.syncing.is_none() && self.sync_at <= self.port.now.monotonic {
                    self.syncing = Some(self.admitted.len());
                    self.port.sync();
                }
                return;
            }
            let bounds = self.port.time_bounds();
            let first_at = match next.timer.as_ref().filter(|_| is_wanted) {
                Some(timer) => self.port.with_zone(timer, |zone| timer.first(bounds, zone)),
                None => Some(Ok(None)),
            };
            let Some(first_at) = first_at else { return };
            let Admitted { call, order, timer, .. } = self.admitted.pop_front().expect("it was just looked at");
            self.syncing = self.syncing.map(|count| count.saturating_sub(1));
            match first_at {
                _ if !is_wanted => {}
                Ok(first_at) => self.start(call, order, timer.map(|timer| timer.to_stored()).zip(first_at)),
                Err(error) => self.finish(call, Outcome::Refused(error)),
            }
        }
    }

    fn start(&mut self, call: Id, order: Order, timer: Option<(String, Millis)>) {
        let timer = timer.as_ref().map(|(timer, at)| (&**timer, *at));
        let edit = match (&order, timer) {
            (Order::WakeRow(key), _) => {
                let row = self.wake_row(key);
                return self.finish(call, Outcome::Row(row));
            }
            (Order::Status, _) => {
                let survey = Survey::start(call, &mut self.port);
                return self.set_progress(call, Progress::Surveying(Box::new(survey)));
            }
            _ if order.keys().is_empty() => return self.finish(call, Outcome::Found(0)),
            (Order::Schedule { .. }, Some((timer, first_at))) => Edit::Schedule(timer.into(), first_at),
            (Order::Schedule { .. } | Order::Unschedule(_), _) => Edit::Unschedule,
            (Order::Wake(_), _) => Edit::Wake,
            (Order::Remove(_), _) => Edit::Remove,
            (Order::Pause(_), _) => Edit::Pause,
            (Order::Resume(_), _) => Edit::Resume,
            (Order::Rewind { cursor, .. }, _) => Edit::Rewind(cursor.clone()),
            (Order::Get(_), _) => Edit::Get,
            (Order::Why(key), _) => {
                self.editor.add(key, Edit::Get, call, true);
                return self.set_progress(call, Progress::Explaining(key.clone()));
            }
        };
        let keys = order.keys();
        for key in keys {
            self.editor.add(key, edit.clone(), call, keys.len() <= MOST_URGENT_KEYS);
        }
        self.set_progress(call, Progress::Editing { left: keys.len(), found: 0 });
    }

    fn set_progress(&mut self, call: Id, progress: Progress) {
        self.calls.entry(call).and_modify(|(_, former)| *former = progress);
    }

    /// It has a key of its own, so that the transaction that puts it conflicts with nothing.
    fn wake_row(&mut self, key: &str) -> Row {
        let name = format!("wake:{}{}", self.port.new_revision(), self.port.new_revision());
        let write = Write::to(&name).set(WAKES, Value::text(key)).set(REVISION, Value::text(&name));
        let write = write.set(LANE, Lane::Waiting.value_for(&name, self.port.shards())).set(LOOK_AT, Value::number(0));
        // Only a status goes by this time, so the caller's own clock will do.
        let write = write.set(OWED_AT, Value::number(self.port.time()));
        match store::apply(None, &write) {
            Ok(store::Outcome::Applied(Some(row))) => row,
            _ => unreachable!("a write without conditions is applied"),
        }
    }

    fn receive(&mut self, Receipt { purpose, sent_at, reply }: Receipt) {
        let error = if let Reply::Failed(error) = &reply { Some(error.clone()) } else { None };
        self.failing_since = error.as_ref().map(|_| self.failing_since.unwrap_or(sent_at.monotonic));
        match (purpose, reply) {
            (Purpose::Edit(key), reply) => self.editor.receive(key, reply, &mut self.port),
            (Purpose::Sync, _) => self.synced(error.as_ref()),
            (Purpose::Order(call, index), Reply::Listed(listed)) => {
                let Some((_, Progress::Surveying(survey))) = self.calls.get_mut(&call) else { return };
                if let Some(status) = survey.receive(index, listed, &mut self.port) {
                    self.finish(call, Outcome::Status(Box::new(status)));
                }
            }
            (Purpose::Order(call, _), _) => {
                let unfit = || StoreError::invalid("the store answered a listing with something else");
                self.finish(call, Outcome::Failed(error.clone().unwrap_or_else(unfit)));
            }
            _ => {}
        }
        if let Some((error, since)) = error.zip(self.failing_since) {
            let has_waited = |came_at: Millis| self.port.now.monotonic >= came_at.max(since) + PATIENCE_MS;
            let calls = self.calls.iter().filter(|(_, (came_at, _))| has_waited(*came_at));
            for call in calls.map(|(call, _)| *call).collect::<Vec<_>>() {
                self.finish(call, Outcome::Failed(error.clone()));
            }
        }
    }

    fn synced(&mut self, error: Option<&StoreError>) {
        let count = self.syncing.take().unwrap_or(0);
        match error {
            None => self.admitted.iter_mut().take(count).for_each(|admitted| admitted.is_synced = true),
            Some(error) if error.is_transient() => self.sync_at = self.port.now.monotonic + SYNC_RETRY_MS,
            Some(error) => {
                for call in self.admitted.iter().map(|admitted| admitted.call).collect::<Vec<_>>() {
                    self.finish(call, Outcome::Failed(error.clone()));
                }
            }
        }
    }

    fn edited(&mut self, Edited { calls, edit, was_found, result }: Edited) {
        for call in calls {
            if let Some((_, Progress::Explaining(key))) = self.calls.get(&call) {
                let explain = |row| Outcome::Why(Box::new(why::why(key, row, self.port.time())));
                self.finish(call, result.clone().map_or_else(Outcome::Failed, explain));
                continue;
            }
            let Some((_, Progress::Editing { left, found })) = self.calls.get_mut(&call) else { continue };
            let creates = matches!(edit, Edit::Wake | Edit::Place | Edit::Schedule(..));
            (*left, *found) = (*left - 1, *found + u32::from(was_found || creates));
            let outcome = match (&result, &edit) {
                (Err(error), _) => Outcome::Failed(error.clone()),
                (Ok(row), Edit::Get) => {
                    Outcome::Key(row.clone().and_then(|row| KeyInfo::of(row, self.port.time())).map(Box::new))
                }
                _ if *left > 0 => continue,
                _ => Outcome::Found(*found),
            };
            self.finish(call, outcome);
        }
    }
}

impl Machine for Caller {
    type Input = Input;
    type Action = Action;

    fn step(&mut self, now: Now, input: Input) -> Step<Action> {
        self.port.now = now;
        let mut receipts = match input {
            Input::Tick => Vec::new(),
            Input::Order { call, order } => {
                self.admit(call, order);
                Vec::new()
            }
            Input::Answered { id, answer } => self.port.receive(id, answer),
        };
        receipts.extend(self.port.pass_time());
        for receipt in receipts {
            self.receive(receipt);
        }
        let edits = std::mem::take(&mut self.editor.done);
        if edits.iter().any(|it| !matches!(it.edit, Edit::Get | Edit::Unschedule | Edit::Remove | Edit::Pause)) {
            self.actions.push(Action::Nudge);
        }
        for edited in edits {
            self.edited(edited);
        }
        self.start_orders();
        self.editor.send(&mut self.port, |call| self.calls.contains_key(&call));
        if self.calls.is_empty() {
            // What is left belongs to orders that have failed, and must not keep the process alive.
            self.port.abandon();
            (self.editor, self.syncing, self.failing_since) = (Editor::default(), None, None);
        }
        self.port.flush();

        let mut actions = std::mem::take(&mut self.actions);
        let to_action =
            |(id, call): (Id, Option<_>)| call.map_or(Action::Cancel { id }, |call| Action::Call { id, call });
        actions.extend(self.port.outgoing.drain(..).map(to_action));
        let retry_at = Some(self.sync_at).filter(|at| *at > now.monotonic);
        let due = [self.port.times_out_at(), self.editor.wake_at(), retry_at].into_iter().flatten().min();
        Step { actions, wake_at: (!self.calls.is_empty()).then(|| due.unwrap_or(now.monotonic + REQUEST_TIMEOUT_MS)) }
    }
}
