//! The worker, with keys or with streams. It may use `stream`, `monitor` and the layers below those.

#[cfg(feature = "_streams")]
pub(crate) mod consume;
pub(crate) mod holds;
pub(crate) mod host;
#[cfg(feature = "_streams")]
pub(crate) mod reading;
pub(crate) mod share;
