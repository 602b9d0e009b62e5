"""Executed instructions and compile time, against Triton's forms of the same kernels."""

from dataclasses import dataclass

import triton
from case import Case
from context import Context, Failure, output
from counts import CLASSES, Counts
from table import Row, Source, grid
from triton_peer.compiler import TARGETS, cpu_seconds, step_products
from triton_peer.sweep import Trial, search
from triton_peer.workloads import WORKLOADS, Workload, describe

PEER = f"Triton {triton.__version__}"
# Each family's targets, with Triton's target to compare them with, and the goal.
# Triton has no SPIR-V, so that is compared with PTX, which a driver also has yet to compile.
FAMILIES = {
    "PTX": ({"sm_89": "sm_89"}, 0.25),
    "SPIR-V": ({"spirv-nvidia-fp8": "sm_89", "spirv-rdna4": "sm_89"}, 0.25),
    "AMDGCN": ({"gfx1100": "gfx1100", "gfx1201": "gfx1201"}, 0.6),
}


@dataclass
class Match:
    """One kernel on one target, by both compilers."""

    workload: Workload
    case: Case
    target: str
    ours: Counts
    # Our registers, scratch and shared bytes.
    resources: list[int]
    step_products: float
    best: Trial
    trials: list[Trial]

    @property
    def name(self) -> str:
        return self.workload.name

    def ratios(self) -> dict[str, float]:
        theirs, their_step = self.best.counts, self.best.kernel["step_products"]
        ours_bare, theirs_bare = self.ours.without_moves(), theirs.without_moves()
        return {
            "all": self.ours.total / theirs.total,
            "all, no moves": ours_bare.total / theirs_bare.total,
            "non-matrix": self.ours.non_matrix / theirs.non_matrix,
            "non-matrix, no moves": ours_bare.non_matrix / theirs_bare.non_matrix,
            "matrix": self.ours.matrix * self.step_products / (theirs.matrix * their_step),
            "bytes": self.ours.global_bytes / theirs.global_bytes,
        }


def play(context: Context, workload: Workload, case: Case, target: str) -> Match:
    name = workload.name
    best, trials = search(workload, case, target)
    context.say(f"tilekiln: {name} for {target}")
    if fault := case.fault(case.run_ours(f"emu:{target}")):
        raise Failure(f"our {name} is wrong on {target}: {fault}")
    (report,) = context.tilekiln("stats", name, "--target", target, "--set", case.settings)
    counts = Counts.of(report["per_workgroup"], report["workgroups"])
    used = report["registers"]
    resources = [used["vector"], used["scratch_bytes"], report["shared_bytes"]]
    step = step_products(
        output(context.program, "emit", name, "--target", target, "--stage", "asm")
    )
    return Match(workload, case, target, counts, resources, step, best, trials)


def profile(matches: list[Match]) -> str:
    def line(title: str, counts: Counts, resources: list[int]) -> list[str]:
        sums = [counts.non_matrix, counts.moves, counts.global_bytes]
        figures = [*counts.instructions.values(), *sums]
        return [title, *(f"{figure:,}" for figure in figures + resources)]

    lines, sweeps = [], []
    for match in matches:
        theirs = [match.best.kernel[key] for key in ["registers", "scratch_bytes", "shared_bytes"]]
        lines.append(line(f"`{match.name}`", match.ours, match.resources))
        lines.append(line("Triton's", match.best.counts, theirs))
        others = [trial for trial in match.trials if trial is not match.best]
        least = match.best.counts.without_moves().non_matrix
        sweeps.append(f"- `{match.name}`, {match.case.settings}: {describe(match.best.config)}")
        sweeps += [
            f"  - {trial.counts.without_moves().non_matrix / least:.2f}× with "
            f"{describe(trial.config)}{f' ({trial.objection})' if trial.objection else ''}"
            for trial in others
        ]
    header = ["Kernel", *CLASSES, "non-matrix", "moves", "global B"]
    header += ["registers", "scratch B", "shared B"]
    introduction = "Triton's best configurations, and the others' non-matrix instructions:"
    return "\n\n".join([grid(header, lines), introduction, "\n".join(sweeps)])


