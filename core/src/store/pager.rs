//! Going through a table page by page.

use super::{Page, Reply, Request, StoreError};

/// Where a scan goes on. After its last page it is at the start again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pager {
    after: Option<String>,
}

impl Pager {
    pub fn is_at_start(&self) -> bool {
        self.after.is_none()
    }

    pub fn after(&self) -> Option<&str> {
        self.after.as_deref()
    }

    pub fn request(&self) -> Request {
        Request::Scan { after: self.after.clone() }
    }

    /// Takes in a reply, whose page `read` reads. Returns whether that was the last. After an error it stays where it is.
    pub fn receive(
        &mut self,
        reply: &Reply,
        read: impl FnOnce(&Page) -> Result<Option<String>, StoreError>,
    ) -> Result<bool, StoreError> {
        match reply {
            Reply::Page(page) => self.advance(read(page)?),
            Reply::Failed(error) => Err(error.clone()),
            _ => Err(StoreError::invalid("the store answered a scan with something other than a page")),
        }
    }

    /// The same, given where the next page starts.
    pub fn advance(&mut self, next: Option<String>) -> Result<bool, StoreError> {
        if next.is_some() && next == self.after {
            return Err(StoreError::invalid("the store's scan does not advance: a page's `next` equals its `after`"));
        }
        self.after = next;
        Ok(self.is_at_start())
    }
}
