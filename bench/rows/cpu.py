"""The `cpu` device on NR frames: against PyTorch, against the f32 GEMM rate, and by frame size."""

import dataclasses
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from context import REPOSITORY, Context
from network import ORACLE_FOLDER, SEED, Frame, weights
from table import Row, Source, grid
from timing import (
    Timing,
    duration,
    interleaved,
    kernels_table,
    sides_table,
    speed_up,
    timed,
    warning,
)

PYTORCH_VERSION = "2.14.1"
PYTORCH = f"PyTorch {PYTORCH_VERSION}"
PEERS = REPOSITORY / "bench/peers"
SIDE = 512
SIZE, LARGE_SIZE = f"{SIDE}x{SIDE}", "1920x1080"
ROUNDS = 2
# By default the C library returns each large tensor to the system, and faults it in again.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


def speed_rows(context: Context) -> list[Row]:
    packages = [f"pytorch-cpu={PYTORCH_VERSION}", "python=3.13", "numpy=2"]
    python, frame = context.conda_python_with("pytorch", *packages), Frame(context, SIDE)

    def measure_pytorch() -> Any:
        result = context.scratch / "pytorch.npy"
        files = [weights(context) / "weights.bin", frame.picture, result]
        variables = KEEP_MEMORY | {"PYTHONPATH": str(ORACLE_FOLDER)}
        timing = timed([python, PEERS / "nr_pytorch.py", *files], variables)
        timing.report["check"] = frame.check(PYTORCH, np.load(result))
        return dataclasses.asdict(timing)

    bench: list[str | Path] = [context.program, "bench", "nr", "--device", "cpu", "--json"]
    gemms = {
        "f32 GEMM, NumPy": lambda: timed([sys.executable, PEERS / "gemm_rate.py", "numpy"]),
        "f32 GEMM, PyTorch": lambda: timed([python, PEERS / "gemm_rate.py", "torch"]),
    }
    sides = {
        "tilekiln": lambda: timed([*bench, "--size", SIZE, "--runs", "1"]),
        PYTORCH: lambda: Timing(**context.peer_result([PYTORCH, SIZE], measure_pytorch)),
    }
    timings = interleaved(ROUNDS, sides | gemms)
    ours, peer = timings["tilekiln"], timings[PYTORCH]
    gemm = min((timings[name] for name in gemms), key=lambda it: it.seconds)
    rate, limit = (it.report["flops"] / it.seconds / 1e9 for it in (ours, gemm))
    check = f"Distance from `exact`. {peer.report['check']}."
    return [
        Row(
            measure=f"Speed of an NR frame of {SIZE} on `cpu`",
            against=f"{PYTORCH}, eager, in f32",
            goal="at least 2×",
            figure=speed_up(ours, peer),
            met=peer.seconds >= 2 * ours.seconds,
            source=Source.CPU,
            details="\n\n".join([sides_table(timings), check, kernels_table(ours.report)]),
        ),
        Row(
            measure=f"GFLOP/s of an NR frame of {SIZE} on `cpu`",
            against="this CPU's f32 GEMM, by the faster of NumPy and PyTorch",
            goal="at least 30%",
            figure=f"{rate / limit:.0%} ({rate:.1f} of {limit:.1f}){warning([ours, gemm])}",
            met=rate >= 0.3 * limit,
            source=Source.CPU,
        ),
    ]


def read_summary(printed: str) -> dict[str, float]:
    """The time and the field's size, from what `tilekiln nr` prints."""
    found = re.search(r"\(field (\d+)x(\d+)\) in ([\d.]+)(m?)s:", printed)
    assert found, printed
    seconds = float(found[3]) / (1e3 if found[4] else 1)
    return {"runs": 1, "median_seconds": seconds, "pixels": int(found[1]) * int(found[2])}


def scaling_rows(context: Context) -> list[Row]:
    def frame(*shape: str) -> Timing:
        options = ["--device", "cpu", "--synthetic", str(SEED), *shape]
        result = context.scratch / "scaled.npy"
        return timed([context.program, "nr", *options, "-o", result], read=read_summary)

    # Nearly all the memory of so small a frame is the weights'.
    least = frame("--field", "64x64")
    small, large = frame("--size", SIZE), frame("--size", LARGE_SIZE)
    small = min(small, frame("--size", SIZE), key=lambda it: it.seconds)

    def per_pixel(it: Timing) -> tuple[float, float]:
        pixels = it.report["pixels"]
        memory = (it.resident_bytes - least.resident_bytes) / (pixels - least.report["pixels"])
        return it.seconds / pixels * 1e6, memory

    details = grid(
        ["Frame", "Wall time", "CPU time", "Resident MB"],
        (
            [name, duration(it.seconds), duration(it.processor_seconds), it.resident_bytes // 10**6]
            for name, it in {"field 64x64": least, SIZE: small, LARGE_SIZE: large}.items()
        ),
    )
    notes = [("Time", "µs", warning([small, large]), details), ("Memory", "B", "", "")]
    return [
        Row(
            measure=f"{what} for each pixel of the field on `cpu`, at {LARGE_SIZE}",
            against=f"the same at {SIZE}",
            goal="within 1.25×",
            figure=f"{after / before:.2f}× ({after:.1f} against {before:.1f} {unit}){note}",
            met=after <= 1.25 * before,
            source=Source.CPU,
            details=table,
        )
        for (what, unit, note, table), before, after in zip(
            notes, per_pixel(small), per_pixel(large), strict=True
        )
    ]


def rows(context: Context) -> list[Row]:
    if not (context.chosen_kernels(["nr"]) and context.chosen_targets(["cpu"])):
        return []
    return speed_rows(context) + scaling_rows(context)
