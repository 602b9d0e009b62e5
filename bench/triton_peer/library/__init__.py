"""Twins of the kernels in kernels/src/library, file for file."""
