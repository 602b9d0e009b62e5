"""The CPU time of compiling, against that of Triton's forms of the same kernels."""

from context import Context, output
from table import Row, Source, grid
from timing import cpu_seconds
from triton_peer import compiler
from triton_peer.workloads import FUSED, MATMULS, Workload

# Each family's targets, with Triton's target to compare them with, and the goal.
# Triton has no SPIR-V, so that is compared with PTX, which a driver also has yet to compile.
FAMILIES = {
    "PTX": ({"sm_89": "sm_89"}, 0.25),
    "SPIR-V": ({"spirv-nvidia-fp8": "sm_89", "spirv-rdna4": "sm_89"}, 0.25),
    "AMDGCN": ({"gfx1100": "gfx1100", "gfx1201": "gfx1201"}, 0.6),
}


def our_seconds(context: Context, kernel: str, target: str) -> float:
    """The whole process, which keeps no cache."""
    program, start = context.program, cpu_seconds()
    output(program, "build", kernel, "--target", target, "--out", context.scratch / "timed")
    return cpu_seconds() - start


def their_seconds(context: Context, workload: Workload, target: str) -> float:
    """Of the configuration from which a sweep starts, when it was first compiled."""
    config = workload.all_configs(target)[0]
    case = workload.case(context, workload.check_sizes)
    return compiler.compile_kernel(workload, case, config, target).seconds


def row(context: Context, family: str, workloads: list[Workload]) -> Row | None:
    targets, goal = FAMILIES[family]
    times = [
        (it.name, t, our_seconds(context, it.name, t), their_seconds(context, it, targets[t]))
        for t in context.chosen_targets(targets)
        for it in workloads
    ]
    if not times:
        return None
    ours, theirs = sum(time[2] for time in times), sum(time[3] for time in times)
    most, name = max((a / b, kernel) for kernel, _, a, b in times)
    lines = ([f"`{k}`", t, f"{a:.3f}", f"{b:.3f}", f"{a / b:.2f}×"] for k, t, a, b in times)
    return Row(
        f"Compile time of the fused kernels and the matmuls, {family}",
        f"{compiler.NAME}, up to {'a code object' if family == 'AMDGCN' else 'PTX'}",
        f"at most {goal}×",
        f"{ours / theirs:.2f}× ({ours:.2f} s against {theirs:.2f} s); `{name}` {most:.2f}×",
        most <= goal,
        Source.CPU,
        grid(["Kernel", "Target", "Our CPU seconds", "Triton's", "Ratio"], lines),
    )


def rows(context: Context) -> list[Row]:
    firsts = {workload.name: workload for workload in reversed(FUSED + MATMULS)}
    workloads = [firsts[name] for name in context.chosen_kernels(reversed(firsts))]
    return [found for family in FAMILIES if (found := row(context, family, workloads))]
