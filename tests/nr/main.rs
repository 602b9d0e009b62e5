//! The NR network and what surrounds it.

mod command;
mod image;
mod network;
mod session;
mod weights;
