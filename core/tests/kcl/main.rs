//! A worker beside KCL, and the lease taker, against modelled tables in virtual time.

mod membership;
mod taker;
mod world;
