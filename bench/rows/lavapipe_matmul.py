"""`matmul_f16` on lavapipe, against IREE and ncnn there."""

import dataclasses
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import lavapipe
import numpy as np
from context import REPOSITORY, Context, Failure
from table import Row, Source
from timing import Timing, interleaved, sides_table, speed_up, timed

KERNEL = "matmul_f16"
M, K, N = 1024, 256, 256
# The kernel's own limit on the error's RMS, as a share of the result's.
TOLERANCE = 0.002
ROUNDS = 2
IREE_VERSION, NCNN_VERSION, NUMPY = "3.14.0", "1.0.20261020", "numpy==2.4.6"
# The targets with matrix instructions need subgroups of 32, and lavapipe has 8.
IREE_TARGETS = ["adreno", "valhall4"]
NCNN_OPTIONS = {
    "f16 on cooperative matrices": ["fp16_storage", "fp16_packed", "subgroup_ops"],
    "f32 with subgroup operations": ["subgroup_ops"],
    "f32": [],
}


def rows(context: Context) -> list[Row]:
    targets = context.chosen_targets(lavapipe.TARGETS)
    if not (context.chosen_kernels([KERNEL]) and targets):
        return []
    folder, random = context.scratch / "matmul", np.random.default_rng(1)
    folder.mkdir()
    a, b = (random.uniform(-1, 1, shape).astype(np.float16) for shape in [(M, K), (K, N)])
    np.save(folder / "in_a.npy", a)
    np.save(folder / "in_b.npy", b)
    expected = a.astype(np.float64) @ b

    def check(who: str, file: str) -> None:
        error = np.linalg.norm(np.load(folder / file) - expected) / np.linalg.norm(expected)
        (folder / file).unlink()
        if not error <= TOLERANCE:
            raise Failure(f"the output is wrong. {who}: an error of {error:.2g} of the result")

    def own(target: str) -> Timing:
        context.tilekiln("run", KERNEL, *lavapipe.options(target), "--in", folder, "--out", folder)
        check(target, "out_c.npy")
        options = [*lavapipe.options(target), "--set", f"m={M},k={K},n={N}", "--json"]
        return timed([context.program, "bench", KERNEL, *options], read=only_report)

    def peer(name: str, packages: list[str], arguments: list[str]) -> Timing:
        def measure() -> Any:
            program = REPOSITORY / f"bench/peers/matmul_{name}.py"
            python = context.python_with(name, *packages)
            timing = timed([python, program, folder, *arguments], lavapipe.for_peers())
            check(" ".join([name, *arguments]), "peer_c.npy")
            return dataclasses.asdict(timing)

        return Timing(**context.peer_result([KERNEL, *packages, *arguments], measure))

    iree = [f"iree-base-{part}=={IREE_VERSION}" for part in ["compiler", "runtime"]]
    ncnn = ["--no-deps", f"ncnn=={NCNN_VERSION}", NUMPY]
    ours: dict[str, Callable[[], Timing]] = {target: partial(own, target) for target in targets}
    peers: dict[str, Callable[[], Timing]] = {
        f"IREE {IREE_VERSION}, for {target}": partial(peer, "iree", iree, [target])
        for target in IREE_TARGETS
    }
    for name, options in NCNN_OPTIONS.items():
        peers[f"ncnn {NCNN_VERSION}, {name}"] = partial(peer, "ncnn", ncnn, options)
    timings = interleaved(ROUNDS, ours | peers)
    best, rival = (min(side, key=lambda name: timings[name].seconds) for side in (ours, peers))
    return [
        Row(
            measure=f"Speed of `{KERNEL}` of {M}×{K}×{N} on lavapipe, as `{best}`",
            against=f"the faster of IREE and ncnn: {rival}",
            goal="at least 2×",
            figure=speed_up(timings[best], timings[rival]),
            met=timings[rival].seconds >= 2 * timings[best].seconds,
            source=Source.SOFTWARE_DRIVER,
            details=sides_table(timings),
        )
    ]


def only_report(printed: str) -> Any:
    [report] = json.loads(printed)
    return report
