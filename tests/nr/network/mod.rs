//! The network against its NumPy reference. `TILEKILN_LONG=1` adds the checks that take minutes.

mod digests;
mod harness;
mod limits;
mod plan;
