//! What a reader knows of the fleet: the rows of keys, the rows of workers, and who holds what.
//! It may use `lease` and the layers below that.

pub mod directory;
mod follower;
pub(crate) mod roster;
pub(crate) mod view;

pub(crate) use follower::Follower;
