"""The estimated time of the Ray Reconstruction layer dec1."""

import estimates
from context import Context
from estimator.gpus import Gpu
from table import Row, Source

# As in a 1920×1080 frame, with the shifts of the layer's own benchmark.
SIZES = {"ex": 960, "ey": 544, "sx": 2, "sy": 6}
GOALS_MICROSECONDS = {"rtx4090": 160, "rx9070xt": 400}


def row(context: Context, gpu: Gpu) -> Row:
    found, goal = estimates.of_ours(context, "dec1", SIZES, gpu), GOALS_MICROSECONDS[gpu.name]
    return Row(
        f"dec1 at {SIZES['ex']}x{SIZES['ey']}, {estimates.TITLES[gpu.name]}",
        "-",
        "-" if context.factors else f"at most {goal} µs",
        f"{found['microseconds']:.0f} µs",
        None if context.factors else found["microseconds"] <= goal,
        Source.ESTIMATE,
        f"{estimates.limit(found)}.\n\n{estimates.profile([found])}",
        estimates.notes(context),
    )


def rows(context: Context) -> list[Row]:
    gpus = estimates.chosen_gpus(context) if context.chosen_kernels(["dec1"]) else []
    return [row(context, gpu) for gpu in gpus if gpu.name in GOALS_MICROSECONDS]
