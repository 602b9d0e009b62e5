"""What DLPack leaves to each array library: its current stream, and how it takes a tensor.

None is imported here. A library whose tensor is given has been.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from ._errors import ArgumentError
from ._native import Tensor

CUDA, ROCM = 2, 10
NOT_IN_NUMPY = ("bf16", "e4m3", "e5m2")

_libraries: dict[type, str | None] = {}
_chosen_stream: ContextVar[int | None] = ContextVar("tilekiln_stream", default=None)


@contextmanager
def stream(handle: int) -> Iterator[None]:
    """Puts the calls within it on this CUDA or HIP stream, whatever their library's is."""
    token = _chosen_stream.set(handle)
    try:
        yield
    finally:
        _chosen_stream.reset(token)


def library(value: object) -> str | None:
    """Which library a value's type, or one that it derives from, belongs to."""
    if (kind := type(value)) not in _libraries:
        packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
        _libraries[kind] = next((it for it in packages if it in ("numpy", "torch", "cupy")), None)
    return _libraries[kind]


def current_stream(tensor: Any) -> int | None:
    """The stream for a call on this tensor, if that is on a GPU."""
    kind, number = tensor.__dlpack_device__()
    if kind not in (CUDA, ROCM):
        return None
    if (chosen := _chosen_stream.get()) is not None:
        return chosen
    match library(tensor):
        case "torch":
            return int(sys.modules["torch"].cuda.current_stream(number).cuda_stream)
        case "cupy":
            return int(sys.modules["cupy"].cuda.get_current_stream(number).ptr)
    # Any other producer orders its own work before the default stream's.
    return (tensor.stream or 0) if isinstance(tensor, Tensor) else 0


def checked(name: str, value: Any) -> Any:
    """Refuses a tensor whose values are not what its memory holds, and unwraps NumPy's numbers."""
    match library(value):
        case "torch" if hasattr(value, "is_neg"):
            if value.is_neg():
                raise ArgumentError(f"`{name}` is negated lazily; call `resolve_neg()` first")
            if value.requires_grad and not sys.modules["torch"].is_grad_enabled():
                return value.detach()
        case "numpy" if hasattr(value, "mask"):
            raise ArgumentError(f"`{name}` is a masked array; call `filled()` first")
        case "numpy" if not hasattr(value, "__dlpack__"):
            return value.item()
    return value


def on_host(name: str, weight: Any) -> Any:
    """A weight as DLPack can give it to the host."""
    return checked(name, weight.detach().cpu() if library(weight) == "torch" else weight)


@cache
def converter(name: str | None) -> Callable[[Tensor], Any]:
    """Makes an output a tensor of this library, where that has its element."""
    if name is None:
        return lambda tensor: tensor
    convert: Callable[[Tensor], Any] = sys.modules[name].from_dlpack
    if name == "torch":
        return convert
    return lambda tensor: tensor if tensor.dtype in NOT_IN_NUMPY else convert(tensor)
