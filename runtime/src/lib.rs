//! Runs tilekiln kernels on the CPU and through Vulkan, CUDA and HIP.
