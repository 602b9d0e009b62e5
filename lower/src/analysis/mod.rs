//! Facts that several passes, or the search, work out from a kernel. None changes it.

pub mod graph;
pub mod pressure;
mod products;
pub mod tilings;
