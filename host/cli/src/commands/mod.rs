//! One file per subcommand.

pub mod completions;
pub mod conform;
pub mod consume;
pub mod elect;
mod job;
pub mod lock;
pub mod once;
pub mod plan;
pub mod run;
pub mod schedule;
pub mod schema;
mod turn;
pub mod work;
