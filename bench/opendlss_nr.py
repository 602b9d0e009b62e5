"""Builds and runs the crate in `peers/opendlss/`, which calls opendlss-nr through its public interface."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from context import REPOSITORY, Context, Failure, output
from network import Array, Frame, weights
from timing import Timing, timed

NAME = "opendlss-nr 0.1.2"


def build(context: Context) -> Path:
    context.say(f"building {NAME}")
    manifest, target = REPOSITORY / "bench/peers/opendlss/Cargo.toml", context.tools / "cargo"
    output("cargo", "build", "--locked", "--manifest-path", manifest, "--target-dir", target)
    return target / "debug/opendlss-peer"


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
