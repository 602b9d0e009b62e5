"""An NR frame on lavapipe, against opendlss-nr's WebGPU back end there."""

import dataclasses
from typing import Any

import lavapipe
import opendlss_nr
from context import Context
from network import Frame
from table import Row, Source
from timing import Timing, kernels_table, sides_table, speed_up, timed

# The smallest field that opendlss-nr takes.
SIDE = 320


def rows(context: Context) -> list[Row]:
    targets = context.chosen_targets(lavapipe.TARGETS)
    if not (context.chosen_kernels(["nr"]) and targets):
        return []
    frame, timings, checks = Frame(context, SIDE), {}, []
    for target in targets:
        context.say(f"timing our frame as {target}")
        checks.append(frame.check(target, frame.ours(*lavapipe.options(target))))
        options = [*lavapipe.options(target), "--size", f"{SIDE}x{SIDE}", "--runs", "1", "--json"]
        timings[target] = timed([context.program, "bench", "nr", *options])
    best = min(timings, key=lambda target: timings[target].seconds)

    def measure_peer() -> Any:
        timing, result = opendlss_nr.run(frame, "wgpu", lavapipe.for_peers())
        timing.report["check"] = frame.check(opendlss_nr.NAME, result)
        return dataclasses.asdict(timing)

    peer = Timing(**context.peer_result([opendlss_nr.NAME, "wgpu", frame.field], measure_peer))
    ours, check = timings[best], ". ".join(["Distance from `exact`", *checks, peer.report["check"]])
    sides = sides_table(timings | {opendlss_nr.NAME: peer})
    return [
        Row(
            measure=f"Speed of an NR frame on lavapipe, field {frame.field}, as `{best}`",
            against=f"{opendlss_nr.NAME} on WebGPU, which pays for adding as tensor cores do",
            goal="at least 5×",
            figure=speed_up(ours, peer),
            met=peer.seconds >= 5 * ours.seconds,
            source=Source.SOFTWARE_DRIVER,
            details=f"{sides}\n\n{check}.\n\n{kernels_table(ours.report)}",
        )
    ]
