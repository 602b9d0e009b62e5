"""RADV's code for the NR frame, against our own AMDGCN for the same GPU."""

import re

import mesa
from context import Context
from listing import Listing
from table import Row, Source, grid

# Each chip's title and targets.
CHIPS = {
    "navi31": ("RDNA3", "spirv-rdna3-known", "gfx1100"),
    "gfx1201": ("RDNA4", "spirv-rdna4-known", "gfx1201"),
}
LANES = 32
FRAME_GOAL, KERNEL_GOAL = 1.1, 1.3
# Of one SIMD. A workgroup processor has four, and 128 KiB of shared memory.
REGISTERS, MOST_SUBGROUPS, SHARED_BYTES = 1536, 16, 32 << 10
REGISTER_STEP = 24


def occupancy(registers: int, kernel: dict[str, int]) -> int:
    """Subgroups on a SIMD. RADV's own figure is not comparable with LLVM's, so both take this."""
    by_shared = (
        SHARED_BYTES * (kernel["workgroup_lanes"] // LANES) // max(kernel["shared_bytes"], 1)
    )
    return min(
        MOST_SUBGROUPS, REGISTERS // (-(-registers // REGISTER_STEP) * REGISTER_STEP), by_shared
    )


def chip_rows(context: Context, chip: str) -> list[Row]:
    title, target, native_target = CHIPS[chip]
    frame, native = mesa.Frame(context, target), mesa.Frame(context, native_target)
    kernels = mesa.compiled(context, chip, target, frame.kernels)
    texts = {name: native.emitted(name, "asm") for name in native.kernels}
    ours = native.executed(lambda name: Listing(texts[name]), LANES)
    counted = frame.executed(lambda name: kernels[name].listing, LANES)
    theirs = {name: counted[name].others for name in ours}
    ratios = {name: theirs[name] / ours[name].others for name in ours}
    lines, lower = [], 0
    for name, own, other in zip(
        ours, native.replay["kernels"], frame.replay["kernels"], strict=True
    ):
        registers = int(re.findall(r"\.vgpr_count:\s+(\d+)", texts[name])[0])
        pair = occupancy(kernels[name].row["registers"], other), occupancy(registers, own)
        lower += pair[0] < pair[1]
        lines.append([f"`{name}`", f"{ours[name].others / 1e6:.1f}", f"{ratios[name]:.2f}×", *pair])
    whole, worst = sum(theirs.values()) / mesa.total(ours.values()).others, max(ratios.values())
    spills = sum(it.row["spills"] for it in kernels.values())
    header = ["Kernel", "Million in AMDGCN", "RADV's", "RADV's occupancy", "AMDGCN's"]
    return [
        Row(
            f"RADV's non-matrix instructions over an NR frame, {title}",
            f"our `{native_target}`",
            f"at most {FRAME_GOAL}×, and {KERNEL_GOAL}× in any kernel",
            f"{whole:.2f}×; `{max(ratios, key=ratios.__getitem__)}` {worst:.2f}×",
            whole <= FRAME_GOAL and worst <= KERNEL_GOAL,
            Source.COUNT,
            grid(header, lines),
            (mesa.NOTE,),
        ),
        Row(
            f"RADV's spills and occupancy in those kernels, {title}",
            f"our `{native_target}`",
            "none, and no lower",
            f"{spills} spills; lower in {lower} of {len(lines)}",
            not spills and not lower,
            Source.COUNT,
        ),
    ]


def rows(context: Context) -> list[Row]:
    chips = [chip for chip, it in CHIPS.items() if context.chosen_targets([it[1]])]
    return [
        row for chip in chips if context.chosen_kernels(["nr"]) for row in chip_rows(context, chip)
    ]
