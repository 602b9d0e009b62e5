"""Writes inputs and NumPy's answer for one of the examples, as `tilekiln run --in` names them.

Usage: reference.py FOLDER swiglu TOKENS
       reference.py FOLDER window_attention BATCH HEIGHT WIDTH
       reference.py FOLDER gemm_gelu M K N

The answer, out_out.npy, is computed in f64 and rounded once.
"""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Case = tuple[dict[str, Array], Array]

random = np.random.default_rng(5)


def normal(*shape: int, scale: float = 1, mean: float = 0, kind: type = np.float16) -> Array:
    return np.asarray(random.normal(mean, scale, shape), kind)


def e4m3_codes(*shape: int) -> Array:
    """Codes of either sign, for magnitudes from 1/4 to 4."""
    return np.asarray(random.integers(40, 73, shape) | random.integers(0, 2, shape) << 7, np.uint8)


def values(inputs: dict[str, Array]) -> dict[str, Array]:
    """Each array in f64. Bytes are the E4M3 codes of normal numbers."""

    def decoded(codes: Array) -> Array:
        magnitude = (1 + (codes & 7) / 8) * 2.0 ** ((codes >> 3 & 15) - 7.0)
        return np.asarray(np.where(codes < 128, magnitude, -magnitude))

    return {
        name: decoded(array) if array.dtype == np.uint8 else array.astype(np.float64)
        for name, array in inputs.items()
    }


def swiglu(tokens: int, channels: int = 72, hidden: int = 200) -> Case:
    inputs = {
        "x": normal(tokens, channels),
        "w_gate": e4m3_codes(channels, hidden),
        "w_up": e4m3_codes(channels, hidden),
        "w_down": e4m3_codes(hidden, channels),
        "s_gate": normal(hidden, mean=0.08, scale=0.02, kind=np.float32),
        "s_up": normal(hidden, mean=0.08, scale=0.02, kind=np.float32),
        "s_down": np.array([0.05], np.float32),
    }
    t = values(inputs)
    gate, up = t["x"] @ (t["w_gate"] * t["s_gate"]), t["x"] @ (t["w_up"] * t["s_up"])
    return inputs, (gate / (1 + np.exp(-gate)) * up) @ (t["w_down"] * t["s_down"])


def window_attention(batch: int, height: int, width: int) -> Case:
    side, channels, heads, depth = 7, 48, 3, 16
    inputs = {
        "x": normal(batch, height, width, channels, mean=0.5),
        "gain": normal(channels, mean=1, scale=0.25, kind=np.float32),
        "shift": normal(channels, scale=0.25, kind=np.float32),
        **{f"w_{name}": normal(heads, channels, depth, scale=0.15) for name in "qkv"},
        "b_score": normal(heads, side**2, side**2),
        "w_out": normal(heads, depth, channels, scale=0.4),
    }
    t = values(inputs)
    x, out = t["x"], t["x"].copy()
    normed = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    normed = normed * t["gain"] + t["shift"]
    for image, top, left in np.ndindex(batch, -(-height // side), -(-width // side)):
        window = np.s_[image, side * top : side * (top + 1), side * left : side * (left + 1)]
        rows, columns, _ = shape = normed[window].shape
        inside = (side * np.arange(rows)[:, None] + np.arange(columns)).ravel()
        q, k, v = (normed[window].reshape(-1, channels) @ t[f"w_{name}"] for name in "qkv")
        scores = q @ k.swapaxes(1, 2) / math.sqrt(depth) + t["b_score"][:, inside][:, :, inside]
        shares = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)
        out[window] += (shares @ v @ t["w_out"]).sum(0).reshape(shape)
    return inputs, out


def gemm_gelu(m: int, k: int, n: int) -> Case:
    inputs = {"a": normal(m, k), "b": normal(k, n, scale=1.5 / math.sqrt(k)), "bias": normal(n)}
    t = values(inputs)
    sums = t["a"] @ t["b"] + t["bias"]
    return inputs, sums * (1 + np.vectorize(math.erf)(sums / math.sqrt(2))) / 2


EXAMPLES: dict[str, Callable[..., Case]] = {
    "swiglu": swiglu,
    "window_attention": window_attention,
    "gemm_gelu": gemm_gelu,
}


def main() -> None:
    if len(sys.argv) < 4 or sys.argv[2] not in EXAMPLES:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    inputs, answer = EXAMPLES[sys.argv[2]](*map(int, sys.argv[3:]))
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in inputs.items():
        np.save(folder / f"in_{name}.npy", array)
    np.save(folder / "out_out.npy", answer.astype(np.float16))


if __name__ == "__main__":
    main()
