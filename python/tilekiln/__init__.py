"""Runs tilekiln's kernels and networks on NumPy arrays, PyTorch tensors and anything with DLPack.

layer = tilekiln.load("layer.toml", weights="model.safetensors")
out = layer(x=array)
"""

from ._errors import ArgumentError, CompileError, DeviceError, Diagnostic, Error
from ._layer import Layer, load
from ._libraries import stream
from ._native import Tensor, __version__
from ._torch import register_torch_op

__all__ = [
    "ArgumentError",
    "CompileError",
    "DeviceError",
    "Diagnostic",
    "Error",
    "Layer",
    "Tensor",
    "__version__",
    "load",
    "register_torch_op",
    "stream",
]
