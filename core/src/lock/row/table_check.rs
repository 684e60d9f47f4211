//! A table is scanned once in its life, before its first lock is created.

use crate::{
    lease::{
        attribute::{ENTITY_TYPE, LOCK_PREFIX},
        lock::ENTITY,
        page::read_page,
        sighting::Seen,
    },
    store::{Page, Reply, Request, StoreError, Value, Write},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TableCheck {
    ReadMark,
    Scan,
    Mark,
}

impl TableCheck {
    pub fn request(self) -> Request {
        match self {
            TableCheck::ReadMark => Request::Get { key: LOCK_PREFIX.to_owned() },
            TableCheck::Scan => Request::Scan { after: None },
            TableCheck::Mark => Request::Write(Write::to(LOCK_PREFIX).set(ENTITY_TYPE, Value::text(ENTITY))),
        }
    }

    /// `None` once the table has passed.
    pub fn next(self, reply: &Reply) -> Result<Option<TableCheck>, StoreError> {
        match (self, reply) {
            (TableCheck::ReadMark, Reply::Missing) => Ok(Some(TableCheck::Scan)),
            (TableCheck::Scan, Reply::Page(page)) => check_page(page).map(|()| Some(TableCheck::Mark)),
            _ => Ok(None),
        }
    }
}

/// Refuses a DynamoDB table that holds shards. KCL may scan it, and cannot pass a lock's row by.
fn check_page(page: &Page) -> Result<(), StoreError> {
    let mut has_leases = false;
    if let Page::Dynamodb(_) = page {
        read_page(page, &mut |row| {
            has_leases |= match row {
                Seen::Lease(lease) => lease.is_shard,
                Seen::Other(key) => !key.starts_with(LOCK_PREFIX),
                Seen::Bad(_) => false,
            }
        })?;
    }
    match has_leases {
        false => Ok(()),
        true => Err(StoreError::invalid(
            "this table holds leases of shards, and a lock's row would stop any KCL worker that scans it; name another table \
             for locks and elections, and it will be created",
        )),
    }
}
