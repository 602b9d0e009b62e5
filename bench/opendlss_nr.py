"""Builds and runs the crate in `peers/opendlss/`, which calls opendlss-nr through its public interface."""

import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from context import REPOSITORY, Context, Failure, NotInstalled, digest, output
from network import Array, Frame, weights
from timing import Timing, timed

NAME = "opendlss-nr 0.1.2"
CRATE = REPOSITORY / "bench/peers/opendlss"
RECORDER = REPOSITORY / "bench/recorder/libcuda.c"
# The crate first uploads all 71 × 5 tensors as they are, though its kernels read only a few scales.
TABLES = 355


def build(context: Context, program: str = "opendlss-peer") -> Path:
    context.say(f"building {NAME}")
    manifest, target = CRATE / "Cargo.toml", context.tools / "cargo"
    output("cargo", "build", "--locked", "--manifest-path", manifest, "--target-dir", target)
    return target / "debug" / program


def run(
    frame: Frame, backend: str, environment: Mapping[str, str], runs: int = 1
) -> tuple[Timing, Array]:
    context = frame.context
    source, result = context.scratch / "card.rgb", context.scratch / "peer.rgb"
    frame.pixels.tofile(source)
    numbers = map(str, [frame.pixels.shape[1], frame.pixels.shape[0], runs])
    arguments: list[str | Path] = [backend, weights(context), *numbers, source, result]
    timing = timed([build(context), *arguments], environment)
    if timing.report["field"] != frame.field:
        raise Failure(f"{NAME} took a field of {timing.report['field']}, not {frame.field}")
    return timing, np.fromfile(result, np.uint8).reshape(frame.pixels.shape) / 255


def recording(context: Context, size: tuple[int, int], multiprocessors: int) -> Path:
    """The launches of a frame, for the estimator. The crate sizes some grids by the device."""
    sources = [path.read_text() for path in (RECORDER, CRATE / "src/bin/record.rs")]
    folder = context.tools / f"recording-{digest(NAME, sources, size, multiprocessors)[:16]}"
    if not folder.exists():
        if not shutil.which("cargo"):
            raise NotInstalled("there is no `cargo`")
        with tempfile.TemporaryDirectory(dir=context.tools) as parent:
            record(build(context, "record"), size, multiprocessors, Path(parent, "draft"))
            Path(parent, "draft").replace(folder)
    return folder / "launches.jsonl"


def record(program: Path, size: tuple[int, int], multiprocessors: int, folder: Path) -> None:
    folder.mkdir()
    output("cc", "-O2", "-shared", "-fPIC", RECORDER, "-o", folder / "libcuda.so.1")
    environment = {
        "LD_LIBRARY_PATH": str(folder),
        "RECORD_TO": str(folder),
        "RECORD_MULTIPROCESSORS": str(multiprocessors),
        "RECORD_TABLES": str(TABLES),
    }
    output(program, "{}x{}".format(*size), environment=environment)
    # A CUDA compiler newer than our ptxas wrote one module, whose instructions need only PTX 8.7.
    for module in folder.glob("module-*.ptx"):
        module.write_text(re.sub(r"(?m)^\.version 9\..*", ".version 8.7", module.read_text()))
