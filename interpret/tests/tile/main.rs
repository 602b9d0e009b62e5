//! The tile IR's interpreter, expansion, verifier and text form, against known values.

mod arithmetic;
mod control;
mod harness;
mod memory;
mod products;
mod shortcuts;
mod text;
mod transcendentals;
mod verifier;
mod vocabulary;
