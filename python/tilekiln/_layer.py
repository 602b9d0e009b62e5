"""`load`, and the layers that it gives."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from . import _native
from ._libraries import checked, converter, current_stream, library, on_host

PathLike = str | os.PathLike[str]
Parameter = bool | int | float | str | Sequence["Parameter"]

# LLVM ends its process on an error, so it runs in another Python.
WORKER = (
    "import sys; sys.path[0] = sys.argv[1]; import tilekiln; tilekiln._native.serve_as_worker()"
)


class Layer:
    """A kernel or a plan on a device, with its weights. `load` makes one."""

    def __init__(self, native: _native.Layer) -> None:
        self._native = native
        self._description: dict[str, Any] = json.loads(native.describe())
        tensors = self._description["tensors"]
        self.name: str = self._description["name"]
        self.device: str = native.device
        #: The type of each tensor that a call needs, by name.
        self.inputs: dict[str, str] = {t["name"]: t["dtype"] for t in tensors if not t["writes"]}
        #: The type of each tensor that it gives.
        self.outputs: dict[str, str] = {t["name"]: t["dtype"] for t in tensors if t["writes"]}
        self._has_streams = self.device.startswith(("cuda", "hip"))

    def __call__(self, /, **arguments: Any) -> Any:
        """Runs it on tensors and numbers by name, and gives its one output or a dictionary of all.

        Extents are inferred. An output that is given is written in place, and the others are new
        tensors of the first tensor's library.
        """
        first = stream = None
        for name, value in arguments.items():
            arguments[name] = value = checked(name, value)
            if hasattr(value, "__dlpack_device__"):
                first = value if first is None else first
                if self._has_streams and stream is None:
                    stream = current_stream(value)
        convert = converter(library(first))
        made = self._native.call(arguments, stream)
        outputs = {
            name: arguments[name] if tensor is None else convert(tensor)
            for name, tensor in zip(self.outputs, made, strict=True)
        }
        return outputs.popitem()[1] if len(outputs) == 1 else outputs

    def reset(self) -> None:
        """Makes a plan's states zeros again, at whatever size the next call has."""
        self._native.reset()

    def __repr__(self) -> str:
        inputs, outputs = ", ".join(self.inputs), ", ".join(self.outputs)
        return f"<tilekiln.Layer {self.name}({inputs}) -> {outputs} on {self.device}>"


def expression(value: Parameter) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Sequence) and not isinstance(value, str):
        return f"[{','.join(map(expression, value))}]"
    return str(value)


def load(
    source: PathLike,
    device: str = "auto",
    weights: PathLike | Mapping[str, Any] | None = None,
    *,
    prefix: str = "",
    parameters: Mapping[str, Parameter] | None = None,
    numerics: Literal["fast", "exact", "vendor"] = "fast",
    target: str | None = None,
    tuning: PathLike | None = None,
    kernel: str | None = None,
) -> Layer:
    """Compiles a descriptor, a plan or a built-in name for a device, or opens a built manifest.

    `weights` is a checkpoint's path, or tensors by name, as in a `state_dict`. `prefix` goes before
    every name there. `parameters` replace those of the file. `kernel` chooses within a manifest.
    """
    held: Any = weights
    if isinstance(weights, Mapping):
        # With a wrong prefix, the error should still name the nearest weight.
        names = [name for name in weights if name.startswith(prefix)] or weights
        held = {name: on_host(name, weights[name]) for name in names}
    worker = (sys.executable, ["-c", WORKER, str(Path(__file__).parents[1])])
    settings = {
        "source": source,
        "device": str(device),
        "parameters": [(name, expression(value)) for name, value in (parameters or {}).items()],
        "numerics": numerics,
        "target": target,
        "kernel": kernel,
        "tuning": tuning,
        "worker": worker if sys.executable and not hasattr(sys, "frozen") else None,
    }
    return Layer(_native.Layer({"settings": settings, "weights": held, "prefix": prefix}))
