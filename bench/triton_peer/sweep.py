"""Finds the configuration of a Triton kernel that executes the fewest non-matrix instructions.

PTX's moves are left out of that choice, since `ptxas` removes most of them.
"""

import base64
import functools
import hashlib
import inspect
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import triton
from case import Array, Case
from context import Failure, cargo_build, output
from counts import Counts

from . import compiler, formats
from .workloads import Config, Workload, describe

# The most shared memory that a workgroup can have.
SHARED_BYTES = {"gfx1100": 64 << 10, "gfx1201": 64 << 10, "sm_89": 99 << 10}


@dataclass
class Trial:
    config: Config
    # From `compile_kernel`.
    kernel: dict[str, Any]
    counts: Counts
    # Why it cannot be the best.
    objection: str | None


@functools.cache
def launcher() -> Path:
    return cargo_build("--package", "tilekiln-emulator", "--example", "launch")


def emulate(case: Case, kernel: Any, given: dict[str, Array | int], grid: Any) -> tuple[Any, Array]:
    """What a launch executes, and its output."""
    folder, code = case.folder, base64.b64decode(kernel["binary"])
    binary = folder / ("peer.hsaco" if code.startswith(b"\x7fELF") else "peer.ptx")
    binary.write_bytes(code)
    arguments: list[int | str] = []
    for name, value in given.items():
        if not isinstance(value, int):
            value.tofile(folder / f"{name}.bin")
        arguments.append(value if isinstance(value, int) else str(folder / f"{name}.bin"))
    launch = {
        "binary": str(binary),
        "entry": kernel["entry"],
        "grid": grid,
        "workgroup": [kernel["lanes"], 1, 1],
        "dynamic_shared_bytes": kernel["shared_bytes"],
        "arguments": arguments,
    }
    (folder / "launch.json").write_text(json.dumps(launch))
    counts = json.loads(output(launcher(), folder / "launch.json"))
    name = case.output["name"]
    return counts, np.fromfile(folder / f"{name}.bin", case.arrays[name].dtype)


def try_config(workload: Workload, case: Case, config: Config, target: str) -> Trial:
    """Every workgroup executes the same instructions, so the first stands for all."""
    context, arguments = case.context, workload.arguments(case, config)
    modules = [inspect.getmodule(workload.function.fn), formats]
    sources = [inspect.getsource(module) for module in modules if module]
    key = [triton.__version__, *sources, workload.name, case.settings, target, json.dumps(config)]

    def build() -> dict[str, Any]:
        context.say(f"Triton: {workload.name} for {target}, {describe(config)}")
        return compiler.compile_kernel(workload.function, arguments, config, target)

    kernel = context.peer_result(key, build)
    first = context.peer_result(
        [kernel["binary"], case.settings, "first workgroup"],
        lambda: emulate(case, kernel, arguments, [1, 1, 1])[0],
    )
    objection = None
    if kernel["shared_bytes"] > SHARED_BYTES[target]:
        objection = "too much shared memory"
    elif target.startswith("sm_") and kernel["scratch_bytes"]:
        objection = "it spills, which PTX does not show"
    workgroups = math.prod(workload.grid(workload.sizes, config))
    return Trial(config, kernel, Counts.of(first, workgroups), objection)


def search(workload: Workload, case: Case, target: str) -> tuple[Trial, list[Trial]]:
    """The best trial, whose whole launch is counted and checked, and all of them."""
    trials = [try_config(workload, case, config, target) for config in workload.configs(target)]
    trials.sort(key=lambda trial: trial.counts.without_moves().non_matrix)
    inputs = hashlib.sha256(b"".join(array.tobytes() for array in case.arrays.values())).hexdigest()
    for trial in (trial for trial in trials if not trial.objection):

        def whole(trial: Trial = trial) -> dict[str, Any]:
            grid = workload.grid(workload.sizes, trial.config)
            arguments = workload.arguments(case, trial.config)
            counts, found = emulate(case, trial.kernel, arguments, grid)
            return {"counts": counts, "fault": case.fault(found)}

        result = case.context.peer_result([trial.kernel["binary"], case.settings, inputs], whole)
        trial.counts, trial.objection = Counts.of(result["counts"]), result["fault"]
        if not trial.objection:
            return trial, trials
    objections = "".join(f"\n  {describe(t.config)}: {t.objection}" for t in trials)
    raise Failure(f"no form of Triton's {workload.name} for {target} will do:{objections}")
