"""Compiles one kernel of mixed arithmetic with Triton, and writes its inputs and NumPy's answers.

Usage: triton_fused.py DIRECTORY PROCESSOR...
"""

import json
import sys
from pathlib import Path

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

SIDE = 32
WARPS = 4


@triton.jit
def put(out, row: tl.constexpr, value):
    tl.store(out + row * value.numel, value.to(tl.float32))


@triton.jit
def fused(xs, ys, out, SIDE: tl.constexpr):
    at = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :]
    x, y = tl.load(xs + at), tl.load(ys + at)
    g, h = x.to(tl.float16), y.to(tl.float16)
    i, j = (x * 65536).to(tl.int32), (y * 16).to(tl.int32) | 1
    out += at
    put(out, 0, tl.div_rn(x, y))
    put(out, 1, tl.div_rn(x * 1e-37, y * 1e3))
    put(out, 2, tl.div_rn(x * 1e37, y * 1e37))
    put(out, 3, tl.div_rn(x * 1e20, y * 1e-12))
    put(out, 4, tl.sqrt_rn(tl.abs(x)))
    put(out, 5, tl.minimum(g * h, tl.abs(h)) - g)
    put(out, 6, i // j + i % j)
    put(out, 7, ((i.to(tl.int64) << 20) // j >> 22) + (i.to(tl.int64) * i >> 17))
    put(out, 8, (i.to(tl.int16) * j.to(tl.int16) >> 3) + i.to(tl.uint8).to(tl.int16))
    put(out, 9, tl.where(x < y, tl.floor(x), tl.clamp(y, -1.5, 2.5)))
    put(out, 10, tl.trans(x))
    put(out, 11, tl.cumsum(j, 1) + tl.max(j, 0)[None, :])
    put(out, 12, x.to(tl.bfloat16))
    put(out, 13, x.to(tl.float8e5))
    e = tl.exp(x - tl.max(x, 1)[:, None])
    put(out, 14, e / tl.sum(e, 1)[:, None])
    put(out, 15, tl.log(tl.abs(x) + 2) * tl.rsqrt(tl.abs(y)))


def shorten(x, bits, least_exponent):
    step = np.exp2(np.maximum(np.floor(np.log2(np.abs(x))), least_exponent) - bits)
    return np.rint(x / step) * step


def answers(x, y):
    """Each row of the output, with the relative error that it may have."""
    g, h = x.astype(np.float16), y.astype(np.float16)
    i, j = (x * 65536).astype(np.int64), (y * 16).astype(np.int64) | 1
    e = np.exp(x - x.max(1, keepdims=True))
    exact = [
        x / y,
        (x * 1e-37) / (y * 1e3),
        (x * 1e37) / (y * 1e37),
        (x * 1e20) / (y * 1e-12),
        np.sqrt(abs(x)),
        np.minimum(g * h, abs(h)) - g,
        np.trunc(i / j) + np.fmod(i, j),
        (np.trunc((i << 20) / j).astype(np.int64) >> 22) + (i * i >> 17),
        ((i * j).astype(np.int16) >> 3) + (i & 255),
        np.where(x < y, np.floor(x), np.clip(y, -1.5, 2.5)),
        x.T,
        j.cumsum(1) + j.max(0),
        shorten(x, 7, -126),
        shorten(x, 2, -14),
    ]
    close = [e / e.sum(1, keepdims=True), np.log(abs(x) + 2) / np.sqrt(abs(y))]
    return exact + close, [0.0] * len(exact) + [4e-6] * len(close)


def main():
    directory = Path(sys.argv[1])
    x, y = (np.random.default_rng(1).standard_normal((2, SIDE, SIDE)) * 3).astype(np.float32)
    rows, tolerances = answers(x, y)
    x.tofile(directory / "x")
    y.tofile(directory / "y")
    np.array(rows, np.float32).tofile(directory / "expected")
    signature = {"xs": "*fp32", "ys": "*fp32", "out": "*fp32", "SIDE": "constexpr"}
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(3)}
    for processor in sys.argv[2:]:
        lanes = 64 if processor.startswith("gfx9") else 32
        kernel = triton.compile(
            ASTSource(fused, signature, {"SIDE": SIDE}, aligned),
            target=GPUTarget("hip", processor, lanes),
            options={"num_warps": WARPS, "enable_fp_fusion": False},
        )
        (directory / f"{processor}.hsaco").write_bytes(kernel.asm["hsaco"])
        launch = {"lanes": lanes * WARPS, "shared": kernel.metadata.shared, "error": tolerances}
        (directory / f"{processor}.json").write_text(json.dumps(launch))


if __name__ == "__main__":
    main()