def listed(matches: list[Match], ratio: str) -> str:
    def figure(match: Match) -> str:
        ratios, has_moves = match.ratios(), match.ours.moves or match.best.counts.moves
        bare = f" ({ratios[f'{ratio}, no moves']:.2f}× without `mov`)" if has_moves else ""
        return f"`{match.name}` {ratios[ratio]:.2f}×{bare}"

    return ", ".join(map(figure, matches))


def worst(matches: list[Match], ratio: str) -> float:
    """A goal must hold with PTX's moves and without them."""
    return max(v for match in matches for k, v in match.ratios().items() if k.startswith(ratio))


def fused_row(target: str, matches: list[Match]) -> Row:
    others, matrix, moved = (worst(matches, name) for name in ["non-matrix", "matrix", "bytes"])
    return Row(
        f"Non-matrix instructions in the fused kernels, {target}",
        PEER,
        "at most 0.6×, with no more matrix instructions or global bytes",
        f"{listed(matches, 'non-matrix')}; at most {matrix:.2f}× the matrix work "
        f"and {moved:.2f}× the bytes",
        others <= 0.6 and matrix <= 1 and moved <= 1,
        Source.COUNT,
        profile(matches),
    )


def matmul_row(target: str, matches: list[Match]) -> Row:
    return Row(
        f"Instructions in the matmuls, {target}",
        PEER,
        "at most 1.0×",
        listed(matches, "all"),
        worst(matches, "all") <= 1,
        Source.COUNT,
        profile(matches),
    )


def our_seconds(context: Context, kernel: str, target: str) -> float:
    """The whole process, which keeps no cache."""
    start = cpu_seconds()
    output(context.program, "build", kernel, "--target", target, "--out", context.scratch / "built")
    return cpu_seconds() - start


def time_row(context: Context, family: str, matches: list[Match]) -> Row | None:
    targets, goal = FAMILIES[family]
    times = [
        (match.name, target, our_seconds(context, match.name, target), match.best.kernel["seconds"])
        for target, peer_target in targets.items()
        for match in matches
        if match.target == peer_target
    ]
    if not times:
        return None
    ours, theirs = sum(time[2] for time in times), sum(time[3] for time in times)
    most, name = max((a / b, kernel) for kernel, _, a, b in times)
    lines = ([f"`{k}`", t, f"{a:.3f}", f"{b:.3f}", f"{a / b:.2f}×"] for k, t, a, b in times)
    return Row(
        f"Compile time of those kernels, {family}",
        f"{PEER}, up to {'a code object' if family == 'AMDGCN' else 'PTX'}",
        f"at most {goal}×",
        f"{ours / theirs:.2f}× ({ours:.2f} s against {theirs:.2f} s); `{name}` {most:.2f}×",
        most <= goal,
        Source.CPU,
        grid(["Kernel", "Target", "Our CPU seconds", "Triton's", "Ratio"], lines),
    )


def rows(context: Context) -> list[Row]:
    chosen = context.chosen_kernels(workload.name for workload in WORKLOADS)
    cases = [
        (workload, workload.case(context)) for workload in WORKLOADS if workload.name in chosen
    ]
    targets = context.chosen_targets(TARGETS)
    matches = [play(context, *case, target) for target in targets for case in cases]
    found: list[Row | None] = []
    for is_fused, row in [(True, fused_row), (False, matmul_row)]:
        for target in targets:
            own = [m for m in matches if (m.target, m.workload.is_fused) == (target, is_fused)]
            found.append(row(target, own) if own else None)
    found += [time_row(context, family, matches) for family in FAMILIES]
    return [row for row in found if row]
