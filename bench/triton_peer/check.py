"""Runs a Triton binary in our emulator, and compares its output with our `cpu` device's."""

import hashlib
import json

import numpy as np
from case import Array, Case
from context import digest, output

from .compiler import Binary, compile_kernel
from .workloads import Config, Workload

# The emulator lacks some instructions that Triton uses on sm_90.
CHECKED_AS = {"sm_90": "sm_89"}


def emulate(workload: Workload, case: Case, config: Config, binary: Binary) -> Array:
    arguments: list[int | str] = []
    for name, value in workload.arguments(case, config).items():
        if not isinstance(value, int):
            value.tofile(case.folder / f"{name}.bin")
        arguments.append(value if isinstance(value, int) else str(case.folder / f"{name}.bin"))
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
    name = case.output["name"]
    return np.fromfile(case.folder / f"{name}.bin", case.arrays[name].dtype)


def fault(workload: Workload, case: Case, config: Config, target: str) -> str | None:
    """What is wrong with the output, by the tolerance that our kernel states."""
    arguments, target = workload.arguments(case, config), CHECKED_AS.get(target, target)
    binary = compile_kernel(case.context, workload.function, arguments, config, target)
    inputs = hashlib.sha256(b"".join(array.tobytes() for array in case.arrays.values())).hexdigest()
    key = digest(binary.file.name, case.settings, inputs, case.output["tolerance"])
    found: str | None = case.context.kept(
        f"triton/check-{key}", lambda: case.fault(emulate(workload, case, config, binary))
    )
    return found
