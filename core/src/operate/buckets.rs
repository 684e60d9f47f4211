//! Looking text up in buckets, and changing their number.

use super::{Change, ChangeOutcome, Changes, Error, watch::TableWatch};
use crate::{
    base::text::{Escaped, count},
    fleet::directory::{Buckets, FIRST_BUCKET, Holder, bucket_number, buckets},
    store::Request,
};

fn checked(count: u64) -> Result<Buckets, Error> {
    buckets(count).map_err(|error| Error::Invalid(error.to_string()))
}

impl TableWatch {
    async fn stated_buckets(&self) -> Result<u32, Error> {
        Ok(self.read_lease(FIRST_BUCKET).await?.map_or(0, |lease| lease.placement.buckets))
    }

    pub async fn holder_in(&self, count: u64, text: &str) -> Result<Option<Holder>, Error> {
        let buckets = checked(count)?;
        buckets.check(self.stated_buckets().await?).map_err(|error| Error::Refused(error.message))?;
        self.holder(&buckets.key_of(text)).await
    }

    pub async fn rebucket(&mut self, number: u64) -> Result<Changes, Error> {
        let buckets = checked(number)?;
        let mut change = Change::of(self.find(FIRST_BUCKET)?);
        let stated = self.stated_buckets().await?;
        (change.from, change.to) = ((stated > 0).then(|| stated.to_string()), Some(number.to_string()));
        if u64::from(stated) == number {
            (change.outcome, change.message) = (ChangeOutcome::Unchanged, Some("it has that number already".into()));
            return Ok(self.sum_up(vec![change], Vec::new()));
        }
        if let Some(id) = self.live_holder(|lease, _| bucket_number(&lease.key).is_some()).await? {
            return Err(Error::Refused(format!("the worker {id:?} holds a bucket; stop the whole fleet first")));
        }
        if self.settings.execute {
            // A reply can be lost, so the row says how it went.
            let written = self.ask(Request::Write(buckets.state_instead_of(stated)), true).await;
            match (self.stated_buckets().await, written) {
                (Ok(now), _) if u64::from(now) == number => change.outcome = ChangeOutcome::Changed,
                (Err(error), _) | (_, Err(error)) => change.fail(Escaped(error)),
                _ => change.fail("someone else has changed the number meanwhile"),
            }
            self.announce(vec![FIRST_BUCKET.into()]).await;
        }
        let mut notes = vec!["Some texts move to another bucket, and each bucket keeps its checkpoint.".to_owned()];
        let spare = self.table.leases.keys().filter(|key| bucket_number(key) >= Some(number)).count();
        if spare > 0 {
            let rows = count(spare, "row");
            notes.push(format!("That leaves {rows} from bucket-{number} on unused; `leasekit remove` deletes one."));
        }
        Ok(self.sum_up(vec![change], notes))
    }
}
