"""`matmul_f16` through PyTorch: cuBLAS on NVIDIA, and ROCm's library on AMD."""

from typing import Any

import torch
from case import Case
from context import Context, Failure

from .clock import median_seconds, torch_device


def measure(context: Context, device: str, sizes: dict[str, int]) -> dict[str, Any]:
    place, case = torch_device(device), Case(context, "matmul_f16", sizes)
    a, b, c = (torch.from_numpy(case.arrays[name]).to(place) for name in "abc")
    seconds = median_seconds(lambda: torch.matmul(a, b, out=c), place)
    if fault := case.fault(c.cpu().numpy()):
        raise Failure(f"PyTorch's product is wrong: {fault}")
    return {"median_seconds": seconds, "pytorch": torch.__version__}
