"""The estimated rate of large matmuls on an RX 9070 XT."""

import estimates
from context import Context
from estimator.gpus import Gpu
from table import Row, Source

SIDE = 4096
# In TFLOP/s: AMD's peak, and the goal.
RATES = {"matmul_f16": (195, 160), "matmul_e4m3": (389, 320)}


def row(context: Context, kernel: str, gpu: Gpu) -> Row:
    sizes, (peak, goal) = dict.fromkeys("mnk", SIDE), RATES[kernel]
    found = estimates.of_specialised(context, kernel, sizes, gpu)
    both = [found, estimates.of_ours(context, kernel, sizes, gpu)]
    rate, general = (2 * SIDE**3 / it["microseconds"] / 1e6 for it in both)
    return Row(
        f"`{kernel}` at {SIDE}³, {estimates.TITLES[gpu.name]}",
        f"a peak of {peak} TFLOP/s",
        "-" if context.factors else f"at least {goal} TFLOP/s",
        f"{rate:.0f} TFLOP/s; {general:.0f} unspecialised",
        None if context.factors else rate >= goal,
        Source.ESTIMATE,
        f"{estimates.limit(found)}.\n\n{estimates.profile(both)}",
        estimates.notes(context),
    )


def rows(context: Context) -> list[Row]:
    gpus = [gpu for gpu in estimates.chosen_gpus(context) if gpu.name == "rx9070xt"]
    return [row(context, kernel, gpu) for gpu in gpus for kernel in context.chosen_kernels(RATES)]
