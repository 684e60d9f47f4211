//! A hold and a batch that a test controls.

use std::sync::{Arc, Mutex, OnceLock, Weak};

use leasekit_core::{
    base::{EndReason, WindUpReason},
    stream::{Delivery, LastBatch},
    testing::{self as core, MemoryStream},
    worker::Input,
};

use crate::{
    base::{
        clock::Clock,
        driver::{Inbox, Message},
        error::LeaseLost,
        panics::locked,
    },
    hold::Hold,
    stream::Batch,
};

/// A [`Hold`] for a handler, and what the handler has stored with it. It never runs out by itself.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let test = leasekit::testing::TestHold::new("tenant-a", Some("page-3"));
/// let hold = test.hold();
/// hold.checkpoint("page-4").await.unwrap();
/// test.lose();
/// assert!(hold.checkpoint("page-5").await.is_err());
/// assert_eq!(test.checkpoints(), ["page-4"]);
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct TestHold {
    row: Arc<Mutex<core::TestHold>>,
    hold: Arc<Hold>,
}

fn end(hold: &Hold, reason: EndReason) {
    hold.validity().end(LeaseLost::new(reason, reason.describe(hold.key())));
}

impl TestHold {
    /// A hold on `key` that resumes from `cursor`.
    ///
    /// # Panics
    ///
    /// If no store would take the key or the cursor.
    pub fn new(key: &str, cursor: Option<&str>) -> TestHold {
        TestHold::start(core::TestHold::new(key, cursor, false).unwrap_or_else(|error| panic!("{error}")))
    }

    pub(super) fn start(row: core::TestHold) -> TestHold {
        let (grant, row) = (row.grant.clone(), Arc::new(Mutex::new(row)));
        let own: Arc<OnceLock<Weak<Hold>>> = Arc::default();
        let (stored, held) = (row.clone(), own.clone());
        let inbox = Inbox(Box::new(move |message| {
            let Message::Ask(input, answer) = message else { return };
            let Input::Save { progress, .. } = input(0) else { return };
            let mut row = locked(&stored);
            _ = answer.send(row.save(progress).err());
            if let Some((reason, hold)) = row.ended.zip(held.get().and_then(Weak::upgrade)) {
                end(&hold, reason);
            }
        }));
        let hold = Arc::new(Hold::new(grant, true, Clock::start(), inbox));
        own.get_or_init(|| Arc::downgrade(&hold));
        TestHold { row, hold }
    }

    /// The hold, to give to a handler.
    pub fn hold(&self) -> Hold {
        (*self.hold).clone()
    }

    /// Cancels its signal, as a peer's request for the lease does. Checkpoints still work.
    pub fn wind_up(&self) {
        self.hold.validity().wind_up(WindUpReason::Handoff);
    }

    /// Ends it, as another worker's claim does. Checkpoints fail from now on.
    pub fn lose(&self) {
        let reason = *locked(&self.row).ended.get_or_insert(EndReason::Taken);
        end(&self.hold, reason);
    }

    /// The checkpoints that were stored, in order.
    pub fn checkpoints(&self) -> Vec<String> {
        locked(&self.row).checkpoints.clone()
    }

    /// Whether the key was marked as done.
    pub fn is_finished(&self) -> bool {
        locked(&self.row).ended == Some(EndReason::Finished)
    }
}

/// A [`Batch`] for a handler, and what the handler has stored with it.
#[derive(Clone, Debug)]
pub struct TestBatch {
    hold: TestHold,
    delivery: Delivery,
}

impl TestBatch {
    /// A batch of these records, each a partition key and its data.
    pub fn new<K: AsRef<str>, D: Into<Vec<u8>>>(records: impl IntoIterator<Item = (K, D)>) -> TestBatch {
        let records = records.into_iter().map(|(key, data)| (key.as_ref().to_owned(), data.into())).collect();
        let (hold, delivery) = MemoryStream::batch(records, Clock::start().now().wall);
        TestBatch { hold: TestHold::start(hold), delivery }
    }

    /// Makes it a [last batch](Batch::last). Its records then stand for those that were delivered before.
    pub fn last(mut self, why: LastBatch) -> TestBatch {
        (self.delivery.last, self.delivery.records) = (Some(why), Arc::default());
        self
    }

    /// Makes it the [attempt](Batch::attempt) with this number.
    pub fn attempt(mut self, attempt: u32) -> TestBatch {
        self.delivery.attempt = attempt;
        self
    }

    /// The batch, to give to a handler.
    pub fn batch(&self) -> Batch {
        Batch::new(self.delivery.clone(), self.hold.hold())
    }

    /// See [`TestHold::wind_up`].
    pub fn wind_up(&self) {
        self.hold.wind_up();
    }

    /// See [`TestHold::lose`].
    pub fn lose(&self) {
        self.hold.lose();
    }

    /// The sequence numbers that the handler itself has checkpointed, in order.
    pub fn checkpoints(&self) -> Vec<String> {
        self.hold.checkpoints()
    }
}
