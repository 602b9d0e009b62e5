//! Compiles tilekiln kernels to binaries and manifests, from a build script or a program.
