//! Who holds one key, from its row and its holder's.

use super::{Error, table::judge, watch::TableWatch};
use crate::{
    base::json::RawObject,
    fleet::{directory::Holder, roster::row::WorkerRow},
    lease::{Lease, decode::decode_text, marked},
    store::Request,
};

impl TableWatch {
    /// `None` if there is no row.
    pub async fn read_lease(&self, key: &str) -> Result<Option<Lease>, Error> {
        let row = self.get(Request::Get { key: key.to_owned() }).await?;
        let lease = row.and_then(|row| judge(decode_text(row.as_str()))).transpose();
        lease.map_err(|problem| Error::Refused(problem.to_string()))
    }

    /// It does not wait to see whether the holder is alive.
    pub async fn holder(&self, key: &str) -> Result<Option<Holder>, Error> {
        let Some(lease) = self.read_lease(key).await? else { return Ok(None) };
        let Some(id) = lease.holder().filter(|_| !lease.is_finished()) else { return Ok(None) };
        if marked::duration_of(id).is_none() || !self.settings.worker_rows {
            return Ok(Some(Holder::new(id, None)));
        }
        let row = self.get(Request::Get { key: id.to_owned() }.on_workers()).await?;
        let item = row.as_ref().and_then(|row| RawObject::parse(row.as_str()).ok());
        let worker = item.as_ref().and_then(WorkerRow::decode).filter(|worker| !worker.is_dead);
        Ok(worker.map(|worker| Holder::new(id, Some(&worker.presence))))
    }
}
