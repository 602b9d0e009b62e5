//! The commands that only this program has: their options, and their `execute`.

pub mod bench;
pub mod driver_stats;
pub mod export;
pub mod inspect;
pub mod nr;
