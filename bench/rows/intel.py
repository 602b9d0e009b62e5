"""Spills, and instructions for each `dpas`, from Mesa's Intel compiler."""

import mesa
from context import Context
from table import Row, Source, grid

# Each chip's title, its target that assumes no layouts, and its lanes.
CHIPS = {
    "b580": ("Arc B580", "spirv-xe2", 16),
    "lunar-lake": ("Lunar Lake", "spirv-xe2", 16),
    "a770": ("Arc A770", "spirv-xe-hpg", 8),
}
# The most instructions for each `dpas` in the K loop of `matmul_f16`.
LOOP_GOALS = {"spirv-xe2": 20, "spirv-xe2-known": 8, "spirv-xe-hpg": 30, "spirv-xe-hpg-known": 16}
# These must not spill at all, and nor must the frame's kernels.
UNSPILLED = ["dec1", "matmul_f16", "matmul_e4m3", "attention"]


def spills(where: str, kernels: dict[str, mesa.Compiled], frame: mesa.Frame) -> Row:
    spilling = {name: it for name, it in kernels.items() if it.row["spills"]}
    faulty = [
        f"`{name}` {it.row['spills']}"
        for name, it in spilling.items()
        if name in frame.kernels + UNSPILLED or it.listing.spills_in_inner_loop
    ]
    figure = ", ".join(faulty) or "none"
    if others := len(spilling) - len(faulty):
        figure += f"; {others} other kernels spill outside inner loops"
    columns = ["registers", "spills", "instructions", "matrix", "shared_bytes"]
    lines = ([f"`{name}`", *(it.row[column] for column in columns)] for name, it in kernels.items())
    goal = "none in the frame, `dec1`, the matmuls, `attention` or an inner loop"
    details = grid(["Kernel", *columns], lines)
    return Row(
        f"Spills, {where}", "-", goal, figure, not faulty, Source.COUNT, details, (mesa.NOTE,)
    )


def k_loop(where: str, target: str, matmul: mesa.Compiled) -> Row:
    """The loop over whole tiles is the shortest."""
    loops = [it for it in map(matmul.listing.count, matmul.listing.inner_loops) if it.matrix]
    figure, goal = min(it.instructions / it.matrix for it in loops), LOOP_GOALS[target]
    measure = f"Instructions for each `dpas` in the K loop of `matmul_f16`, {where}"
    return Row(measure, "-", f"at most {goal}", f"{figure:.1f}", figure <= goal, Source.COUNT)


def whole_frame(
    where: str, kernels: dict[str, mesa.Compiled], frame: mesa.Frame, lanes: int
) -> Row:
    each = frame.executed(lambda name: kernels[name].listing, lanes)
    whole = mesa.total(each.values())
    lines = (
        [f"`{name}`", f"{it.instructions / 1e6:.1f}", f"{it.matrix / 1e6:.2f}"]
        for name, it in each.items()
    )
    details = grid(["Kernel", "Million instructions", "Million `dpas`"], lines)
    figure = f"{whole.instructions / whole.matrix:.1f} ({whole.instructions / 1e6:.0f} million)"
    return Row(f"The same over an NR frame, {where}", "-", "-", figure, None, Source.COUNT, details)


def rows(context: Context) -> list[Row]:
    found = []
    for chip, (title, opaque, lanes) in CHIPS.items():
        for target in context.chosen_targets([f"{opaque}-known", opaque]):
            frame, where = mesa.Frame(context, target), f"{title}, `{target}`"
            names = context.chosen_kernels(context.signatures)
            names += [it for it in frame.kernels if it not in names and "nr" in context.kernels]
            if not names:
                return []
            kernels = mesa.compiled(context, chip, target, names)
            found.append(spills(where, kernels, frame))
            if "matmul_f16" in kernels:
                found.append(k_loop(where, target, kernels["matmul_f16"]))
            if context.chosen_kernels(["nr"]):
                found.append(whole_frame(where, kernels, frame, lanes))
    return found
