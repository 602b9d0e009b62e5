//! tilekiln's built-in kernels.
