//! The network against its NumPy reference. `scripts/test --long` adds the slow checks.

mod digests;
mod harness;
mod limits;
mod plan;
