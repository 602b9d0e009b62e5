"""Triton as a peer: its forms of our kernels, and what compiles, runs and checks them."""
