//! The NR network and what surrounds it.

mod weights;
