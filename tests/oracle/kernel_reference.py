"""Writes inputs and NumPy's answer for one of the general kernels, as `tilekiln run` names them.

Usage: kernel_reference.py FOLDER KERNEL SIZE...
"""

import sys
from pathlib import Path

import numpy as np
from rr_oracle import E4M3, encode, q8

random = np.random.default_rng(7)


def halves(*shape, scale=1.0):
    return (scale * random.standard_normal(shape)).astype(np.float16)


def wide(x):
    return (E4M3[x] if x.dtype == np.uint8 else x).astype(np.float64)


def matmul_f16(m, k, n, store=lambda x: x):
    a, b = store(halves(m, k)), store(halves(k, n))
    return {"a": a, "b": b}, {"c": (wide(a) @ wide(b)).astype(np.float16)}


def matmul_e4m3(m, k, n):
    return matmul_f16(m, k, n, store=encode)


def mlp(width, tokens):
    x, bias = encode(halves(tokens, width)), halves(4 * width, scale=0.3)
    up = encode(halves(width, 4 * width, scale=width**-0.5))
    down = encode(halves(4 * width, width, scale=0.5 * width**-0.5))
    hidden = q8(np.maximum(wide(x) @ wide(up) + wide(bias), 0))
    out = encode(wide(hidden) @ wide(down) + wide(x))
    return {"x": x, "up": up, "bias": bias, "down": down}, {"out": out}


def attention(heads, queries, keys):
    q, k, v = halves(heads, queries, 64), halves(heads, keys, 64), halves(heads, keys, 64)
    shares = np.exp(wide(q) @ wide(k).swapaxes(1, 2) / 8)
    total = shares.sum(axis=2, keepdims=True) if keys else 1
    return {"q": q, "k": k, "v": v}, {"out": (shares @ wide(v) / total).astype(np.float16)}


KERNELS = {
    "matmul_f16": matmul_f16,
    "matmul_e4m3": matmul_e4m3,
    "mlp_64": lambda tokens: mlp(64, tokens),
    "mlp_256": lambda tokens: mlp(256, tokens),
    "attention": attention,
}

if __name__ == "__main__":
    inputs, outputs = KERNELS[sys.argv[2]](*map(int, sys.argv[3:]))
    for prefix, arrays in (("in", inputs), ("out", outputs)):
        for name, array in arrays.items():
            np.save(Path(sys.argv[1]) / f"{prefix}_{name}.npy", array)
