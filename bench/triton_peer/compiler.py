"""Compiles one configuration of a Triton kernel, with no GPU, and times that."""

import base64
import functools
import os
import re
import resource
import tempfile
from typing import Any

import numpy as np
import triton
import triton.language as tl
from case import Array
from context import output
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from .workloads import Config, keywords

TARGETS = {
    "gfx1100": GPUTarget("hip", "gfx1100", 32),
    "gfx1201": GPUTarget("hip", "gfx1201", 32),
    "sm_89": GPUTarget("cuda", 89, 32),
}
# Like ours, Triton's code has no debug information, and may fuse products with sums.
os.environ |= {"TRITON_DISABLE_LINE_INFO": "1", "TRITON_DEFAULT_FP_FUSION": "1"}
# Of Triton's two assemblers, the older crashes on most forms of the Swin block.
os.environ["TRITON_PTXAS_PATH"] = triton.knobs.nvidia.ptxas_blackwell.path


def cpu_seconds() -> float:
    """Of this process, and of its children that have ended."""
    used = map(resource.getrusage, [resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN])
    return sum(usage.ru_utime + usage.ru_stime for usage in used)


@triton.jit
def trivial(out: tl.tensor) -> None:
    tl.store(out, 1.0)


@functools.cache
def warm_up(target: str) -> None:
    """Pays what Triton pays once in a process, such as loading libraries and hashing itself."""
    with tempfile.TemporaryDirectory() as triton.knobs.cache.dir:
        triton.compile(ASTSource(trivial, {"out": "*fp32"}), target=TARGETS[target])


def source(function: Any, arguments: dict[str, Array | int], constants: Config) -> Any:
    """With every hint that Triton's own launcher would give for these arguments."""
    signature, hints = dict.fromkeys(function.arg_names, "constexpr"), {}
    for name, value in arguments.items():
        index = (function.arg_names.index(name),)
        if isinstance(value, int):
            signature[name] = "i32"
            hints[index] = [["tt.divisibility", 16]] if value % 16 == 0 else []
        else:
            signature[name] = "*fp8e4nv" if value.dtype == np.uint8 else "*fp16"
            hints[index] = [["tt.divisibility", 16], ["tt.pointer_range", 32]]
    return ASTSource(function, signature, constants, hints)


def compile_kernel(
    function: Any, arguments: dict[str, Array | int], config: Config, target: str
) -> dict[str, Any]:
    """The binary, how to launch it, its resources, and the CPU time until PTX or a code object."""
    warm_up(target)
    constants = {name: value for name, value in keywords(config).items() if name.isupper()}
    options = {name: value for name, value in keywords(config).items() if name.islower()}
    ends = []

    def stop_clock_at_ptxas(_backend: Any = None, stages: Any = None, *_: Any) -> tuple[str, str]:
        if stages and (assemble := stages.get("cubin")):

            def timed(*inputs: Any) -> Any:
                ends.append(cpu_seconds())
                return assemble(*inputs)

            stages["cubin"] = timed
        return "", ""

    triton.knobs.runtime.add_stages_inspection_hook = stop_clock_at_ptxas
    with tempfile.TemporaryDirectory() as triton.knobs.cache.dir:
        start = cpu_seconds()
        kernel = triton.compile(source(function, arguments, constants), TARGETS[target], options)
        ends.append(cpu_seconds())
        if TARGETS[target].backend == "cuda":
            text, binary = kernel.asm["ptx"], kernel.asm["ptx"].encode()
            cubin = os.fspath(kernel.metadata_group[f"{kernel.name}.cubin"])
            usage = output(triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin)
            registers, scratch = re.findall(r"REG:(\d+) STACK:(\d+)", usage)[0]
        else:
            text, binary = kernel.asm["amdgcn"], kernel.asm["hsaco"]
            registers = re.findall(r"\.vgpr_count: +(\d+)", text)[0]
            scratch = re.findall(r"\.private_segment_fixed_size: +(\d+)", text)[0]
    return {
        "binary": base64.b64encode(binary).decode(),
        "entry": kernel.name,
        "lanes": 32 * config["num_warps"],
        "shared_bytes": kernel.metadata.shared,
        "registers": int(registers),
        "scratch_bytes": int(scratch),
        "step_products": step_products(text),
        "seconds": ends[0] - start,
    }


def step_products(assembly: str) -> float:
    """The multiplications in a matrix instruction: the mean over those in the text."""
    shapes = re.findall(r"mma\.sync\.aligned\.m(\d+)n(\d+)k(\d+)", assembly)
    shapes += re.findall(r"v_wmma_[a-z0-9]+_(\d+)x(\d+)x(\d+)", assembly)
    return sum(int(m) * int(n) * int(k) for m, n, k in shapes) / max(len(shapes), 1)
