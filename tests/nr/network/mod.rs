//! The network against its NumPy reference. `scripts/test --long` adds the slow checks.

mod digests;
mod geometry;
mod harness;
mod limits;
