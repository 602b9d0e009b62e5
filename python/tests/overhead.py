"""A benchmark: what a call costs beyond its launch, on the smallest tensors.

With TILEKILN_CUDA_DRIVER set, it also times the path with no copy on that driver.
"""

import os
import statistics
import time

import tilekiln
import torch
from support import AXPY, NETWORK, integers, network_weights, saved

CALLS, ROUNDS = 500, 11


def measure(title, layer, **arguments):
    def one_round():
        start = time.perf_counter() - layer._native.launch_seconds
        for _ in range(CALLS):
            layer(**arguments)
        return (time.perf_counter() - layer._native.launch_seconds - start) / CALLS

    print(f"{title}: {statistics.median(one_round() for _ in range(ROUNDS)) * 1e6:.1f} µs")


x, tokens = integers(4, 8), integers(1, 4, 16, dtype="f2")
kernel, plan = saved("axpy.toml", AXPY), saved("net.toml", NETWORK)
for library, make in [("NumPy", lambda it: it), ("PyTorch", torch.from_numpy)]:
    measure(f"kernel, {library}, cpu", tilekiln.load(kernel, "cpu"), x=make(x), y=make(x), a=2.0)
    measure(f"plan, {library}, cpu", tilekiln.load(plan, "cpu", network_weights()), x=make(tokens))
if "TILEKILN_CUDA_DRIVER" in os.environ:
    import stand_in

    layer = tilekiln.load(kernel, "cuda")
    own = layer(x=stand_in.Array(x), y=stand_in.Array(x), a=1.0)
    measure("kernel, its own tensors, cuda", layer, x=own, y=own, a=2.0)
