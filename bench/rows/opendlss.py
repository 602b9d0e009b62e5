"""What a whole NR frame executes on sm_89: our PTX against opendlss-nr's.

Both programs load the tests' stand-in for the CUDA driver, which emulates and counts each launch.
"""

import json
from functools import partial
from pathlib import Path
from typing import Any

import opendlss_nr
from context import REPOSITORY, Context, output
from counts import CLASSES, Counts
from network import Frame
from table import Row, Source, grid

TARGET = "sm_89"
# The smallest field that opendlss-nr takes.
SIDE = 320
# opendlss-nr sizes some grids by the device, and their workgroups share their set-up among several
# windows. With 6 multiprocessors, each takes as many as on an RTX 4090's 128 at 1920×1080.
MULTIPROCESSORS = "6"


def stand_in(context: Context) -> dict[str, str]:
    """The variables that make a program find the stand-in as its CUDA driver."""
    manifest = ["--manifest-path", str(REPOSITORY / "Cargo.toml"), "-p", "tilekiln-stand-in"]
    style = ["--release", "--locked", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, output("cargo", "build", *manifest, *style).splitlines())
    files = [Path(name) for message in messages for name in message.get("filenames", [])]
    driver = context.scratch / "stand-in/libcuda.so.1"
    driver.parent.mkdir()
    driver.symlink_to(next(it for it in files if it.name == "libtilekiln_stand_in.so"))
    return {
        "LD_LIBRARY_PATH": str(driver.parent),
        "TILEKILN_CUDA_DRIVER": str(driver),
        "STAND_IN_CUDA": TARGET,
        "STAND_IN_MULTIPROCESSORS": MULTIPROCESSORS,
        "STAND_IN_PTX_VERSION": "9.4",
    }


def by_kernel(launches: list[Any]) -> dict[str, list[Any]]:
    kernels: dict[str, list[Any]] = {}
    for launch in launches:
        kernels.setdefault(launch["kernel"], []).append(launch)
    return kernels | {"all": launches}


def total(launches: list[Any]) -> Counts:
    each = [Counts.of(launch) for launch in launches]
    instructions = {name: sum(it.instructions[name] for it in each) for name in CLASSES}
    return Counts(instructions, sum(it.moves for it in each), sum(it.global_bytes for it in each))


def profile(launches: list[Any]) -> str:
    def line(name: str, own: list[Any]) -> list[object]:
        counts = total(own)
        figures = [counts.total, *counts.instructions.values(), counts.moves, counts.global_bytes]
        return [name, len(own), *(f"{figure / 1e3:,.0f}" for figure in figures)]

    header = ["Kernel", "Launches", "all", *CLASSES, "moves", "global B"]
    return grid(header, (line(name, own) for name, own in by_kernel(launches).items()))


def read(log: Path) -> list[Any]:
    return [json.loads(line) for line in log.read_text().splitlines()]


def ratio(own: int, other: int) -> str:
    return f"{own / other:.2f}× ({own / 1e6:,.1f} M against {other / 1e6:,.1f} M)"


def rows(context: Context) -> list[Row]:
    if not (context.chosen_kernels(["nr"]) and context.chosen_targets([TARGET])):
        return []
    frame, driver = Frame(context, SIDE), stand_in(context)

    def measure_peer() -> Any:
        log = context.scratch / "peer-counts.jsonl"
        _, result = opendlss_nr.run(frame, "cuda", driver | {"STAND_IN_COUNTS": str(log)})
        return {"launches": read(log), "check": frame.check(opendlss_nr.NAME, result)}

    peer = context.peer_result(
        [opendlss_nr.NAME, TARGET, frame.field, MULTIPROCESSORS], measure_peer
    )
    context.say("emulating our frame")
    log = context.scratch / "our-counts.jsonl"
    variables = driver | {"STAND_IN_COUNTS": str(log)}
    result = frame.ours("--device", "cuda", "--target", TARGET, environment=variables)
    check, launches = frame.check("tilekiln", result), read(log)
    ours, theirs = total(launches), total(peer["launches"])
    ours_bare, theirs_bare = ours.without_moves().total, theirs.without_moves().total
    details = [
        f"Distance from `exact`. {check}. {peer['check']}.",
        "In thousands. An instruction counts once for a warp.",
        profile(launches),
        profile(peer["launches"]),
    ]
    row = partial(
        Row, against=f"{opendlss_nr.NAME}'s PTX", goal="at most 1.0×", source=Source.COUNT
    )
    return [
        row(
            measure=f"Instructions of an NR frame on {TARGET}, field {frame.field}",
            figure=f"{ratio(ours.total, theirs.total)}; {ours_bare / theirs_bare:.2f}× without `mov`",
            met=ours.total <= theirs.total and ours_bare <= theirs_bare,
            details="\n\n".join(details),
        ),
        row(
            measure=f"Global bytes of an NR frame on {TARGET}, field {frame.field}",
            figure=ratio(ours.global_bytes, theirs.global_bytes),
            met=ours.global_bytes <= theirs.global_bytes,
        ),
    ]
