"""A kernel's seeded inputs, and the check of an output against tilekiln's `cpu` device."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from context import Context, settings_text
from numpy.typing import NDArray

Array = NDArray[Any]
Sizes = dict[str, int]
Shapes = dict[str, tuple[int, ...]]
# The values of E4M3's codes from 0 to 126.
MAGNITUDES = np.array([((c & 7) + 8 * (c > 7)) * 2.0 ** (max(c >> 3, 1) - 10) for c in range(127)])


def decode(stored: Array) -> Array:
    """The values of f16 elements, or of E4M3 codes."""
    if stored.dtype != np.uint8:
        return stored.astype(np.float64)
    values: Array = np.append(MAGNITUDES, np.nan)[stored & 127] * np.where(stored > 127, -1, 1)
    return values


def encode(values: Array, element: str) -> Array:
    if element == "f16":
        return values.astype(np.float16)
    nearest = np.searchsorted((MAGNITUDES[1:] + MAGNITUDES[:-1]) / 2, np.abs(values))
    codes: Array = (nearest + 128 * (values < 0)).astype(np.uint8)
    return codes


class Case:
    def __init__(self, context: Context, kernel: str, sizes: Sizes, shapes: Shapes) -> None:
        self.context, self.kernel = context, kernel
        self.sizes, self.settings = sizes, settings_text(sizes)
        self.folder = context.scratch / f"{kernel}-{self.settings}"
        self.folder.mkdir(exist_ok=True)
        signature = context.signatures[kernel]
        (self.output,) = (tensor for tensor in signature["tensors"] if tensor["writable"])
        self.weights = {weight["name"] for weight in signature["weights"]}
        generator = np.random.default_rng(1)
        self.arrays: dict[str, Array] = {}
        for array in signature["tensors"] + signature["weights"]:
            shape, spread = array.get("shape") or shapes[array["name"]], array["synthetic"]
            bell = sum(generator.uniform(-0.5, 0.5, shape) for _ in range(4))
            stored = encode(spread["mean"] + spread["amplitude"] * bell, array["element"])
            if array is self.output:
                # NaN in either type, so that what is not written fails the check.
                stored.view(np.uint8).fill(0xFF)
            self.arrays[array["name"]] = stored
            np.save(self.folder / f"in_{array['name']}.npy", stored)

    def run_ours(self, device: str) -> Array:
        files: list[str | Path] = ["--in", self.folder, "--out", self.folder]
        options = ["--device", device, "--set", self.settings]
        self.context.tilekiln("run", self.kernel, *options, *files)
        found: Array = np.load(self.folder / f"out_{self.output['name']}.npy")
        return found

    @cached_property
    def reference(self) -> Array:
        return decode(self.run_ours("cpu"))

    def fault(self, stored: Array) -> str | None:
        """What is wrong with an output, by the tolerance that our kernel states."""
        error = np.abs(decode(stored).reshape(self.reference.shape) - self.reference)
        scale, limits = np.sqrt(np.mean(self.reference**2)), self.output["tolerance"]
        rms, largest = np.sqrt(np.mean(error**2)) / scale, error.max() / scale
        if rms <= limits["rms"] and largest <= limits["max"]:
            return None
        return f"errors of {rms:.3g} (rms) and {largest:.3g} (max) exceed {limits}"
