//! The NR network and what surrounds it.

mod command;
mod dependencies;
mod files;
mod folder;
mod image;
mod network;
mod session;
mod usage;
mod weights;
