//! The `tilekiln` program.

fn main() {}
