//! One hold on one row. Its progress is judged and written by the code that a worker uses.

use crate::{
    Now,
    base::{EndReason, Id, InvalidSetting, SaveError},
    hold::{Grant, Progress, progress::PendingProgress},
    lease::{Lease, attribute::CURSOR, decode, writes},
    scheduler::worker::NO_FINISH,
    store::{Outcome, Row, Value, Write, apply},
};

/// The id of every such hold. A worker's begin at 1.
pub const TEST_HOLD: Id = 0;
/// Later than any test runs, on either clock.
const NEVER: Now = Now { monotonic: 1 << 38, wall: 1 << 45 };

/// A hold that never runs out by itself.
#[derive(Debug)]
pub struct TestHold {
    row: Row,
    progress: PendingProgress,
    is_run: bool,
    /// What a handler starts with.
    pub grant: Grant,
    /// Each checkpoint that changed the row, in order.
    pub checkpoints: Vec<String>,
    /// Why it is over, once it is.
    pub ended: Option<EndReason>,
}

fn written(row: Option<&Row>, write: &Write) -> Option<(Row, Lease)> {
    let Ok(Outcome::Applied(Some(row))) = apply(row, write) else { return None };
    decode(&row).ok()?.map(|lease| (row, lease))
}

impl TestHold {
    /// A hold on `key` that resumes from `cursor`.
    pub fn new(key: &str, cursor: Option<&str>, is_shard: bool) -> Result<TestHold, InvalidSetting> {
        let create = writes::create(key, 1, &[]);
        let create = match cursor {
            _ if is_shard => create.remove(CURSOR),
            Some(cursor) => create.set(CURSOR, Value::text(cursor)),
            None => create,
        };
        let (row, lease) =
            written(None, &create).ok_or(InvalidSetting("the key or the cursor cannot be stored".into()))?;
        let grant = Grant {
            hold: TEST_HOLD,
            key: key.into(),
            token: 1,
            cursor: lease.checkpoint(),
            is_shard,
            prepared: None,
            until: NEVER,
        };
        Ok(TestHold {
            row,
            progress: PendingProgress::new(&lease),
            is_run: false,
            grant,
            checkpoints: Vec::new(),
            ended: None,
        })
    }

    /// A scheduler's run, which refuses to finish.
    pub fn run(key: &str, cursor: Option<&str>) -> Result<TestHold, InvalidSetting> {
        Ok(TestHold { is_run: true, ..TestHold::new(key, cursor, false)? })
    }

    /// Stores progress, or says why it is refused.
    pub fn save(&mut self, progress: Progress) -> Result<(), SaveError> {
        if let Some(reason) = self.ended {
            return Err(SaveError { lost: Some(reason), message: reason.describe(&self.grant.key) });
        }
        let (is_checkpoint, is_finish) = (matches!(progress, Progress::Checkpoint(_)), progress == Progress::Finish);
        if is_finish && self.is_run {
            return Err(SaveError { lost: None, message: NO_FINISH.into() });
        }
        if !self.progress.record(0, progress).map_err(|message| SaveError { lost: None, message })? {
            return Ok(());
        }
        let write = self.progress.add_to(Write::to(&self.grant.key));
        let (row, lease) = written(Some(&self.row), &write).expect("progress that was accepted leaves a sound row");
        self.progress.acknowledge();
        self.row = row;
        self.checkpoints.extend(lease.checkpoint().filter(|_| is_checkpoint));
        self.ended = is_finish.then_some(EndReason::Finished);
        Ok(())
    }
}
