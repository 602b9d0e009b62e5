"""How long Mesa's Intel driver takes to compile an NR frame, without and with our pipeline cache."""

import mesa
from context import Context
from table import Row, Source

from rows.intel import CHIPS

GOAL_SECONDS, CACHED_GOAL_SECONDS = 60, 2


def row(context: Context, chip: str, title: str, target: str) -> Row:
    context.say(f"timing {target} for {chip}")
    (times,) = mesa.stats(context, chip, target, mesa.Frame(context, target).kernels, "--time")
    cold, cached = times["seconds"], times["cached_seconds"]
    return Row(
        f"The driver's compile time for an NR frame, {title}, `{target}`",
        "-",
        f"under {GOAL_SECONDS} s, and {CACHED_GOAL_SECONDS} s from the cache",
        f"{cold:.1f} s; {cached:.2f} s",
        cold < GOAL_SECONDS and cached < CACHED_GOAL_SECONDS,
        Source.CPU,
    )


def rows(context: Context) -> list[Row]:
    return [
        row(context, chip, title, target)
        for chip, (title, opaque, _) in CHIPS.items()
        for target in context.chosen_targets([f"{opaque}-known", opaque])
        if context.chosen_kernels(["nr"])
    ]
