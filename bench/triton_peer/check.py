"""Runs a Triton binary in our emulator, and compares its output with our `cpu` device's."""

import hashlib
import json

import numpy as np
from case import Array, Case
from context import digest, output
from estimator.workload import scalar_bits

from .compiler import Binary, compile_kernel
from .workloads import Config, Workload

# The emulator lacks some instructions that Triton uses on sm_90.
CHECKED_AS = {"sm_90": "sm_89"}


def emulate(workload: Workload, case: Case, config: Config, binary: Binary) -> list[Array]:
    arguments: list[int | str] = []
    for name, value in workload.arguments(case, config).items():
        if isinstance(value, np.ndarray):
            value.tofile(case.folder / f"{name}.bin")
            arguments.append(str(case.folder / f"{name}.bin"))
        else:
            arguments.append(scalar_bits(case.declared[name], value))
    launch = {
        "binary": str(binary.file),
        "entry": binary.entry,
        "grid": workload.grid(case.sizes, config),
        "workgroup": [binary.lanes, 1, 1],
        "dynamic_shared_bytes": binary.dynamic_shared_bytes,
        "arguments": arguments,
    }
    (case.folder / "launch.json").write_text(json.dumps(launch))
    output(case.context.launcher, case.folder / "launch.json")
    return [np.fromfile(case.folder / f"{it}.bin", case.arrays[it].dtype) for it in case.outputs]


def fault(workload: Workload, case: Case, config: Config, target: str) -> str | None:
    """What is wrong with the output, by the tolerance that our kernel states."""
    binary = compile_kernel(workload, case, config, CHECKED_AS.get(target, target))
    inputs = hashlib.sha256(b"".join(array.tobytes() for array in case.arrays.values())).hexdigest()
    key = digest(
        binary.file.name, case.settings, inputs, [case.tolerance(it) for it in case.outputs]
    )
    found: str | None = case.context.kept(
        f"triton/check-{key}", lambda: case.fault(*emulate(workload, case, config, binary))
    )
    return found
