"""A kernel's seeded inputs, and the check of its outputs against tilekiln's `cpu` device."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from context import Context, settings_text
from estimator.workload import Json, evaluate
from numpy.typing import NDArray

Array = NDArray[Any]
Sizes = Mapping[str, float]
# The values of E4M3's codes from 0 to 126.
MAGNITUDES = np.array([((c & 7) + 8 * (c > 7)) * 2.0 ** (max(c >> 3, 1) - 10) for c in range(127)])
DTYPES = {"u8": "u1", "i8": "i1", "i32": "i4", "i64": "i8", "f16": "f2", "f32": "f4"}
# As `verify` has them, for an output that states none. Integers must be equal.
TOLERANCES = {"f16": 0.004, "bf16": 0.01, "f32": 0.002}


def decode(stored: Array, element: str) -> Array:
    """NumPy has no E4M3 and no bf16, so those are stored as their bits."""
    if element == "bf16":
        stored = (stored.astype(np.uint32) << 16).view(np.float32)
    elif element == "e4m3":
        stored = np.append(MAGNITUDES, np.nan)[stored & 127] * np.where(stored > 127, -1, 1)
    return stored.astype(np.float64)


def encode(values: Array, element: str) -> Array:
    if element == "bf16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    if element != "e4m3":
        return values.astype(DTYPES[element])
    nearest = np.searchsorted((MAGNITUDES[1:] + MAGNITUDES[:-1]) / 2, np.abs(values))
    codes: Array = (nearest + 128 * (values < 0)).astype(np.uint8)
    return codes


def shape_of(array: Json, sizes: Sizes) -> list[int]:
    """Of a signature's tensor or weight."""
    return array.get("shape") or [evaluate(extent, dict(sizes)) for extent in array["extents"]]


class Case:
    def __init__(self, context: Context, kernel: str, sizes: Sizes) -> None:
        self.context, self.kernel = context, kernel
        self.sizes, self.settings = sizes, settings_text(sizes)
        self.folder = context.scratch / f"{kernel}-{self.settings}"
        self.folder.mkdir(exist_ok=True)
        signature = context.signature(kernel)
        self.declared = {
            it["name"]: it for key in ["scalars", "tensors", "weights"] for it in signature[key]
        }
        self.outputs = [tensor["name"] for tensor in signature["tensors"] if tensor["writable"]]
        self.weights = {weight["name"] for weight in signature["weights"]}
        generator = np.random.default_rng(1)
        self.arrays: dict[str, Array] = {}
        for array in signature["tensors"] + signature["weights"]:
            shape, spread = shape_of(array, sizes), array["synthetic"]
            if ends := array.get("synthetic_range"):
                least, most = (evaluate(end, dict(sizes)) for end in ends)
                values: Array = generator.integers(least, most + 1, shape)
            else:
                bell = sum(generator.uniform(-0.5, 0.5, shape) for _ in range(4))
                values = spread["mean"] + spread["amplitude"] * bell
            stored = encode(values, array["element"])
            if array["name"] in self.outputs:
                # NaN in every float, so that what is not written fails the check.
                stored.view(np.uint8).fill(0xFF)
            self.arrays[array["name"]] = stored
            np.save(self.folder / f"in_{array['name']}.npy", stored)

    @cached_property
    def reference(self) -> dict[str, Array]:
        files: list[str | Path] = ["--in", self.folder, "--out", self.folder]
        self.context.tilekiln("run", self.kernel, "--device", "cpu", "--set", self.settings, *files)
        return {name: np.load(self.folder / f"out_{name}.npy") for name in self.outputs}

    def tolerance(self, name: str) -> Json:
        usual = TOLERANCES.get(self.declared[name]["element"], 0)
        return self.declared[name].get("tolerance") or {"rms": usual, "max": 10 * usual}

    def fault(self, *outputs: Array) -> str | None:
        """What is wrong with the outputs, by the tolerances of our kernel."""
        for name, stored in zip(self.outputs, outputs, strict=True):
            element, limits = self.declared[name]["element"], self.tolerance(name)
            found, wanted = (decode(it, element).ravel() for it in (stored, self.reference[name]))
            error, scale = np.abs(found - wanted), np.sqrt(np.mean(wanted**2))
            rms, largest = np.sqrt(np.mean(error**2)) / scale, error.max() / scale
            if not (rms <= limits["rms"] and largest <= limits["max"]):
                return (
                    f"errors of {rms:.3g} (rms) and {largest:.3g} (max) in {name} exceed {limits}"
                )
        return None
