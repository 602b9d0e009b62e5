"""The kernel library against its Triton twins: estimated times, spills and lengths."""

import statistics

import estimates
import lengths
import versus_triton
from context import Context
from table import Row, Source, grid
from triton_peer.library.workloads import LIBRARY

GOAL, MEAN_GOAL = 1.0, 0.85
GPUS = ["rtx4090", "rx9070xt"]


def summary(matches: list[versus_triton.Match]) -> Row:
    def mean(binary: str) -> float:
        ratios = (
            getattr(it, binary)["microseconds"] / it.theirs.estimate["microseconds"]
            for it in matches
        )
        return statistics.geometric_mean(ratios)

    spills = sum(bool(it.ours["spill_bytes"] or it.general["spill_bytes"]) for it in matches)
    return Row(
        f"{len(matches)} library kernels, {estimates.TITLES[matches[0].gpu.name]}",
        "their twins, in the geometric mean",
        f"at most {MEAN_GOAL}×, no spills",
        f"{mean('ours'):.2f}×; {mean('general'):.2f}× unspecialised; {spills} spill",
        mean("ours") <= MEAN_GOAL and not spills,
        Source.ESTIMATE,
    )


def length() -> Row:
    pairs = lengths.of_library()
    longer = [name for name, (ours, theirs) in pairs.items() if ours > theirs]
    ours, theirs = map(sum, zip(*pairs.values(), strict=True))
    details = grid(["Kernel", "Ours", "Triton's"], ([name, *it] for name, it in pairs.items()))
    figure = f"{ours}; longer: {', '.join(longer) or 'none'}"
    return Row(
        "Lines of the library",
        f"its twins: {theirs}",
        "none longer",
        figure,
        not longer,
        Source.COUNT,
        details,
    )


def rows(context: Context) -> list[Row]:
    matches = versus_triton.matches(context, LIBRARY, GPUS)
    groups = ([it for it in matches if it.gpu.name == name] for name in GPUS)
    each = [versus_triton.row(context, match, GOAL) for match in matches]
    return [*each, *(summary(group) for group in groups if group), length()]
